"""The encoder's fixed first layer: what the trained layers see of an image."""

from typing import Self

import equinox as eqx
import numpy as np
from scipy.fft import dctn, idctn
from sklearn.utils.extmath import randomized_svd

from bayesembed.data.images import Images, as_unit
from bayesembed.numerics.arrays import Singles, blocks, spaced

COMPONENTS = 128
_SAMPLE = 4000  # images from which the components are found
_BLOCK = 2**23  # pixels turned into floats at a time


class Lens(eqx.Module):
    """The principal components of blurred images.

    A small object in two places gives two unrelated images, and a network that is shown those folds its map. With
    detail damped in proportion to its frequency, near places look alike, and the finest detail is still there.
    """

    mean: Singles  # the mean image
    components: Singles  # by component and pixel

    @classmethod
    def of(cls, images: Images) -> Self:
        sample = as_unit(spaced(images, _SAMPLE))
        mean = sample.mean(axis=0)
        damping = ((1 + (np.indices(mean.shape[1:]) ** 2).sum(axis=0)) ** -0.5).astype(np.float32)
        sample -= mean
        spectra = dctn(sample, axes=(2, 3), norm="ortho", overwrite_x=True)
        spectra *= damping
        count = min(COMPONENTS, len(sample), mean.size)
        _, sizes, axes = randomized_svd(spectra.reshape(len(sample), -1), count, n_iter=2, random_state=0)
        patterns = idctn(axes.reshape(count, *mean.shape) * damping, axes=(2, 3), norm="ortho")
        return cls(mean, patterns.reshape(count, -1) * np.float32(len(sample) ** 0.5 / sizes[0]))

    def __call__(self, images: Singles) -> Singles:
        return (images - self.mean).reshape(len(images), -1) @ self.components.T

    def of_bytes(self, images: Images) -> Singles:
        parts = blocks(len(images), _BLOCK // self.mean.size)
        return np.concatenate([self(as_unit(images[part])) for part in parts])
