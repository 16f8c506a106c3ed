"""Statistics that compare counts over time with counts simulated from their fit."""

import numpy as np
from scipy import sparse

from bayesembed.data.cooccurrence import Cooccurrence
from bayesembed.deferred import stats
from bayesembed.posterior.problem import Statistic


def _keys(data: Cooccurrence, axes: int) -> np.ndarray:
    """One number for each cell's step and entity, or for its step, entity and feature."""
    return np.ravel_multi_index(tuple(data.cells.T[:axes]), (data.n_steps, data.n_entities, data.n_features)[:axes])


def _association(data: Cooccurrence) -> float:
    """The mutual information between entities and features, over all steps."""
    table = sparse.coo_array((data.counts, tuple(data.cells.T[1:])), (data.n_entities, data.n_features)).tocsr()
    return (
        stats.entropy(table.sum(axis=0)) + stats.entropy(table.sum(axis=1)) - stats.entropy(table.data)
        if table.nnz
        else 0.0
    )


def _repeats(data: Cooccurrence) -> float:
    keys = _keys(data, 3)
    return np.isin(keys - data.n_entities * data.n_features, keys).sum() / max(len(keys), 1)


STATISTICS: dict[str, Statistic] = {
    "active entities in a step": lambda data: len(np.unique(_keys(data, 2))) / data.n_steps,
    "largest total of an entity in a step": lambda data: np.bincount(_keys(data, 2), data.counts).max(initial=0),
    "mean count, where not zero": lambda data: data.counts.sum() / max(len(data.counts), 1),
    "largest count": lambda data: data.counts.max(initial=0),
    "association": _association,
    "pairs also seen the step before": _repeats,
}
