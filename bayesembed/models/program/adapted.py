"""Two habits of NumPyro programs that a plain trace of the function would not serve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from numpyro.distributions import ExpandedDistribution, MaskedDistribution
from numpyro.primitives import Messenger

from bayesembed.inference.traced import Call
from bayesembed.models.program import sites
from bayesembed.models.program.outline import Outline, outline_of

_NEEDS_VALUES = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


@dataclass(frozen=True)
class Adapted:
    """The function with some arguments `fixed` as NumPy arrays, which Python and NumPy can read while JAX traces."""

    function: Callable[..., Any]
    fixed: dict[str, Any] = field(compare=False)
    key: tuple[Any, ...] = field(init=False, repr=False)  # by which JAX's cache tells other values apart

    def __post_init__(self) -> None:
        leaves, tree = jax.tree.flatten(self.fixed)
        contents = ((x.dtype.str, x.shape, x.tobytes()) if isinstance(x, np.ndarray) else x for x in leaves)
        vars(self)["key"] = (str(tree), *contents)

    def __call__(self, **arguments: Any) -> None:
        # They are copies, as the function may change them in place.
        fixed = jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, self.fixed)
        with _FillGaps():
            self.function(**arguments | fixed)


class _FillGaps(Messenger):
    """`obs_mask` makes an unknown for every entry, and masks those that are observed, so that they drift without end.

    Nothing reads those, so giving them their distribution back leaves the posterior of all else as it is.
    """

    def __init__(self) -> None:
        super().__init__()
        self.observed: set[str] = set()
        self.jacobians: set[str] = set()  # NumPyro adds one as a factor for each bounded unknown, under the same mask

    def process_message(self, site: sites.Site) -> None:
        name = site.get("name", "")
        if sites.is_observation(site):
            self.observed.add(name)
        elif site["type"] == "sample" and (_observed_twin(name) in self.observed or name in self.jacobians):
            self.jacobians.add(f"_{name}_log_det")
            bare = site["fn"]
            while isinstance(bare, MaskedDistribution | ExpandedDistribution):
                bare = bare.base_dist
            site["fn"] = bare.expand(site["fn"].batch_shape)


def adapt(
    function: Callable[..., Any], values: dict[str, Any], dims: Mapping[str, Sequence[str]]
) -> tuple[Callable[..., Any], Outline]:
    """The program to run on these values, which is the function itself if that will do, and its outline."""

    def fixing(names: Sequence[str]) -> tuple[Adapted, Outline]:
        program = Adapted(function, {name: values[name] for name in names})
        return program, outline_of(Call.of(program, values), dims)

    try:
        outline = outline_of(Call.of(function, values), dims)
    except _NEEDS_VALUES as error:
        arrays = [name for name, x in values.items() if any(isinstance(y, np.ndarray) for y in jax.tree.leaves(x))]
        if found := _fewest_fixed(fixing, arrays):
            return found
        raise TypeError(
            "JAX cannot trace the program. Use `jax.numpy` on its unknowns, `jnp.where` in place of an `if` on them, "
            f"and `jnp.asarray` on an array that they index. {str(error).splitlines()[0]}"
        ) from error
    has_gaps = any(_observed_twin(name) in outline.named("observed") for name in outline.named("latent"))
    return fixing([]) if has_gaps else (function, outline)


def _fewest_fixed(fixing: Callable[[Sequence[str]], Any], names: list[str]) -> Any:
    """A fixed argument cannot be simulated, and new values of it compile anew."""

    def attempt(fixed: Sequence[str]) -> Any:
        try:
            return fixing(fixed)
        except (*_NEEDS_VALUES, AttributeError):  # a NumPy array has no `at`
            return None

    if found := next(filter(None, (attempt([name]) for name in names)), None):
        return found
    found = attempt(names)
    for name in names if found else ():
        found = attempt([other for other in found[0].fixed if other != name]) or found
    return found


def _observed_twin(name: str) -> str | None:
    return name.removesuffix("_unobserved") + "_observed" if name.endswith("_unobserved") else None
