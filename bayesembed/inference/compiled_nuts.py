"""NUTS on a model's compiled density, with its step size and scales tuned during warm-up."""

import math
from itertools import pairwise

import numba
import numpy as np

from bayesembed.inference.engine import Arrays, Batch, Compiled, Generator, Vector
from bayesembed.inference.trajectory import Tuned, transitions

_EARLY_SHARE, _EARLY_DEPTH = 0.2, 5  # long trajectories are wasted while the scales are still rough


class CompiledNUTS:
    def __init__(self, compiled: Compiled, warmup: int, target_accept: float, max_depth: int) -> None:
        self.compiled, self.warmup, self.target_accept, self.max_depth = compiled, warmup, target_accept, max_depth
        self.window_ends = {int(warmup * share) for share in (0.05, 0.1, _EARLY_SHARE, 0.4, 0.8)}
        # Typed by its signature, the density is a plain pointer, so one cached kernel serves every process.
        vector, data = numba.float64[::1], numba.typeof(compiled.data)
        density = numba.types.FunctionType(numba.float64(vector, vector, data))
        rng = numba.typeof(np.random.default_rng())
        chain = numba.types.NamedTuple((vector, vector, vector, numba.int64[::1], numba.float64[:, :, ::1]), Tuned)
        self.transitions = transitions.compile((density, data, chain, numba.int64, numba.int64, numba.float64, rng))

    def start(self, rng: Generator) -> Arrays:
        position = self.compiled.density.start(rng)
        gradient = np.empty_like(position)
        self.compiled.function(position, gradient, self.compiled.data)
        return {
            "position": position,
            "scale": 1 / np.maximum(np.abs(gradient), 1),
            "log_step": np.array(math.log(0.1)),
            "window_steps": np.array(0),
            "moments": np.zeros((2, 2, len(position))),
        }

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        ends = sorted({steps.start, steps.stop, *(end for end in self.window_ends if end in steps)})
        for first, stop in pairwise(ends):
            is_early = first < int(_EARLY_SHARE * self.warmup)
            depth = min(self.max_depth, _EARLY_DEPTH) if is_early else self.max_depth
            self._move(state, stop - first, depth, self.target_accept, rng)
            if stop in self.window_ends and state["window_steps"] >= 10:
                self._rescale(state)

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        positions, (acceptance, leapfrogs, diverged) = self._move(state, len(steps), self.max_depth, 0, rng)
        stats = {"acceptance_rate": acceptance, "n_steps": leapfrogs.astype(int), "diverging": diverged > 0}
        return Batch(self.compiled.density.sites(positions), stats)

    def _move(self, state: Arrays, count: int, depth: int, accept: float, rng: Generator) -> tuple[Vector, Vector]:
        chain = Tuned(*(np.atleast_1d(state[name]) for name in Tuned._fields))
        return self.transitions(self.compiled.function, self.compiled.data, chain, count, depth, accept, rng)

    @staticmethod
    def _rescale(state: Arrays) -> None:
        """Scale each coordinate midway between its marginal and its conditional standard deviation."""
        mean, mean_square = state["moments"] / state["window_steps"]
        of_position, of_gradient = mean_square - mean**2
        if of_position.min() > 0 and of_gradient.min() > 0:
            state["scale"] = (of_position / of_gradient) ** 0.25
        state["moments"][:], state["window_steps"][...] = 0, 0
