"""The parts of a report that read the same for every model."""

import pandas as pd

from bayesembed.data.wording import counted
from bayesembed.plots.look import percent
from bayesembed.plots.report import Section
from bayesembed.posterior.checks import Check

_MOST_OF_A_SITE = 10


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
