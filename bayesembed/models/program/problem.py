"""A program together with its data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.traced import Call, trace_program
from bayesembed.models.program import saved_data
from bayesembed.models.program.arguments import Arguments
from bayesembed.models.program.layout import Layout
from bayesembed.models.program.resampled import ResampledProgram
from bayesembed.models.program.simulator import Simulator
from bayesembed.models.program.statistics import default_statistics
from bayesembed.posterior.problem import Problem, Statistic
from bayesembed.posterior.settings import describe_setting

if TYPE_CHECKING:
    from bayesembed.models.program.model import Program

_GIBBS = Gibbs(warmup=500, max_draws=6000)


@dataclass(eq=False)
class ProgramProblem(Problem):
    model: "Program"
    arguments: Arguments

    def __post_init__(self) -> None:
        self.data, self.outline = self.arguments.data, self.arguments.outline

    def __reduce__(self) -> Any:
        """Compiled functions stay in their process."""
        return type(self), (self.model, self.arguments)

    @cached_property
    def layout(self) -> Layout:
        axes = {name: list(self.outline.sites[name].axes) for name in self.outline.named("latent", "deterministic")}
        return Layout(axes, self.arguments.labels)

    @cached_property
    def call(self) -> Call:
        """The checked program, with no unknown held at any value."""
        return replace(trace_program(self.target()).call, discrete={})

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.call, self.arguments)

    def target(self) -> Target:
        return Target(self.model.function, self.arguments.values)

    def default_engine(self) -> Engine:
        has_discrete = any(self.outline.sites[name].is_discrete for name in self.outline.named("latent"))
        return _GIBBS if has_discrete else NUTS()

    def engine_named(self, name: str) -> Engine:
        return _GIBBS if name == _GIBBS.name else super().engine_named(name)

    def describe(self) -> list[str]:
        values = self.arguments.values
        given = [f"{name} {x.shape}" if isinstance(x, np.ndarray) else name for name, x in values.items()]
        return [f"The NumPyro program {describe_setting(self.model.function)}, given {', '.join(given) or 'no data'}."]

    def to_dataset(self) -> Any:
        return saved_data.to_dataset(self.target(), self.layout)

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        return self.layout.axes, self.layout.coordinates()

    def replicate(self, draw: Arrays, rng: Generator) -> dict[str, Any]:
        return self.arguments.with_values(self.simulator.from_draw(draw, rng)).data

    def statistics(self) -> dict[str, Statistic]:
        return default_statistics(self.arguments, self.simulator.sources)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        return self._resampled(estimate, rng)

    @cached_property
    def _resampled(self) -> ResampledProgram:
        return ResampledProgram(self.target())
