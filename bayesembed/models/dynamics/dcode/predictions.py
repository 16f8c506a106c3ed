"""D-CODE bound to one table of counts: what its draws say about scores and about new counts."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gammaln, log_softmax, softmax

from bayesembed.data.cooccurrence import Cooccurrence
from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_list
from bayesembed.data.tables import find_name
from bayesembed.data.wording import listed
from bayesembed.deferred import dist
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.dynamics.dcode.program import Design, Observed
from bayesembed.models.dynamics.dcode.scales import log_rising
from bayesembed.models.dynamics.dcode.snapshots import Snapshot
from bayesembed.models.dynamics.dcode.statistics import STATISTICS
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.problem import Problem, Scores, Statistic
from bayesembed.posterior.ranking import Scorer, blocks


class Predictions(Problem):
    fields = ("entity", "features")
    optional_fields = ("time",)
    data: Cooccurrence

    def __init__(self, model: Any, data: Cooccurrence) -> None:
        self.model, self.data = model, data
        shape, (steps, entities, _) = (data.n_steps, data.n_entities, data.n_features), data.cells.T
        totals = np.bincount(steps * shape[1] + entities, data.counts, shape[0] * shape[1]).reshape(shape[:2])
        by_pair = pd.Series(data.counts).groupby(entities.astype(int) * shape[2] + data.cells[:, 2]).cumsum().to_numpy()
        earlier_counts = np.stack([by_pair - data.counts, (totals.cumsum(axis=0) - totals)[steps, entities]])
        self.present = (totals.cumsum(axis=0) > 0) | ~totals.any(axis=0)
        watched = self.present & totals.any(axis=1, keepdims=True)
        self.observed = Observed(data.cells, data.counts, earlier_counts, totals, watched)
        typical = np.log(totals.sum(axis=0) / watched.sum(axis=0).clip(1) + 0.5).mean()
        # Without times nothing tells a wobble from a place, and there is no next step.
        still = dict.fromkeys(() if data.is_timed else ("wobble", "popularity_wobble"), dist.LogNormal(-8.0, 0.1))
        self.design = Design(shape, model.dim, model.priors | still, float(typical))
        self._latest: tuple[Any, Any, Snapshot] | None = None

    def snapshot(self, draws: Arrays, step: int) -> Snapshot:
        """The last one is kept, as its sums over all features are slow to find."""
        key, kept = (draws["position"].__array_interface__, step), self._latest
        if kept is None or kept[0] != key:
            self._latest = kept = key, draws["position"], self._snapshot(draws, step, self._memory(step))
        return kept[2]

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        names = {"entity": "probability of the entity", "features": "probability of the features"}
        if (kind := kind or "entity") not in names:
            raise ValueError(f"`kind` can be 'entity' or 'features', not {kind!r}.")
        entities, time = self.data.locate_entities(table["entity"]), find_name("time", table.columns)
        steps = np.full(len(table), self.data.n_steps) if time is None else self.data.locate_times(table[time])
        if not self.data.is_timed:
            steps = np.zeros_like(steps)
        numbers, bags = self.bags(table["features"])
        singles = np.array([bag[0] if len(bag) == 1 else -1 for bag in bags], int)[numbers]
        groups = np.where(singles >= 0, -1, numbers)  # single features are scored all at once

        def of_rows(rows: NDArray[np.integer]) -> Floats:
            logs = np.empty((len(draws["drift"]), len(rows)))
            for (step, number), places in pd.Series(rows).groupby([steps[rows], groups[rows]]).indices.items():
                now, chosen, features = self.snapshot(draws, step), entities[rows[places]], singles[rows[places]]
                if number < 0:
                    found = now.log_shares(chosen, features)
                    if kind == "entity":
                        found += now.activity[:, chosen] - now.log_usage[:, features]
                else:
                    found = now.log_chance_of(bags[number])
                    found = (log_softmax(found + now.activity, axis=1) if kind == "entity" else found)[:, chosen]
                logs[:, places] = found
            return np.exp(logs.clip(max=0))

        return Scores(names[kind], of_rows)

    def bags(self, lists: pd.Series) -> tuple[NDArray[np.intp], list[NDArray[np.integer]]]:
        """Each row's number among the distinct lists of features, and those as positions. One id is a list of one."""
        known = set(self.data.features.tolist())

        def as_tuple(value: Any) -> tuple[Hashable, ...]:
            if isinstance(value, Mapping):
                return tuple(Counter(value).elements())
            is_id = not pd.api.types.is_list_like(value) or (isinstance(value, tuple) and value in known)
            return (value,) if is_id else tuple(as_list(value))

        distinct: dict[tuple[Hashable, ...], int] = {}
        numbers = np.array([distinct.setdefault(as_tuple(value), len(distinct)) for value in lists], int)
        return numbers, [self.data.locate_features(list(bag)) for bag in distinct]

    def ids(self, field: str) -> pd.Index | None:
        return {"entity": self.data.entities, "features": self.data.features}.get(field)

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return self.data.entities if field == "entity" else self.data.features

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        """A unit is an entity at a step: how its counts fall on the features, given their total."""
        new = self.data.like(data)
        for name, known, given in (
            ("entities", self.data.entities, new.entities),
            ("features", self.data.features, new.features),
        ):
            if len(given) > len(known):
                raise DataError(
                    f"The fit has not seen the {name} {listed(given[len(known) :])}. "
                    f"Keep the rows whose ids are in `fit.data.{name}`."
                )
        units, starts = np.unique(new.cells[:, :2], axis=0, return_index=True)
        ends, rng = np.r_[starts[1:], len(new.cells)], np.random.default_rng(0)
        fad = rng.standard_normal(draws["popularity"].shape[::2]) * draws["popularity_wobble"][:, None]

        def of_rows(rows: NDArray[np.integer]) -> Floats:
            logs = np.empty((len(fad), len(rows)))
            for step, places in pd.Series(rows).groupby(units[rows, 0]).indices.items():
                snapshot = self._snapshot(draws, step, self._memory(step), fad)
                for place, row in zip(places, rows[places], strict=True):
                    own = slice(starts[row], ends[row])
                    counts, mass = new.counts[own], new.counts[own].sum() / draws["overdispersion"]
                    shapes = mass[:, None] * np.exp(snapshot.log_shares(*new.cells[own, 1:].T).clip(-600))
                    logs[:, place] = (log_rising(shapes, counts) - gammaln(counts + 1)).sum(axis=1)
                    logs[:, place] += gammaln(counts.sum() + 1) - log_rising(mass, counts.sum())
            return logs

        labels = new.label_times(units[:, 0]), new.entities[units[:, 1]]
        return pd.MultiIndex.from_arrays(labels, names=["time", "entity"]), of_rows

    def replicate(self, draw: Arrays, rng: Generator) -> Cooccurrence:
        cells, counts, memory = [np.empty((0, 3), int)], [np.empty(0)], sparse.csr_array(self.design.shape[1:])
        noise, totals_noise = draw["overdispersion"].item(), draw["activity_overdispersion"].item()
        for step, watched in enumerate(self.observed.watched):
            now = self._snapshot(draw, step, memory, rng.normal(0, draw["popularity_wobble"], self.data.n_features))
            totals = watched * rng.poisson(rng.gamma(np.exp(now.activity[0], dtype=float) / totals_noise, totals_noise))
            begun = len(cells)
            for active in blocks(np.flatnonzero(totals), self.data.n_features):
                shapes = totals[active, None] / noise * now.shares(active)
                # Gamma variables of tiny shape underflow, but their logarithms do not.
                shortfalls = rng.standard_exponential(shapes.shape) / (shapes + 1e-300)
                logs = np.log(rng.standard_gamma(shapes + 1)) - shortfalls
                table = sparse.coo_array(rng.multinomial(totals[active], softmax(logs, axis=1)))
                cells.append(np.column_stack([np.full(table.nnz, step), active[table.row], table.col]))
                counts.append(table.data)
            if len(cells) > begun:
                memory = memory + sparse.csr_array(
                    (np.concatenate(counts[begun:]), tuple(np.vstack(cells[begun:]).T[1:])), memory.shape
                )
        return self.data.with_counts(np.concatenate(cells), np.concatenate(counts))

    def statistics(self) -> dict[str, Statistic]:
        return {name: x for name, x in STATISTICS.items() if self.data.n_steps > 1 or "step before" not in name}

    def _snapshot(self, draws: Arrays, step: int, memory: sparse.csr_array, fad: Any = 0) -> Snapshot:
        present = self.present[min(step, self.data.n_steps - 1)]
        return Snapshot(draws, step, present, memory, self.design.typical_activity, fad)

    def _memory(self, step: int) -> sparse.csr_array:
        """The counts before a step, by entity and feature."""
        before = slice(self.data.cells[:, 0].searchsorted(step))
        return sparse.csr_array((self.data.counts[before], tuple(self.data.cells[before, 1:].T)), self.design.shape[1:])
