"""Peers that need an environment of their own."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np


def peer(script, variable):
    """A function from arrays to arrays, which runs the script on the interpreter that an environment variable names."""
    if variable not in os.environ:
        raise ModuleNotFoundError(f"{variable} is not set")

    def run(*arguments, **arrays):
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "job.npz"), **arrays)
            command = [os.environ[variable], "-W", "ignore", Path(__file__).with_name(script), *arguments, path]
            subprocess.run(command, check=True)
            return dict(np.load(path))

    return run
