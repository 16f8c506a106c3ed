"""The machine's limits on one core, and how near the latent space's kernels come to them.

python benchmarks/roofline.py

Operations are counted from the source, and a fused multiply-add counts as one. The limit is the rate of those in BLAS.
"""

import timeit

import numpy as np
from common import show
from threadpoolctl import threadpool_limits

import bayesembed as be
from bayesembed.inference.svi_steps import langevin
from bayesembed.models.networks.latent_space.compiled.accelerators import FusedDensity

OPERATIONS_PER_PAIR, OPERATIONS_PER_AXIS = 37, 5
LINES_PER_TIE = 6  # of 64 bytes: each end's row is read, and its slopes are read and written
BYTES_PER_UNKNOWN = 72  # of a Langevin step


def seconds(call):
    return min(timeit.repeat(call, number=3, repeat=7)) / 3


def gradient_seconds(network, dim, blocks):
    problem, rng = be.LatentSpace(dim).bind(network), np.random.default_rng(0)
    density = FusedDensity(network, problem.family, problem.structure, blocks)
    position = density.start(rng)
    return seconds(lambda: density.estimate(position, rng))


def row(kernel, each, count, unit, limit):
    return {"kernel": kernel, "ns": 1e9 * each, "needs": f"{count} {unit}", "share of the limit": count / each / limit}


if __name__ == "__main__":
    threadpool_limits(1)
    square, (source, copy) = np.ones((1500, 1500), np.float32), np.ones((2, 2**25))
    operations = len(square) ** 3 / seconds(lambda: square @ square)
    traffic = 2 * source.nbytes / seconds(lambda: np.copyto(copy, source))
    print(f"{operations / 1e9:.0f} billion single-precision operations and {traffic / 1e9:.0f} GB a second")

    rows, small = [], be.datasets.latent_space(1000)[0]
    for dim in (2, 8):
        each, count = (
            gradient_seconds(small, dim, 1) / small.n_observed,
            OPERATIONS_PER_PAIR + dim * OPERATIONS_PER_AXIS,
        )
        rows.append(row(f"a pair in {dim} dimensions", each, count, "operations", operations))
    sparse, dense = (be.datasets.latent_space(100_000, degree)[0] for degree in (2, 22))
    added = gradient_seconds(dense, 2, 5000) - gradient_seconds(sparse, 2, 5000)
    rows.append(row("a listed tie", added / (dense.n_ties - sparse.n_ties), 64 * LINES_PER_TIE, "bytes", traffic))
    state, rng = np.full((5, 10**6), 0.1), np.random.default_rng(0)
    rows.append(
        row("a Langevin step", seconds(lambda: langevin(*state, rng)) / 10**6, BYTES_PER_UNKNOWN, "bytes", traffic)
    )
    show(rows)
