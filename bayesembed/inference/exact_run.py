"""Short Hamiltonian chains, with a Metropolis test, that start at an approximation's draws.

They leave the posterior as it is, so whatever they change is the approximation's error (Wang, Kasprzak and Huggins,
2023). All chains share their scales and their step size.
"""

from collections.abc import Callable

import numpy as np

from bayesembed.inference.engine import Generator, Vector

Slopes = Callable[[Vector], tuple[Vector, Vector]]  # from a stack of positions to log densities and their gradients

FEWEST_LEAPS = 24
_TRIALS, _TRIAL_LEAPS = 3, 2  # short trajectories that find the step size
_FEWEST_ROUNDS, _MOST_ROUNDS, _USUAL_LEAPS = 3, 18, 14
_ACCEPTANCE, _DIVERGENCE = 0.7, 1000


def follow(slopes: Slopes, starts: Vector, leaps: int, rng: Generator, *, is_scaled: bool = False) -> Vector:
    """Spend at most `leaps` gradients on each chain. Return the later positions, by chain and round.

    Unless the coordinates are scaled already, each is measured by the spread of its gradient.
    """
    leaps -= 1 + _TRIALS * _TRIAL_LEAPS
    rounds = int(np.clip(leaps // _USUAL_LEAPS, _FEWEST_ROUNDS, _MOST_ROUNDS))
    with np.errstate(all="ignore"):  # a trajectory that diverges is refused
        chains = _Chains(slopes, starts, rng, is_scaled)
        for _ in range(_TRIALS):
            chains.move(_TRIAL_LEAPS, tuning=2)
        trace = [chains.move(leaps // rounds, tuning=2 / (2 + number)) for number in range(rounds)]
    return np.stack(trace[rounds // 3 :], axis=1)


class _Chains:
    def __init__(self, slopes: Slopes, starts: Vector, rng: Generator, is_scaled: bool) -> None:
        self.slopes, self.rng, self.position = slopes, rng, starts
        self.value, self.gradient = slopes(starts)
        spread = np.sqrt(np.mean(np.nan_to_num(self.gradient) ** 2, axis=0))
        self.scale = 1.0 if is_scaled else 1 / np.where(spread > 0, spread, 1)
        self.step = starts.shape[1] ** -0.25

    def move(self, leaps: int, tuning: float) -> Vector:
        # Steps vary widely, so that some suit a funnel's neck, and none resonates with a period of the dynamics.
        reach = self.step * self.rng.uniform(0.3, 1.4, (len(self.position), 1)) * self.scale
        position, gradient, momentum = self.position, self.gradient, self.rng.standard_normal(self.position.shape)
        energy, alive = np.vecdot(momentum, momentum) / 2 - self.value, np.ones(len(position), bool)
        for _ in range(leaps):
            momentum += reach / 2 * gradient
            position = np.where(alive[:, None], position + reach * momentum, self.position)
            value, gradient = self.slopes(position)
            momentum += reach / 2 * gradient
            gain = energy - (np.vecdot(momentum, momentum) / 2 - value)
            alive &= np.abs(gain) < _DIVERGENCE
        chance = np.where(alive, np.exp(gain.clip(max=0)), 0)
        accepted = self.rng.random(len(chance)) < chance
        self.position = np.where(accepted[:, None], position, self.position)
        self.gradient = np.where(accepted[:, None], gradient, self.gradient)
        self.value = np.where(accepted, value, self.value)
        self.step *= np.exp(tuning * (chance.mean() - _ACCEPTANCE))
        return self.position
