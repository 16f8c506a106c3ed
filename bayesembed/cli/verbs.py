"""Each verb is one call of the library. Its docstring is its help, and it returns what is to be printed."""

import inspect
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesembed as be
from bayesembed.cli import paths, signatures
from bayesembed.cli.outcome import Outcome, Status, UsageError, suggestion
from bayesembed.cli.remedies import flag
from bayesembed.cli.signatures import chosen
from bayesembed.data.atomic import replacing
from bayesembed.deferred import is_instance

if TYPE_CHECKING:
    import pandas as pd

    from bayesembed.cli.queries import Queries


def fit(given: Namespace, outcome: Outcome) -> None:
    """Fit a model to a file, and save the fit."""
    kind, options, call = given.kind, chosen(given, "data"), chosen(given, "call")
    if extra := given.data[len(signatures.files_of(kind.container)) :]:
        raise UsageError(f"{str(extra[0])!r} is one file too many for {kind.__name__}, and no option takes it.")
    paths.require_inputs(*given.data, *paths.paths_in(options))
    paths.require_apart([call.get("checkpoint"), given.out], [given.data, options])
    model, data = kind(**chosen(given, "model")), kind.container(*given.data, **options)
    _save(lambda progress: model.fit(data, progress=progress, **call), given, outcome)


def extend(given: Namespace, outcome: Outcome) -> None:
    """Add draws to a fit, and save the longer one."""
    call = chosen(given, "call")
    paths.require_apart([call.get("checkpoint"), given.out], given.fit)
    loaded = _load(given, outcome, warn=False)
    _save(lambda progress: loaded.extend(given.draws, progress=progress, **call), given, outcome)


def summary(given: Namespace, outcome: Outcome) -> "pd.DataFrame":
    """Summarise a fit's parameters."""
    loaded = _load(given, outcome, warn=False)
    _describe(loaded, outcome)
    return loaded.summary(**chosen(given, "call")).rename_axis("parameter")


def rank(given: Namespace, outcome: Outcome) -> "pd.DataFrame":
    """Rank the candidates for a query, or the rows of a table."""
    written, call = [*given.named, *given.fields], chosen(given, "call")
    if given.rows and (written or given.candidates):
        other = f"{written[0][0]!r}" if written else "--candidates"
        hint = suggestion(f"--{written[0][0]}", given.flags) if written else ""
        raise UsageError(f"With --rows the table holds every field, so leave out {other}.{hint}")
    if given.within and not given.rows:
        raise UsageError("--within groups the rows of a table. Give its file with --rows.")
    loaded = _load(given, outcome, reads=given.rows)
    queries = _queries(loaded, call)
    if given.rows:
        rows, within = queries.rows(given.rows, given.within or [])
        return loaded.rank_rows(rows, within or None, **call)
    query, ranked = queries.query(written, given.flags, several="site" in call and not given.candidates)
    return loaded.rank(candidates=given.candidates and queries.values(ranked, given.candidates), **call, **query)


def predict(given: Namespace, outcome: Outcome) -> "pd.DataFrame":
    """Score each row of a table, with an interval."""
    loaded, call = _load(given, outcome, reads=given.rows), chosen(given, "call")
    rows, _ = _queries(loaded, call).rows(given.rows, [])
    scores = loaded.predict(rows, **call)
    rows = rows.rename(columns={name: f"{name}_given" for name in scores})
    return rows.assign(**{name: column.to_numpy() for name, column in scores.items()})


def check(given: Namespace, outcome: Outcome) -> "pd.DataFrame":
    """Compare the data with data simulated from a fit."""
    paths.require_apart([given.plot, given.out], given.fit)
    result = _load(given, outcome).check(given.statistics, **chosen(given, "call"))
    outcome.notes += filter(None, [result.note])
    if given.plot:
        with replacing(given.plot) as file:
            result.plot().savefig(file, format=given.plot.suffix[1:].lower(), dpi=150)
    return result.table


def report(given: Namespace, outcome: Outcome) -> None:
    """Write a fit's report as one HTML page."""
    given.out = given.out or given.fit.with_suffix(".html")
    outcome.notes.append(f"Wrote {str(_load(given, outcome).report(given.out, attributes=given.attributes))!r}.")


def show(given: Namespace, outcome: Outcome) -> Any:
    """Print another table of a fit, such as its embedding, communities or topics."""
    loaded = _load(given, outcome)
    methods = {name.replace("_", "-"): method for name, method in _table_methods(loaded).items()}
    if given.table is None:
        import pandas as pd

        options = (" ".join(flag(p.name) for p in signatures.settings_of(method)) for method in methods.values())
        return pd.DataFrame({"options": list(options)}, pd.Index(list(methods), name="table"))
    if (method := methods.get(given.table.lower().replace("_", "-"))) is None:
        hint = suggestion(given.table, methods) or f" Choose from {', '.join(methods)}."
        raise UsageError(f"This fit has no table {given.table!r}.{hint}")
    outcome.remedies.options |= {p.name for p in signatures.settings_of(method)}
    options = given.read_options(method)
    paths.require_apart([given.out], options)
    return method(**options)


def demo(given: Namespace, outcome: Outcome) -> str:
    """Fit the characters of Les Misérables, print the diagnostics and a ranking, and write a report."""
    import networkx as nx

    result = be.LatentSpace().fit(nx.les_miserables_graph(), progress=sys.stderr.isatty())
    best = result.rank(source="Cosette", k=5).to_string(float_format="{:.3g}".format)
    about = "The likeliest ties that Cosette does not have, with 90% intervals:"
    return f"{result}\n\n{about}\n\n{best}\n\nThe report is in {result.report(given.report)}\n"


def _load(given: Namespace, outcome: Outcome, *, reads: Path | None = None, warn: bool = True) -> Any:
    paths.require_inputs(given.fit, reads)
    paths.require_apart([given.out], [given.fit, reads])
    outcome.remedies.fit = str(given.fit)
    loaded = be.load(given.fit)
    if loaded.model is not None:
        outcome.remedies.options |= signatures.names_of(type(loaded.model))
    if warn:
        _warn(loaded, outcome)
    return loaded


def _queries(loaded: Any, call: dict[str, Any]) -> "Queries":
    from bayesembed.cli.queries import Queries

    if is_instance(loaded, "bayesembed.models.program.fit", "ProgramFit"):
        return Queries(loaded._scoring(call.get("site"))._problem)
    if "site" in call:
        raise UsageError("--site is for the fit of a `be.Program`. Give this one its fields, as --FIELD VALUE.")
    return Queries(loaded._problem)


def _save(run: Callable[[bool], Any], given: Namespace, outcome: Outcome) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", be.ConvergenceWarning)  # the diagnostics say the same
        result, path = run(sys.stderr.isatty() if given.progress is None else given.progress), given.out
    if result._run.ending == "interrupt":  # whoever pressed Ctrl-C may have been saving an earlier fit
        outcome.status, path = Status.INTERRUPTED, path.with_stem(f"{path.stem}.interrupted")
    else:
        outcome.remedies.fit = str(path)
        outcome.status = Status.NOT_CONVERGED if given.strict and not result.diagnostics.ok else Status.OK
        _describe(result, outcome)
    result.save(path)
    outcome.notes.append(f"Saved the {'fit' if path == given.out else 'draws so far'} in {str(path)!r}.")


def _describe(result: Any, outcome: Outcome) -> None:
    outcome.notes += [*result._description(), *([result.diagnostics.verdict] if result.diagnostics.ok else [])]
    _warn(result, outcome)


def _warn(result: Any, outcome: Outcome) -> None:
    if not (diagnostics := result.diagnostics).ok:
        outcome.notes.append(" ".join(["bayesembed: warning:", diagnostics.verdict, *diagnostics.problems]))


def _table_methods(result: Any) -> dict[str, Any]:
    """The fit's methods that give a table and need no argument."""

    def gives_table(method: Any) -> bool:
        kind = inspect.signature(method).return_annotation
        is_table = getattr(kind, "__name__", str(kind)).rpartition(".")[2] in ("DataFrame", "Series", "Dataset")
        return is_table and all(p.default is not p.empty for p in signatures.settings_of(method))

    names = [name for name, _ in inspect.getmembers(type(result), inspect.isfunction) if not name.startswith("_")]
    methods = {name: getattr(result, name) for name in names if name not in ("rank", "summary")}
    return {name: method for name, method in methods.items() if gives_table(method)}
