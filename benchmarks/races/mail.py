"""TPME against plain NumPyro on its smooth form, in the time to equal log loss on held-out messages' recipients.

Each side makes ever longer runs, and the same code scores the draws of all. A peer's lowest loss, plus 1%, sets the
target, and a side's time is that of its first run to meet it. NUTS is stopped after half a minute.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
import pandas as pd

import bayesembed as be
from races.plain_tpme import DRAWS, compile_nuts, compile_svi, program
from races.record import Lap, Race, compiling, timed

ARCHIVES = {"McDowell": "mcdowell-emails", "New Hanover": "new-hanover-emails"}
COLUMNS = ["sender", "recipients", "text"]
CHAINS = 2
# Of each chain. The first 30 see words alone.
SWEEPS = (34, 36, 39, 42, 46, 50, 57, 64, 76, 90, 110, 140, 200, 300, 450, 700, 1000, 1500, 2200)
LONGEST = 10  # seconds of a run, after which we make no longer one
SVI_STEPS = (25, 35, 50, 70, 100, 140, 200, 400)  # after which its loss only rises
NUTS_SECONDS = (5, 7.5, 10, 15, 20, 25, 30)


def split(table):
    """Four fifths of the messages, and a row for each other message and possible recipient."""
    is_held = np.random.default_rng(0).random(len(table)) < 0.2
    messages = be.Messages(table[~is_held])
    test = table[is_held & table.sender.isin(messages.people)]
    test = test.merge(pd.Series(messages.people, name="recipient"), how="cross").query("sender != recipient")
    linked = [person in names.split(";") for person, names in zip(test.recipient, test.recipients, strict=True)]
    return messages, test.assign(linked=linked)


def log_loss(test, chances):
    return -np.log(np.where(test.linked, chances, 1 - chances).clip(1e-9)).mean()


def loss_of_draws(problem, test, draws):
    scores = problem.scores(jax.tree.map(np.array, draws), test, None)
    return log_loss(test, scores.of_rows(np.arange(len(test))).mean(axis=0))


def ours(messages, test):
    """The seconds of compiling, and each run's seconds and loss. The later half of a run gives its draws."""

    def fit(sweeps):
        draws = (sweeps - 30) // 2
        engine = be.Gibbs(warmup=sweeps - draws)
        return be.TPME().fit(messages, engine=engine, chains=CHAINS, draws=draws, progress=False)

    loading, runs = compiling(partial(fit, 42)), []
    for sweeps in SWEEPS:
        done, seconds = timed(fit, sweeps)
        runs.append((seconds, log_loss(test, done.predict(test)["mean"])))
        if seconds > LONGEST:
            break
    return loading, runs


def svi(declared, loss):
    (state, advance, draw), loading = timed(compile_svi, declared)
    loading += compiling(lambda: jax.block_until_ready(advance(state, 1)))
    runs, total = [], 0
    for steps in np.diff(SVI_STEPS, prepend=0).tolist():
        state, seconds = timed(lambda state=state, steps=steps: jax.block_until_ready(advance(state, steps)))
        total += seconds
        runs.append((total, loss(draw(state))))
    return loading, runs


def nuts(declared, loss):
    """A chain on each thread. The later half of a run gives its draws, though it may still be warming up."""
    (states, step, draw), loading = timed(compile_nuts, declared, CHAINS)
    loading += compiling(lambda: jax.block_until_ready(step(states[0])))

    def advance(chain, seconds):
        began = time.perf_counter()
        while (spent := time.perf_counter() - began) < seconds:
            chain.append(jax.block_until_ready(step(chain[-1])))
        return spent

    chains, runs, total = [[state] for state in states], [], 0
    with ThreadPoolExecutor(CHAINS) as pool:
        for goal in NUTS_SECONDS:
            total += max(pool.map(partial(advance, seconds=goal - total), chains))
            late = [state for chain in chains for state in chain[len(chain) // 2 :]]
            draws = map(draw, late[:: max(len(late) // (2 * DRAWS), 1)])
            runs.append((total, loss(jax.tree.map(lambda *parts: np.stack(parts), *draws))))
    return loading, runs


def lap(who, loading, runs, target):
    """A side that never meets the target has done none of the work."""
    seconds, loss = next((run for run in runs if run[1] <= target), runs[-1])
    quality = f"log loss {loss:.3f}; at best {min(loss for _, loss in runs):.3f}"
    return Lap(who, seconds, loading, quality, work=float(loss <= target))


def races(data):
    for name, folder in ARCHIVES.items():
        messages, test = split(pd.read_csv(data / folder / "messages.csv.gz")[COLUMNS].fillna(""))
        our_side, problem = ours(messages, test), be.TPME().bind(messages)
        declared = partial(program, problem.model, messages, problem.features)
        for engine, run in {"NUTS": nuts, "SVI": svi}.items():
            loading, runs = run(declared, partial(loss_of_draws, problem, test))
            target = 1.01 * min(loss for _, loss in runs)
            peer = lap(f"NumPyro {engine}", loading, runs, target)
            yield Race("TPME", f"{name}, to {engine}'s best loss", 20, lap("bayesembed", *our_side, target), [peer])
