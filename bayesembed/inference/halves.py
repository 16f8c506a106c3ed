"""The halves engine: Gaussians around an estimate, as wide as fits to two halves of the data say that they must be."""

from dataclasses import dataclass

from bayesembed.inference.exact import Exact


@dataclass(frozen=True)
class Halves(Exact):
    """It costs two point estimates: one on all the data, and one on each half.

    Args:
        max_draws: the draws of each chain when `fit` is given no `draws`.
    """

    max_draws: int = 50
    name = "halves"
    uncertainty = "approximate"
