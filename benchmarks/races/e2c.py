"""Steps of the first and longest stage of E2C's training, on minibatches of 128 transitions."""

import jax
import numpy as np
import torch

import bayesembed as be
from bayesembed.inference.amortised import Training, with_weights
from bayesembed.models.dynamics.e2c.training import Episodes, Lens, Limits, mapping_stage
from races import torch_e2c
from races.record import Lap, Race, timed

CASES = {  # with the number of steps
    "plane, dense": (be.control.Plane, be.E2C(2), 640),
    "plane, convolutional": (be.control.Plane, be.E2C(2, network="convolutional"), 40),
}
TURNS = 10


def first_stage(model, world):
    episodes = Episodes.of(data := be.Transitions.from_env(world, 3000, 0))
    return mapping_stage(model, Lens.of(episodes.images), episodes, Limits.of(data.low, data.high))


def contestants(amortised, steps):
    """Each with a function that takes a range of steps, the record of its objective, and its seconds to compile."""
    rng = np.random.default_rng(0)
    training, compiled = timed(Training, amortised, steps)
    state = training.start(rng)
    networks = with_weights(amortised.networks(jax.random.key(0)), state["weights"])
    yield "bayesembed", lambda part: training.warm(state, part, rng), state["elbo"], compiled
    for who in "PyTorch", "PyTorch, compiled":
        spare, peer = (torch_e2c.Training(amortised, networks, steps, "compiled" in who) for _ in range(2))
        yield who, peer.advance, peer.elbo, timed(spare.advance, range(1))[1]


def races(data):
    torch.set_flush_denormal(True)  # as JAX does
    for case, (world, model, steps) in CASES.items():
        amortised = first_stage(model, world())
        names, advances, elbos, compiled = zip(*contestants(amortised, steps), strict=True)
        each = steps // TURNS
        turns = [[timed(go, range(first, first + each))[1] for go in advances] for first in range(0, steps, each)]
        seconds = (TURNS * np.median(turns, axis=0)).tolist()
        qualities = [f"ELBO {elbo[-each:].mean():.1f}" for elbo in elbos]
        first, *peers = map(Lap, names, seconds, compiled, qualities, [steps] * len(names))
        yield Race("E2C training", case, 2, first, peers, "steps")
