"""Convolutional dictionaries, against dense linear algebra and planted filters."""

import numpy as np
import pytest
from scipy.linalg import circulant, khatri_rao

import bayesembed as be
from bayesembed.numerics.convolutions import alternate, bispectrum, deconvolve

RATE = 0.1


def circulants(filters):
    return np.hstack([circulant(each) for each in filters])


def unit_filters(rng, count, n):
    filters = rng.normal(size=(count, n))
    return filters / np.linalg.norm(filters, axis=1, keepdims=True)


def signals_of(filters, count, rng):
    return rng.poisson(RATE, (count, filters.size)) @ circulants(filters).T


def distance(found, planted):
    """Of the worst planted filter from any shift of any found one. Skewed activations fix the sign."""
    return np.linalg.norm(circulants(found).T - planted[:, None], axis=-1).min(axis=1).max()


@pytest.mark.parametrize("n", [7, 8])
def test_a_step_is_the_dense_least_squares_projected_onto_circulants(n):
    rng = np.random.default_rng(n)
    signals, first, second = rng.exponential(size=(50, n)), unit_filters(rng, 2, n), unit_filters(rng, 2, n)
    centred, G, H = signals - signals.mean(axis=0), circulants(first), circulants(second)
    cumulant = np.einsum("sa,sb,sc->abc", centred, centred, centred).reshape(n, -1) / len(signals)
    blocks = np.hsplit(cumulant @ khatri_rao(H, G) @ np.linalg.pinv((H.T @ H) * (G.T @ G)), 2)
    lags = np.subtract.outer(np.arange(n), np.arange(n)) % n
    expected = np.array([[block[lags == lag].mean() for lag in range(n)] for block in blocks])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(alternate(bispectrum(signals), first, second), expected, atol=1e-6)


@pytest.mark.parametrize("length", [3, 5, 12])
def test_decoding_is_the_pseudo_inverse_of_the_padded_filters(length):
    rng, n = np.random.default_rng(length), max(length, 5)
    filters, signal = unit_filters(rng, 2, 5), rng.normal(size=length)
    filters -= filters.mean(axis=1, keepdims=True)  # so that one frequency cannot be decoded
    expected = np.linalg.pinv(circulants(np.pad(filters, ((0, 0), (0, n - 5)))), 1e-9) @ np.pad(signal, (0, n - length))
    np.testing.assert_allclose(deconvolve(signal, filters).ravel(), expected, atol=1e-9)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_planted_filters_are_recovered_through_gaussian_noise(seed):
    rng = np.random.default_rng(seed)
    planted = unit_filters(rng, 2, 16)
    signals = 1000 * (signals_of(planted, 10_000, rng) + rng.normal(0, 0.2, (10_000, 16)))
    found = be.ConvDic.decompose(signals, 2)
    assert distance(found.filters, planted) < 0.1  # a random filter's is about 1
    np.testing.assert_allclose(found.weights, 1000**3 * RATE, rtol=0.15)  # every cumulant of a Poisson is its rate
    assert found.misfit < 0.01
    np.testing.assert_allclose(found.activations(signals[:3]).reshape(3, -1) @ circulants(found.filters).T, signals[:3])


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        (np.eye(8), "at most 1 filters"),
        (np.ones((5, 16)), "are equal"),
        (np.ones(16), "three or more rows"),
        (np.diag([1, np.nan, 1]), "Row 1"),
        (["a text"], "For texts"),
    ],
)
def test_signals_that_cannot_give_filters_are_refused(signals, message):
    with pytest.raises(be.DataError, match=message):
        be.ConvDic.decompose(signals, 2)
