"""Statistics of who writes to whom, by which a model of messages is checked."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from bayesembed.data.messages import Messages

_QUANTILES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_DEGREES_SHOWN = 30
_MOST_SOURCES = 256


def transitivity(messages: Messages) -> float:
    """Opsahl and Panzarasa's: the share of the weight of paths of two steps that lies in closed ones."""
    weights = messages.traffic().toarray().astype(float)
    tied = (weights > 0).astype(float)
    paths = weights @ tied + tied @ weights
    np.fill_diagonal(paths, 0)
    return (paths * tied).sum() / paths.sum() if paths.any() else np.nan


def _quantiles(values: NDArray[np.floating]) -> pd.Series:
    found = np.quantile(values, _QUANTILES) if len(values) else np.nan
    return pd.Series(found, [f"{level:.0%}" for level in _QUANTILES])


def dyad_intensity(messages: Messages) -> pd.Series:
    """Quantiles of the geometric mean of the messages each way, over the pairs that write both ways."""
    traffic = messages.traffic().astype(float)
    return _quantiles(np.sqrt((traffic * traffic.T).data))


def _distances(messages: Messages) -> NDArray[np.floating]:
    """Shortest paths between different people, where a step is as long as one over its number of messages."""
    lengths = messages.traffic().astype(float)
    lengths.data = 1 / lengths.data
    sources = np.unique(np.linspace(0, messages.n_people - 1, _MOST_SOURCES).astype(int))
    distances = shortest_path(lengths, method="D", indices=sources)
    return distances[sources[:, None] != np.arange(messages.n_people)]


def geodesic(messages: Messages) -> pd.Series:
    distances = _distances(messages)
    return _quantiles(distances[np.isfinite(distances)])


def _degrees(messages: Messages) -> NDArray[np.integer]:
    traffic = messages.traffic()
    return traffic.sum(axis=0) + traffic.sum(axis=1)


def default_statistics(observed: Messages) -> dict[str, Callable[[Messages], float | pd.Series]]:
    by_degree = np.argsort(-_degrees(observed), kind="stable")
    places = np.unique(np.linspace(0, len(by_degree) - 1, _DEGREES_SHOWN).astype(int))
    return {
        "transitivity": transitivity,
        "mutual pairs": lambda messages: (messages.traffic() * messages.traffic().T).nnz / 2,
        "unreachable pairs": lambda messages: np.isinf(_distances(messages)).mean(),
        "messages to one person": lambda messages: (np.diff(messages.recipients.indptr) == 1).mean(),
        "dyad intensity": dyad_intensity,
        "degree": lambda messages: pd.Series(_degrees(messages)[by_degree[places]], places + 1),
        "geodesic": geodesic,
    }


def assortativity(
    topics: NDArray[np.integer], n_topics: int, ends: NDArray[np.intp], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Newman's coefficient for each topic, from each link's topic, weight and two groups. NaN without a contrast."""
    shares = weights / np.bincount(topics, weights, n_topics)[topics]
    sent, received = (sparse.coo_array((shares, (topics, end)), (n_topics, ends.max(initial=0) + 1)) for end in ends)
    by_chance, within = (sent * received).sum(axis=1), np.bincount(topics, shares * np.equal(*ends), n_topics)
    has_contrast = (by_chance < 1 - 1e-9) & (sent.sum(axis=1) > 0)
    return (within - by_chance) / np.where(has_contrast, 1 - by_chance, np.nan)
