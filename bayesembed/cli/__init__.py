"""The `bayesembed` command. It imports heavy libraries only where it needs them, so help and usage errors are quick."""

from bayesembed.cli.entry import main

__all__ = ["main"]
