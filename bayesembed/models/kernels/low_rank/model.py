"""LowRankKernel's settings."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd

from bayesembed.data.errors import require_between, require_count
from bayesembed.data.ids import as_list
from bayesembed.data.table import Table
from bayesembed.inference.bootstrap import Bootstrap
from bayesembed.inference.engine import Engine
from bayesembed.models.base import Model
from bayesembed.models.kernels.low_rank.fit import LowRankFit
from bayesembed.models.kernels.low_rank.problem import LowRankProblem
from bayesembed.posterior.problem import Problem

_REPLICATES = 15  # of each chain; each is a whole estimate, of up to some megabytes


@dataclass(frozen=True, eq=False, repr=False)
class LowRankKernel(Model[LowRankFit]):
    """Song and Dai's density estimate: a kernel estimate, truncated to the rank of a chain of hidden states.

    Args:
        rank: the most hidden states between two columns. "full", or any rank from the number of rows up, gives the
            plain product-kernel estimate. By default it is cross-validated.
        bandwidth: the kernel's width, in standard deviations of each column: one number, or one for each column, by
            name or in their order. By default it is cross-validated.
        order: the columns' names along the chain. By default dependent columns are put side by side.
        floor: the share of the mass that goes to a heavy-tailed kernel estimate, which keeps the density positive.
            By default it is cross-validated, up to 0.3. At full rank there is none.
        smoothing: the truncation keeps what best predicts the later columns, as seen through a kernel this many
            times as wide. With 1, as in the paper, it spends the rank on the noise of the densest regions.
    """

    rank: int | str | None = None
    bandwidth: float | Mapping[Hashable, float] | Sequence[float] | None = None
    order: Sequence[Hashable] | None = None
    _: KW_ONLY
    floor: float | None = None
    smoothing: float = 2.5

    engines = ("point", "bootstrap")
    result = LowRankFit
    container = Table

    def __post_init__(self) -> None:
        if self.rank not in (None, "full"):
            require_count("rank", self.rank)
        given: Any = self.bandwidth
        if isinstance(given, Mapping | pd.Series):
            object.__setattr__(self, "bandwidth", dict(given.items()))
            given = [each for _, each in given.items()]
        elif pd.api.types.is_list_like(given):
            object.__setattr__(self, "bandwidth", given := tuple(as_list(given)))
        else:
            given = [] if given is None else [given]
        for each in given:
            require_between("bandwidth", each)
        if self.floor is not None:
            require_between("floor", self.floor, high=1)
        require_between("smoothing", self.smoothing)
        if self.order is not None:
            object.__setattr__(self, "order", tuple(as_list(self.order)))

    def bind(self, data: Any) -> LowRankProblem:
        return LowRankProblem(self, data)

    def from_dataset(self, dataset: Any) -> Table:
        return Table.from_dataset(dataset)

    def _choose(self, engine: str | Engine, problem: Problem) -> Engine:
        return super()._choose(Bootstrap(max_draws=_REPLICATES) if engine == "bootstrap" else engine, problem)
