"""One setting of a state-space model: numbers and priors in any mix, or a function."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.roots import lower_root

INPUTS = ("dt", "time", "control")
Values = dict[str, Any]  # by name, of the priors' sites or of one step's inputs


def is_function(given: Any) -> bool:
    return callable(given) and not isinstance(given, Distribution)


def plain(name: str, given: Any) -> Any:
    """A setting in the form in which it is kept and saved, which shares no array with the caller."""
    if callable(given):
        return given
    try:
        if not _holds_prior(given):
            numbers = np.array(given, float)
            numbers.flags.writeable = False
            return numbers if numbers.ndim else float(numbers)
        cells = [plain(name, cell) for cell in given]
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
        np.array(_without_priors(cells), float)
    except (TypeError, ValueError):
        raise TypeError(f"`{name}` must hold numbers or NumPyro priors, in rows of equal length.") from None
    return cells


def _holds_prior(given: Any) -> bool:
    is_nested = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.dtype == object)
    return isinstance(given, Distribution) or (is_nested and any(map(_holds_prior, given)))


def _without_priors(given: Any) -> Any:
    return list(map(_without_priors, given)) if isinstance(given, list) else 0 if _holds_prior(given) else given


class Entries:
    """An array whose value is `fixed`, plus each site's value at its places. The arithmetic serves NumPy and JAX."""

    varies = takes_state = False
    arguments = ()

    def __init__(self, name: str, given: Any, *, is_covariance: bool = False) -> None:
        self.name, self.priors, self._places = name, dict[str, Distribution](), dict[str, Floats]()
        self.fixed = (
            np.zeros(given.shape()) if isinstance(given, Distribution) else np.array(_without_priors(given), float)
        )
        if not np.isfinite(self.fixed).all() or not self.fixed.size:
            raise ValueError(f"`{name}` must hold finite numbers, or priors for those that are unknown.")
        if self.fixed.ndim > 2:
            raise ValueError(
                f"`{name}` has more than two axes. To vary it by step, make it a function of `time` or `control`."
            )
        if isinstance(given, Distribution):
            is_matrix = self.fixed.ndim == 2 and self.fixed.size > 1
            if is_covariance and is_matrix and not _is_of_covariances(given):
                raise ValueError(
                    f"The prior of `{name}` gives matrices that are no covariances. Use Wishart or LKJ, or a vector "
                    "of variances."
                )
            self._add(name, given, ..., is_variance=is_covariance and not is_matrix)
        elif isinstance(given, list):
            self._add_cells(np.array(given, object), is_covariance)
        if is_covariance and not self.priors:
            _require_covariance(name, self.fixed)

    def __call__(self, values: Values, inputs: Values) -> Any:
        return sum((values[site] * places for site, places in self._places.items()), self.fixed)

    def _add_cells(self, cells: Any, is_covariance: bool) -> None:
        mirrors = is_covariance and cells.ndim == 2
        if mirrors and not np.array_equal(cells, cells.T):
            raise ValueError(
                f"`{self.name}` must be symmetric. Put the same prior object on both sides of its diagonal."
            )
        for index, cell in np.ndenumerate(cells):
            site = f"{self.name}[{','.join(map(str, index))}]"
            if isinstance(cell, Distribution) and not (mirrors and index[0] > index[1]):
                if cell.shape():
                    raise ValueError(f"The prior of `{site}` must be that of one number, not of shape {cell.shape()}.")
                self._add(site, cell, index, is_variance=is_covariance and len(set(index)) == 1)
                if mirrors:
                    self._places[site][index[::-1]] = 1

    def _add(self, site: str, prior: Distribution, index: Any, *, is_variance: bool) -> None:
        if prior.is_discrete:
            raise ValueError(f"The prior of `{site}` must be continuous.")
        support = getattr(prior.support, "base_constraint", prior.support)
        if is_variance and np.min(getattr(support, "lower_bound", -np.inf)) < 0:
            raise ValueError(f"`{site}` is a variance, so its prior must be positive, as LogNormal(0, 1) is.")
        self.priors[site], self._places[site] = prior, np.zeros(self.fixed.shape)
        self._places[site][index] = 1


def _is_of_covariances(prior: Distribution) -> bool:
    supports = constraints.positive_definite, constraints.positive_semidefinite, constraints.corr_matrix
    return prior.support in supports


def _require_covariance(name: str, cov: Floats) -> None:
    is_square = cov.ndim == 2 and len(cov) == cov.shape[1]
    if np.isnan(lower_root(cov)).any() if is_square else cov.ndim < 2 and (cov < 0).any():
        raise ValueError(f"`{name}` is no covariance: it must be symmetric, with no negative variance or eigenvalue.")


class Function:
    """A user's function, which asks by name for parameters and inputs, and may take the state before them."""

    def __init__(
        self, name: str, function: Callable[..., Any], parameters: dict[str, Entries], *, may_take_state: bool
    ) -> None:
        self.name, self.function, self._parameters = name, function, parameters
        offered = [*parameters, *(() if name.startswith("initial") else INPUTS)]
        try:
            asked = list(inspect.signature(function).parameters.values())
        except ValueError:  # a compiled function
            asked = [inspect.Parameter("state", inspect.Parameter.POSITIONAL_ONLY)]
        self.takes_state = may_take_state and bool(asked) and asked[0].name not in offered
        for argument in asked[self.takes_state :]:
            self._require_offered(argument, offered)
        self.arguments = [
            argument.name
            for argument in asked[self.takes_state :]
            # `dt=0.1` is the function's own constant, which the data's gaps must not replace.
            if argument.name in parameters or (argument.name in offered and argument.default is argument.empty)
        ]
        self.varies = self.takes_state or any(argument in INPUTS for argument in self.arguments)

    def __call__(self, values: Values, inputs: Values, *state: Any) -> Any:
        given = {
            name: inputs[name] if name in INPUTS else self._parameters[name](values, {}) for name in self.arguments
        }
        return jnp.asarray(self.function(*state, **{name: jnp.asarray(x) for name, x in given.items()}), float)

    def _require_offered(self, argument: inspect.Parameter, offered: Collection[str]) -> None:
        is_optional = argument.default is not argument.empty and not isinstance(argument.default, Distribution)
        if not (
            argument.name in offered or is_optional or argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        ):
            raise TypeError(
                f"The function for `{self.name}` asks for {argument.name!r}, but can be given only "
                f"{', '.join(map(repr, offered)) or 'parameters'}. Give a number or a prior for it in "
                f"`parameters={{{argument.name!r}: ...}}`."
            )
