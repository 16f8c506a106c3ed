"""E2C with default settings in the four worlds: control, the coverage of 90% bands, and the time to train.

python benchmarks/e2c.py plane pendulum cart-pole arm [--seeds 0 1 2] [--save FOLDER]
python benchmarks/e2c.py plane --seeds 0 --ablations --chains 1
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from common import show

import bayesembed as be

WORLDS = {  # with the number of transitions, and the size of a code
    "plane": (be.control.Plane, 3000, 2),
    "pendulum": (be.control.Pendulum, 15_000, 3),
    "cart-pole": (be.control.CartPole, 15_000, 8),
    "arm": (be.control.Arm, 15_000, 8),
}
ABLATIONS = {
    "global": {"transition": "global"},
    "nonlinear": {"transition": "nonlinear"},
    "published": {"objective": "published"},
    "no latent KL": {"objective": "published", "consistency": 0},
    "autoencoder": {"objective": "autoencoder"},
    "VAE": {"objective": "vae"},
    "VAE with slowness": {"objective": "vae", "consistency": 1},
}
RUNS, STEPS = 400, (1, 10, 30)


def coverage(fit, env):
    """On new runs with random actions. One that ends early counts as far as it goes."""
    rng, inside = np.random.default_rng(1000), np.full((RUNS, max(STEPS)), np.nan)
    for number, row in enumerate(inside):
        start, images = env.reset(seed=int(rng.integers(2**31)))[0], []
        actions = rng.uniform(-env.strength, env.strength, (len(row), env.action_size))
        for action in actions:
            image, _, ended, *_ = env.step(action)
            images.append(image)
            if ended:
                break
        bands, codes = fit.rollout(start, actions, seed=number).isel(step=slice(len(images))), fit.encode(images)
        row[: len(images)] = ((bands["lower"] <= codes) & (codes <= bands["upper"])).mean("component")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # no run may last to the end
        return {f"covers {step}": np.nanmean(inside[:, step - 1]) for step in STEPS}


def measure(name, seed, settings, options):
    world, count, dim = WORLDS[name]
    env, began = world(), time.perf_counter()
    fit = be.E2C(dim, **settings).fit(
        be.Transitions.from_env(env, count, seed), chains=options.chains, seed=seed, progress=False
    )
    seconds = time.perf_counter() - began
    if options.save:
        fit.save(options.save / f"{name}-{seed}.nc")
    episodes = be.control.evaluate(fit, env)
    ratio = episodes["cost"].mean() / episodes["reference_cost"].mean()
    row = {"seconds": seconds, "ok": fit.diagnostics.ok, "success": episodes["success"].mean(), "cost ratio": ratio}
    return row if settings else row | coverage(fit, env)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("worlds", nargs="+", choices=WORLDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--ablations", nargs="*", choices=ABLATIONS, help="these in place of the default, or all")
    parser.add_argument("--save", type=Path, help="a folder for the fits")
    options = parser.parse_args()
    chosen = {"default": {}} if options.ablations is None else {x: ABLATIONS[x] for x in options.ablations or ABLATIONS}
    for name in options.worlds:
        for label, settings in chosen.items():
            for seed in options.seeds:
                show([{"world": name, "model": label, "seed": seed} | measure(name, seed, settings, options)])
