"""Random vectors, one for each row of a table, that are made again from a seed whenever they are needed."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, inline, kernel

NO_KIN = np.zeros((0, 0), np.int32)
_POOL = 2**16


class Gaussians(NamedTuple):
    """A draw of a row is `mean * gain + sd * noise`. The gain's log is normal, with the sd `doubt`.

    The share `kinship` of the noise is a cluster's. In each draw all rows get random numbers, and a row joins the
    cluster of the lowest among its `kin`. So two rows are in one cluster as often as their kin overlap.
    """

    mean: Singles
    sd: Singles
    doubt: float = 0.0
    kinship: float = 0.0
    kin: NDArray[np.int32] = NO_KIN  # by row

    def draw(self, seeds: NDArray[np.integer], rows: NDArray[np.integer] | list[int], keys: ArrayLike) -> Singles:
        """By seed, row and coordinate. A row's own noise depends only on the seed and on its key."""
        drawn = np.empty((len(seeds), len(rows), self.mean.shape[1]), np.float32)
        numbers = (np.array(each, np.uint64) for each in (seeds, rows, keys))
        plain = self._replace(doubt=float(self.doubt), kinship=float(self.kinship))
        _draw(plain, *numbers, _pools(self.mean.shape[1]), drawn)
        return drawn

    def for_new(self, estimates: Singles, fitted: Singles, like: NDArray[np.integer], known: float = 1) -> "Gaussians":
        """For new estimates, which are `known` times as reliable as the rows `like` of the `fitted` ones."""
        old, mean, variance = fitted[like], self.mean[like], (self.sd[like] ** 2).mean(axis=0)
        known = known if variance.any() else 1
        gain = np.sqrt(known) * (mean * old).sum(axis=0) / (old**2).sum(axis=0).clip(1e-30)
        sd = np.sqrt(variance + (1 - known) * (mean**2).mean(axis=0))
        return Gaussians((gain * estimates).astype(np.float32), np.tile(sd, (len(estimates), 1)), self.doubt)


@cache
def _pools(dim: int) -> tuple[Singles, Singles]:
    """Normal numbers and signs. NumPy's old generator never changes, so a saved fit keeps its draws."""
    rng, size = np.random.RandomState(0), _POOL + dim
    normals = ndtri((rng.permutation(size + 1) + 0.5) / (size + 1))
    return normals.astype(np.float32), rng.choice(np.array([-1, 1], np.float32), size)


@kernel
def _draw(
    gaussians: Gaussians,
    seeds: NDArray[np.uint64],
    rows: NDArray[np.uint64],
    keys: NDArray[np.uint64],
    pools: tuple[Singles, Singles],
    drawn: Singles,
) -> None:
    dim, kin = drawn.shape[2], gaussians.kin
    own, shared = np.float32(np.sqrt(1 - gaussians.kinship)), np.float32(np.sqrt(gaussians.kinship))
    for draw, seed in enumerate(seeds):
        of_rows, of_clusters = _mixed(seed), _mixed(~seed)
        for place, row in enumerate(rows):
            lowest = ~np.uint64(0)
            for relative in range(kin.shape[1]):
                lowest = min(lowest, _mixed(of_clusters + np.uint64(kin[row, relative])))
            noise, sign = _stretches(pools, _mixed(of_rows + keys[place]))
            common, flip = _stretches(pools, _mixed(lowest))
            centre, spread, out = gaussians.mean[row], gaussians.sd[row], drawn[draw, place]
            gain = np.float32(np.exp(gaussians.doubt * noise[dim]))
            for axis in range(dim):
                error = own * noise[axis] * sign[axis] + shared * common[axis] * flip[axis]
                out[axis] = centre[axis] * gain + spread[axis] * error


@inline
def _stretches(pools: tuple[Singles, Singles], code: np.uint64) -> tuple[Singles, Singles]:
    """Noise is a stretch of each pool, multiplied. That is quick, and rows that share one are not correlated."""
    return pools[0][code >> np.uint64(48) :], pools[1][code & np.uint64(_POOL - 1) :]


@borrowing
def _mixed(code: np.uint64) -> np.uint64:
    """The scrambling step of the SplitMix64 generator."""
    code = (code ^ code >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(0x9E3779B97F4A7C15)
    code = (code ^ code >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return code ^ code >> np.uint64(31)
