"""The stages of training: the map with its restarts, then the dynamics and the decoder, then the uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from bayesembed.inference import driver
from bayesembed.inference.amortised import with_weights
from bayesembed.inference.engine import Amortised, Target
from bayesembed.inference.svi import SVI, has_settled
from bayesembed.models.dynamics.e2c import calibration, programs
from bayesembed.models.dynamics.e2c.blueprint import OBJECTIVES, Blueprint
from bayesembed.models.dynamics.e2c.dynamics import Dynamics, LastLayer, Limits, Noise
from bayesembed.models.dynamics.e2c.episodes import Episodes, Runs
from bayesembed.models.dynamics.e2c.learned import Camera, Learned
from bayesembed.models.dynamics.e2c.lens import Lens
from bayesembed.models.dynamics.e2c.networks import Fence, Networks, Transition
from bayesembed.models.dynamics.e2c.programs import Sample, no_guide
from bayesembed.numerics.arrays import Singles

if TYPE_CHECKING:
    from bayesembed.models.dynamics.e2c.model import E2C

_BATCH = 128
_LONG_STAGE, _SHORT_STAGE = 0.6, 0.3  # as shares of the steps that the map takes
_STILL_TOLERANCE = 1.15  # by which errors may grow when moves without an action are ruled out


class Record(NamedTuple):
    """How training went."""

    steps: int
    restarts: list[Singles]  # the codes of every image under each restart, the best first
    settled: bool
    whole: bool  # if not, `max_time` cut it short


def mapping_stage(model: "E2C", lens: Lens, episodes: Episodes, limits: Limits) -> Amortised:
    """The first and longest stage, which trains the encoder."""
    objective = OBJECTIVES[model.objective]
    seen = lens.of_bytes(episodes.images) if model.network == "dense" else None
    weight = np.asarray(objective.weight if model.consistency is None else model.consistency, np.float32)
    data = Sample(_scaled(episodes.training, limits), seen, episodes.images, lens.mean, weight)
    networks = Blueprint(model, lens, len(limits.low)).networks("encoder", *objective.trains)
    return Amortised(objective.model, objective.guide, networks, data, len(data.runs.first), _BATCH)


def train(
    model: "E2C", episodes: Episodes, limits: Limits, engine: SVI, restarts: int, seed: int, controls: driver.Controls
) -> tuple[Learned, Record]:
    lens = Lens.of(episodes.images)
    blueprint, stages = Blueprint(model, lens, len(limits.low)), _Stages(engine, seed, controls)
    maps = stages.restart(mapping := mapping_stage(model, lens, episodes, limits), restarts)
    every_map = [Camera(lens, each.encoder).of_bytes(episodes.images) for each in maps]
    best, codes = maps[0], every_map[0]
    data = mapping.data._replace(seen=codes)

    moving = blueprint.networks("transition", "spread")(jax.random.key(seed))
    if model.objective == "published":  # its transition stays as it is, so that the paper's ablations mean the same
        moving = replace(moving, transition=best.transition)
        moving = replace(moving, spread=stages.refine(programs.spread_model, moving, data, _SHORT_STAGE).spread)
    else:
        if best.transition is not None:
            held_out = _scaled(episodes.held_out, limits)
            moving = replace(moving, transition=_restarted(best.transition, codes, held_out, seed))
        moving = stages.refine(programs.rollout_model, moving, data, _LONG_STAGE)
    drawing = best
    if best.decoder is None:
        drawing = blueprint.networks("decoder")(jax.random.key(seed))
        drawing = stages.refine(programs.decoder_model, drawing, data, _SHORT_STAGE)

    rng, first = np.random.default_rng(seed), episodes.training.first
    typical_step = np.sqrt(((codes[first + 1] - codes[first]) ** 2).mean(axis=0)) + 1e-6
    learned = Learned(
        Camera(lens, best.encoder),
        drawing.decoder,
        Dynamics(moving.transition, limits),
        LastLayer.prior(typical_step, len(limits.low), rng),
        Noise(moving.spread, np.ones((), np.float32), np.zeros(model.dim, np.float32)),
    )
    learned = replace(learned, last_layer=learned.last_layer.given(**learned.evidence(codes, episodes.training)))
    learned = calibration.calibrated(learned, codes, episodes, rng)
    return learned, Record(engine.steps, every_map, stages.settled, stages.whole)


def _scaled(runs: Runs, limits: Limits) -> Runs:
    return runs._replace(action=limits.scaled(runs.action))


def _restarted(transition: Transition, codes: Singles, held_out: Runs, seed: int) -> Transition:
    """With its fence moved up to the codes, and still if that predicts held-out runs about as well.

    Where nothing moves without an action, a network yet learns a faint drift, which adds up over a long plan.
    """
    images, actions, _ = held_out.windows(*calibration.choose_starts(held_out, programs.REACH))

    def error(still: bool) -> float:
        ends = programs.follow(replace(transition, still=still), codes[images[:, 0]], actions)[:, -1]
        return float(np.median(np.linalg.norm(ends - codes[images[:, -1]], axis=1)))

    fence = transition.fence and Fence.of(codes.shape[1], jax.random.key(seed), codes)
    return replace(transition, fence=fence, still=error(True) <= _STILL_TOLERANCE * error(False))


@dataclass
class _Stages:
    """Runs one stage after another on the SVI engine."""

    engine: SVI
    seed: int
    controls: driver.Controls
    settled: bool = True
    whole: bool = True

    def refine(self, model: Callable[..., None], networks: Networks, data: Sample, share: float) -> Networks:
        """Trains these networks once, on a model that has no latent site."""
        stage = Amortised(model, no_guide, lambda _: networks, data, len(data.runs.first), _BATCH)
        return self.restart(stage, 1, share)[0]

    def restart(self, stage: Amortised, restarts: int, share: float = 1) -> list[Networks]:
        """The networks of each restart, the best first, after this share of the engine's steps."""
        target = Target(None, {}, amortised=stage)
        engine = replace(self.engine, steps=max(int(share * self.engine.steps), 20))
        controls = self.controls.remaining()
        run = driver.run(engine, target, chains=restarts, draws=1, seed=self.seed, enough=bool, controls=controls)
        order = np.argsort(-run.stats["lp"][:, 0])
        self.settled &= has_settled(run.states[order[0]]["elbo"])
        self.whole &= run.warmed
        like = stage.networks(jax.random.key(0))
        return [with_weights(like, run.sites["weights"][restart, 0]) for restart in order]
