"""The user's own NumPyro program as a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from bayesembed.data.errors import require_count
from bayesembed.models.base import Model, Truth
from bayesembed.models.program import saved_data
from bayesembed.models.program.arguments import read_arguments
from bayesembed.models.program.problem import ProgramProblem
from bayesembed.posterior.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Program(Model[Fit]):
    """Any NumPyro function. Its data are its arguments, as a dict or as the columns of a table.

    Args:
        function: the program. Arrays, pandas columns and lists of numbers reach it as arrays, and all else as given.
        ids: the axis of each argument that holds ids, as in `{"home": "team"}`. The function gets their positions
            along it, and under the axis's own name all its positions.
        dims: names for the axes of sites that no plate names, as in `{"position": ["node", "coordinate"]}`.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    ids: Mapping[str, str] = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    engines = ("nuts", "gibbs", "svi", "point", "bootstrap")

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"`Program` takes a NumPyro model function, not a {type(self.function).__name__}.")
        if not (isinstance(self.ids, Mapping) and all(isinstance(axis, str) for axis in self.ids.values())):
            raise TypeError(f"`ids` maps arguments to axes, as in {{'home': 'team'}}, and is not {self.ids!r}.")
        if not isinstance(self.dims, Mapping):
            raise TypeError(f"`dims` maps sites to their axes, as in {{'skill': ['team']}}, and is not {self.dims!r}.")
        dims = {site: [axes] if isinstance(axes, str) else list(axes) for site, axes in self.dims.items()}
        object.__setattr__(self, "ids", dict(self.ids))
        object.__setattr__(self, "dims", dims)

    def settings(self) -> dict[str, Any]:
        """Those that were given."""
        return {name: value for name, value in super().settings().items() if value}

    def bind(self, data: Any) -> ProgramProblem:
        return ProgramProblem(self, read_arguments(self.function, data, self.ids, self.dims))

    def from_dataset(self, dataset: Any) -> dict[str, Any]:
        return saved_data.from_dataset(dataset, self)

    def simulate(self, like: Any, seed: int = 0) -> tuple[dict[str, Any], Truth]:
        """Draw the unknowns from their priors, and then all that the program observes in `like`. The rest is kept."""
        require_count("seed", seed, least=0)
        problem = self.bind(like)
        arguments, values = problem.simulator.from_prior(np.random.default_rng(seed))
        simulated = ProgramProblem(self, problem.arguments.with_values(arguments))
        return simulated.data, Truth(simulated, values)
