"""The `bayesembed` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import bayesembed as be


def demo(report: Path) -> None:
    import networkx as nx

    if report.is_dir() or not report.parent.is_dir():
        sys.exit(f"bayesembed: the report must be a file in a folder that exists, and {str(report)!r} is not.")
    fit = be.LatentSpace().fit(nx.les_miserables_graph(), progress=sys.stderr.isatty())
    print(fit)
    print("\nThe likeliest ties that Cosette does not have, with 90% intervals:\n")
    print(fit.rank(source="Cosette", k=5).to_string(float_format="{:.3g}".format))
    print(f"\nThe report is in {fit.report(report)}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="bayesembed", description="Embeddings with error bars.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {be.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    about = "fit the characters of Les Misérables, print the diagnostics and a ranking, and write a report"
    command = commands.add_parser("demo", help=about, description=about)
    command.add_argument("--report", type=Path, default=Path("report.html"), help="where to write it (report.html)")
    try:
        demo(parser.parse_args(arguments).report)
    except OSError as error:
        sys.exit(f"bayesembed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
