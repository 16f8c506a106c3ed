"""CPU seconds of each command on the karate club, against the same call from a fresh Python."""

import os
import subprocess
import sys
import tempfile

import networkx as nx

CALLS = {
    "--help": "pass",
    "fit LatentSpace edges.csv --out fit.nc": "be.LatentSpace().fit('edges.csv', progress=False).save('fit.nc')",
    "summary fit.nc": "print(be.load('fit.nc').summary())",
    "rank fit.nc --source 7": "print(be.load('fit.nc').rank(source=7))",
    "check fit.nc": "print(be.load('fit.nc').check())",
    "report fit.nc": "be.load('fit.nc').report('fit.html')",
}


def cpu_seconds(*arguments, folder):
    before = os.times()
    subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        nx.to_pandas_edgelist(nx.karate_club_graph()).to_csv(f"{folder}/edges.csv", index=False)
        warming = "import bayesembed as be; be.LatentSpace().fit('edges.csv', draws=10).report('fit.html')"
        cpu_seconds("-c", warming + "; import h5netcdf, bayesembed.cli.queries, bayesembed.cli.tables", folder=folder)
        for line, call in CALLS.items():
            command = cpu_seconds("-m", "bayesembed", *line.split(), folder=folder)
            python = cpu_seconds("-c", f"import bayesembed as be; {call}", folder=folder)
            print(f"{line:<42}{command:6.2f} s, and from Python {python:6.2f} s", flush=True)
