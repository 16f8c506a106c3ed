"""The Gaussian process behind KernelMean, in the weights of its kernels, and its posterior in closed form.

The prior covariance `r(x, y) = ∫ k(x, u) k(u, y) m(du)` of a discrete measure `m` is that of `Σ weight k(u, ·)` with
independent weights, each with the variance of its atom's mass.
"""

from typing import NamedTuple

import numpy as np

from bayesembed.deferred import dist, numpyro
from bayesembed.inference.engine import Generator
from bayesembed.numerics.arrays import Floats


class Atoms(NamedTuple):
    """For each atom: its mass, its share of its sample's rows, and that share's precision per unit of mass."""

    mass: Floats
    share: Floats
    precision: Floats


def program(atoms: Atoms) -> None:
    with numpyro.plate("atom", len(atoms.mass)):
        weight = numpyro.sample("weight", dist.Normal(0, atoms.mass**0.5))
        numpyro.sample("share", dist.Normal(weight, (atoms.mass / atoms.precision) ** 0.5), obs=atoms.share)


def posterior(atoms: Atoms) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each weight. They are independent and normal."""
    return atoms.share * atoms.precision / (1 + atoms.precision), np.sqrt(atoms.mass / (1 + atoms.precision))


def draw_weights(atoms: Atoms, count: int, rng: Generator) -> dict[str, Floats]:
    mean, sd = posterior(atoms)
    return {"weight": mean + sd * rng.standard_normal((count, len(mean)))}
