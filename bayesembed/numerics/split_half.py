"""From estimates of vectors on all the data and on two halves, Gaussians for the true vectors.

An estimate is taken to be a multiple of the truth, plus noise. The halves' agreement gives the share of signal, or
reliability, for each amount of evidence and each axis. The maths is in inference/halves.md.
"""

from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.numerics.arrays import Floats, Singles, blocks, spaced
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.row_draws import Gaussians
from bayesembed.numerics.spectral import directions_of

_FOLDS = 4
_BINS, _DEGREE, _ROUNDS = 40, 3, 20  # of a smooth surface
_PROBES, _DRAWS = 500, 39  # of a trial. The second lowest and highest draws hold 36 in 40
_SKEW_ROWS, _DOUBT_BY_SKEW, _MOST_DOUBT = 1000, 3, 0.8
_KINSHIP_BY_DOUBT = (0.15, 0.4), (0, 0.85)
_KIN, _MOST_RELATED, _BLOCK_ROWS = 10, 20_000, 256
_TINY = 1e-20


def gaussians(
    whole: Singles, halves: list[Singles], evidence: NDArray[Any], weights: Floats
) -> tuple[Gaussians, Floats]:
    """The Gaussians, and in trials of one half's on the other half's cosines, the share that each trial's cover.

    `whole` must be centred and on its principal axes under the `weights`.
    """
    first, second = (_turned(half, whole, weights) for half in halves)
    shape = weights @ whole**2 + _TINY
    first, second = (x * np.float32(np.sqrt(shape.sum() / (weights @ x**2 + _TINY).sum())) for x in (first, second))
    sums, gaps, size = (_surface(x**2, evidence, shape) for x in (first + second, first - second, whole))
    signal, noise = (sums - gaps).clip(0), gaps * _own_noise((first - second) ** 2 / gaps)
    signal *= np.count_nonzero(evidence) > _FOLDS  # a lone centred row follows from the others, so it always agrees

    of_half, doubt = signal / (signal + 2 * noise), _doubt(whole)
    spread = np.sqrt((1 - of_half**2) * (signal + 2 * noise) / 4)
    trials = [_covered(Gaussians(of_half * a, spread, doubt), b) for a, b in ((first, second), (second, first))]

    # Twice the data have half the noise, as Spearman and Brown found.
    mean, sd = whole * np.sqrt(signal * (signal + gaps)) / (signal + noise), np.sqrt(size * noise / (signal + noise))
    found = Gaussians(mean, sd, doubt)
    if kinship := float(np.interp(doubt, *_KINSHIP_BY_DOUBT)):
        found = found._replace(kinship=kinship, kin=_kin(found, evidence))
    return found, np.concatenate(trials)


def _kin(found: Gaussians, evidence: NDArray[Any]) -> NDArray[np.int32]:
    """Each row, and if it is among the better known half, the rows that it is expected to lie nearest to."""
    kin = np.arange(len(evidence), dtype=np.int32)[:, None].repeat(min(_KIN, -(-len(evidence) // _KIN)), axis=1)
    rows = np.argsort(-evidence, kind="stable")[:_MOST_RELATED]
    expected = (found.mean / np.sqrt((found.mean**2 + found.sd**2).sum(axis=1, keepdims=True)))[rows]
    for part in blocks(min(len(rows), len(evidence) // 2), _BLOCK_ROWS):
        closeness = expected[part] @ expected.T
        np.fill_diagonal(closeness[:, part], np.inf)
        kin[rows[part]] = rows[_largest(closeness, kin.shape[1])]
    return kin


@kernel
def _largest(table: Singles, count: int) -> NDArray[np.int64]:
    """The columns of each row's largest entries."""
    columns = np.zeros((len(table), count), np.int64)
    for row, values in enumerate(table):
        held, weakest = np.full(count, -np.inf, np.float32), 0
        for column, value in enumerate(values):
            if value > held[weakest]:
                held[weakest], columns[row, weakest] = value, column
                weakest = int(held.argmin())
    return columns


def _doubt(vectors: Singles) -> float:
    """A multiple of the skewness of cosines, which is zero for Gaussian vectors.

    Where vectors lie in clusters, a seeming neighbour is either much nearer than a Gaussian says, or much further.
    """
    directions = directions_of(spaced(vectors, _SKEW_ROWS))
    cosines = (directions @ directions.T)[np.triu_indices(len(directions), 1)].astype(float)
    cosines -= cosines.mean()
    return float(np.clip(_DOUBT_BY_SKEW * np.mean(cosines**3) / (cosines.var() ** 1.5 + _TINY), 0, _MOST_DOUBT))


def _turned(half: Singles, whole: Singles, weights: Floats) -> Singles:
    """Each row is turned as the other rows suggest. A rotation fitted to the row itself would match noise to noise."""
    folds = [slice(first, None, _FOLDS) for first in range(_FOLDS)]
    products = [(half[fold].T * weights[fold].astype(np.float32)) @ whole[fold] for fold in folds]
    turned = np.empty_like(half)
    for fold, own in zip(folds, products, strict=True):
        left, _, right = np.linalg.svd(np.sum(products, axis=0) - own)
        turned[fold] = half[fold] @ (left @ right)
    return turned


def _surface(squares: Singles, evidence: NDArray[Any], shape: Floats) -> Singles:
    """Their expected values: a gamma regression on polynomials in the logs of a row's evidence and an axis's size."""
    by_row, by_axis = (_spanning(np.log(x)) for x in (evidence.clip(0.5), shape.clip(1e-6 * shape.max())))
    _, _, bins, counts = np.unique_all(np.round(by_row * _BINS / 2))
    averaging = sparse.csr_array((1 / counts[bins].astype(np.float32), (bins, np.arange(len(bins)))))
    rows, axes = legvander(by_row, min(_DEGREE, len(counts) // 3)), legvander(by_axis, min(_DEGREE, len(shape) // 3))
    binned, means = averaging @ rows, (averaging @ squares).astype(float)
    design, roots, means = np.kron(binned, axes), np.sqrt(counts).repeat(len(shape)), means.ravel() + _TINY
    solve = np.linalg.pinv(design * roots[:, None]) * roots
    coefficients = solve @ np.log(means)
    for _ in range(_ROUNDS):
        coefficients += solve @ (means / np.exp(design @ coefficients) - 1).clip(max=1)
    logs = (rows @ coefficients.reshape(rows.shape[1], -1)).astype(np.float32) @ axes.T.astype(np.float32)
    return np.exp(logs.clip(np.log(means.max() * 1e-9), np.log(means.max()) + 1))


def _spanning(values: Floats) -> Floats:
    return 2 * (values - values.min()) / (np.ptp(values) + 1e-9) - 1


def _own_noise(ratios: NDArray[Any]) -> NDArray[Any]:
    """A factor for each row. Its mean ratio counts as far as those vary more than chi-squares would."""
    own = ratios.mean(axis=1, keepdims=True)
    return (1 + max(1 - 2 / ratios.shape[1] / (float(own.var()) + _TINY), 0) * (own - 1)).clip(1e-3)


def _covered(predicted: Gaussians, other: Singles) -> Floats:
    """Whether 90% intervals hold the other's cosines of some pairs of rows."""
    pairs = (probes := spaced(np.arange(len(other)), _PROBES)), (probes + 1) % len(other)
    drawn = np.vecdot(*(directions_of(predicted.draw(np.arange(_DRAWS), rows, rows)) for rows in pairs))
    (lower, upper), actual = np.sort(drawn, axis=0)[[1, -2]], np.vecdot(*directions_of(other[np.array(pairs)]))
    return ((lower <= actual) & (actual <= upper)).astype(float)
