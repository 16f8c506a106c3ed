"""TPME against plain NumPyro on its smooth form, in the time to a log loss on the recipients of held-out messages.

Each side makes ever longer runs, and the same code scores the draws of both. The lowest loss of each side, plus 1%,
sets a target, and a side's time is that of its first run to meet it. If none does, it is that of its longest, and
the ratio is only a bound.
"""

from functools import partial

import jax
import numpy as np
import pandas as pd

import bayesembed as be
from races.plain_tpme import compile_svi
from races.record import Lap, Race, compiling, timed

ARCHIVES = {"McDowell": "mcdowell-emails", "New Hanover": "new-hanover-emails"}
SWEEPS = (36, 42, 50, 64, 90, 140)  # of each of two chains, of which the first 30 see words alone
STEPS = (25, 35, 50, 70, 100, 140, 200, 400, 700, 1000)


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


def ours(messages, test):
    """The seconds of compiling, and each run's seconds and loss."""

    def fit(sweeps):
        draws = (sweeps - 30) // 2
        return be.TPME().fit(messages, engine=be.Gibbs(warmup=sweeps - draws), chains=2, draws=draws, progress=False)

    loading, runs = compiling(partial(fit, SWEEPS[1])), (timed(fit, sweeps) for sweeps in SWEEPS)
    return loading, [(seconds, log_loss(test, done.predict(test)["mean"])) for done, seconds in runs]


def theirs(messages, test):
    problem = be.TPME().bind(messages)
    (state, advance, draw), loading = timed(compile_svi, problem.model, messages, problem.features)
    loading += compiling(lambda: jax.block_until_ready(advance(state, 1)))
    runs, total = [], 0
    for steps in np.diff(STEPS, prepend=0).tolist():
        state, seconds = timed(lambda state=state, steps=steps: jax.block_until_ready(advance(state, steps)))
        total += seconds
        draws = jax.tree.map(np.array, draw(state))
        runs.append(
            (total, log_loss(test, problem.scores(draws, test, None).of_rows(np.arange(len(test))).mean(axis=0)))
        )
    return loading, runs


def lap(who, loading, runs, target):
    seconds, loss = next((run for run in runs if run[1] <= target), runs[-1])
    return Lap(who, seconds, loading, f"log loss {loss:.4f}" + ", stopped short" * bool(loss > target))


def races(data):
    for name, folder in ARCHIVES.items():
        task = split(pd.read_csv(data / folder / "messages.csv.gz")[["sender", "recipients", "text"]].fillna(""))
        sides = {"bayesembed": ours(*task), "NumPyro SVI": theirs(*task)}
        for whose, (_, runs) in zip(("our", "NumPyro's"), sides.values(), strict=True):
            target = 1.01 * min(loss for _, loss in runs)
            our_lap, their_lap = (lap(who, *side, target) for who, side in sides.items())
            yield Race("TPME", f"{name}, to {whose} best loss", 20, our_lap, [their_lap])
