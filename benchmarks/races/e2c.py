"""Steps of the first and longest stage of E2C's training, on minibatches of 128 transitions."""

import jax
import numpy as np
import torch
from common import first_stage

import bayesembed as be
from bayesembed.inference.amortised import Training, with_weights
from races import torch_e2c
from races.record import Lap, Race, timed

PEERS = "PyTorch", "PyTorch, compiled"
CASES = {  # with the steps and the peers. With convolutions PyTorch is slow to compile, and wins without that
    "plane, dense": (be.control.Plane, be.E2C(2), 640, PEERS),
    "plane, convolutional": (be.control.Plane, be.E2C(2, network="convolutional"), 40, PEERS[:1]),
}
TURNS = 10


def contestants(amortised, steps, rivals):
    """Each with a function that takes a range of steps, the record of its objective, and its seconds to compile."""
    rng = np.random.default_rng(0)
    training, compiled = timed(Training, amortised, steps)
    state = training.start(rng)
    networks = with_weights(amortised.networks(jax.random.key(0)), state["weights"])
    yield "bayesembed", lambda part: training.warm(state, part, rng), state["elbo"], compiled
    for who in rivals:
        spare, peer = (torch_e2c.Training(amortised, networks, steps, "compiled" in who) for _ in range(2))
        yield who, peer.advance, peer.elbo, timed(spare.advance, range(1))[1]


def races(data):
    torch.set_flush_denormal(True)  # as JAX does
    for case, (world, model, steps, rivals) in CASES.items():
        amortised = first_stage(model, world(), 3000)
        names, advances, elbos, compiled = zip(*contestants(amortised, steps, rivals), strict=True)
        each = steps // TURNS
        turns = [[timed(go, range(first, first + each))[1] for go in advances] for first in range(0, steps, each)]
        seconds = (TURNS * np.median(turns, axis=0)).tolist()
        qualities = [f"ELBO {elbo[-each:].mean():.1f}" for elbo in elbos]
        first, *peers = map(Lap, names, seconds, compiled, qualities, [steps] * len(names))
        yield Race("E2C training", case, 2, first, peers, "steps")
