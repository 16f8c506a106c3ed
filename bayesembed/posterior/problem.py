"""The pieces that a model supplies once it has met its data. The whole workflow is written over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.foreign import as_pandas
from bayesembed.data.tables import with_columns
from bayesembed.inference.bootstrap import Bootstrap
from bayesembed.inference.driver import Controls, Run
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.engines import ENGINES
from bayesembed.inference.svi import SVI
from bayesembed.posterior.accuracy import Accuracy, skipped
from bayesembed.posterior.audit import audit_program
from bayesembed.posterior.diagnostics import Monitor
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units

Statistic = Callable[[Any], float | pd.Series | dict[str, float]]  # a number, or one for each bin


class MissingPiece(TypeError):
    """A verb needs a piece that this problem does not supply."""


class Scores(NamedTuple):
    """What a table's rows score under some draws, computed when asked and a block of rows at a time."""

    name: str
    of_rows: Scorer
    # `of_rows` under a slice of the draws, if scores cost less to compute again than to hold.
    some_draws: Callable[[slice], Scorer] | None = None


def flatten(sites: Arrays) -> Arrays:
    """Join the axes chain and draw."""
    return {site: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for site, x in sites.items()}


def count_draws(draws: Arrays) -> int:
    return len(next(iter(draws.values())))


def thinned(draws: Arrays, most: int) -> Arrays:
    return {site: np.ascontiguousarray(x[:: -(-len(x) // most)]) for site, x in draws.items()}


class Problem(ABC):
    """A model together with its data.

    `sites` always has the leading axes chain and draw; `draws` has one leading axis. Only `target`, `default_engine`,
    `describe` and `to_dataset` are required: each other piece adds verbs to the fit.
    """

    fields: tuple[Any, ...] = ()
    optional_fields: ClassVar[tuple[str, ...]] = ()  # which a query may give, but which are never ranked
    # Whether `unit_log_likelihood` is quick on small blocks, and safe in several threads at once.
    scores_cheaply: bool = False
    model: Any
    data: Any

    @property
    def name(self) -> str:
        return type(self.model).__name__

    @property
    def written(self) -> str:
        return repr(self.model)

    @property
    def has_exact_program(self) -> bool:
        """If not, even converged chains give only an approximation of the model's posterior."""
        return True

    @abstractmethod
    def target(self) -> Target: ...

    @abstractmethod
    def default_engine(self) -> Engine: ...

    @abstractmethod
    def describe(self) -> list[str]:
        """Sentences on what was read and what is fitted to it."""

    @abstractmethod
    def to_dataset(self) -> Any:
        """The data, as an xarray Dataset that the model's `from_dataset` reads."""

    def engine_named(self, name: str) -> Engine:
        """The settings of an engine other than the default, when the user gives only its name."""
        return ENGINES[name]()

    def for_engine(self, engine: Engine) -> "Problem":
        """The problem as this engine is to see it, such as in a relaxed form."""
        return self

    def admit(self, engine: Engine) -> None:
        """Refuse data that cannot be fitted, or are too large for the engine."""
        return

    def prepared(self, engine: Engine, seed: int, controls: Controls) -> "Problem":
        """The problem after any training that must come before its draws, which then take no time."""
        return self

    def verdict(self) -> str:
        """What to say of a fit that is ok, if the engine's usual sentence would not be true."""
        return ""

    def faults(self) -> list[str]:
        """Reasons not to trust the fit that no engine can see, each with its remedy."""
        return []

    def accuracy(self, run: Run, rng: Generator, threads: int) -> Accuracy:
        """An approximate fit's check of itself. SVI's draws are followed by a short exact run on the program."""
        if not isinstance(run.engine, SVI):
            return skipped("there is no exact form to compare with")
        return audit_program(run, self.target(), self.monitored, rng, threads)

    def align(self, sites: Arrays) -> Arrays:
        """Undo the symmetries, so that every site can be summarised."""
        return sites

    def identified(self, sites: Arrays) -> Arrays:
        """The sites that `summary` shows."""
        return sites

    def monitored(self, sites: Arrays) -> Arrays:
        """The groups of quantities on which convergence is judged."""
        return self.identified(sites)

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        """The names of each site's own axes, and the labels along them."""
        return {}, {}

    def locations(self, sites: Arrays) -> tuple[pd.Index, NDArray[np.floating]]:
        """The embedded things' ids, and their aligned positions by chain, draw, thing and coordinate."""
        self._lacks("embedding")

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        self._lacks("score to predict or rank")

    def ids(self, field: str) -> pd.Index | None:
        """All the ids that a field can hold, by which written ones are typed. None if it holds no ids."""
        return None

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        """The values of one field that are worth ranking, given the others."""
        self._lacks("score to predict or rank")

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        """Labels for the units of new data, and the log density of each under each draw."""
        self._lacks("units of new data to score")

    def units(self) -> Units:
        """For `loo`: the observed units of the fitted data. They depend on neither the draws nor the engine."""
        self._lacks("likelihood to cross-validate or compare")

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        """From row numbers in `units` to each one's log likelihood under each draw, given all other observed units.

        `units` are some of `self.units()`, or else those that `without` hid from this problem. The rows come in
        blocks of up to two million cells. Unknowns that belong to one unit alone are best integrated out. Units
        with a `leak` may be scored under only some of the draws.
        """
        self._lacks("likelihood to cross-validate or compare")

    def without(self, units: Units) -> "Problem":
        """The same problem with some of its units unobserved, to be fitted afresh and then to score those units.

        Nothing that it learns may depend on their outcomes. It is called, and its result is used, inside a job that
        may run in another process.
        """
        self._lacks("way to leave units out")

    def replicate(self, draw: Arrays, rng: Generator) -> Any:
        """New data like the old, from a stack of one draw."""
        self._lacks("simulator")

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        """For the bootstrap: the target of resampled data, given the point estimate as a stack of one draw."""
        return self.model.bind(self.replicate(estimate, rng)).for_engine(Bootstrap()).target()

    def statistics(self) -> dict[str, Statistic]:
        self._lacks("statistics to check")

    def monitor(self, threads: int) -> Monitor:
        """A judge of its draws, whose remedies name only engines that would take these data."""

        def admits(name: str) -> bool:
            try:
                self.admit(ENGINES[name]())
            except ValueError:
                return False
            return True

        return Monitor(self.monitored, threads, list(filter(admits, self.model.engines)))

    def full_target(self) -> Target:
        """`target`, as the driver is given it."""
        return self.target()._replace(resample=self.resample)

    def as_rows(self, table: Any) -> pd.DataFrame:
        """The rows to score as a DataFrame, for a model that takes them in other forms too."""
        return as_pandas(table)

    def find_fields(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[int]]:
        """The table with its columns named as a ranking shows them, and the places of the fields among them."""
        named = with_columns(table, self.fields)
        fields = [field for field in (*self.fields, *self.optional_fields) if field in named]
        return named, named.columns.get_indexer_for(fields).tolist()

    def row_labels(self, table: pd.DataFrame) -> Iterable[object]:
        """What a plot calls the rows of a ranking."""
        fields = [field for field in self.fields if field in table]
        return [" → ".join(map(str, row)) for row in table[fields].itertuples(index=False)] if fields else table.index

    def score_table(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        """`scores`, for a table that comes from the user."""
        return self.scores(draws, with_columns(table, self.fields), kind)

    def open_field(self, query: Mapping[str, Hashable]) -> str:
        """The one field that a query leaves to be ranked."""
        if not self.fields:
            self._lacks("score to predict or rank")
        left = [field for field in self.fields if field not in query]
        if len(left) != 1 or not set(query) <= {*self.fields, *self.optional_fields}:
            raise TypeError(f"Give all but one of the fields {list(self.fields)} by name, not {list(query)}.")
        return left[0]

    def _lacks(self, piece: str) -> NoReturn:
        raise MissingPiece(f"A fit of {self.name} has no {piece}. Its draws are in `fit.idata`.")
