"""A program together with its data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.traced import Call, trace_program
from bayesembed.models.program import alignment, likelihood, saved_data
from bayesembed.models.program.arguments import Arguments, positions, read_arguments
from bayesembed.models.program.carry_over import match_unknowns
from bayesembed.models.program.layout import Layout
from bayesembed.models.program.resampled import ResampledProgram
from bayesembed.models.program.scores import fields_of, own_scores, require_no_kind
from bayesembed.models.program.simulator import Simulator
from bayesembed.models.program.statistics import default_statistics
from bayesembed.posterior.problem import Problem, Scores, Statistic, flatten
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.settings import describe_setting
from bayesembed.posterior.units import Units

if TYPE_CHECKING:
    from bayesembed.models.program.model import Program

_GIBBS = Gibbs(warmup=500, max_draws=6000)


@dataclass(eq=False)
class ProgramProblem(Problem):
    model: "Program"
    arguments: Arguments
    hidden: NDArray[np.integer] | None = None  # the places of the units that cross-validation leaves out

    def __post_init__(self) -> None:
        self.data, self.outline = self.arguments.data, self.arguments.outline
        self.fields = fields_of(self.model.score) if self.model.score else ()
        self._last_aligned: tuple[Arrays, Arrays] = {}, {}
        self._whole, self._is_symmetric = Target(self.arguments.program, self.arguments.values), False

    def __reduce__(self) -> Any:
        """Compiled functions stay in their process."""
        return type(self), (self.model, self.arguments, self.hidden)

    @cached_property
    def layout(self) -> Layout:
        axes = {name: list(self.outline.sites[name].axes) for name in self.outline.named("latent", "deterministic")}
        return Layout(axes, self.arguments.labels, alignment.position_site(self.model.symmetries, self.outline))

    @cached_property
    def call(self) -> Call:
        """The checked program, with no unit hidden and no unknown held at any value."""
        return replace(trace_program(self._whole).call, discrete={})

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.call, self.arguments)

    def target(self) -> Target:
        return self._whole if self.hidden is None else likelihood.hiding(self._whole, self.outline, self.hidden)

    def default_engine(self) -> Engine:
        has_discrete = any(self.outline.sites[name].is_discrete for name in self.outline.named("latent"))
        return _GIBBS if has_discrete else NUTS()

    def engine_named(self, name: str) -> Engine:
        return _GIBBS if name == _GIBBS.name else super().engine_named(name)

    def admit(self, engine: Engine) -> None:
        if self.model.symmetries and self.hidden is None and not self._is_symmetric:
            alignment.require_symmetries(self.model.symmetries, self._whole, self.outline)
            self._is_symmetric = True

    def describe(self) -> list[str]:
        values = self.arguments.values
        given = [f"{name} {x.shape}" if isinstance(x, np.ndarray) else name for name, x in values.items()]
        sentences = [
            f"The NumPyro program {describe_setting(self.model.function)}, given {', '.join(given) or 'no data'}."
        ]
        if not self.outline.named("observed", "factor"):
            sentences.append("It observes nothing, so its draws are from the prior.")
        if self.model.symmetries:
            sentences.append(f"Draws are aligned under {' and '.join(map(repr, self.model.symmetries))}.")
        return sentences

    def to_dataset(self) -> Any:
        return saved_data.to_dataset(self.target(), self.layout)

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        return self.layout.axes, self.layout.coordinates()

    def align(self, sites: Arrays) -> Arrays:
        if not self.model.symmetries:
            return sites
        if sites is not self._last_aligned[0]:
            draws, leading = flatten(sites), next(iter(sites.values())).shape[:2]
            aligned = alignment.align(self.model.symmetries, draws, self.outline, self.call)
            moved = {name: x.reshape(*leading, *x.shape[1:]) for name, x in aligned.items() if x is not draws[name]}
            self._last_aligned = sites, sites | moved
        return self._last_aligned[1]

    def identified(self, sites: Arrays) -> Arrays:
        return self.align(sites)

    def ids(self, field: str) -> pd.Index | None:
        return self.arguments.labels.get(self._axis_of(field))

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        axis, ids = self._axis_of(field), self.ids(field)
        if ids is None and axis not in self.outline.sizes:
            raise DataError(f"The field {field!r} lies along no axis. Give it one in `ids`, or pass `candidates`.")
        ids = pd.RangeIndex(self.outline.sizes[axis]) if ids is None else ids
        given = [value for name, value in query.items() if self._axis_of(name) == axis]
        return ids[[each not in given for each in ids]]

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        if self.model.score is None:
            return super().scores(draws, table, kind)
        require_no_kind(kind)
        arrays = {name: x for name, x in self.arguments.values.items() if isinstance(x, np.ndarray)}
        return own_scores(self.model.score, arrays, draws, {name: self._column(table, name) for name in self.fields})

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        model, fitted = self.model, self.arguments
        arguments = (
            fitted if data is self.data else read_arguments(model.function, data, model.ids, model.dims, fitted.labels)
        )
        new = self if arguments.equals(fitted) else ProgramProblem(model, arguments)
        moves, units = {} if new is self else match_unknowns(fitted, arguments), new.units()
        return units.labels, likelihood.log_likelihoods(new.call, new.outline, draws, units.places, moves)

    def units(self) -> Units:
        return (
            likelihood.observed_units(self.call, self.arguments) if self.outline.named("observed") else super().units()
        )

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        return likelihood.log_likelihoods(self.call, self.outline, draws, units.places, {})

    def without(self, units: Units) -> Problem:
        return replace(self, hidden=units.places)

    def replicate(self, draw: Arrays, rng: Generator) -> dict[str, Any]:
        return self.arguments.with_values(self.simulator.from_draw(draw, rng)).data

    def statistics(self) -> dict[str, Statistic]:
        return default_statistics(self.arguments, self.simulator.sources)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        return self._resampled(estimate, rng)

    def _axis_of(self, field: str) -> str:
        return self.model.ids.get(field, field)

    def _column(self, table: pd.DataFrame, field: str) -> NDArray[Any]:
        """A field's values, as the score takes them."""
        axis, ids = self._axis_of(field), self.ids(field)
        if ids is not None:
            return positions(field, table[field], axis, ids)
        if (values := np.array(table[field].tolist())).dtype.kind not in "biuf":
            raise DataError(f"The field {field!r} must hold numbers. If it holds ids, name their axis in `ids`.")
        return values

    @cached_property
    def _resampled(self) -> ResampledProgram:
        return ResampledProgram(self.target())
