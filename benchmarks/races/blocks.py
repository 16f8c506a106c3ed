"""BlockModel against graph-tool: the sampler's node visits a second, and the time of one search for a partition.

The two have different priors, so neither's objective can judge both. A search sees nine tenths of the ties, and its
partition is judged by the log probability that one formula then gives to the others, and by the known groups.
"""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd

import bayesembed as be
from bayesembed.evaluate import nmi
from bayesembed.models.networks.blocks.sweep import PASSES
from races.elsewhere import peer
from races.record import Lap, Race, compiling, timed

TURNS, SWEEPS = 3, 25
RAW = {
    "email-eu-core": ("email-Eu-core.txt", "email-Eu-core-department-labels.txt", {"sep": " ", "header": None}),
    "facebook-pages": ("edges.csv", "target.csv", {}),
}


def largest_component(ties):
    graph = nx.Graph(ties.tolist())
    return be.Network(graph.subgraph(max(nx.connected_components(graph), key=len)))


def labelled(folder):
    """The largest component, undirected and simple, with its known groups."""
    if folder.name in RAW:
        *files, form = RAW[folder.name]
        edges, nodes = (pd.read_csv(folder / "raw" / file, **form) for file in files)
    else:
        edges, nodes = pd.read_csv(folder / "edges.csv.gz"), pd.read_csv(folder / "nodes.csv.gz")[["node", "group"]]
    network = largest_component(edges.iloc[:, :2].to_numpy())
    return network, pd.Series(dict(nodes.to_numpy().tolist()))[network.nodes]


def graph_tool(job, network, turns, **arrays):
    """Each turn's partition and seconds."""
    result = peer("graph_tool_peer.py", "GRAPH_TOOL_PYTHON")(job, ties=network.pairs, turns=turns, **arrays)
    pairs = zip(result["blocks"], result["seconds"], strict=True)
    return [(pd.Series(blocks, network.nodes), seconds) for blocks, seconds in pairs]


def held_out_score(network, blocks, held):
    """The mean log probability of which pair a new tie joins, with one added to each degree and pair of blocks."""
    blocks = pd.factorize(blocks)[0]
    between, degrees = np.ones((blocks.max() + 1,) * 2), np.bincount(network.pairs.ravel()) + 1
    np.add.at(between, tuple(blocks[np.r_[network.pairs, network.pairs[:, ::-1]]].T), 1)
    shares = degrees / np.bincount(blocks, degrees)[blocks]
    return np.log(2 * between[tuple(blocks[held].T)] / between.sum() * shares[held].prod(axis=1)).mean()


def lap(who, turns, truth, loading=0, work=1, judge=None):
    """Medians over the turns."""
    quality = f"NMI {np.median([nmi(blocks, truth) for blocks, _ in turns]):.3f}"
    if judge:
        quality += f", held-out ties {np.median([judge(blocks) for blocks, _ in turns]):.2f}"
    return Lap(who, float(np.median([seconds for _, seconds in turns])), loading, quality, work)


def search(network, seed):
    fit = be.BlockModel().fit(network, engine="point", chains=1, seed=seed, progress=False)
    return fit.communities().community


def race_search(name, whole, truth, loading):
    ties = whole.nodes.to_numpy()[whole.pairs]
    is_held = np.random.default_rng(0).random(len(ties)) < 0.1
    network = largest_component(ties[~is_held])
    held = network.nodes.get_indexer(ties[is_held].ravel()).reshape(-1, 2)
    judged = {
        "truth": truth[network.nodes],
        "judge": partial(held_out_score, network, held=held[(held >= 0).all(axis=1)]),
    }
    ours = lap("bayesembed", [timed(search, network, seed) for seed in range(TURNS)], loading=loading, **judged)
    theirs = lap("graph-tool", graph_tool("search", network, TURNS, count=0), **judged)
    return Race("Block search", name, 2, ours, [theirs])


def race_visits(network, truth, loading):
    """From the same 50 blocks. Our time includes the sweep's other updates, its draws and their diagnostics."""
    warm = be.BlockModel(50).fit(network, engine=be.Gibbs(warmup=24), draws=4, chains=1, progress=False)

    def last(fit):
        return pd.Series(fit.idata.posterior["block"][0, -1], network.nodes)

    turns = [timed(warm.extend, SWEEPS, progress=False) for _ in range(TURNS)]
    work = SWEEPS * PASSES * network.n_nodes
    ours = lap("bayesembed", [(last(fit), seconds) for fit, seconds in turns], truth, loading, work)
    turns = graph_tool("sweep", network, TURNS, blocks=last(warm), passes=SWEEPS * PASSES)
    theirs = lap("graph-tool", turns, truth, work=work)
    return Race("Block sweep", "Facebook pages, 50 blocks", 3, ours, [theirs], unit="visits")


def races(data):
    loading = compiling(partial(search, be.Network(nx.karate_club_graph()), 0))
    yield race_visits(*labelled(data / "facebook-pages"), loading)
    for name, folder in {"email-Eu-core": "email-eu-core", "Political blogs": "polblogs", "Cora": "cora"}.items():
        yield race_search(name, *labelled(data / folder), loading)
    yield race_search("LFR, 2,000 nodes", *be.datasets.lfr(2000, 0.6, seed=7), loading)
