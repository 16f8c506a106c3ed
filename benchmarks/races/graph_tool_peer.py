"""Runs graph-tool on one thread, in an environment of its own: `python graph_tool_peer.py JOB FILE`.

FILE holds an array of `ties`, and is overwritten with the `blocks` and `seconds` of each of its `turns`.
"""

import sys
import time

import graph_tool.all as gt
import numpy as np


def sweep(graph, given):
    state = gt.BlockState(graph, b=graph.new_vp("int", vals=given["blocks"]))
    state.mcmc_sweep(d=0, allow_vacate=False, niter=10)
    began = time.perf_counter()
    state.mcmc_sweep(d=0, allow_vacate=False, niter=int(given["passes"]))
    return state.b.a.copy(), time.perf_counter() - began


def search(graph, given):
    bounds = {"B_min": int(given["count"]), "B_max": int(given["count"])} if given["count"] else {}
    gt.BlockState(graph, B=2).entropy()  # fills tables that later calls reuse, so like our compiling it is not timed
    began = time.perf_counter()
    state = gt.minimize_blockmodel_dl(graph, multilevel_mcmc_args=bounds)
    return state.b.a.copy(), time.perf_counter() - began


if __name__ == "__main__":
    job, path = {"sweep": sweep, "search": search}[sys.argv[1]], sys.argv[2]
    given = np.load(path)
    gt.openmp_set_num_threads(1)
    gt.seed_rng(1)
    graph = gt.Graph(directed=False)
    graph.add_edge_list(given["ties"])
    blocks, seconds = zip(*(job(graph, given) for _ in range(given["turns"])), strict=True)
    np.savez(path, blocks=blocks, seconds=seconds)
