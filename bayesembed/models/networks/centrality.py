"""Rankings of nodes, by an effect of the model or by a centrality over posterior networks.

A posterior network is drawn afresh from one draw of the fit, on every pair, the missing ones too. So a centrality's
interval holds both the doubt about the model's unknowns and the luck of which ties form.
"""

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from inspect import signature
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from bayesembed.data.errors import DataError, require_count
from bayesembed.data.network import Network
from bayesembed.data.roles import ROLES
from bayesembed.deferred import nx
from bayesembed.inference.engine import Arrays
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior import ranking
from bayesembed.posterior.fit import MOST_SCORES, Fit
from bayesembed.posterior.problem import flatten

GraphFunction = Callable[["nx.Graph"], Mapping[Hashable, float]]

MOST_SECONDS = 3600
FEWEST_NETWORKS, MOST_NETWORKS = 50, 400  # by default

_AIMED_SECONDS = 10
_MOST_ITERATIONS, _TOLERANCE, _DAMPING = 1000, 1e-7, 0.85


class Centrality(NamedTuple):
    name: str
    of: Callable[[Network], Floats]
    seconds: float  # for one network, roughly


def rank_nodes(
    fit: Fit,
    by: str | GraphFunction,
    k: int,
    *,
    mode: str | None,
    weighted: bool,
    n: int | None,
    prob: float,
    seed: int,
    progress: bool,
) -> pd.DataFrame:
    """See `NetworkFit.rank_nodes`."""
    require_count("k", k)
    ranking.tail_mass(prob)
    ids, members = _members(fit.data, mode)
    effects: Arrays = getattr(fit._problem, "node_effects", lambda _: {})(flatten(fit._run.sites))
    if isinstance(by, str) and by in effects:
        name, values, observed = f"{by} effect", effects[by], None
    else:
        centrality = choose_centrality(by, fit.data, weighted, [*effects])
        name, (observed, values) = centrality.name, _measure(fit, centrality, n, seed, progress)
        if fit.engine.uncertainty == "none":  # the spread of these networks would pass for the whole uncertainty
            values = values.mean(axis=0, keepdims=True)

    values, one_group = values[:, members], np.zeros(len(ids), int)
    best = ranking.rank(lambda rows: values[:, rows], one_group, len(values), k=k, by="mean", prob=prob, seed=seed)
    if observed is not None:
        best["observed"] = observed[members][best.index]
    best.index = ids[best.index]
    best.attrs = {"score_name": name, "k": k, "prob": prob}
    return best


def posterior_networks(fit: Fit, n: int, seed: int) -> Iterator[Network]:
    """As `fit.simulate`, which leaves the missing pairs empty, but with those drawn too."""
    problem = copy.copy(fit._problem)
    problem.data = copy.copy(fit.data)
    problem.data.missing = fit.data.missing[:0]
    return replace(fit, _problem=problem).simulate(n, seed)


def choose_centrality(by: str | GraphFunction, network: Network, weighted: bool, effects: list[str]) -> Centrality:
    if callable(by):
        name = getattr(by, "__name__", "<lambda>")
        is_known = name.endswith("_centrality") and getattr(nx, name, None) is by
        return Centrality(
            name.replace("<lambda>", "centrality").replace("_", " "),
            lambda other: _by_node(by, other, other.to_networkx()),
            _seconds(name.removesuffix("_centrality") if is_known else "degree", network, weighted=False),
        )
    if not isinstance(by, str):
        raise TypeError(f"`by` must be a name or a function of a networkx graph, not {by!r}.")
    name = by.removesuffix("_centrality")
    known = [*_ON_MATRIX, *_ON_PATHS]
    if name not in known and not hasattr(nx, f"{name}_centrality"):
        raise ValueError(
            f"`by` can be {', '.join(map(repr, effects + known))}, the name of another networkx centrality, "
            f"or a function of a networkx graph, not {by!r}."
        )
    if name not in known and not _takes_a_graph_alone(getattr(nx, f"{name}_centrality")):
        raise ValueError(f"networkx's {by!r} needs more than a graph. Pass a function that gives it the rest.")
    if name in ("in_degree", "out_degree") and not network.directed:
        raise ValueError(f"This network has no direction, so its nodes have no {by!r}. Use `by='degree'`.")
    if not weighted and network.weighted and network.n_ties == network.n_observed:
        raise ValueError("Every pair of this network is tied, so only weights tell nodes apart. Pass `weighted=True`.")
    if weighted and name not in known:
        raise ValueError(f"For a weighted {by!r}, pass a function of the graph, whose edges hold `weight`.")

    def matrix(other: Network) -> sparse.csr_array:
        adjacency = other.adjacency()
        if not weighted:
            adjacency.data[:] = 1
        elif not name.endswith("degree") and (other.weights < 0).any():
            raise DataError(f"Negative weights have no meaning in {by!r}. Use `by='degree'`, or `weighted=False`.")
        return adjacency

    def on_matrix(other: Network) -> Floats:
        return _ON_MATRIX[name](matrix(other), other.directed)

    def on_graph(other: Network) -> Floats:
        function, lengths = getattr(nx, f"{name}_centrality"), matrix(other)
        lengths.data = 1 / lengths.data  # a strong tie is a short step
        graph = nx.from_scipy_sparse_array(lengths, create_using=nx.DiGraph if other.directed else nx.Graph)
        options = {_ON_PATHS[name]: "weight"} if weighted else {}
        return _by_node(partial(function, **options), other, graph)

    label = "weighted " * weighted + name.replace("_", " ")
    return Centrality(label, on_matrix if name in _ON_MATRIX else on_graph, _seconds(name, network, weighted))


def _seconds(name: str, network: Network, weighted: bool) -> float:
    """Reckoned from sizes, so that no clock decides how many networks are drawn."""
    one_pass = 5e-7 * (network.n_nodes + network.n_ties)
    if name in (*_ON_MATRIX, "katz"):
        return one_pass
    return one_pass * network.n_nodes * (2 if weighted else 0.15 if name in ("closeness", "harmonic") else 1)


def _takes_a_graph_alone(function: Callable[..., Any]) -> bool:
    others = list(signature(function).parameters.values())[1:]
    return all(other.default is not other.empty or other.kind is other.VAR_KEYWORD for other in others)


def _members(network: Network, mode: str | None) -> tuple[pd.Index, slice]:
    """The ids and positions of the nodes that compete."""
    if not network.bipartite:
        if mode is not None:
            raise ValueError("This network has one mode. Leave out `mode`.")
        return network.nodes.rename("node"), slice(None)
    if mode not in (None, *ROLES):
        raise ValueError(f"`mode` must be 'source' or 'target', not {mode!r}.")
    if mode == "target":
        return network.targets.rename("target"), slice(network.n_sources, None)
    return network.sources.rename("source"), slice(network.n_sources)


def _measure(fit: Fit, centrality: Centrality, n: int | None, seed: int, progress: bool) -> tuple[Floats, Floats]:
    """The centrality in the data, and by posterior network and node."""
    network = fit.data
    if n is None:
        n = int(np.clip(_AIMED_SECONDS / centrality.seconds, FEWEST_NETWORKS, MOST_NETWORKS))
    require_count("n", n, least=2)
    if (cells := n * network.n_nodes) > MOST_SCORES:
        raise DataError(f"{n:,} networks of {network.n_nodes:,} nodes would take {cells * 8e-9:.0f} GB. Lower `n`.")
    _require_time(centrality, n, centrality.seconds)
    began = process_time()
    observed = centrality.of(network)
    _require_time(centrality, n, process_time() - began)  # only a trial tells what a user's function costs

    networks = tqdm(posterior_networks(fit, n, seed), centrality.name, n, leave=False, disable=not progress, delay=5)
    return observed, np.fromiter(map(centrality.of, networks), np.dtype((float, network.n_nodes)), n)


def _require_time(centrality: Centrality, n: int, seconds_each: float) -> None:
    if n * seconds_each > MOST_SECONDS:
        able = int(MOST_SECONDS / seconds_each)
        raise DataError(
            f"Finding {centrality.name} in {n:,} networks would take about {n * seconds_each / 3600:,.1f} hours, "
            f"and the limit is one. {f'Pass `n={able}` or less, rank' if able >= 20 else 'Rank'} by 'degree' or "
            "'pagerank', or pass a function that samples paths: `lambda graph: nx.betweenness_centrality(graph, k=50)`."
        )


def _by_node(function: GraphFunction, network: Network, graph: "nx.Graph") -> Floats:
    """Call a function on the network's graph, whose nodes are in the network's order."""
    nodes = list(graph)  # before the function can change them
    try:
        found: Any = function(graph)
    except nx.NetworkXException as error:
        raise DataError(
            f"networkx failed on a network ({error}). Posterior networks can be disconnected even if the data are "
            "not. Rank by 'harmonic', 'betweenness', 'eigenvector' or 'pagerank', or pass a function that copes."
        ) from error
    try:
        by_node = dict(found)
        values = np.fromiter((by_node[node] for node in nodes), float, len(nodes))
    except (KeyError, TypeError, ValueError) as error:
        raise DataError("The centrality must give a dict with a number for every node, isolates too.") from error
    for node in network.nodes[np.isnan(values)][:1]:
        raise DataError(f"The centrality of {node!r} is NaN in some network. Give every node a number, isolates too.")
    return values


def _settle(step: Callable[[Floats], Floats], size: int) -> Floats:
    """Repeat a step from equal shares until the shares stand still."""
    shares = np.full(size, 1 / size)
    for _ in range(_MOST_ITERATIONS):
        last, shares = shares, step(shares)
        if np.abs(shares - last).sum() < _TOLERANCE:
            break
    return shares


def _pagerank(matrix: sparse.csr_array, directed: bool) -> Floats:
    sent, inward = matrix.sum(axis=1), matrix.T
    passed_on = np.divide(_DAMPING, sent, out=np.zeros(len(sent)), where=sent > 0)

    def step(shares: Floats) -> Floats:
        walked = inward @ (shares * passed_on)
        return walked + (1 - walked.sum()) / len(shares)

    return _settle(step, len(sent))


def _eigenvector(matrix: sparse.csr_array, directed: bool) -> Floats:
    """The share of long walks that end at each node, which exists where the leading eigenvector is not unique.

    Components of nearly equal eigenvalues keep the shares from settling. The last step then blends them.
    """
    inward = matrix.T

    def step(shares: Floats) -> Floats:
        walked = inward @ shares
        return (shares + walked / total) / 2 if (total := walked.sum()) else shares  # halves, or two modes oscillate

    shares = _settle(step, matrix.shape[0])
    return shares / np.linalg.norm(shares)


_ON_MATRIX: dict[str, Callable[[sparse.csr_array, bool], Floats]] = {
    "degree": lambda matrix, directed: matrix.sum(axis=1) + directed * matrix.sum(axis=0),
    "in_degree": lambda matrix, _: matrix.sum(axis=0),
    "out_degree": lambda matrix, _: matrix.sum(axis=1),
    "pagerank": _pagerank,
    "eigenvector": _eigenvector,
}
_ON_PATHS = {"betweenness": "weight", "closeness": "distance", "harmonic": "distance", "load": "weight"}
"""networkx's centralities of shortest paths, each with its argument for the lengths of edges."""
