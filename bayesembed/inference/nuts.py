"""The NUTS engine: on a model's compiled density if it has one, and else on its program through NumPyro."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayesembed.data.errors import require_count
from bayesembed.inference.compiled_nuts import CompiledNUTS
from bayesembed.inference.engine import Arrays, Engine, Sampler, Target


@dataclass(frozen=True)
class NUTS(Engine):
    """The No-U-Turn sampler.

    Args:
        warmup: steps that tune the step size and the scales, and are then discarded.
        target_accept: the mean acceptance to tune for. Higher means smaller steps and fewer divergences.
        max_depth: a trajectory has fewer than `2 ** max_depth` leapfrog steps.
        max_draws: the budget per chain when `fit` is given no `draws`.
    """

    warmup: int = 500
    target_accept: float = 0.8
    max_depth: int = 10
    max_draws: int = 10_000
    name = "nuts"

    def __post_init__(self) -> None:
        require_count("warmup", self.warmup, least=0)
        require_count("max_depth", self.max_depth)
        require_count("max_draws", self.max_draws)
        if not 0 < self.target_accept < 1:
            raise ValueError(f"`target_accept` must lie between 0 and 1, not {self.target_accept!r}.")

    def sampler(self, target: Target) -> Sampler:
        if target.compiled is None:
            from bayesembed.inference.numpyro_nuts import NumPyroNUTS

            return NumPyroNUTS(target, self.warmup, self.target_accept, self.max_depth)
        return CompiledNUTS(target.compiled(), self.warmup, self.target_accept, self.max_depth)

    def problems(self, states: Sequence[Arrays], stats: Arrays) -> list[str]:
        return divergence_problems(stats, "NUTS", self.target_accept)


def divergence_problems(stats: Arrays, engine: str, target_accept: float) -> list[str]:
    if "diverging" not in stats or not (count := int(stats["diverging"].sum())):
        return []
    return [
        f"{count:,} of {stats['diverging'].size:,} trajectories diverged, so part of the posterior may be missed. "
        f"Use `engine=be.{engine}(target_accept={1 - (1 - target_accept) / 4:.4g})`, or reparametrise the model."
    ]
