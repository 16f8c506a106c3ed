"""E2C, as users configure it."""

import math
import os
from dataclasses import KW_ONLY, dataclass
from typing import Any

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.data.transitions import MIN_ROWS
from bayesembed.inference import driver, placement
from bayesembed.inference.engine import Engine
from bayesembed.inference.exact import Exact
from bayesembed.inference.svi import SVI
from bayesembed.models.base import Model
from bayesembed.models.dynamics.e2c.blueprint import OBJECTIVES
from bayesembed.models.dynamics.e2c.dynamics import Limits
from bayesembed.models.dynamics.e2c.episodes import Episodes
from bayesembed.models.dynamics.e2c.fit import E2CFit
from bayesembed.models.dynamics.e2c.judging import judge
from bayesembed.models.dynamics.e2c.problem import E2CProblem
from bayesembed.models.dynamics.e2c.queries import as_transitions
from bayesembed.models.dynamics.e2c.training import train
from bayesembed.posterior.identity import identity

MAX_DIM = 32
_FEWEST_STEPS, _MOST_STEPS = 5000, 10_000  # by default; between them, one for every two transitions
_CHOICES = {
    "transition": ("local", "global", "nonlinear"),
    "network": ("dense", "convolutional"),
    "objective": tuple(OBJECTIVES),
}


@dataclass(frozen=True, eq=False, repr=False)
class E2C(Model[E2CFit]):
    """Embed to control: a map from images to a few numbers, on which actions have simple effects.

    Args:
        dim: the size of a code. Allow one for each position and speed, and one more for each angle that can turn fully.
        transition: "local" is linear near each code, "global" is linear everywhere, and "nonlinear" is any network.
        network: "dense" or "convolutional", for the encoder and the decoder.
        objective: "contrastive", or Watter et al.'s "published" one. "vae" and "autoencoder" are baselines, which
            learn the map from single images.
        consistency: the weight of the published objective's latent KL term (0.25), or of a VAE's slowness (0).
    """

    dim: int = 2
    _: KW_ONLY
    transition: str = "local"
    network: str = "dense"
    objective: str = "contrastive"
    consistency: float | None = None

    engines = ("svi",)
    result = E2CFit

    def __post_init__(self) -> None:
        require_count("dim", self.dim)
        if self.dim > MAX_DIM:
            raise DataError(f"`dim` can be at most {MAX_DIM}, not {self.dim}.")
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in choices:
                raise DataError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {given!r}.")
        if self.consistency is not None and math.isnan(OBJECTIVES[self.objective].weight):
            raise DataError(
                f"`consistency` belongs to the objectives 'published' and 'vae', not to {self.objective!r}."
            )
        if self.consistency not in (None, 0):
            require_between("consistency", self.consistency)

    def fit(
        self,
        data: Any,
        *,
        engine: str | Engine = "auto",
        chains: int = 4,
        draws: int | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: bool = True,
        max_time: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        executor: Any = None,
    ) -> E2CFit:
        """Train the networks by SVI, and then draw the last layer of the dynamics from its posterior.

        The arguments are those of `Model.fit`. Each chain is a restart of the map, of which the best is kept.
        """
        controls = driver.Controls(threads, progress, max_time, executor)
        self._require_supported(engine)
        driver.require_run(chains, draws, seed)
        if len(data := as_transitions(data)) < MIN_ROWS:
            raise DataError(f"E2C needs at least {MIN_ROWS} transitions, not {len(data)}.")
        chosen = engine if isinstance(engine, SVI) else SVI(min(max(len(data) // 2, _FEWEST_STEPS), _MOST_STEPS))
        if checkpoint is not None:
            known_by = identity(self, data.to_dataset(), engine=chosen, chains=chains, seed=seed)
            controls = controls.with_checkpoint(checkpoint, known_by)
        episodes = Episodes.of(data)
        with placement.on(double=False):  # networks are in single precision, whatever the caller's setting
            learned, record = train(self, episodes, Limits.of(data.low, data.high), chosen, chains, seed, controls)
        problem = E2CProblem(self, data, learned, *judge(learned, record, episodes))
        vars(problem).update(episodes=episodes, codes=record.restarts[0])  # or they would be computed again
        quiet = driver.Controls(threads, progress=False)
        exact, target = Exact(chosen.max_draws), problem.target()
        run = driver.run(exact, target, chains=chains, draws=draws, seed=seed, enough=bool, controls=quiet)
        return self.result.judge(problem, run, problem.monitor(quiet.workers))

    def bind(self, data: E2CProblem) -> E2CProblem:
        """Data are bound by training, which `fit` does and a saved fit has behind it."""
        return data

    def from_dataset(self, dataset: Any) -> E2CProblem:
        return E2CProblem.from_dataset(self, dataset)
