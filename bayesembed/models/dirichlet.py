"""Dirichlet distributions whose concentration may be small: as a prior that gradients can explore, and as draws."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesembed.deferred import dist, jax, jnp, jspecial, numpyro

_LIFT = 2.0


def log_dirichlet(name: str, concentration: Any, shape: tuple[int, int]) -> Any:
    """The logarithms of rows from Dirichlet distributions, as normalised gamma variables.

    The logarithm of a gamma variable of small shape has a long left tail, which `free - exp(-free)` folds up. A row's
    total is independent of its shares, so its shape can be lifted, which keeps the largest share out of the fold.
    """
    free = numpyro.sample(f"{name}_free", dist.Normal().expand(shape).to_event(2).mask(False))
    logs, log_prior = jax.jit(_unfold)(free, concentration)
    numpyro.factor(f"{name}_prior", log_prior)
    return logs


def _unfold(free: Any, concentration: Any) -> tuple[Any, Any]:
    logs, total = free - jnp.exp(-free), (concentration * jnp.ones(free.shape[1])).sum(axis=-1)
    density = concentration * logs - jnp.exp(logs) - jspecial.gammaln(concentration) + jax.nn.softplus(-free)
    lift = _LIFT * jax.nn.logsumexp(logs, axis=1) + jspecial.gammaln(total) - jspecial.gammaln(total + _LIFT)
    return jax.nn.log_softmax(logs), density.sum() + lift.sum()


def draw_dirichlet(concentrations: NDArray[np.floating], rng: np.random.Generator) -> NDArray[np.float64]:
    """Along the last axis. Gamma draws of small shape underflow, so they are made as logarithms."""
    logs = (
        np.log(rng.standard_gamma(concentrations + 1)) - rng.standard_exponential(concentrations.shape) / concentrations
    )
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis=-1, keepdims=True)
