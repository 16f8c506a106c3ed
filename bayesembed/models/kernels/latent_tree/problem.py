"""A latent tree that has met its table."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.data.ids import unique_labels
from bayesembed.data.table import Table
from bayesembed.data.wording import counted, listed
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.priors import tabulate
from bayesembed.models.kernels.latent_tree.columns import Columns
from bayesembed.models.kernels.latent_tree.conditionals import SCALARS
from bayesembed.models.kernels.latent_tree.messages import Parameters, fill_cells
from bayesembed.models.kernels.latent_tree.moments import column_moments, state_shares
from bayesembed.models.kernels.latent_tree.program import TreeProgram
from bayesembed.models.kernels.latent_tree.statistics import statistics
from bayesembed.models.kernels.latent_tree.structure import Tree
from bayesembed.models.kernels.latent_tree.sweep import TreeSweep, blank_parameters, log_densities, part_of
from bayesembed.models.kernels.tables import TableProblem
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.problem import Statistic, flatten
from bayesembed.posterior.ranking import Scorer

MOST_SMOOTH_NODES, MOST_NUTS_CELLS = 30, 50_000  # for the engines that differentiate the program
_SMOOTH_STATES = 6
_BATCH = 1000
_WORK = 5e9  # for each chain, in the units of `_sweep_work`
_FEWEST_SWEEPS, _MOST_SWEEPS, _THIN = 400, 60_000, 5
_MOST_DRAWS, _DRAW_MEMORY = 2000, 2**27  # of all chains; every query takes time in proportion
_MONITORED = 40
_FEWEST_PEERS = 4  # rows that a state is expected to hold, if it is to vouch for one of them


def usual_states(rows: int) -> int:
    return 16 if rows < 500 else 32


def scalar_priors(model: Any) -> Floats:
    return np.stack([tabulate(getattr(model, name), positive=True) for name in SCALARS])


class Arranged(NamedTuple):
    """A table, with what was read off it before sampling. A saved fit keeps that, as its draws mean nothing without."""

    table: Table
    columns: Columns
    tree: Tree

    def to_dataset(self) -> Any:
        arrays = {f"layout_{name}": x for name, x in (self.columns._asdict() | self.tree._asdict()).items()}
        axes = {name: [f"{name}_{axis}" for axis in range(x.ndim)] for name, x in arrays.items()}
        return self.table.to_dataset().assign({name: (axes[name], x) for name, x in arrays.items()})

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        arrays = {name.removeprefix("layout_"): x.to_numpy() for name, x in dataset.data_vars.items()}
        return cls(Table.from_dataset(dataset), part_of(arrays, Columns), part_of(arrays, Tree))


class TreeProblem(TableProblem):
    batch: int | None = None  # of rows, for SVI

    def __init__(self, model: Any, arranged: Arranged) -> None:
        super().__init__(model, arranged.table)
        self.arranged, self.columns, self.tree = arranged, arranged.columns, arranged.tree
        self.n_states = model.states or usual_states(len(self.data))

    @cached_property
    def codes(self) -> NDArray[np.float32]:
        return self.columns.blurred(self.data.values)

    @cached_property
    def sweep(self) -> TreeSweep:
        return TreeSweep(self.n_states, scalar_priors(self.model), self.tree, self.codes)

    def for_engine(self, engine: Engine) -> "TreeProblem":
        if engine.name == "gibbs":
            return self
        other = TreeProblem(self.model, self.arranged)
        other.n_states = self.model.states or _SMOOTH_STATES
        other.batch = _BATCH if engine.name == "svi" and len(self.data) > 2 * _BATCH else None
        return other

    def target(self) -> Target:
        memory = min(_MOST_DRAWS * sum(x.nbytes for x in blank_parameters(self.tree, self.n_states)), _DRAW_MEMORY)
        return Target(self._program, {}, sweep=lambda: self.sweep, memory=memory, start=self._start)

    def default_engine(self) -> Engine:
        sweeps = int(np.clip(_WORK / self._sweep_work, _FEWEST_SWEEPS, _MOST_SWEEPS))
        warmup = max(min(sweeps // 3, 1000), _FEWEST_SWEEPS // 2)
        return Gibbs(warmup=warmup, thin=_THIN, max_draws=(sweeps - warmup) // _THIN)

    def engine_named(self, name: str) -> Engine:
        """NUTS takes long trajectories here, so its usual budget would last for hours."""
        return NUTS(warmup=300, max_depth=8, max_draws=300) if name == "nuts" else super().engine_named(name)

    def admit(self, engine: Engine) -> None:
        too_long = engine.name == "nuts" and self.data.values.size > MOST_NUTS_CELLS
        if engine.name != "gibbs" and (too_long or len(self.tree.parents) > MOST_SMOOTH_NODES):
            raise DataError(
                f"The gradient engines take up to {MOST_SMOOTH_NODES} hidden nodes, and NUTS up to "
                f"{MOST_NUTS_CELLS:,} cells. Use engine='gibbs'."
            )

    def describe(self) -> list[str]:
        is_chain = np.array_equal(self.tree.parents, np.arange(len(self.tree.parents)) - 1)
        nodes, states = counted(len(self.tree.parents), "hidden node"), counted(self.n_states, "state")
        sentences = [f"A {'chain' if is_chain else 'tree'} of {nodes}, each with {states}."]
        kinds = {"Constant": self.columns.n_levels == 1, "Read as discrete": self.columns.n_levels > 1}
        sentences += [f"{kind}: {listed(self.data.names[are].tolist())}." for kind, are in kinds.items() if are.any()]
        copies = self.data.table.dropna().duplicated().sum()
        if np.sum(self.columns.n_levels == 0) > 2 and copies > len(self.data) / 20:
            sentences.append(f"{copies:,} rows repeat an earlier one and count as new evidence. Drop any mere copies.")
        return [self.data.describe(), *self.data.notes, " ".join(sentences)]

    def to_dataset(self) -> Any:
        return self.arranged.to_dataset()

    def align(self, sites: Arrays) -> Arrays:
        """States have no labels, and many stand in for each other, so only what they add up to is shown."""
        return self.identified(sites)

    def identified(self, sites: Arrays) -> Arrays:
        mean, sd = column_moments(self.tree, self.columns, sites)
        return {"log_density": self._monitored_densities(sites).mean(axis=2), "mean": mean, "sd": sd}

    def monitored(self, sites: Arrays) -> Arrays:
        varying = self.columns.n_levels != 1
        return {
            "the columns' means": column_moments(self.tree, self.columns, sites)[0][..., varying],
            "the rows' densities": self._monitored_densities(sites),
        }

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        return {"mean": ["column"], "sd": ["column"]}, {"column": unique_labels(self.data.names)}

    def log_density(self, draws: Arrays, values: Floats) -> Floats:
        codes, gains = self.columns.encode(values)
        return log_densities(self.tree, draws, codes) + gains

    def own_log_density(self, draws: Arrays) -> Scorer:
        """An outlier can win a state of its own, under which it looks ordinary. Such small states are left out."""
        rows = len(self.data) * state_shares(self.tree, draws["transition"])
        has_peers = rows >= np.minimum(_FEWEST_PEERS, rows.max(axis=-1, keepdims=True) / 4)
        return self.log_likelihood(draws | {"transition": draws["transition"] * has_peers[:, :, None]}, self.data)[1]

    def with_table(self, table: Table) -> "TreeProblem":
        """The tree is learned afresh. The columns keep their coding, which says what a density is the density of."""
        other = TreeProblem(self.model, self.model.arrange(table, self.columns))
        other.n_states, other.batch = self.n_states, self.batch
        return other

    def draw_gaps(self, draws: Arrays, numbers: NDArray[np.int64], values: Floats, rng: Generator) -> Floats:
        """Values for the missing cells, row by row, under the draw of each number."""
        codes = self.columns.encode(values)[0]
        copies, (rows, columns) = codes[None].repeat(len(numbers), axis=0), np.nonzero(np.isnan(values))
        fill_cells(self.tree, part_of(draws, Parameters), numbers, codes, copies, rng)
        return self.columns.decode(copies[:, rows, columns], columns)

    def complete(self, draws: Arrays, numbers: NDArray[np.int64], values: Floats, rng: Generator) -> Floats:
        """Copies of the rows, each with its gaps filled under the draw of that number."""
        copies = values[None].repeat(len(numbers), axis=0)
        copies[:, np.isnan(values)] = self.draw_gaps(draws, numbers, values, rng)
        return copies

    def typical_rows(self, draws: Arrays, count: int) -> Floats:
        rng, blank = np.random.default_rng(0), np.full((1, len(self.fields)), np.nan)
        return self.complete(draws, rng.integers(len(draws["freedom"]), size=count), blank, rng)[:, 0]

    def replicate(self, draw: Arrays, rng: Generator) -> Table:
        """With the same cells missing."""
        values = self.complete(draw, np.zeros(1, int), np.full_like(self.data.values, np.nan), rng)[0]
        return self.data.with_values(np.where(np.isnan(self.data.values), np.nan, values))

    def statistics(self) -> dict[str, Statistic]:
        return statistics(self.data, self.tree)

    @property
    def _measure(self) -> str:
        discrete = sorted(self.data.names[self.columns.n_levels > 0].tolist(), key=repr)
        return f"probability for the columns {listed(discrete)}" if discrete else "density"

    @cached_property
    def _program(self) -> TreeProgram:
        return TreeProgram(self.model, self.sweep, self.batch)

    @property
    def _sweep_work(self) -> float:
        """Roughly the nanoseconds of one sweep, from the sizes alone so that no clock decides the draws."""
        each_row = (60 + self.n_states * (2 + self.n_states / 30 + self.tree.sizes**2 / 12)).sum()
        return len(self.data) * each_row + 70 * len(self.tree.parents) * self.n_states**2

    def _start(self, rng: Generator) -> Arrays:
        """For the gradient engines, the emissions of a few sweeps."""
        state = self.sweep.start(rng)
        self.sweep.run(state, 0, 1, 50, True, rng)
        return self._program.sites_of(state)

    def _monitored_densities(self, sites: Arrays) -> Floats:
        rows = np.flatnonzero(~np.isnan(self.data.values).all(axis=1))
        rows = np.random.default_rng(0).permutation(rows)[:_MONITORED]
        return self.log_density(flatten(sites), self.data.values[rows]).reshape(*sites["freedom"].shape[:2], -1)
