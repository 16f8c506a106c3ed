"""The paths that run through JAX, on a GPU and on the CPU of the same machine.

python benchmarks/gpu.py [CASE ...]

Each case runs four chains on four threads, on each device. "Chosen" marks the one that a fit would use.
"Repeats" says whether the same seed gave the same state twice. "Check" is a number that both devices should agree on:
the log density at a fixed point, or E2C's first objective.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from common import first_stage, show, simulated
from numpyro import plate, sample
from races.record import timed

import bayesembed as be
from bayesembed.inference.chains import Chain
from bayesembed.inference.engine import Target

CHAINS, STEPS = 4, 20


def regression(x, y):
    slopes = sample("slopes", dist.Normal().expand(x.shape[1:]))
    sample("y", dist.Bernoulli(logits=x @ slopes), obs=y)


def process(distances, y):
    length, noise = sample("length", dist.LogNormal()), sample("noise", dist.LogNormal())
    cov = jnp.exp(-distances / length) + noise * jnp.eye(len(y))
    sample("y", dist.MultivariateNormal(covariance_matrix=cov), obs=y)


def factors(ties):
    with plate("node", len(ties)):
        position = sample("position", dist.Normal().expand([8]).to_event(1))
    sample("ties", dist.Bernoulli(logits=position @ position.T - 3), obs=ties)


def league(home, away, won):
    with plate("team", 100):
        skill = sample("skill", dist.Normal())
    sample("won", dist.Bernoulli(logits=skill[home] - skill[away]), obs=won)


def process_of(rows):
    x, y = np.random.default_rng(0).normal(size=(2, rows))
    return be.Program(process).bind({"distances": np.abs(x[:, None] - x), "y": y}).target()


def factors_of(nodes):
    return be.Program(factors).bind({"ties": np.random.default_rng(0).binomial(1, 0.1, (nodes, nodes))}).target()


def regression_of(rows, columns=20):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    return be.Program(regression).bind({"x": x, "y": 1 * (rng.logistic(size=rows) < x[:, 0])}).target()


def league_of(games):
    rng = np.random.default_rng(0)
    home, away = rng.integers(100, size=(2, games))
    won = 1 * (rng.logistic(size=games) < (home - away) / 30)
    return be.Program(league).bind({"home": home, "away": away, "won": won}).target()


def latent_space_of(nodes):
    """The model's NumPyro program, without the compiled kernels that stand in for it."""
    target = be.LatentSpace().bind(simulated(nodes, 0)[0]).target()
    return Target(target.program, target.arguments)


def pendulum_of(steps):
    def swing(state):
        return state + 0.1 * jnp.array([state[1], -jnp.sin(state[0])])

    model = be.StateSpace([1.0, 0.0], 0.1, swing, 0.01, lambda state: jnp.sin(state[0]), dist.LogNormal(-2, 0.5))
    return model.bind(model.simulate(np.zeros(steps))[0]).target()


def e2c_of(**settings):
    return Target(None, {}, amortised=first_stage(be.E2C(3, **settings), be.control.Pendulum(), 500))


NUTS, SVI = be.NUTS(warmup=STEPS // 2, max_depth=4), be.SVI(4 * STEPS)
CASES = {
    "nuts-regression-1k": (NUTS, lambda: regression_of(1000)),
    "nuts-regression-100k": (NUTS, lambda: regression_of(100_000)),
    "nuts-regression-1m": (NUTS, lambda: regression_of(1_000_000)),
    "nuts-process-300": (NUTS, lambda: process_of(300)),
    "nuts-factors-600": (NUTS, lambda: factors_of(600)),
    "nuts-league-100k": (NUTS, lambda: league_of(100_000)),
    "nuts-latent-space-100": (NUTS, lambda: latent_space_of(100)),
    "nuts-latent-space-500": (NUTS, lambda: latent_space_of(500)),
    "nuts-state-space": (NUTS, lambda: pendulum_of(200)),
    "svi-regression-1k": (SVI, lambda: regression_of(1000)),
    "svi-regression-100k": (SVI, lambda: regression_of(100_000)),
    "e2c-dense": (SVI, e2c_of),
    "e2c-convolutional": (SVI, lambda: e2c_of(network="convolutional")),
}


def advanced(sampler, chains, goal):
    with ThreadPoolExecutor(CHAINS) as pool:
        list(pool.map(lambda chain: chain.advance(sampler, goal, 1), chains))
    return chains


def measure(engine, target, device):
    with jax.default_device(device):
        sampler, compiling = timed(engine.sampler, target)
        pair = [[Chain(sampler.start(rng), rng) for rng in np.random.default_rng(0).spawn(CHAINS)] for _ in range(2)]
    first, second = (advanced(sampler, chains, STEPS) for chains in pair)
    repeats = jax.tree.all(jax.tree.map(lambda x, y: x.tobytes() == y.tobytes(), first[0].state, second[0].state))
    seconds, gradients = timed(advanced, sampler, first, 2 * STEPS)[1], CHAINS * STEPS
    if engine is NUTS:
        gradients = sum(chain.batches[-1].stats["n_steps"].sum() for chain in first)
    if target.amortised:
        check = first[0].state["elbo"][0]
    else:
        check = sampler.density.estimate(np.cos(np.arange(sampler.density.call.size)), first[0].rng)[0]
    figures = {"ms a gradient": 1000 * seconds / gradients, "compiling": compiling}
    return {"device": device.platform, **figures, "repeats": repeats, "check": f"{check:.12g}"}


def compare(case):
    engine, target = CASES[case][0], CASES[case][1]()
    devices = dict.fromkeys([jax.devices("cpu")[0], jax.devices()[0]])
    rows = [measure(engine, target, device) for device in devices]
    sampler = engine.sampler(target)
    chosen = getattr(sampler, "density", sampler).device or jax.devices()[0]
    return [{"case": case} | row | {"chosen": row["device"] == chosen.platform} for row in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="case", help=f"any of {', '.join(CASES)}; by default all")
    cases = parser.parse_args().cases or CASES
    if unknown := set(cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    for case in cases:
        show(compare(case))
