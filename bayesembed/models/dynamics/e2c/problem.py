"""Transitions with trained networks. What is left to infer is the last layer of the dynamics."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import jax
import numpy as np
from scipy.special import expit

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError
from bayesembed.data.transitions import Transitions
from bayesembed.inference import placement
from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.exact import Exact
from bayesembed.models.dynamics.e2c.blueprint import Blueprint
from bayesembed.models.dynamics.e2c.calibration import held_out_accuracy
from bayesembed.models.dynamics.e2c.dynamics import Dynamics, LastLayer, Limits, Noise, last_layer_program
from bayesembed.models.dynamics.e2c.episodes import Episodes
from bayesembed.models.dynamics.e2c.learned import Camera, Learned
from bayesembed.models.dynamics.e2c.lens import Lens
from bayesembed.models.dynamics.e2c.reading import Reader
from bayesembed.numerics.arrays import Singles, blocks
from bayesembed.posterior.accuracy import Accuracy
from bayesembed.posterior.problem import Problem

if TYPE_CHECKING:
    from bayesembed.models.dynamics.e2c.model import E2C

_BLOCK = 1024  # images decoded at a time


@dataclass(eq=False)
class E2CProblem(Problem):
    model: "E2C" = field()
    data: Transitions = field()
    learned: Learned
    notes: list[str]
    training_faults: list[str]

    @property
    def has_exact_program(self) -> bool:
        return False

    @cached_property
    def episodes(self) -> Episodes:
        return Episodes.of(self.data)

    @cached_property
    def codes(self) -> Singles:
        """Of the episodes' images."""
        return self.learned.camera.of_bytes(self.episodes.images)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.learned, self.episodes, self.codes)

    def target(self) -> Target:
        evidence = self.learned.evidence(self.codes, self.episodes.training)
        draw = self.learned.last_layer.draw
        return Target(last_layer_program, evidence, closed_form=lambda count, rng: {"last_layer": draw(count, rng)})

    def default_engine(self) -> Engine:
        return Exact()

    def describe(self) -> list[str]:
        return [self.data.describe(), f"{self.model!r} is fitted to them.", *self.notes]

    def faults(self) -> list[str]:
        return self.training_faults

    def accuracy(self, run: Run, rng: Generator, threads: int) -> Accuracy:
        with placement.on(double=False):
            return held_out_accuracy(self.learned, self.codes, self.episodes, rng)

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        return {"last_layer": ["component", "wave"]}, {}

    def replicate(self, draw: Arrays, rng: Generator) -> Transitions:
        """The same images and actions, each with an imagined next image."""
        starts, actions = self.codes[self.episodes.every.first], self.data.action[:, None]
        codes = self.learned.predicted_codes(draw["last_layer"], starts, actions, rng)[:, 0, 0]
        replicate = self.data.take(slice(None))
        for part in blocks(len(codes), _BLOCK):
            replicate.next_observation[part] = np.rint(255 * expit(self.learned.log_odds(codes[part])))
        return replicate

    def to_dataset(self) -> Any:
        weights = {
            name: ([f"{name}_{axis}" for axis in range(leaf.ndim)], np.asarray(leaf))
            for name, leaf in _named(self.learned).items()
        }
        about = {"notes": self.notes, "faults": self.training_faults, "still": self.learned.dynamics.transition.still}
        return self.data.to_dataset().assign(weights).assign_attrs(training=typed_json.dumps(about))

    @classmethod
    @placement.on()
    def from_dataset(cls, model: "E2C", dataset: Any) -> Self:
        data, about = Transitions.from_dataset(dataset), typed_json.loads(dataset.attrs["training"])
        lens = Lens(*(dataset[f"learned.camera.lens.{part}"].to_numpy() for part in ("mean", "components")))
        blank = np.zeros(())
        new = Blueprint(model, lens, len(data.low)).networks("encoder", "decoder", "transition", "spread")(
            jax.random.key(0)
        )
        dynamics = Dynamics(replace(new.transition, still=about["still"]), Limits.of(data.low, data.high))
        like = Learned(
            Camera(lens, new.encoder),
            new.decoder,
            dynamics,
            LastLayer(blank, blank, blank),
            Noise(new.spread, blank, blank),
        )
        if absent := [name for name in _named(like) if name not in dataset]:
            raise DataError(f"The saved fit is damaged: it lacks {absent[0]!r}.")
        arrays, rest = eqx.partition(like, eqx.is_array)
        saved = jax.tree.unflatten(jax.tree.structure(arrays), [dataset[name].to_numpy() for name in _named(like)])
        return cls(model, data, eqx.combine(saved, rest), about["notes"], about["faults"])


def _named(learned: Learned) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(eqx.filter(learned, eqx.is_array))
    return {f"learned.{jax.tree_util.keystr(path, simple=True, separator='.')}": leaf for path, leaf in leaves}
