"""Codes with error bars, for images that may be noisy, partly hidden or unlike any that were fitted.

The encoder has seen clean images only, and can be far out on others. So an image that its code does not explain is
compared with the fitted images instead, each of which is weighted by its likelihood.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri, softmax

from bayesembed.data.images import Images, as_unit
from bayesembed.models.dynamics.e2c.episodes import Episodes
from bayesembed.models.dynamics.e2c.learned import Learned
from bayesembed.numerics.arrays import Floats, Singles, blocks, spaced

_CLEAN = 300  # held-out images, which show how well a clean image is explained
_MARGIN = 1.5
_OBJECT_ERRORS = 8  # independent ones that an obstruction counts as
_PATCHY = 0.25  # a correlation between neighbouring pixels that noise does not reach
_REMEMBERED = 2**26  # pixels of the fitted images that are compared with
_BLOCK = 2**22


class Reading(NamedTuple):
    """By image. One with no pixel at all has a mean of NaN."""

    mean: Floats
    cov: Floats
    obstructed: NDArray[np.bool_]  # by something other than noise, which may mislead in the same way in many images


class _Match(NamedTuple):
    mean: Floats
    cov: Floats
    misfit: Floats  # the sum of squares that the likeliest image leaves
    obstructed: NDArray[np.bool_]


@dataclass(frozen=True)
class Reader:
    learned: Learned
    episodes: Episodes
    codes: Singles  # of the episodes' images

    def __call__(self, images: Singles) -> Reading:
        parts = [self._read(images[part]) for part in blocks(len(images), _BLOCK // images[0].size)]
        return Reading(*map(np.concatenate, zip(*parts, strict=True)))

    def _read(self, images: Singles) -> Reading:
        codes, misfit = self._encode(images)
        mean, cov = (
            codes.astype(float),
            np.tile(np.diag(self.learned.noise.reading**2.0), (len(images), 1, 1)).astype(float),
        )
        gaps = np.isnan(images).mean(axis=(1, 2, 3))
        has_gaps, is_absent = gaps > 0, gaps == 1
        mean[is_absent], obstructed = np.nan, np.zeros(len(images), bool)
        if (odd := (has_gaps | (misfit > self._worst_clean).any(axis=1)) & ~is_absent).any():
            match = self._match(images[odd])
            is_better = has_gaps[odd] | (match.misfit < misfit[odd, 0])
            mean[odd] = np.where(is_better[:, None], match.mean, mean[odd])
            gap = mean[odd] - match.mean
            cov[odd] += match.cov + self._matching_cov + gap[:, :, None] * gap[:, None]
            obstructed[odd] = match.obstructed
        return Reading(mean, cov, obstructed)

    def _encode(self, images: Singles) -> tuple[Singles, Floats]:
        """The codes, and two measures of what they leave unexplained: one for objects, and one for faint noise."""
        images = np.where(np.isnan(images), self.learned.camera.lens.mean, images)
        codes = self.learned.camera(images)
        errors = np.abs(images - expit(self.learned.log_odds(codes))).reshape(len(images), -1)
        return codes, np.column_stack([(errors**2).sum(axis=1), np.quantile(errors, 0.8, axis=1)])

    def _match(self, images: Singles) -> _Match:
        known, codes = self._remembered
        pixels = images.reshape(len(images), -1)
        seen, pixels = (~np.isnan(pixels)).astype(np.float32), np.nan_to_num(pixels)
        distances = np.empty((len(images), len(known)))
        for part in blocks(len(known), _BLOCK // known.shape[1]):
            others = as_unit(known[part])
            distances[:, part] = seen @ (others**2).T - 2 * pixels @ others.T
        errors = images - as_unit(known[distances.argmin(axis=1)]).reshape(images.shape)
        squares = np.nan_to_num(errors).reshape(len(images), -1) ** 2
        misfit = squares.sum(axis=1)
        # For Gaussian noise this is its variance. For a few large errors it is of their size, and not their mean's.
        variance = (squares**2).sum(axis=1) / (3 * misfit + 1e-12) + 1e-4
        obstructed = (misfit > self._worst_clean[0]) & _is_patchy(errors)
        # An unknown object makes few independent errors, however large it is, and may be taken for a known one.
        variance = np.maximum(variance, obstructed * misfit / _OBJECT_ERRORS)
        weights = softmax(-distances / (2 * variance[:, None]), axis=1)
        mean = weights @ codes
        second = np.tensordot(weights, codes[:, :, None] * codes[:, None], 1)
        return _Match(mean, second - mean[:, :, None] * mean[:, None], misfit, obstructed)

    @cached_property
    def _remembered(self) -> tuple[Images, Floats]:
        rows = spaced(self.episodes.training.first, _REMEMBERED // self.episodes.images[0].size)
        return self.episodes.images[rows].reshape(len(rows), -1), self.codes[rows].astype(float)

    @property
    def _clean(self) -> Singles:
        return as_unit(self.episodes.images[spaced(self.episodes.held_out.first + 1, _CLEAN)])

    @cached_property
    def _worst_clean(self) -> Floats:
        return _MARGIN * self._encode(self._clean)[1].max(axis=0) + 1 / 255

    @cached_property
    def _matching_cov(self) -> Floats:
        """What must be added, because of the gaps between the fitted images, for 95% intervals to hold."""
        match = self._match(self._clean)
        wanted = ((match.mean - self.learned.camera(self._clean)) / ndtri(0.975)) ** 2
        return np.diag(np.quantile(wanted - match.cov.diagonal(axis1=1, axis2=2), 0.95, axis=0).clip(0))


def _is_patchy(errors: Singles) -> NDArray[np.bool_]:
    """Whether an image's errors are those of an object, and not of noise."""
    pixels = (1, 2, 3)
    centred = np.nan_to_num(errors - np.nanmean(errors, axis=pixels, keepdims=True))
    return (centred * np.roll(centred, 1, axis=3)).sum(axis=pixels) > _PATCHY * (centred**2).sum(axis=pixels)
