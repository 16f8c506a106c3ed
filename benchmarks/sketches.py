"""TensorSketch and k-Space against scikit-learn's PolynomialCountSketch.

python benchmarks/sketches.py [--usps FOLDER] [--only speed first-call usps memory]

FOLDER holds usps.npz. Times are CPU seconds on one thread, for a fit and a transform.
"""

import argparse
import itertools
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import PolynomialCountSketch
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import bayesembed as be

# Rows, columns, and the share of cells that are filled.
SHAPES = [(20, 10, 1), (20_000, 10, 1), (2000, 64, 1), (2000, 784, 1), (2000, 30, 0.1), (500, 200, 0.02)]
SIZES = [100, 1009, 4096, 10_000]
MOST_OUTPUT = 500_000

FIRST_CALL = """
import time, numpy as np, sklearn.base
rows = np.random.default_rng(0).normal(size=(2000, 64))
began = time.process_time()
from {} import {} as Sketch
Sketch(n_components=1000).fit(rows).transform(rows)
print(time.process_time() - began)
"""
MEMORY = """
import time, numpy as np, bayesembed as be
rows = np.random.default_rng(0).normal(size=(100_000, 10))
began = time.process_time()
be.{}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time() - began, int(peak.split()[1]) / 2**20)
"""


def show(table):
    print(table.to_string(float_format="{:.3g}".format), end="\n\n", flush=True)


def seconds(sketch, rows):
    times = []
    while len(times) < 2 or sum(times) < 0.02:
        began = time.process_time()
        sketch.fit(rows).transform(rows)
        times.append(time.process_time() - began)
    return min(times)


def random_rows(n_rows, width, density, rng):
    rows = rng.normal(0.5, size=(n_rows, width)) * (rng.random((n_rows, width)) < density)
    return normalize(rows if density == 1 else sparse.csr_array(rows))


def speed():
    rng, results = np.random.default_rng(0), []
    for (n_rows, width, density), size, degree in itertools.product(SHAPES, SIZES, (2, 4)):
        rows = random_rows(min(n_rows, MOST_OUTPUT // size), width, density, rng)
        for dtype in ("float64", "float32"):
            settings = {"n_components": size, "degree": degree, "random_state": 0}
            theirs, ours = (seconds(kind(**settings), rows.astype(dtype)) for kind in KINDS)
            results.append({"input": (n_rows, width, density), "dtype": dtype, "size": size, "times": theirs / ours})
    print("Times as fast, at the worse of degrees 2 and 4")
    show(pd.DataFrame(results).pivot_table("times", ["dtype", "input"], "size", "min"))


def kernel_error(kind, rows, **settings):
    exact = polynomial_kernel(rows, degree=settings["degree"], gamma=1, coef0=0)
    features = (kind(random_state=seed, **settings).fit_transform(rows) for seed in range(40))
    return np.mean([(each @ each.T - exact) ** 2 for each in features]) ** 0.5


def error():
    rng, results = np.random.default_rng(0), []
    for width, size, degree in itertools.product((10, 64, 256), (101, 1024), (2, 3, 4)):
        rows = random_rows(30, width, 1, rng)
        theirs, ours = (kernel_error(kind, rows, n_components=size, degree=degree) for kind in KINDS)
        results.append({"columns": width, "size": size, "degree": degree, "ratio": ours / theirs})
    print("Our root mean square error in the kernel over theirs")
    show(pd.DataFrame(results).pivot_table("ratio", ["columns", "size"], "degree"))


def in_new_process(script):
    return [*map(float, subprocess.check_output([sys.executable, "-c", script], text=True).split())]


def first_call():
    homes = {"PolynomialCountSketch": "sklearn.kernel_approximation", "TensorSketch": "bayesembed"}
    print("Seconds for the import and the first call, with sklearn.base loaded")
    show(pd.Series({name: in_new_process(FIRST_CALL.format(home, name))[0] for name, home in homes.items()}))


def memory():
    calls = [
        "TensorSketch(1000).fit_transform(rows)",
        "KSpace(degree=3).fit_transform(rows)",
        "KernelPCR(degree=3).fit(rows, rows[:, 0] ** 2)",
    ]
    show(pd.DataFrame([in_new_process(MEMORY.format(call)) for call in calls], calls, ["seconds", "peak GB"]))


def usps(folder, sizes, seeds, raw):
    data, results = np.load(Path(folder) / "usps.npz"), []
    train, test = (data[name] / 1000 if raw else normalize(data[name]) for name in ("X_train", "X_test"))
    settings = {} if raw else {"degree": 3, "coef0": 1}
    for size, seed, kind in itertools.product(sizes, range(seeds), (PolynomialCountSketch, be.KSpace)):
        sketch = kind(n_components=size, random_state=seed, **settings)
        seen, unseen = sketch.fit_transform(train), sketch.transform(test)
        for classifier in (RidgeClassifier(), LogisticRegression(), LinearSVC()):
            wrong = 100 - 100 * classifier.fit(seen, data["y_train"]).score(unseen, data["y_test"])
            results.append({"size": size, "features": kind.__name__, "by": type(classifier).__name__, "wrong": wrong})
    print("Percent of usps test digits misread")
    show(pd.DataFrame(results).pivot_table("wrong", "size", ["by", "features"]))


KINDS = PolynomialCountSketch, be.TensorSketch

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--usps", metavar="FOLDER")
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 200])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--raw", action="store_true", help="pixels in [-1, 1] and the default kernel")
    parser.add_argument("--only", nargs="+", default=["speed", "error", "first-call", "memory", "usps"])
    options = parser.parse_args()
    parts = {"speed": speed, "error": error, "first-call": first_call, "memory": memory}
    if options.usps:
        parts["usps"] = lambda: usps(options.usps, options.sizes, options.seeds, options.raw)
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        for name, part in parts.items():
            if name in options.only:
                part()
