"""Remove from draws of positions what distances cannot see: shifts, rotations and reflections."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.floating]

_BLOCK_CELLS = 2**17
_PILOT_DRAWS = 200
_MAX_PILOT_ROUNDS = 20
_TOLERANCE = 1e-3


def align_positions(positions: Positions, weights: NDArray[np.floating] | None = None) -> Positions:
    """Align draws of shape (chain, draw, node, dim) to their common mean, by generalised Procrustes analysis.

    Nothing is rescaled, so every distance within a draw is kept, and so is a floating dtype. The mean configuration
    comes out centred, with its principal axes in order of variance and its farthest node on each axis positive.
    Positive `weights` say how much each node counts in centring and turning.
    """
    if positions.ndim != 4:
        raise ValueError(f"positions must have axes (chain, draw, node, dim), but their shape is {positions.shape}.")
    aligned = np.array(positions, dtype=np.result_type(positions.dtype, np.float32), order="C")
    if aligned.size == 0:
        return aligned
    draws = aligned.reshape(-1, *aligned.shape[2:])

    weights = np.ones(draws.shape[1]) if weights is None else weights
    shares = (weights / weights.sum()).astype(draws.dtype)[:, None]
    _centre(draws, shares)
    mean = _turn_towards(draws, shares * _pilot_mean(draws, shares))
    axes = _principal_axes(mean).astype(draws.dtype)
    for block in _blocks(draws):
        block[:] = block @ axes
    return aligned


def _blocks(draws: Positions) -> Iterator[Positions]:
    step = max(1, _BLOCK_CELLS // draws[0].size)
    return (draws[start : start + step] for start in range(0, len(draws), step))


def _centre(draws: Positions, shares: Positions) -> None:
    for block in _blocks(draws):
        if not np.isfinite(block).all():
            raise ValueError("positions must be finite to be aligned, but some are NaN or infinite.")
        block -= shares.T @ block


def _pilot_mean(draws: Positions, shares: Positions) -> Positions:
    """Iterate to the mean of an evenly spaced sample, so that the full set needs turning only once."""
    pilot = draws[:: max(1, len(draws) // _PILOT_DRAWS)]
    mean = pilot[-1].astype(np.float64)
    for _ in range(_MAX_PILOT_ROUNDS):
        previous, mean = mean, _turn_towards(pilot, shares * mean)
        if np.linalg.norm(mean - previous) <= _TOLERANCE * np.linalg.norm(mean):
            break
    return mean


def _turn_towards(draws: Positions, target: Positions) -> NDArray[np.float64]:
    """Rotate or reflect each centred draw, in place, to lie closest to the target. Return their new mean."""
    target = target.astype(draws.dtype)
    total = np.zeros(target.shape)
    for block in _blocks(draws):
        left, _, right = np.linalg.svd(block.mT @ target)
        block[:] = block @ (left @ right)
        total += block.sum(axis=0, dtype=np.float64)
    return total / len(draws)


def _principal_axes(points: Positions) -> Positions:
    axes = np.linalg.eigh(points.T @ points).eigenvectors[:, ::-1]
    turned = points @ axes
    return np.where(turned.max(axis=0) >= -turned.min(axis=0), axes, -axes)
