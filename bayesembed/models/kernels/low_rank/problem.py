"""LowRankKernel with its data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.data.wording import counted, listed
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.point import Point
from bayesembed.models.kernels.distances import require_complete, require_moderate
from bayesembed.models.kernels.low_rank.estimate import Columns, log_floor, with_floor
from bayesembed.models.kernels.low_rank.search import SEARCH_COLUMNS, Choice, Search
from bayesembed.models.kernels.tables import TableProblem
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.dependence import chain_order, dependence
from bayesembed.numerics.kernel_train import MOST_DENSE_ROWS, Train, fit_train, log_train_density
from bayesembed.numerics.kernels import in_units, log_kernel_density
from bayesembed.numerics.threads import one_blas_thread
from bayesembed.posterior.problem import flatten
from bayesembed.posterior.ranking import Scorer

MOST_COLUMNS, MOST_ROWS, MOST_RANK = 100, 1_000_000, 256
FEWEST_ROWS = 4
_SUMMARISED = 5  # rows


@contextmanager
def _one_thread() -> Iterator[None]:
    """For work outside the engine: the way that threads split a sum shows in the train's single precision."""
    with one_blas_thread():
        yield


class LowRankProblem(TableProblem):
    """A draw holds the settings, the `rows` that it is built on, the train, and the table of the `search`."""

    def __init__(self, model: Any, data: Any) -> None:
        super().__init__(model, data)
        values, names = self.data.values, self.data.names
        require_moderate(require_complete(self.data, "The table to fit", "use LatentTree"))
        if not FEWEST_ROWS <= len(values) <= MOST_ROWS or len(names) > MOST_COLUMNS:
            raise DataError(
                f"LowRankKernel takes {FEWEST_ROWS} to {MOST_ROWS:,} rows and up to {MOST_COLUMNS} columns, not "
                f"{counted(len(values), 'row')} of {counted(len(names), 'column')}."
            )
        self.rank = len(values) if model.rank == "full" else model.rank and min(model.rank, len(values))
        if self.rank and MOST_RANK < self.rank < len(values):
            raise DataError(f"`rank` can be at most {MOST_RANK}, or else 'full', not {model.rank:,}.")
        if model.order is not None and (len(model.order) != len(names) or set(model.order) != set(names)):
            raise DataError(f"`order` must name each of the columns {listed(names.tolist(), 20)} once.")
        if isinstance(model.bandwidth, dict | tuple):
            self.bandwidth, self.columns = 1.0, Columns(values, _by_column(model.bandwidth, names.tolist()))
        else:
            self.bandwidth, self.columns = model.bandwidth, Columns(values, None if model.bandwidth is None else 1)

    def describe(self) -> list[str]:
        constant = self.data.names[~self.columns.varies].tolist()
        return [self.data.describe(), *self.data.notes, *([f"Constant: {listed(constant)}."] if constant else [])]

    def default_engine(self) -> Engine:
        return Point()

    @_one_thread()
    def target(self) -> Target:
        estimate = self._estimate(self._settings, np.random.default_rng(0).permutation(len(self.data)))
        return Target(None, {}, search=lambda: estimate, deterministic=True)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        replicate = self._estimate(self._settings, rng.integers(len(self.data), size=len(self.data)))
        return Target(None, {}, search=lambda: replicate)

    def identified(self, sites: Arrays) -> Arrays:
        """The settings of one estimate. Replicates all share theirs, so they show the first rows' log densities."""
        if sites["rank"].size == 1:
            return self.monitored(sites)
        densities = self.log_density(flatten(sites), self.data.values[:_SUMMARISED])
        return {"log_density": densities.reshape(*sites["rank"].shape, -1)}

    def monitored(self, sites: Arrays) -> Arrays:
        return {site: sites[site] for site in Choice._fields}

    def align(self, sites: Arrays) -> Arrays:
        return self.monitored(sites) | self.identified(sites)  # the train's bases mean nothing to a reader

    @_one_thread()
    def log_density(self, draws: Arrays, values: Floats) -> Floats:
        widths = draws["widths"][0]
        densities = [
            log_kernel_density(queries, points)
            if train is None
            else with_floor(train, log_floor(queries, points), draws["floor"][0])
            for queries, points, train in self.parts(draws, values)
        ]
        return np.array(densities) - ~np.isnan(values) @ np.log(widths)

    @_one_thread()
    def own_log_density(self, draws: Arrays) -> Scorer:
        """Each half of the rows under an estimate from the other, as a kernel estimate finds its own rows likely.

        The bootstrap needs no such help: each row is left out of a third of its replicates.
        """
        if len(draws["rank"]) > 1:
            return super().own_log_density(draws)
        settings, density = {site: x[0] for site, x in draws.items()}, np.empty((1, len(self.data)))
        halves = np.array_split(np.random.default_rng(0).permutation(len(self.data)), 2)
        for fitted, held in (halves, halves[::-1]):
            density[:, held] = self.log_density(self._estimate(settings, fitted).draw, self.data.values[held])
        return lambda rows: density[:, rows]

    def parts(self, draws: Arrays, values: Floats) -> Iterator[tuple[Floats, Floats, Floats | None]]:
        """By draw: the queries and its rows in bandwidths, and the train's log density unless the rank is full."""
        widths, order, rank = draws["widths"][0], draws["order"][0], int(draws["rank"][0])
        queries = in_units(values, self.columns.centres, widths)[:, order]
        for draw, rows in enumerate(draws["rows"]):
            points, density = in_units(self.data.values[rows], self.columns.centres, widths)[:, order], None
            if rank < len(self.data):
                (density,) = log_train_density(Train(*(draws[part][draw] for part in Train._fields)), queries, [rank])
            yield queries, points, density

    @cached_property
    def _settings(self) -> Arrays:
        model, values, rank = self.model, self.data.values, self.rank
        places = {name: place for place, name in enumerate(self.data.names)}
        order = chain_order(dependence(values)) if model.order is None else np.array([places[x] for x in model.order])
        if self.bandwidth is not None and rank is not None and (rank == len(values) or model.floor is not None):
            choice = Choice(self.bandwidth, rank, model.floor if rank < len(values) else 0.0)
            trials = np.empty((0, len(SEARCH_COLUMNS)))
        else:
            choice, table = Search(
                values, self.columns, order, self.bandwidth, rank, model.floor, model.smoothing
            ).run()
            trials = table.to_numpy()
        settings = choice._asdict() | {"widths": self.columns.widths(choice.bandwidth), "order": order}
        settings |= {"bandwidth": self.columns.in_deviations(choice.bandwidth), "search": trials}
        return {site: np.asarray(x) for site, x in settings.items()}

    def _estimate(self, settings: Arrays, rows: NDArray[np.integer]) -> "_Estimate":
        sites: Arrays = settings | {"rows": rows}
        if sites["rank"] < len(self.data):
            points = in_units(self.data.values[rows], self.columns.centres, sites["widths"])[:, sites["order"]]
            sites |= fit_train(points, int(sites["rank"]), self.model.smoothing)._asdict() | {
                "rows": rows[:MOST_DENSE_ROWS]
            }
        return _Estimate({site: x[None] for site, x in sites.items()})


def _by_column(bandwidths: dict[Any, float] | tuple[float, ...], names: list[Any]) -> Floats:
    if len(bandwidths) != len(names) or (isinstance(bandwidths, dict) and set(bandwidths) != set(names)):
        raise DataError(f"`bandwidth` must be one number, or one for each of the columns {listed(names, 20)}.")
    return np.array([bandwidths[name] for name in names] if isinstance(bandwidths, dict) else bandwidths, float)


@dataclass
class _Estimate:
    """An estimate that is already made, as the engines ask for it. It has no objective to compare."""

    draw: Arrays

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        return 0.0, self.draw
