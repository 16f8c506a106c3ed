"""What to check in a table: each column's quantiles, and the correlations that the tree has to pass along."""

from functools import partial

import numpy as np
import pandas as pd

from bayesembed.data.ids import unique_labels
from bayesembed.data.table import Table
from bayesembed.models.kernels.latent_tree.structure import Tree
from bayesembed.posterior.problem import Statistic

_MOST_COLUMNS, _MOST_PAIRS, _MOST_ROWS = 12, 4, 5000
_LEVELS = (0.01, 0.1, 0.5, 0.9, 0.99)


def statistics(fitted: Table, tree: Tree) -> dict[str, Statistic]:
    """The first columns, and the pairs that correlate most, those of different nodes first."""
    names = unique_labels(fitted.names)
    strength = np.triu(np.nan_to_num(pd.DataFrame(fitted.values[:_MOST_ROWS]).rank().corr().abs()), 1)
    for members in tree.groups:
        strength[np.ix_(members, members)] /= 1000
    pairs = np.argwhere(strength)[np.argsort(-strength[strength > 0], kind="stable")[:_MOST_PAIRS]]
    return {
        **{f"{names[pair[0]]} with {names[pair[1]]}": partial(_rank_correlation, pair) for pair in pairs},
        **{str(name): partial(_quantiles, column) for column, name in enumerate(names[:_MOST_COLUMNS])},
    }


def _quantiles(column: int, table: Table) -> pd.Series:
    return pd.Series(np.nanquantile(table.values[:, column], _LEVELS), [f"{level:.0%}" for level in _LEVELS])


def _rank_correlation(pair: np.ndarray, table: Table) -> float:
    return pd.DataFrame(table.values[:, pair]).corr("spearman").iloc[0, 1]
