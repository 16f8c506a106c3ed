"""NUTS on a model's compiled density, with its step size and scales tuned during warm-up."""

import math

import numba
import numpy as np

from bayesembed.inference.engine import Arrays, Batch, Compiled, Generator, Vector
from bayesembed.inference.trajectory import transition

_EARLY_DEPTH = 5  # long trajectories are wasted while the scales are still rough


class CompiledNUTS:
    def __init__(self, compiled: Compiled, warmup: int, target_accept: float, max_depth: int) -> None:
        self.compiled, self.warmup, self.target_accept, self.max_depth = compiled, warmup, target_accept, max_depth
        self.window_ends = {int(warmup * share) for share in (0.05, 0.1, 0.2, 0.4, 0.8)}
        # Typed by its signature, the density is a plain pointer, so one cached kernel serves every process.
        vector, data = numba.float64[::1], numba.typeof(compiled.data)
        density = numba.types.FunctionType(numba.float64(vector, vector, data))
        rng = numba.typeof(np.random.default_rng())
        self.transition = transition.compile((density, data, vector, vector, vector, numba.float64, numba.int64, rng))

    def start(self, rng: Generator) -> Arrays:
        position = self.compiled.density.start(rng)
        gradient = np.empty_like(position)
        self.compiled.function(position, gradient, self.compiled.data)
        return {
            "position": position,
            "scale": 1 / np.maximum(np.abs(gradient), 1),
            "log_step": np.array(math.log(0.1)),
            "window_steps": np.array(0),
            "moments": np.zeros((2, 2, len(position))),  # sums and sums of squares, of position and gradient
        }

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        for number in steps:
            depth = min(self.max_depth, _EARLY_DEPTH) if number < 0.2 * self.warmup else self.max_depth
            gradient, (acceptance, _, _) = self._move(state, depth, rng)
            state["window_steps"] += 1
            state["log_step"] += (acceptance - self.target_accept) / state["window_steps"] ** 0.7
            point = np.stack([state["position"], gradient])
            state["moments"] += np.stack([point, point**2])
            if number + 1 in self.window_ends and state["window_steps"] >= 10:
                self._rescale(state)

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        positions, records = np.empty((len(steps), len(state["position"]))), []
        for position in positions:
            records.append(self._move(state, self.max_depth, rng)[1])
            position[:] = state["position"]
        stats = zip(("acceptance_rate", "n_steps", "diverging"), map(np.array, zip(*records, strict=True)), strict=True)
        return Batch(self.compiled.density.sites(positions), dict(stats))

    def _move(self, state: Arrays, depth: int, rng: Generator) -> tuple[Vector, tuple[float, int, bool]]:
        _, function, data = self.compiled
        gradient = np.empty_like(state["position"])
        # The step is varied, so that no period of the dynamics resonates with it.
        step = math.exp(state["log_step"]) * rng.uniform(0.9, 1.1)
        return gradient, self.transition(function, data, state["position"], gradient, state["scale"], step, depth, rng)

    @staticmethod
    def _rescale(state: Arrays) -> None:
        """Scale each coordinate midway between its marginal and its conditional standard deviation."""
        mean, mean_square = state["moments"] / state["window_steps"]
        of_position, of_gradient = mean_square - mean**2
        if of_position.min() > 0 and of_gradient.min() > 0:
            state["scale"] = (of_position / of_gradient) ** 0.25
        state["moments"][:], state["window_steps"][...] = 0, 0
