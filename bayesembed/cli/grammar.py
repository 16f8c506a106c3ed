"""The verbs and their options."""

import argparse
import re
import textwrap
from argparse import SUPPRESS, BooleanOptionalAction, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import bayesembed as be
from bayesembed.cli import catalogue, paths, signatures, values, verbs
from bayesembed.cli.outcome import Outcome, UsageError, suggestion
from bayesembed.cli.remedies import flag

_HELP = {"-h", "--help"}
_PASSED: dict[str, tuple[Callable[[str], Any], str, str]] = {  # to the Python call, as they are named there
    "engine": (values.engine, "ENGINE", "an engine's name, or one with settings: 'NUTS(warmup=1000)' [auto]"),
    "chains": (int, "N", "independent chains, or restarts [4]"),
    "draws": (int, "N", "draws to keep from each chain [until the diagnostics hold]"),
    "seed": (int, "N", "the same seed gives the same result [0]"),
    "threads": (int, "N", "chains that run at once [one for each core]"),
    "max_time": (float, "SECONDS", "stop by then, and keep the draws so far"),
    "checkpoint": (paths.output, "FILE", "where to keep the run's state. The same command then resumes from it"),
    "prob": (float, "P", "the probability of the intervals [0.9]"),
    "k": (int, "N", "how many of the best to give [10]"),
    "by": (str, "ORDER", "mean, lower, upper or thompson [mean]"),
    "kind": (str, "SCORE", "another of the model's scores, such as weight"),
    "site": (str, "SITE", "of a `be.Program`: score the entries of this site, whose axes are then the fields"),
    "n": (int, "N", "simulated data sets [200, or fewer for large data]"),
}
_SYNTAX = (
    "Defaults are in brackets. A PRIOR is one of NumPyro's, in quotes: 'Normal(0, 2)'. A VALUE is a number, a word, "
    "none, a file, a prior, a list (a,b or '[[1, 0], [0, 1]]'), or entries by name (a=1,b=2)."
)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # Without abbreviations, a new option cannot change the meaning of a script.
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (-[^\s=]+)", message)
        hint = unknown and suggestion(unknown[1], self.flags)
        ending = "" if message.endswith("?") else "." + (hint or f" See `{self.prog} --help`.")
        raise UsageError(message.rstrip(".") + ending)


def parse(words: list[str], outcome: Outcome) -> Namespace:
    top, parsers = _parsers()
    if not words or words[0] not in parsers:
        if words and not words[0].startswith("-"):
            hint = suggestion(words[0], parsers) or f" Choose from {', '.join(parsers)}."
            raise UsageError(f"There is no command {words[0]!r}.{hint}")
        return top.parse_args(words)
    (verb, *words), outcome.remedies.options = words, set(_PASSED)
    parser = parsers[verb]
    if verb == "fit":
        _add_model(parser, words, outcome)
    elif verb == "rank":
        _add_fields(parser, words)
    elif verb == "show":
        given, rest = parser.parse_known_intermixed_args(words)
        return Namespace(**vars(given), read_options=lambda method: _read_options(method, rest))
    return parser.parse_intermixed_args(words)


def _parsers() -> tuple[Parser, dict[str, Parser]]:
    top = Parser(prog="bayesembed", description="Embeddings with error bars.")
    top.epilog = "\n  ".join(
        [
            "for example:",
            "bayesembed fit LatentSpace edges.csv --out fit.nc",
            "bayesembed rank fit.nc --source Cosette -k 5 --format csv",
            "bayesembed fit LatentSpace --help",
        ]
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {be.__version__}")
    commands = top.add_subparsers(required=True, metavar="COMMAND", title="commands")

    def command(verb: Callable[..., Any], usage: str, *passed: str, prints: bool = False) -> Parser:
        about = signatures.summary_of(verb)
        parser = commands.add_parser(verb.__name__, help=about, description=_wrapped(about), usage=f"%(prog)s {usage}")
        parser.set_defaults(verb=verb)
        if usage.startswith("FIT"):
            parser.add_argument("fit", type=_path, metavar="FIT", help="a saved fit")
        for name in passed:
            read, metavar, text = _PASSED[name]
            parser.add_argument(
                flag(name), dest=f"call.{name}", type=read, metavar=metavar, default=SUPPRESS, help=text
            )
        if prints:
            parser.add_argument("--format", type=str.lower, choices=("text", "csv", "json"), help="of the table [text]")
            add_out(parser, "write the table there, in the format that its name suggests")
        return parser

    def add_out(parser: Parser, about: str, required: bool = False) -> None:
        parser.add_argument("-o", "--out", type=paths.output, required=required, metavar="FILE", help=about)

    def add_saving(parser: Parser) -> None:
        add_out(parser, "where to save the fit, such as fit.nc", required=True)
        parser.add_argument("--strict", action="store_true", help="end with status 3 if the saved fit is not ok")
        parser.add_argument("--progress", action=BooleanOptionalAction, help="show a bar [in a terminal]")

    running = ("engine", "chains", "draws", "seed", "threads", "max_time", "checkpoint")
    parser = command(verbs.fit, "MODEL DATA --out FILE [options]", *running)
    parser.add_argument("model", metavar="MODEL", help="a model's name, in any letter case")
    parser.add_argument("data", metavar="DATA", type=_path, nargs="+", help="the file to fit, or for some models two")
    add_saving(parser)

    command(verbs.summary, "FIT [options]", "prob", prints=True)

    usage = "FIT (--FIELD VALUE ... | --rows FILE | --site SITE) [options]"
    parser = command(verbs.rank, usage, "k", "by", "prob", "seed", "kind", "site", prints=True)
    about = "the same as --FIELD VALUE. Give every field but one, such as source=Cosette, and that one is ranked"
    parser.add_argument("fields", metavar="FIELD=VALUE", type=_field, nargs="*", default=[], help=about)
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument("--candidates", **several, metavar="ID", help="rank these, even if they are known ties")
    parser.add_argument("--rows", type=_path, metavar="FILE", help="rank the rows of a table that has every field")
    parser.add_argument("--within", **several, metavar="COLUMN", help="rank each group of those rows by itself")

    parser = command(verbs.check, "FIT [options]", "n", "prob", "seed", prints=True)
    parser.add_argument("--statistics", **several, metavar="NAME", help="which of the model's to compare [all]")
    parser.add_argument("--plot", type=paths.picture, metavar="FILE", help="also draw them, as .png, .svg or .pdf")

    parser = command(verbs.report, "FIT [--out FILE] [--attributes NAME ...]")
    add_out(parser, "where to write it [the fit's name, with .html]")
    parser.add_argument("--attributes", nargs="+", metavar="NAME", help="of nodes or people, to show on the map [none]")

    parser = command(verbs.predict, "FIT ROWS [options]", "prob", "kind", "site", prints=True)
    parser.add_argument("rows", type=_path, metavar="ROWS", help="a table with a column for each field")

    parser = command(verbs.show, "FIT [TABLE] [options]", prints=True)
    parser.add_argument("table", metavar="TABLE", nargs="?", help="leave it out for a list of tables and their options")

    parser = command(verbs.extend, "FIT --draws N --out FILE [options]", "threads", "max_time", "checkpoint")
    parser.add_argument("--draws", type=int, required=True, metavar="N", help="how many to add to each chain")
    add_saving(parser)

    parser = command(verbs.demo, "[--report FILE]")
    about = "where to write it [report.html]"
    parser.add_argument("--report", type=paths.output, default="report.html", metavar="FILE", help=about)
    return top, commands.choices


def _add_model(parser: Parser, words: list[str], outcome: Outcome) -> None:
    """Add the options of the model that is named. Whatever else is wrong is said before it is imported."""
    if _HELP.isdisjoint(words):
        typed = parser.parse_known_intermixed_args(words)[0].model
    elif (typed := words[0]).startswith("-"):
        models = filter(catalogue.reads_files, catalogue.MODEL_NAMES)
        lines = (_wrapped(f"{name:<18} {signatures.summary_of(getattr(be, name))}", 2, 21) for name in models)
        parser.epilog = "\n".join(["models (`bayesembed fit MODEL --help` gives the options of one):", *lines])
        return
    name = next((name for name in catalogue.MODEL_NAMES if _folded(name) == _folded(typed)), None)
    if name is None:
        hint = suggestion(typed, catalogue.MODEL_NAMES) or " Name one first: `bayesembed fit --help` lists them."
        raise UsageError(f"There is no model {typed!r}.{hint}")
    if not catalogue.reads_files(name):
        raise UsageError(f"{name} is not fitted to a file. Use `be.{name}`.")
    kind = getattr(be, name)
    parser.set_defaults(kind=kind)
    outcome.remedies.options |= signatures.names_of(kind)
    parser.prog, parser.usage = f"{parser.prog} {name}", f"{parser.prog} {name} DATA --out FILE [options]"
    parser.description = _wrapped(signatures.summary_of(kind))
    signatures.add_options(parser.add_argument_group("the model"), "model", kind, signatures.settings_of(kind))
    options = signatures.options_of(kind.container)
    signatures.add_options(parser.add_argument_group("reading the data"), "data", kind.container, options)
    engines = (f"  {engine.name:<11}{engine()!r}" for engine in catalogue.engines_of(kind))
    parser.epilog = "\n".join(["engines:", *engines, "", _wrapped(_SYNTAX)])


def _add_fields(parser: Parser, words: list[str]) -> None:
    """Any option that `rank` lacks gives a field, since only the fit knows what its fields are."""
    parser.set_defaults(named=[], flags=parser.flags)
    for name in {word.partition("=")[0] for word in words if re.match(r"--\w", word)} - set(parser.flags):
        parser.add_argument(name, dest="named", action="append", type=partial(_pair, name[2:]), help=SUPPRESS)


def _read_options(method: Any, words: list[str]) -> dict[str, Any]:
    parser = Parser(prog="bayesembed show", add_help=False)
    signatures.add_options(parser, "table", method, signatures.settings_of(method))
    return signatures.chosen(parser.parse_args(words), "table")


def _field(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"say which field {text!r} is, as in source=Cosette")
    return name, value


def _pair(name: str, text: str) -> tuple[str, str]:
    return name, text


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _folded(name: str) -> str:
    return re.sub("[-_]", "", name).casefold()


def _wrapped(text: str, first: int = 0, later: int = 0) -> str:
    return textwrap.fill(text, 79, initial_indent=" " * first, subsequent_indent=" " * later)
