"""The latent tree: its settings, and what it reads off a table before sampling."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.ids import locate, positions_by_id
from bayesembed.data.table import Table
from bayesembed.data.wording import listed
from bayesembed.inference.engine import Arrays
from bayesembed.inference.priors import Prior, default_prior, require_scalar_prior
from bayesembed.models.base import Model, Truth
from bayesembed.models.kernels.latent_tree.columns import Columns
from bayesembed.models.kernels.latent_tree.conditionals import SCALARS
from bayesembed.models.kernels.latent_tree.fit import TreeFit
from bayesembed.models.kernels.latent_tree.learning import learn_tree
from bayesembed.models.kernels.latent_tree.prior import draw_prior
from bayesembed.models.kernels.latent_tree.problem import Arranged, TreeProblem, scalar_priors, usual_states
from bayesembed.models.kernels.latent_tree.structure import LARGEST_GROUP, Ints, Tree
from bayesembed.models.kernels.latent_tree.sweep import TreeSweep
from bayesembed.models.quantities import PROBES, identified, probing, scored

MOST_STATES, MOST_COLUMNS, MOST_CELLS = 128, 300, 20_000_000
_FEWEST_CONSTANT = 10  # equal values, for a column that is mostly missing to count as constant


@dataclass(frozen=True, eq=False, repr=False)
class LatentTree(Model[TreeFit]):
    """The density of a table's rows: a tree of hidden states, each of which emits a few of the columns.

    Args:
        states: how many states a hidden node may use. By default 32, or 16 below 500 rows, or 6 for NUTS and SVI.
        structure: "tree" or "chain" to learn one, or the chain as a list of columns and of lists of columns.
        together: the most columns that a learned node emits. With 1, columns are independent given the states.
        concentration: the prior of how closely the chances of a node's states follow their common shares.
        width: the prior of a state's usual spread, in standard deviations of its column.
        tails: the prior of the emissions' degrees of freedom, less 3.
    """

    states: int | None = None
    structure: str | list[Any] = "tree"
    together: int = LARGEST_GROUP
    concentration: Prior = field(default=default_prior("LogNormal", 1.5, 1.0), kw_only=True)
    width: Prior = field(default=default_prior("LogNormal", -1.0, 1.5), kw_only=True)
    tails: Prior = field(default=default_prior("LogNormal", 2.5, 1.0), kw_only=True)

    engines = ("gibbs", "svi", "nuts")
    result = TreeFit
    container = Table

    def __post_init__(self) -> None:
        if self.states is not None:
            require_count("states", self.states)
        require_count("together", self.together)
        if (self.states or 0) > MOST_STATES or self.together > LARGEST_GROUP:
            raise ValueError(f"`states` can be at most {MOST_STATES}, and `together` at most {LARGEST_GROUP}.")
        if not isinstance(self.structure, str) and np.iterable(self.structure):
            object.__setattr__(self, "structure", list(self.structure))
        elif self.structure not in ("tree", "chain"):
            raise ValueError(f"`structure` must be 'tree', 'chain' or a list of the columns, not {self.structure!r}.")
        for name in SCALARS:
            require_scalar_prior(name, vars(self)[name], positive=True)

    def bind(self, data: Any) -> TreeProblem:
        return TreeProblem(self, data if isinstance(data, Arranged) else self.arrange(Table(data)))

    def from_dataset(self, dataset: Any) -> Arranged:
        return Arranged.from_dataset(dataset)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Table, Truth]:
        """Draw a table from the prior, with the tree, the units and the missing cells of `like`."""
        problem, rng = self.bind(like), np.random.default_rng(seed)
        truth = Truth(problem, {site: x[0] for site, x in draw_prior(self, problem.sweep, 1, rng).items()})
        return problem.replicate(truth.draw, rng), truth

    def template(self, like: Any) -> Arranged:
        return self.bind(like).arranged

    def quantities(self, problem: Any, draws: Arrays, data: Table) -> Arrays:
        rows, moments = probing().permutation(len(data))[:PROBES], identified(problem, draws)
        return scored(problem, draws, data.table.iloc[rows]) | {name: moments[name] for name in ("mean", "sd")}

    def arrange(self, table: Table, columns: Columns | None = None) -> Arranged:
        """Learn the tree, and how to code the `columns` unless that is given."""
        if len(table.names) > MOST_COLUMNS or table.values.size > MOST_CELLS:
            raise DataError(
                f"LatentTree takes up to {MOST_COLUMNS} columns and {MOST_CELLS:,} cells, and the table has "
                f"{len(table):,} rows of {len(table.names):,}. Fit a sample of the rows, or fewer columns."
            )
        if len(table) < 2:
            raise DataError("One row shows no spread. Give at least two.")
        seen = np.count_nonzero(~np.isnan(table.values), axis=0)
        varies = np.fmax.reduce(table.values) > np.fmin.reduce(table.values)
        if (scant := ~varies & (seen < min(_FEWEST_CONSTANT, len(table) / 2))).any():
            names = listed(table.names[scant].tolist())
            raise DataError(f"There are too few values in the columns {names} to show a spread. Drop them.")
        columns = columns or Columns.of(table.values)
        if isinstance(self.structure, list):
            return Arranged(table, columns, _given_chain(self.structure, table, columns.n_levels))
        sweep_of = partial(TreeSweep, self.states or usual_states(len(table)), scalar_priors(self))
        codes, is_chain = columns.blurred(table.values), self.structure == "chain"
        return Arranged(table, columns, learn_tree(codes, columns.n_levels, sweep_of, self.together, is_chain))


def _given_chain(nodes: list[Hashable | list[Hashable]], table: Table, n_levels: Ints) -> Tree:
    names, places = table.names, positions_by_id(table.names)
    groups = [
        locate(node if isinstance(node, list) else [node], places, "is in `structure`, but is no column").tolist()
        for node in nodes
    ]
    if (wrong := np.bincount([place for group in groups for place in group], minlength=len(names)) != 1).any():
        raise DataError(f"`structure` must name every column once, and so also {listed(names[wrong].tolist())}.")
    for group in groups:
        if not 0 < len(group) <= (1 if n_levels[group].any() else LARGEST_GROUP):
            raise DataError(
                f"A node emits one discrete column or up to {LARGEST_GROUP} continuous ones, "
                f"not [{listed(names[group].tolist(), 10)}]."
            )
    return Tree.of(groups, n_levels)
