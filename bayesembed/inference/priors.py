"""NumPyro priors of single numbers, as tables that compiled code can read."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from bayesembed.deferred import dist, is_instance, jax
from bayesembed.inference import placement
from bayesembed.numerics.compiling import inline

_KNOTS = 2**14
_FLOOR = -1e30
_CENTRE, _WIDTH, _FIRST_KNOT = 0, 1, 2


if TYPE_CHECKING:
    from numpyro.distributions import Distribution as Prior
else:

    class Prior:
        """Stands for NumPyro's `Distribution` in annotations."""


class DefaultPrior:
    """The default of a model's setting. It becomes a distribution when it is read, so opening a fit needs no JAX."""

    def __init__(self, kind: str, *parameters: float) -> None:
        self.kind, self.parameters = kind, parameters

    @cached_property
    def distribution(self) -> Prior:
        with jax.ensure_compile_time_eval(), jax.enable_x64(False):  # it may first be read while a program is traced
            return getattr(dist, self.kind)(*self.parameters)

    def __repr__(self) -> str:
        return f"{self.kind}({', '.join(map(str, self.parameters))})"

    def __set_name__(self, owner: type, name: str) -> None:
        self.setting = name

    def __get__(self, model: Any, owner: type) -> Any:
        return self if model is None else as_distribution(vars(model)[self.setting])

    def __set__(self, model: Any, prior: Any) -> None:
        vars(model)[self.setting] = prior


default_prior: Callable[..., Any] = DefaultPrior


def is_prior(value: object) -> TypeGuard[Prior]:
    return is_instance(value, "numpyro.distributions", "Distribution")


def as_distribution(prior: Any) -> Prior:
    return prior.distribution if isinstance(prior, DefaultPrior) else prior


def _log_prob(prior: Prior, values: Any) -> Any:
    return prior.log_prob(values)


def log_density_of_log(prior: Prior, logs: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log density of a positive number's logarithm."""
    logs = logs.clip(-200, 200)
    return _log_density(prior, np.exp(logs), logs)


def _log_density(prior: Prior, values: NDArray[np.float64], log_jacobian: Any = 0.0) -> NDArray[np.float64]:
    with placement.on(double=True):
        density = np.asarray(jax.jit(_log_prob)(prior, values))
    return np.where(np.isfinite(density), np.maximum(density + log_jacobian, _FLOOR), _FLOOR)


def tabulate(prior: Prior, *, positive: bool) -> NDArray[np.float64]:
    """The log density of a number, or of its logarithm if it is positive, at knots that crowd where the mass is."""
    log_density = partial(log_density_of_log if positive else _log_density, prior)
    survey = np.sinh(np.linspace(-8, 8, _KNOTS))
    heights = log_density(survey)
    mass = np.cumsum(np.exp(heights - heights.max()) * np.gradient(survey))
    low, centre, high = np.interp([0.16, 0.5, 0.84], mass / mass[-1], survey)
    squashed = np.linspace(-1, 1, _KNOTS + 2)[1:-1]
    return np.r_[centre, high - low, log_density(centre + (high - low) * squashed / (1 - np.abs(squashed)))]


@inline
def log_prior_and_slope(tables: NDArray[np.float64], row: int, free: float) -> tuple[float, float]:
    """Interpolate one of a stack of tables."""
    standard = (free - tables[row, _CENTRE]) / tables[row, _WIDTH]
    squash = 1 / (1 + abs(standard))
    place = (standard * squash + 1) * (_KNOTS + 1) / 2 - 1
    if not 0 <= place < _KNOTS - 1:
        return _FLOOR, 0.0
    knot = int(place)
    height = tables[row, _FIRST_KNOT + knot]
    rise = tables[row, _FIRST_KNOT + knot + 1] - height
    return height + rise * (place - knot), rise * (_KNOTS + 1) / 2 * squash**2 / tables[row, _WIDTH]


def require_scalar_prior(name: str, prior: object, *, positive: bool) -> None:
    """Refuse what `tabulate` cannot serve. A bound within the number's range is a wall that gradients cannot see."""
    if isinstance(prior, DefaultPrior):
        return
    example = "LogNormal(0, 1)" if positive else "Normal(0, 1)"
    if not is_prior(prior) or prior.shape() or prior.is_discrete:
        raise TypeError(f"`{name}` must be a NumPyro distribution of one continuous number, such as {example}.")
    support = prior.support
    bounds = float(getattr(support, "lower_bound", -np.inf)), float(getattr(support, "upper_bound", np.inf))
    if bounds != (0 if positive else -np.inf, np.inf):
        raise ValueError(
            f"The prior of `{name}` must cover exactly the {'positive' if positive else 'real'} numbers, as {example} "
            f"does, but this one runs from {bounds[0]:g} to {bounds[1]:g}."
        )
