"""What every model shares: `fit`, and the truth behind simulated data."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.deferred import jax, numpyro
from bayesembed.inference import driver, placement
from bayesembed.inference.engine import Arrays, Engine, Generator
from bayesembed.inference.engines import ENGINES
from bayesembed.inference.priors import Prior
from bayesembed.models.quantities import identified
from bayesembed.posterior.checks import Check, check_prior
from bayesembed.posterior.fit import REPLICATES, Fit
from bayesembed.posterior.identity import identity
from bayesembed.posterior.problem import Problem, Statistic
from bayesembed.posterior.settings import describe_setting

FitType = TypeVar("FitType", bound=Fit)


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC, Generic[FitType]):
    """A model's settings and priors. It never changes, so one model can be fitted to any number of data sets."""

    engines: ClassVar[tuple[str, ...]]
    result: ClassVar[Any] = Fit
    result_alone: ClassVar[Any] = Fit  # of a saved fit that opens without its model, as that holds code
    container: ClassVar[Any] = None  # reads its data from files, with options by keyword, for the command line
    unsaved_settings: ClassVar[Mapping[str, Any]] = {}  # what a saved fit had if it does not name them

    @abstractmethod
    def bind(self, data: Any) -> Problem:
        """Read and check the data."""

    @abstractmethod
    def from_dataset(self, dataset: Any) -> Any:
        """Read back the data of a saved fit."""

    def settings(self) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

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
    ) -> FitType:
        """Draw from the posterior. Ctrl-C after the warm-up returns the draws so far.

        Args:
            data: a container, or anything that the model's container accepts.
            engine: "auto", an engine's name, or an engine with settings such as `NUTS(warmup=1000)`.
            chains: the number of independent chains, or of restarts for SVI and the point engine.
            draws: the draws to keep from each chain. By default sampling goes on until the diagnostics hold, the
                engine's budget is spent, or the chains are stuck in different modes. For the point engine they are
                further restarts, and for the bootstrap its replicates.
            seed: the same seed gives the same draws, with any number of threads.
            threads: how many chains run at once. By default, one for each core.
            progress: whether to show a progress bar.
            max_time: seconds after which to stop and return the draws so far.
            checkpoint: a file that holds the run as it goes. The same call goes on from it, to the same draws.
            executor: an executor of `concurrent.futures`, or a Dask client, on which the chains run.
        """
        controls = driver.Controls(threads, progress, max_time, executor)
        problem = self.bind(data)
        chosen = self._choose(engine, problem)
        problem = problem.for_engine(chosen)
        problem.admit(chosen)
        if checkpoint is not None:
            known_by = identity(self, problem.to_dataset(), engine=chosen, chains=chains, draws=draws, seed=seed)
            controls = controls.with_checkpoint(checkpoint, known_by)
        driver.require_run(chains, draws, seed)
        if (prepared := problem.prepared(chosen, seed, controls)) is not problem:
            problem, controls = prepared, driver.Controls(threads, progress=False)
        monitor = problem.monitor(controls.workers)
        run = driver.run(
            chosen,
            problem.full_target(),
            chains=chains,
            draws=draws,
            seed=seed,
            enough=lambda sites: monitor.is_enough(sites) or (not chosen.crosses_modes and monitor.is_stuck(sites)),
            controls=controls,
        )
        return self.result.judge(problem, run, monitor)

    def simulate(self, like: Any, seed: int = 0) -> tuple[Any, "Truth"]:
        """Draw the unknowns from the prior, and from them data with the size and layout of `like`."""
        raise TypeError(
            f"{type(self).__name__} has no prior from which data can be drawn, so it cannot be simulated, calibrated "
            "or checked before fitting."
        )

    def check_prior(
        self,
        like: Any,
        statistics: Mapping[str, Statistic] | Iterable[str] | None = None,
        *,
        n: int = REPLICATES,
        prob: float = 0.9,
        seed: int = 0,
    ) -> Check:
        """Compare the data with `n` data sets from the prior, as `Fit.check` does with those from the posterior."""
        return check_prior(self, like, statistics, n, prob, seed)

    def template(self, like: Any) -> Any:
        """`like`, read once for many calls of `simulate`."""
        return self.bind(like).data

    def quantities(self, problem: Any, draws: Arrays, data: Any) -> Arrays:
        """What `calibrate` ranks, by name and draw. It asks twice: with the truth's problem, and with the fit's.

        Both must mean the same, so leave out labels, rotations, and units that are read off the simulated `data`.
        """
        return identified(problem, draws)

    @property
    def ranks_likelihood(self) -> bool:
        """Whether `calibrate` also ranks the log likelihood, which needs all that is learned to be in the draws."""
        return True

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={describe_setting(value)}" for name, value in self.settings().items())
        return f"{type(self).__name__}({settings})"

    def _choose(self, engine: str | Engine, problem: Problem) -> Engine:
        default = problem.default_engine()
        if engine in ("auto", default.name):
            return default
        self._require_supported(engine)
        return engine if isinstance(engine, Engine) else problem.engine_named(engine)

    def _require_supported(self, engine: str | Engine) -> None:
        name = engine.name if isinstance(engine, Engine) else engine
        is_users_own = isinstance(engine, Engine) and name not in ENGINES
        if name not in (*self.engines, "auto") and not is_users_own:
            supported = ", ".join(map(repr, self.engines))
            raise ValueError(f"{type(self).__name__} runs on the engines {supported} and 'auto', not on {name!r}.")


@contextmanager
def seeded(rng: Generator) -> Iterator[None]:
    """Lets `numpyro.sample` draw from the prior."""
    with placement.on(), numpyro.handlers.seed(rng_seed=int(rng.integers(2**31))):
        yield


@placement.on()
def draw_scalars(priors: Mapping[str, Prior], rng: Generator) -> Arrays:
    keys = jax.random.split(jax.random.key(rng.integers(2**31)), len(priors))
    return {site: np.asarray(prior.sample(key), float) for (site, prior), key in zip(priors.items(), keys, strict=True)}


class Truth:
    """The `values` of the unknowns from which data were simulated."""

    def __init__(self, problem: Problem, values: Arrays) -> None:
        self._problem, self.values = problem, values

    @property
    def draw(self) -> Arrays:
        """The values as a stack of one draw."""
        return {site: value[None].copy() for site, value in self.values.items()}

    def score(self, table: pd.DataFrame, kind: str | None = None) -> NDArray[np.float64]:
        """The true score of each row: what `Fit.predict` estimates."""
        return self._problem.score_table(self.draw, table, kind).of_rows(np.arange(len(table)))[0]
