"""KernelMean on simulated samples: level and power beside permutation tests, coverage, and size.

    python benchmarks/two_samples.py level|power|coverage|scale [--repeats 200]

The rival is the usual permutation test of the unbiased MMD², with a length scale of the median distance, or of that
over √2: both go by the name of the median heuristic.
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd
from common import show
from scipy.spatial.distance import pdist, squareform

import bayesembed as be


def normal(shift=0.0, sd=1.0, only_first=False):
    def draw(rng, n, d):
        changed = np.arange(d) < (1 if only_first else d)
        return rng.normal(shift * changed, np.where(changed, sd, 1), (n, d))

    return draw


def student(df, shift=0.0):
    return lambda rng, n, d: rng.standard_t(df, (n, d)) + shift


def counts(rate):
    return lambda rng, n, d: rng.poisson(rate, (n, d))


def blobs(correlation):
    """A grid of small clouds, which differ only in their tilt."""
    covariance = [[1, correlation], [correlation, 1]]
    return lambda rng, n, d: 10 * rng.integers(3, size=(n, 2)) + rng.multivariate_normal([0, 0], covariance, n)


def ripples(rng, n, d):
    """A normal density, times 1 + sin(6 x) along the first column."""
    rows = rng.normal(size=(n, d))
    rows[:, 0] *= np.where(rng.uniform(-1, 1, n) < np.sin(6 * rows[:, 0]), 1, -1)
    return rows


# The two sizes, the columns, and how each sample is drawn.
NULLS = {
    "normal": (50, 50, 1, normal(), normal()),
    "normal, 20-D": (100, 100, 20, normal(), normal()),
    "tiny": (5, 8, 2, normal(), normal()),
    "unequal": (10, 300, 5, normal(), normal()),
    "ties": (40, 60, 1, counts(1), counts(1)),
    "Cauchy": (50, 100, 3, student(1), student(1)),
    "grouped rows": (300, 500, 2, normal(), normal()),
}
ALTERNATIVES = {
    "shift": (50, 50, 1, normal(), normal(0.5)),
    "shift, small": (15, 15, 2, normal(), normal(0.7)),
    "shift, unequal": (20, 200, 5, normal(), normal(0.35)),
    "shift, 20-D": (100, 100, 20, normal(), normal(0.13)),
    "shift of one column": (50, 50, 10, normal(), normal(0.7, only_first=True)),
    "shift, heavy tails": (60, 60, 5, student(2), student(2, 0.35)),
    "counts": (60, 60, 2, counts(1), counts(1.4)),
    "scale": (60, 60, 1, normal(), normal(sd=1.6)),
    "scale, 5-D": (60, 60, 5, normal(), normal(sd=1.3)),
    "scale, 20-D": (60, 60, 20, normal(), normal(sd=1.17)),
    "tails": (200, 200, 5, normal(), lambda rng, n, d: rng.laplace(0, 0.5**0.5, (n, d))),
    "ripples": (100, 100, 1, normal(), ripples),
    "blobs": (200, 200, 2, blobs(0), blobs(0.85)),
}
# The two sizes, the columns, and the second sample's shift and standard deviation.
GAUSSIANS = [
    (15, 15, 1, 1.0, 1.0),
    (100, 100, 1, 0.0, 1.0),
    (100, 100, 1, 0.3, 1.0),
    (100, 100, 1, 1.0, 1.0),
    (30, 300, 2, 0.0, 2.0),
    (100, 100, 5, 0.0, 1.0),
    (100, 100, 5, 0.3, 1.0),
    (50, 50, 20, 0.0, 1.0),
    (100, 100, 20, 0.2, 1.2),
    (500, 500, 3, 0.2, 1.0),
]


def fit(data, model=None):
    return (model or be.KernelMean()).fit(data, progress=False)


def rival_p_values(x, y, rng, permutations=999):
    distances, m, n = pdist(np.vstack([x, y])), len(x), len(y)
    a = np.tile(np.arange(m + n) < m, (permutations + 1, 1)).astype(float)
    rng.permuted(a[1:], axis=1, out=a[1:])
    for scale in np.median(distances) * np.array([1, 0.5**0.5]):
        kernel = squareform(np.exp(-((distances / scale) ** 2) / 2))
        from_x = a @ kernel
        xx, xy, yy = (from_x * a).sum(1), (from_x * (1 - a)).sum(1), ((kernel.sum(0) - from_x) * (1 - a)).sum(1)
        squares = xx / (m * (m - 1)) + yy / (n * (n - 1)) - 2 * xy / (m * n)
        yield np.mean(squares >= squares[0] - 1e-12)


def rejections(cases, repeats, rivals):
    for name, (m, n, d, first, second) in cases.items():
        rng, trials = np.random.default_rng(1), []
        for _ in range(repeats):
            x, y = first(rng, m, d), second(rng, n, d)
            began = time.process_time()
            trial = {"KernelMean": (result := fit((x, y))).different(), "s": time.process_time() - began}
            if rivals:
                trial |= dict(zip(["median", "median/√2"], np.array([*rival_p_values(x, y, rng)]) <= 0.05, strict=True))
            else:
                trial["MMD excludes 0"] = result.mmd()["lower"] > 0
            trials.append(trial)
        yield {"case": name, "sizes": f"{m}, {n}", "columns": d, **pd.DataFrame(trials).mean()}


def expected_kernel(gaps, variance, scale):
    """Between two points whose difference is normal, with these means and this variance in each column."""
    total = scale**2 + variance
    return np.prod(scale / np.sqrt(total) * np.exp(-(gaps**2) / (2 * total)), axis=-1)


def covered(band, truth):
    return np.mean((band["lower"] <= truth) & (truth <= band["upper"]))


def coverage(repeats):
    for m, n, d, shift, sd in GAUSSIANS:
        rng, trials = np.random.default_rng(2), []
        for _ in range(repeats):
            x, y, rows = rng.normal(size=(m, d)), rng.normal(shift, sd, (n, d)), rng.normal(0, 1.3, (30, d))
            one, two, gap = fit(x), fit((x, y)), np.full(d, shift)
            embedding = expected_kernel(rows, 1, one.length_scale * one.units.to_numpy())
            scale = two.length_scale * two.units.to_numpy()
            witness = expected_kernel(rows, 1, scale) - expected_kernel(rows - gap, sd**2, scale)
            squared = expected_kernel(0 * gap, 2, scale) + expected_kernel(0 * gap, 2 * sd**2, scale)
            squared -= 2 * expected_kernel(gap, 1 + sd**2, scale)
            trials.append(
                {
                    "embedding": covered(one.embedding(rows), embedding),
                    "witness": covered(two.witness(rows), witness),
                    "MMD": covered(two.mmd(), np.sqrt(max(squared, 0))),
                    "different": two.different(),
                }
            )
        yield {"sizes": f"{m}, {n}", "columns": d, "shift": shift, "sd": sd, **pd.DataFrame(trials).mean()}


def scale(n_rows=100_000, d=10, shift=0.02):
    rng, began = np.random.default_rng(3), time.process_time()
    result = fit((rng.normal(size=(n_rows, d)), rng.normal(shift, 1, (n_rows, d))))
    mmd, _ = result.mmd(), result.witness(rng.normal(size=(1000, d)))
    apart, alike = (expected_kernel(np.full(d, gap), 2, result.length_scale) for gap in (shift, 0))
    cost = {"s": time.process_time() - began, "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
    yield {"p": result.p_value, **mmd[["lower", "upper"]], "true MMD": np.sqrt(2 * (alike - apart))} | cost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["level", "power", "coverage", "scale"])
    parser.add_argument("--repeats", type=int, default=200)
    options = parser.parse_args()
    tasks = {
        "level": rejections(NULLS, options.repeats, rivals=False),
        "power": rejections(ALTERNATIVES, options.repeats, rivals=True),
        "coverage": coverage(options.repeats),
        "scale": scale(),
    }
    show(tasks[options.task])
