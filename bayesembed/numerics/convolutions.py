"""Convolutional dictionaries from third cumulants (Huang and Anandkumar, 2015).

A signal is a sum of filters, each convolved cyclically with its own independent, skewed activations. Circulants are
diagonal in the Fourier basis, so the least squares of the method fall apart into one small problem for each frequency.
Leading axes of all arrays hold separate problems, which are solved together.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from bayesembed.numerics.arrays import Floats

Spectra = NDArray[np.complexfloating]

_RIDGE = 1e-9  # for frequencies that the filters do not hold
_TINY = 1e-30
_FLOOR = 1e-6  # of the mean power, below which a frequency is not decoded
_STILL = 1e-7  # the fall in the misfit, in one round, at which the rounds end


class Dictionary(NamedTuple):
    filters: Floats
    """By filter and place. Each has unit length and its largest entry in the middle. The weightiest comes first."""
    weights: Floats
    """The third cumulant of each filter's activations. The filters' signs make it positive."""
    misfit: Floats
    """The share of the cumulant's sum of squares that the filters leave unexplained."""

    def activations(self, signals: Any) -> NDArray[np.floating]:
        """The shortest activations that add up to the signals, by signal, filter and place."""
        return deconvolve(np.asarray(signals, float), self.filters)


def bispectrum(signals: NDArray[np.floating]) -> Spectra:
    """The third cumulant of signals (..., signal, place), averaged over cyclic shifts, in the Fourier basis.

    Entry `[k, j]` is the mean of `X[k] conj(X[j] X[k - j]) / n`, for the first half of the frequencies `k`.
    """
    count, n = signals.shape[-2:]
    spectra = fft.fft((signals - signals.mean(axis=-2, keepdims=True)).mT, axis=-2)
    flipped = spectra.conj()
    rows = [(flipped * flipped[..., rest, :]) @ spectra[..., k, :, None] for k, rest in enumerate(_rests(n))]
    return np.stack(rows, axis=-3)[..., 0].astype(complex) / (count * n)


def alternate(cumulant: Spectra, first: Floats, second: Floats) -> Floats:
    """The filters, of unit length, that best fit the cumulant as its third mode, given those of the other two."""
    pairs = _pairs(first, second)
    gram = pairs.mT @ pairs.conj() + _RIDGE * np.eye(first.shape[-2])
    spectra = np.linalg.solve(gram, pairs.mT @ cumulant[..., None])[..., 0]
    filters = fft.irfft(spectra.mT, first.shape[-1])
    lengths = np.linalg.norm(filters, axis=-1, keepdims=True)
    return np.where(lengths > _TINY, filters / (lengths + _TINY), first)


def decompose(cumulant: Spectra, starts: Floats, rounds: int) -> Dictionary:
    """Alternating least squares from each of the `starts` (start, ..., filter, place). The best end is kept."""
    shape, size = starts.shape, np.sqrt(_energy(cumulant))[..., None, None] + _TINY
    wanted = np.broadcast_to(cumulant / size, (*shape[:-2], *cumulant.shape[-2:])).reshape(-1, *cumulant.shape[-2:])
    filters = (starts / np.linalg.norm(starts, axis=-1, keepdims=True)).reshape(-1, *shape[-2:])
    modes, misfit, moving = np.stack([filters, filters]), np.full(len(filters), np.inf), np.arange(len(filters))
    for _ in range(rounds):
        (first, second), part = modes[:, moving], wanted[moving]
        for _ in range(3):
            first, second = second, alternate(part, first, second)
        modes[:, moving], before = (first, second), misfit[moving]
        misfit[moving] = _weigh(part, second)[1]
        if not len(moving := moving[np.abs(before - misfit[moving]) > _STILL]):
            break
    best = misfit.reshape(shape[:-2]).argmin(axis=0)[None, ..., None, None]
    filters = np.take_along_axis(modes[1].reshape(shape), best, axis=0)[0]
    weights, misfit = _weigh(cumulant / size, filters)
    order = np.argsort(-np.abs(weights), axis=-1, kind="stable")
    filters = np.take_along_axis(np.where(weights[..., None] < 0, -filters, filters), order[..., None], axis=-2)
    return Dictionary(_centred(filters), np.take_along_axis(np.abs(weights), order, axis=-1) * size[..., 0], misfit)


def deconvolve(signals: NDArray[np.floating], filters: NDArray[np.floating]) -> NDArray[np.floating]:
    """The pseudo-inverse of the filters' circulants, times signals (..., place). The shorter is padded with zeros."""
    n = max(signals.shape[-1], filters.shape[-1])
    spectra = fft.rfft(filters, n)
    power = (np.abs(spectra) ** 2).sum(axis=-2, keepdims=True)
    inverse = spectra.conj() / np.where(power > _FLOOR * power.mean(axis=-1, keepdims=True), power, np.inf)
    return fft.irfft(fft.rfft(signals, n)[..., None, :] * inverse, n)


def _rests(n: int) -> NDArray[np.intp]:
    return (np.arange(n // 2 + 1)[:, None] - np.arange(n)) % n


def _pairs(first: Floats, second: Floats) -> Spectra:
    """The Khatri-Rao product of two sets of circulants: `F[j] G[k - j]`, by `k`, `j` and filter."""
    return fft.fft(first).mT[..., None, :, :] * fft.fft(second).mT[..., _rests(first.shape[-1]), :]


def _copies(n: int) -> Floats:
    """How many frequencies each of the first half stands for."""
    return np.where(2 * np.arange(n // 2 + 1) % n, 2.0, 1.0)


def _energy(cumulant: Spectra) -> Floats:
    return (np.abs(cumulant) ** 2).sum(axis=-1) @ _copies(cumulant.shape[-1])


def _weigh(cumulant: Spectra, filters: Floats) -> tuple[Floats, Floats]:
    """The best weights with these filters in all three modes, and the sum of squares that they leave."""
    count, n = filters.shape[-2:]
    root = np.sqrt(_copies(n))[:, None]
    terms = _pairs(filters, filters).conj() * (root * fft.rfft(filters).mT)[..., None, :]
    terms, wanted = terms.reshape(*filters.shape[:-2], -1, count), (root * cumulant).reshape(*filters.shape[:-2], -1, 1)
    weights = np.linalg.solve((terms.conj().mT @ terms).real + _RIDGE * np.eye(count), (terms.conj().mT @ wanted).real)
    return weights[..., 0], (np.abs(wanted - terms @ weights) ** 2).sum(axis=(-2, -1))


def _centred(filters: Floats) -> Floats:
    """A cyclic shift changes nothing, until a filter is padded with zeros."""
    n = filters.shape[-1]
    peaks = np.abs(filters).argmax(axis=-1, keepdims=True)
    return np.take_along_axis(filters, (np.arange(n) + peaks - n // 2) % n, axis=-1)
