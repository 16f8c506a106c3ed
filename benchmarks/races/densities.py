"""A density fitted to four fifths of a table, with its settings cross-validated, and asked about the other fifth."""

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity

import bayesembed as be
from races.record import Lap, Race, compiling, timed

TABLES = {
    "red-wine": ("wine-quality/raw/winequality-red.csv", {"header": None}),
    "white-wine": ("wine-quality/raw/winequality-white.csv", {"header": None}),
    "abalone": ("abalone/raw/abalone.csv", {"header": None}),
    "parkinsons": ("parkinsons-telemonitoring/raw/parkinsons_updrs.data", {"sep": "\t"}),
    "pima": ("pima-diabetes/raw/pima-indians-diabetes.csv", {"header": None}),
}


def read(data, name):
    path, layout = TABLES[name]
    return pd.read_csv(data / path, **layout)


def split(table):
    """Columns of many values are standardised, and blurred so that no density can gain from their rounding."""
    rng = np.random.default_rng(0)
    values = table.select_dtypes("number").drop_duplicates().to_numpy(float)
    values = rng.permutation(values[:, [len(np.unique(column)) > 10 for column in values.T]])
    test, train = np.split(rng.normal((values - values.mean(axis=0)) / values.std(axis=0), 0.05), [len(values) // 5])
    return train, test


def ours(train, test):
    return be.LowRankKernel().fit(train, progress=False).log_predictive(test)


def scikit_learn(train, test):
    estimate = KernelDensity(rtol=1e-3, leaf_size=200)
    search = GridSearchCV(estimate, {"bandwidth": np.geomspace(0.05, 1, 14)}, cv=5)
    return search.fit(train).best_estimator_.score_samples(test)


def lap(who, estimate, train, test):
    compiled = compiling(lambda: estimate(train[:50], test[:5]))
    log_densities, seconds = timed(estimate, train, test)
    return Lap(who, seconds, compiled, f"log density {log_densities.mean():.2f}")


def races(data):
    for name in TABLES:
        train, test = split(read(data, name))
        first, peer = lap("bayesembed", ours, train, test), lap("scikit-learn", scikit_learn, train, test)
        yield Race("Kernel density", f"{name}, {len(train):,} by {train.shape[1]}", 2, first, [peer])
