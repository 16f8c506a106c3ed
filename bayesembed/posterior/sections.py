"""A fit's report and its view in a notebook, from the parts that read the same for every model."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import pandas as pd

from bayesembed.data.wording import counted
from bayesembed.plots import traces
from bayesembed.plots.look import percent, without_glyph_warnings
from bayesembed.plots.report import Section, render_fragment, render_page, revealing
from bayesembed.posterior.checks import Check
from bayesembed.posterior.problem import MissingPiece

if TYPE_CHECKING:
    from bayesembed.posterior.fit import Fit

_VIEWED_PARAMETERS, _REPORTED_PARAMETERS, _MOST_OF_A_SITE = 12, 60, 10
_WITHOUT_MODEL = "It was loaded without its model. `be.load(path, model=...)` brings back predictions and checks."


def report_page(fit: "Fit", attributes: Hashable | list[Hashable] | None) -> str:
    with without_glyph_warnings():
        overview = _overview(fit) if attributes is None else revealing(_overview(fit), attributes)
        sections = [*overview, *fit._findings(), *_checks(fit)]
        sections += _parameters(fit, _REPORTED_PARAMETERS, with_traces=fit.engine.exact)
        return render_page(fit._title, fit.diagnostics.verdict, fit.diagnostics.ok, sections)


def notebook_view(fit: "Fit") -> str:
    with without_glyph_warnings():
        sections = _overview(fit)
        if all(section.figure is None for section in sections):
            sections += _parameters(fit, _VIEWED_PARAMETERS, with_traces=True)
        return render_fragment(fit._title, fit.diagnostics.verdict, fit.diagnostics.ok, sections)


def _overview(fit: "Fit") -> list[Section]:
    """Traces are left to go with the parameters."""
    sections = [Section("", bullets=fit.diagnostics.problems)] if fit.diagnostics.problems else []
    sections.append(Section("", paragraphs=fit._description() + [_WITHOUT_MODEL] * (fit.model is None)))
    if (figure := fit.plot()).get_label() != traces.DESCRIPTION:
        sections.append(Section("", figure=figure, point_map=fit._point_map()))
    return sections + fit._highlights()


def _checks(fit: "Fit") -> list[Section]:
    try:
        check = fit._reported_check()
    except MissingPiece:
        return []
    return [Section("Checks", [check]) if isinstance(check, str) else check_section(check)]


def _parameters(fit: "Fit", most: int, *, with_traces: bool) -> list[Section]:
    chains = [Section("Traces", figure=fit.plot_traces())] if with_traces and fit._n_draws > 1 else []
    return [parameter_section(fit.summary(), most), *chains]


def check_section(check: Check) -> Section:
    """Name the statistics that the model misses, and those that it does not."""
    table, missed, matched = check.table, [], []
    for name, bins in check.panels.items():
        rows = table.loc[list(bins)].dropna()
        above, below = (rows.observed > rows.upper).sum(), (rows.observed < rows.lower).sum()
        if above or below:
            how = f"{above + below} of {len(rows)} bins" if len(bins) > 1 else f"model too {'low' if above else 'high'}"
            missed.append(f"{name} ({how})")
        elif len(rows):
            matched.append(name)
    about = (
        f"The data against {counted(len(check.replicated), 'set')} simulated from the fit. "
        f"A p-value near 0 or 1 marks something that the model misses. {check.note}"
    )
    found = {"Outside": missed, "Within": matched}
    interval = f"the simulations' {percent(check.prob)} interval"
    bullets = [f"{where} {interval}: {'; '.join(names)}." for where, names in found.items() if names]
    single = [name for name, bins in check.panels.items() if name in bins]
    return Section("Checks", [about.strip()], bullets, table.loc[single] if single else None, check.plot())


def parameter_section(summary: pd.DataFrame, most: int) -> Section:
    """If there are too many, the first few of each site, so that a large one does not hide the rest."""
    table = summary.drop(columns=["mcse_mean", "mcse_sd"], errors="ignore").dropna(axis=1, how="all")
    if len(table) <= most:
        return Section("Parameters", table=table)
    sites = table.index.str.split("[").str[0]
    table = table.groupby(sites).head(min(max(most // sites.nunique(), 1), _MOST_OF_A_SITE)).head(most)
    return Section("Parameters", [f"{len(table)} of {len(summary):,}. `fit.summary()` has them all."], table=table)
