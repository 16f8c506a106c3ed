"""Planted filters, found from third cumulants and by alternating least squares over filters and activations.

python benchmarks/planted_filters.py
"""

import time

import numpy as np
import pandas as pd
from scipy.fft import irfft, rfft
from scipy.optimize import linear_sum_assignment

import bayesembed as be
from bayesembed.numerics.convolutions import deconvolve

RATE, TRIALS, ROUNDS, THRESHOLD = 0.1, 3, 50, 0.1


def unit(filters):
    return filters / np.linalg.norm(filters, axis=-1, keepdims=True)


def alternating(signals, count, rng, *, sparse=False):
    """There are more activations than numbers in a signal, so plain least squares fits any filters exactly.

    With `sparse` the activations are shrunk and held at zero or above, which gives the filters something to gain.
    """
    filters, spectra = unit(rng.normal(size=(count, n := signals.shape[1]))), rfft(signals)
    activations = deconvolve(signals, filters)
    for _ in range(ROUNDS):
        activations += deconvolve(irfft(spectra - (rfft(activations) * rfft(filters)).sum(axis=1), n), filters)
        design = rfft(activations := (activations - THRESHOLD).clip(0) if sparse else activations).transpose(2, 0, 1)
        solved = np.linalg.pinv(design.conj().mT @ design, 1e-9) @ (design.conj().mT @ spectra.T[..., None])
        filters = irfft(solved[..., 0].T, n)
        filters, activations = unit(filters), activations * np.linalg.norm(filters, axis=-1, keepdims=True)
    return filters


def error(found, planted):
    """The distance of the worst filter, under the best order, signs and shifts."""
    cosines = np.abs(irfft(rfft(found)[:, None] * rfft(planted).conj(), planted.shape[1])).max(axis=-1)
    return np.sqrt(2 - 2 * cosines[linear_sum_assignment(-cosines)].min().clip(max=1))


METHODS = {
    "cumulants": lambda signals, count, rng: be.ConvDic.decompose(signals, count).filters,
    "least squares": alternating,
    "sparse least squares": lambda *arguments: alternating(*arguments, sparse=True),
}

if __name__ == "__main__":
    rows = []
    for length, count, size in ((16, 2, 1000), (16, 2, 10_000), (32, 4, 10_000)):
        for seed in range(TRIALS):
            rng = np.random.default_rng(seed)
            planted = unit(rng.normal(size=(count, length)))
            signals = irfft((rfft(rng.poisson(RATE, (size, count, length))) * rfft(planted)).sum(axis=1), length)
            for name, method in METHODS.items():
                began, found = time.process_time(), method(signals, count, rng)
                rows.append((length, count, size, name, error(found, planted), time.process_time() - began))
    table = pd.DataFrame(rows, columns=["length", "filters", "signals", "method", "error", "CPU seconds"])
    print(table.groupby(list(table)[:4]).agg({"error": ["median", "max"], "CPU seconds": "median"}).round(3))
