"""The user's own NumPyro program as a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from bayesembed.data.errors import require_count
from bayesembed.inference.engine import Arrays
from bayesembed.models.base import Model, Truth
from bayesembed.models.program import alignment, saved_data
from bayesembed.models.program.arguments import read_arguments, require_ids
from bayesembed.models.program.fit import ProgramFit
from bayesembed.models.program.problem import ProgramProblem
from bayesembed.models.program.scores import fields_of
from bayesembed.models.program.symmetries import Symmetry


@dataclass(frozen=True, eq=False, repr=False)
class Program(Model[ProgramFit]):
    """Any NumPyro function. Its data are its arguments, as a dict or as the columns of a table.

    Args:
        function: the program. Arrays, pandas columns and lists of numbers reach it as arrays, and all else as given.
        ids: the axis of each argument that holds ids, as in `{"home": "team"}`. The function gets their positions
            along it, and under the axis's own name all its positions.
        dims: names for the axes of sites that no plate names, as in `{"position": ["node", "coordinate"]}`.
        symmetries: such as `Rotation("position")`. They are checked, and then taken out of the draws.
        score: a function in `jax.numpy` such as `score(draw, home, away)`, for one draw and one row of fields. The
            draw holds the sites and the program's arrays by name.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    ids: Mapping[str, str] = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    symmetries: Sequence[Symmetry] = ()
    score: Callable[..., Any] | None = None
    engines = ("nuts", "gibbs", "svi", "point", "bootstrap")
    result = result_alone = ProgramFit

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"`Program` takes a NumPyro model function, not a {type(self.function).__name__}.")
        require_ids(self.ids, self.function, () if self.score is None else fields_of(self.score))
        if not isinstance(self.dims, Mapping):
            raise TypeError(f"`dims` maps sites to their axes, as in {{'skill': ['team']}}, and is not {self.dims!r}.")
        dims = {site: [axes] if isinstance(axes, str) else list(axes) for site, axes in self.dims.items()}
        symmetries = tuple(self.symmetries) if isinstance(self.symmetries, list | tuple) else (self.symmetries,)
        if strays := [each for each in symmetries if not isinstance(each, Symmetry)]:
            raise TypeError(f"`symmetries` holds declarations such as `be.Rotation('position')`, not {strays[0]!r}.")
        vars(self).update(ids=dict(self.ids), dims=dims, symmetries=symmetries)

    def settings(self) -> dict[str, Any]:
        """Those that were given."""
        return {name: value for name, value in super().settings().items() if value}

    def bind(self, data: Any) -> ProgramProblem:
        if isinstance(data, ProgramProblem):
            return data if data.model is self else self.bind(data.data)
        return ProgramProblem(self, read_arguments(self.function, data, self.ids, self.dims))

    def template(self, like: Any) -> ProgramProblem:
        """A problem keeps its simulator, which takes far longer to set up than to run."""
        return self.bind(like)

    def quantities(self, problem: ProgramProblem, draws: Arrays, data: Any) -> Arrays:
        """Each draw is aligned by itself, so the truth is treated just as a draw is."""
        if not self.symmetries:
            return draws
        return alignment.align(self.symmetries, draws, problem.outline, problem.call, separately=True)

    def from_dataset(self, dataset: Any) -> dict[str, Any]:
        return saved_data.from_dataset(dataset, self)

    def simulate(self, like: Any, seed: int = 0) -> tuple[dict[str, Any], Truth]:
        """Draw the unknowns from their priors, and then all that the program observes in `like`. The rest is kept."""
        require_count("seed", seed, least=0)
        problem = self.bind(like)
        arguments, values = problem.simulator.from_prior(np.random.default_rng(seed))
        simulated = ProgramProblem(self, problem.arguments.with_values(arguments))
        return simulated.data, Truth(simulated, values)
