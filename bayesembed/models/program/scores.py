"""What a program's fit predicts and ranks: the user's own score, or the entries of a site."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.experimental import checkify
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.inference import placement
from bayesembed.inference.engine import Arrays, Engine, Target
from bayesembed.inference.traced import TRACING, fingerprint, precompile
from bayesembed.models.program.arguments import positions
from bayesembed.posterior.problem import Problem, Scores
from bayesembed.posterior.settings import describe_setting

_TAKEN = ("k", "by", "candidates", "prob", "seed", "kind", "site")  # by the arguments of `rank`
_DRAWS_AT_ONCE, _FEWEST_ROWS = 256, 64


def fields_of(score: Callable[..., Any]) -> tuple[str, ...]:
    """The names of its arguments after the first, but for those with defaults."""
    parameters = list(inspect.signature(score).parameters.values())[1:] if callable(score) else []
    if not (fields := tuple(each.name for each in parameters if each.default is each.empty)):
        raise TypeError("`score` must be a function of a draw and of some fields, such as `score(draw, home, away)`.")
    if taken := [field for field in fields if field in _TAKEN]:
        raise ValueError(f"A field of `score` cannot be called {taken[0]!r}, which is an argument of `rank`.")
    return fields


def require_no_kind(kind: str | None) -> None:
    if kind is not None:
        raise ValueError(f"A program has one score, so it takes no `kind`. To score a site, use `site={kind!r}`.")


def _by_draw_and_row(score: Callable[..., Any], arrays: Arrays, draws: Arrays, rows: Arrays) -> Any:
    def one(draw: Arrays, row: Arrays) -> Any:
        if np.ndim(value := score(arrays | draw, **row)):
            raise ValueError(f"`score` must return one number for a draw and a row, not the shape {np.shape(value)}.")
        return value

    return jax.vmap(jax.vmap(one, (None, 0)), (0, None))(draws, rows)


@partial(jax.jit, static_argnames=("score", "version"))
def _checked(arrays: Arrays, draws: Arrays, rows: Arrays, score: Callable[..., Any], version: str) -> Any:
    return checkify.checkify(partial(_by_draw_and_row, score), errors=checkify.index_checks)(arrays, draws, rows)


def own_scores(score: Callable[..., Any], arrays: Arrays, draws: Arrays, columns: Arrays) -> Scores:
    """Draws and rows are padded to a few sizes, so that new tables seldom compile anything."""
    count, compiled = len(next(iter(draws.values()))), {}

    def some(of: Arrays, places: NDArray[np.integer], size: int) -> Arrays:
        return {name: x[np.resize(places, size)] for name, x in of.items()}

    def of_rows(rows: NDArray[np.integer]) -> NDArray[np.float64]:
        scores, width = np.empty((count, len(rows))), max(_FEWEST_ROWS, 1 << (len(rows) - 1).bit_length())
        height, fields = _DRAWS_AT_ONCE if count > 1 else 1, some(columns, rows, width)
        for first in range(0, count if len(rows) else 0, height):
            chosen = np.arange(first, min(first + height, count))
            given = arrays, some(draws, chosen, height), fields
            if width not in compiled:
                compiled[width] = _compile(score, given)
            fault, values = compiled[width](*given)
            if fault.get():  # JAX would quietly use the last entry
                raise DataError(f"`score` uses an index past the end of an array. {fault.get()}")
            scores[chosen] = values[: len(chosen), : len(rows)]
        return scores

    return Scores(describe_setting(score).replace("<lambda>", "score").replace("_", " "), of_rows)


def _compile(score: Callable[..., Any], given: tuple[Arrays, Arrays, Arrays]) -> Callable[..., Any]:
    try:
        with TRACING, placement.on(double=True):
            version = fingerprint(partial(_by_draw_and_row, score), *given)
    except jax.errors.JAXTypeError as error:
        raise TypeError("JAX cannot trace `score`. Write it with `jax.numpy`, as the program is written.") from error
    return precompile(_checked, *given, score=score, version=version)


@dataclass(eq=False)
class SiteEntries(Problem):
    """The problem `whole`, with the axes of one site as its fields and that site's entries as its scores."""

    whole: Problem
    site: str
    indexes: dict[str, pd.Index]

    def __post_init__(self) -> None:
        self.model, self.data, self.fields = self.whole.model, self.whole.data, tuple(self.indexes)

    def target(self) -> Target:
        return self.whole.target()

    def default_engine(self) -> Engine:
        return self.whole.default_engine()

    def describe(self) -> list[str]:
        return self.whole.describe()

    def to_dataset(self) -> Any:
        return self.whole.to_dataset()

    def ids(self, field: str) -> pd.Index:
        return self.indexes[field]

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        return self.indexes[field]

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        require_no_kind(kind)
        places = [positions(axis, table[axis], axis, index) for axis, index in self.indexes.items()]
        entries = np.moveaxis(draws[self.site], 0, -1)
        return Scores(self.site, lambda rows: entries[tuple(each[rows] for each in places)].T.astype(float))
