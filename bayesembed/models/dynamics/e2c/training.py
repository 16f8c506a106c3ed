"""The stages of training: the map with its restarts, then the dynamics and the decoder, then the uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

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
_DYNAMICS_SHARE, _DECODER_SHARE = 0.6, 0.3  # of the steps that the map takes
_STILL_TOLERANCE = 1.15  # by which errors may grow when moves without an action are ruled out


class Record(NamedTuple):
    """How training went."""

    steps: int
    restarts: list[Singles]  # the codes of every image under each restart, the best first
    settled: bool
    whole: bool  # if not, `max_time` cut it short


def train(
    model: "E2C", episodes: Episodes, limits: Limits, engine: SVI, restarts: int, seed: int, controls: driver.Controls
) -> tuple[Learned, Record]:
    lens, objective = Lens.of(episodes.images), OBJECTIVES[model.objective]
    blueprint, stages = Blueprint(model, lens, len(limits.low)), _Stages(engine, seed, controls)
    seen = lens.of_bytes(episodes.images) if model.network == "dense" else None
    runs, held_out = (
        each._replace(action=limits.scaled(each.action)) for each in (episodes.training, episodes.held_out)
    )
    weight = objective.weight if model.consistency is None else model.consistency
    data = Sample(runs, seen, episodes.images, lens.mean, np.asarray(weight or 0, np.float32))

    networks = blueprint.networks("encoder", *objective.trains)
    maps = stages.run(objective.model, objective.guide, networks, data, restarts=restarts)
    every_map = [Camera(lens, each.encoder).of_bytes(episodes.images) for each in maps]
    best, codes = maps[0], every_map[0]
    data = data._replace(seen=codes)

    moving = blueprint.networks("transition", "spread")(jax.random.key(seed))
    if model.objective == "published":  # its transition stays as it is, so that the paper's ablations mean the same
        spread = stages.run(
            programs.spread_model, no_guide, lambda _: replace(moving, transition=best.transition), data, _DECODER_SHARE
        )[0].spread
        moving = Networks(transition=best.transition, spread=spread)
    else:
        if best.transition is not None:
            moving = replace(moving, transition=_restarted(best.transition, codes, held_out, seed))
        moving = stages.run(programs.rollout_model, no_guide, lambda _: moving, data, _DYNAMICS_SHARE)[0]
    decoder = best.decoder
    if decoder is None:
        decoder = stages.run(programs.decoder_model, no_guide, blueprint.networks("decoder"), data, _DECODER_SHARE)[
            0
        ].decoder

    rng = np.random.default_rng(seed)
    typical_step = np.sqrt(((codes[runs.first + 1] - codes[runs.first]) ** 2).mean(axis=0)) + 1e-6
    learned = Learned(
        Camera(lens, best.encoder),
        decoder,
        Dynamics(moving.transition, limits),
        LastLayer.prior(typical_step, len(limits.low), rng),
        Noise(moving.spread, np.ones((), np.float32), np.zeros(model.dim, np.float32)),
    )
    learned = replace(learned, last_layer=learned.last_layer.given(**learned.evidence(codes, episodes.training)))
    return calibration.calibrated(learned, codes, episodes, rng), Record(
        engine.steps, every_map, stages.settled, stages.whole
    )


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

    def run(
        self,
        model: Callable[..., None],
        guide: Callable[..., None],
        networks: Callable[[Any], Networks],
        data: Sample,
        share: float = 1,
        restarts: int = 1,
    ) -> list[Networks]:
        """The networks of each restart, the best first, after this share of the engine's steps."""
        target = Target(None, {}, amortised=Amortised(model, guide, networks, data, len(data.runs.first), _BATCH))
        engine = replace(self.engine, steps=max(int(share * self.engine.steps), 20))
        controls = self.controls.remaining()
        run = driver.run(engine, target, chains=restarts, draws=1, seed=self.seed, enough=bool, controls=controls)
        order = np.argsort(-run.stats["lp"][:, 0])
        self.settled &= has_settled(run.states[order[0]]["elbo"])
        self.whole &= run.warmed
        like = networks(jax.random.key(0))
        return [with_weights(like, run.sites["weights"][restart, 0]) for restart in order]
