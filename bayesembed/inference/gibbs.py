"""The Gibbs engine: a model's own compiled sweep, or else NumPyro's kernels on its program."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayesembed.data.errors import require_between, require_count
from bayesembed.inference.engine import Arrays, Batch, Engine, Generator, Sampler, Sweep, Target
from bayesembed.inference.nuts import divergence_problems

_MAX_DEPTH = 10


@dataclass(frozen=True)
class Gibbs(Engine):
    """Update each unknown in turn, given the others.

    Args:
        warmup: sweeps that tune the moves and are then discarded.
        thin: sweeps from one draw to the next.
        max_draws: the budget per chain when `fit` is given no `draws`.
        target_accept: as for `NUTS`, which moves the continuous unknowns of a `Program`.
    """

    warmup: int = 250
    thin: int = 1
    max_draws: int = 32_000
    target_accept: float = 0.8
    name = "gibbs"
    crosses_modes = True

    def __post_init__(self) -> None:
        require_count("warmup", self.warmup, least=0)
        require_count("thin", self.thin)
        require_count("max_draws", self.max_draws)
        require_between("target_accept", self.target_accept, 1)

    @property
    def first_check(self) -> int:
        return min(max(self.max_draws // 4, 400), 2000)

    def sampler(self, target: Target) -> Sampler:
        warmup = -(-self.warmup // self.thin)
        if target.sweep:
            return _Sweeper(target.sweep(), self.thin, warmup)
        from bayesembed.inference.numpyro_nuts import NumPyroNUTS

        kernels = NumPyroNUTS(target, warmup * self.thin, self.target_accept, _MAX_DEPTH, discrete=True)
        return _Thinned(kernels, self.thin, warmup)

    def problems(self, states: Sequence[Arrays], stats: Arrays) -> list[str]:
        return divergence_problems(stats, "Gibbs", self.target_accept)


@dataclass
class _Sweeper:
    sweep: Sweep
    thin: int
    warmup: int

    def start(self, rng: Generator) -> Arrays:
        return self.sweep.start(rng)

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        self.sweep.run(state, steps.start * self.thin, len(steps), self.thin, True, rng)

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        return Batch(self.sweep.run(state, steps.start * self.thin, len(steps), self.thin, False, rng), {})


@dataclass
class _Thinned:
    sampler: Sampler
    thin: int
    warmup: int

    def start(self, rng: Generator) -> Arrays:
        return self.sampler.start(rng)

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None:
        self.sampler.warm(state, range(steps.start * self.thin, steps.stop * self.thin), rng)

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch:
        sites, stats = self.sampler.draw(state, range(steps.start * self.thin, steps.stop * self.thin), rng)
        # The largest of each statistic keeps a divergence between two draws from going unseen.
        return Batch(
            {name: x[self.thin - 1 :: self.thin] for name, x in sites.items()},
            {name: x.reshape(-1, self.thin).max(axis=1) for name, x in stats.items()},
        )
