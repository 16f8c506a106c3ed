"""The exact engine: independent draws from a posterior that has a closed form."""

from collections.abc import Callable
from dataclasses import dataclass

from bayesembed.data.errors import require_count
from bayesembed.inference.engine import Arrays, Batch, Engine, Generator, Sampler, Target


@dataclass(frozen=True)
class Exact(Engine):
    """There is nothing to converge, so one chain is as good as several.

    Args:
        max_draws: the draws of each chain when `fit` is given no `draws`.
    """

    max_draws: int = 250
    name = "exact"
    exact = False  # its draws are no Markov chain
    independent = True

    def __post_init__(self) -> None:
        require_count("max_draws", self.max_draws)

    def sampler(self, target: Target) -> Sampler:
        if target.closed_form is None:
            raise ValueError("The exact engine needs a model whose posterior has a closed form.")
        return _Independent(target.closed_form)


@dataclass
class _Independent:
    closed_form: Callable[[int, Generator], Arrays]
    warmup = 0
    instant = True

    def start(self, rng: Generator) -> Arrays:
        return {}

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        return

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        return Batch(self.closed_form(len(steps), rng), {})
