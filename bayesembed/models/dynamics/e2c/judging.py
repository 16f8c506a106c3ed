"""Whether training gave a map that can be trusted, judged on images that no network was trained on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import KNeighborsRegressor

from bayesembed.models.dynamics.e2c.episodes import Episodes
from bayesembed.models.dynamics.e2c.learned import Learned
from bayesembed.models.dynamics.e2c.training import Record
from bayesembed.numerics.arrays import spaced

_MOST_LOST = 0.15  # of the variance, beyond what finitely many neighbours lose anyway
_MOST_ERROR = 0.6  # of a typical step
_NEIGHBOURS = 3
_JUDGED, _COMPARED = 500, 10_000  # images


def judge(learned: Learned, record: Record, episodes: Episodes) -> tuple[list[str], list[str]]:
    """Sentences on how training went, and its faults with their remedies."""
    codes, runs = record.restarts[0], episodes.held_out
    known, judged = spaced(episodes.training.first, _COMPARED), spaced(runs.first + 1, _JUDGED)
    rows = np.concatenate([known, judged])
    components = learned.camera.lens.of_bytes(episodes.images[rows])
    moves = np.linalg.norm(codes[runs.first + 1] - codes[runs.first], axis=1)
    error = np.linalg.norm(learned.step(codes, runs)[1], axis=1).mean() / (moves.mean() + 1e-12)
    lost = _lost(codes[rows], components, len(known))
    disagreement = min((_lost(codes[rows], other[rows], len(known)) for other in record.restarts[1:]), default=np.nan)
    longer = f"`engine=be.SVI(steps={3 * record.steps})`"

    steps = f"{'' if record.whole else 'at most '}{record.steps:,} steps"
    kept = f", and the best of {len(record.restarts)} restarts was kept" if len(record.restarts) > 1 else ""
    notes = [
        f"The svi engine trained the map for {steps}{kept}.",
        f"On {len(runs.first):,} held-out transitions, the error of a prediction is {error:.0%} of the move.",
    ]
    if learned.dynamics.transition.still:
        notes.append("Nothing was found to move without an action.")
    if runs.ahead.max() == 1:
        notes.append("No held-out transitions follow one another, so bands are calibrated for one step only.")
    faults = []
    if not record.whole:
        faults.append("`max_time` cut training short. Fit again with more time.")
    elif not record.settled:
        faults.append(f"The objective has not settled. Fit again with {longer}.")
    if not error <= _MOST_ERROR:
        faults.append(
            "The dynamics predict held-out steps poorly. Give more transitions, or stack two frames so that speeds "
            f"show, or fit again with a larger `dim` or with {longer}."
        )
    if lost > _MOST_LOST:
        faults.append(f"Different images share their codes: {lost:.0%} of their variance is lost. Use a larger `dim`.")
    if len(record.restarts) == 1:
        faults.append("One run cannot show that restarts agree. Fit again with `chains=4`.")
    elif disagreement > _MOST_LOST:
        faults.append(
            f"No other restart found a map like the best one. Fit again with more `chains`, or with {longer}."
        )
    return notes, faults


def _lost(codes: NDArray[Any], target: NDArray[Any], known: int) -> float:
    """The share of the target's variance that neighbours on the map miss, beyond what its own neighbours miss."""

    def missed(places: NDArray[Any]) -> float:
        guess = KNeighborsRegressor(_NEIGHBOURS).fit(places[:known], target[:known]).predict(places[known:])
        return float(((guess - target[known:]) ** 2).mean(axis=0).sum() / (target.var(axis=0).sum() + 1e-12))

    return missed(codes) - missed(target)
