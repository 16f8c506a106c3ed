"""Sets the two kinds of noise so that bands hold their share of runs that no network has seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from bayesembed.inference.engine import Generator
from bayesembed.models.dynamics.e2c.dynamics import CALIBRATED_STEPS, Noise
from bayesembed.models.dynamics.e2c.episodes import Episodes, Runs
from bayesembed.models.dynamics.e2c.learned import Learned
from bayesembed.numerics.arrays import Floats, Singles, spaced
from bayesembed.posterior.accuracy import Accuracy, Reference, assess, skipped

_PROB = 0.9
_MOST_STARTS = 600
_FEWEST_RUNS = 15  # that must last as far as a step, for that step to count
_DRAWS = 48
_ROUNDS = 5
_STRETCHES = 8
_LEAST_SHARE = 0.01  # of a step's variance that each kind of noise keeps


def band(draws: NDArray[np.floating], tail: float, axis: int) -> Floats:
    """Ends that leave out `tail` on each side on average, however few the draws."""
    return np.quantile(draws, [tail, 1 - tail], axis=axis, method="weibull")


def choose_starts(runs: Runs, steps: int) -> tuple[NDArray[np.intp], int]:
    """Rows from which to predict, and for how many of `steps` there are enough runs."""
    steps = min(steps, int(np.sort(runs.ahead)[-min(_FEWEST_RUNS, len(runs.ahead))]))
    rows = np.flatnonzero(runs.ahead >= steps)
    return spaced(rows, _MOST_STARTS), steps


def calibrated(learned: Learned, codes: Singles, episodes: Episodes, rng: Generator) -> Learned:
    held_out, training = episodes.held_out, episodes.training
    rows, steps = choose_starts(held_out, CALIBRATED_STEPS)
    parts = held_out.windows(rows, steps), training.windows(choose_starts(training, steps)[0], steps)
    images, actions, lasts = map(np.concatenate, zip(*parts, strict=True))
    usual = np.median(learned.step(codes, training)[2], axis=0)
    layers, seed = learned.last_layer.draw(_DRAWS, rng), rng.integers(2**31)

    def with_noise(process: float, reading: float) -> Learned:
        noise = Noise(learned.noise.spread, np.asarray(process, np.float32), (reading * usual).astype(np.float32))
        return replace(learned, noise=noise)

    def predict(process: float, reading: float) -> Singles:
        return with_noise(process, reading).predicted_codes(
            layers, codes[images[:, 0]], actions, np.random.default_rng(seed)
        )

    # The runs are a sample, and a band is better too wide than too narrow, so the aim is one standard error higher.
    aim = min(_PROB + np.sqrt(_PROB * (1 - _PROB) * steps / len(episodes.every.first)), 0.99)
    return with_noise(*solve_noise(predict, codes[images[:, 1:]], lasts, np.arange(len(images)) < len(rows), aim))


def held_out_accuracy(learned: Learned, codes: Singles, episodes: Episodes, rng: Generator) -> Accuracy:
    """How often the bands hold the held-out runs. Runs overlap, so only long stretches of them count as independent."""
    rows, steps = choose_starts(episodes.held_out, CALIBRATED_STEPS)
    if len(rows) < _STRETCHES:
        return skipped("too few transitions were held out")
    images, actions, _ = episodes.held_out.windows(rows[: len(rows) - len(rows) % _STRETCHES], steps)
    draws = learned.predicted_codes(learned.last_layer.draw(_DRAWS, rng), codes[images[:, 0]], actions, rng)
    below = (draws < codes[images[:, None, 1:]]).sum(axis=1)
    scores = ndtri((below + rng.random(below.shape)) / (_DRAWS + 1))  # standard normal if the bands are right
    reference = Reference(ndtri(np.linspace(0, 1, 10_001)[1:-1, None]), scores.reshape(_STRETCHES, -1, 1))
    accuracy = assess("the held-out runs that set its bands", {"predicted codes": reference})
    return replace(accuracy, remedy="Give more transitions, or fit again with more `steps` or a larger `dim`.")


def solve_noise(
    predict: Callable[[float, float], Singles],
    actual: Singles,
    lasts: NDArray[np.bool_],
    unseen: NDArray[np.bool_],
    aim: float = _PROB,
) -> tuple[float, float]:
    """The multiples of a step's scale that are process noise and reading noise.

    `predict(process, reading)` draws codes by run, draw, step and axis. After n steps their variance is about n times
    that of the process and twice that of a reading, so the first step and the later ones tell the two apart. With
    single steps alone it is all taken for process noise, which gives the wider bands.
    """
    step = np.arange(actual.shape[1])
    first, late = lasts & (step == 0), lasts & (step >= len(step) * 2 // 3)
    sums = np.array([[1, 2], [late.nonzero()[1].mean() + 1, 2]])
    variances = np.array([0.5, 0.5 if len(step) > 1 else _LEAST_SHARE])
    for _ in range(_ROUNDS):
        stretch = _stretch(predict(*np.sqrt(variances)), actual)
        wanted = sums @ variances * np.square([_needed(stretch, part, unseen, aim) for part in (first, late)])
        if len(step) > 1:
            variances = np.linalg.solve(sums, wanted)
        variances = np.maximum(variances, _LEAST_SHARE * wanted[0] + 1e-12)
        variances *= (wanted / (sums @ variances)).max()  # if both cannot be met, the wider
    return np.sqrt(variances[0]), np.sqrt(variances[1])


def _needed(stretch: Floats, part: NDArray[np.bool_], unseen: NDArray[np.bool_], aim: float) -> float:
    """Held-out runs are too few to show the tail of the errors. They set the level, and all runs give the shape."""
    held_out, trained = stretch[part & unseen[:, None]], stretch[part & ~unseen[:, None]]
    optimism = max(np.median(held_out) / (np.median(trained) + 1e-12), 1) if trained.size else 1
    return float(np.quantile(np.concatenate([held_out, optimism * trained]), aim))


def _stretch(draws: Singles, actual: Singles) -> Floats:
    """The factor by which each band would have to widen to hold the actual code."""
    (lower, upper), centre = band(draws, (1 - _PROB) / 2, axis=1), np.median(draws, axis=1)
    return np.abs(actual - centre) / (np.where(actual > centre, upper - centre, centre - lower) + 1e-12)
