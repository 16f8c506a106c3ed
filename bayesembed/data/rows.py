"""What every kind of network source is first turned into: one row for each pair that it lists."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_index, locate, positions_by_id
from bayesembed.data.wording import listed

Layout = Literal["directed", "undirected", "matrix", "table"]


@dataclass(frozen=True)
class Rows:
    """Pairs as the source lists them, with repeats, self-loops and zeros still in."""

    attributes: pd.DataFrame  # indexed by node id
    ends: np.ndarray  # (rows, 2) positions in `attributes`
    weights: np.ndarray  # NaN where the pair is unobserved; infinite where the value is unusable
    layout: Layout  # a graph states its direction, while a matrix or a table leaves it to be inferred
    notes: tuple[str, ...] = ()
    quote: Callable[[int], str] = lambda row: "it is infinite"  # says what a row's weight was, for errors
    n_sources: int | None = None  # how many of the nodes make up the first of two modes, once that is known
    said_directed: bool | None = None  # by a table's file
    columns: dict[Hashable, bool] = field(default_factory=dict)  # what each row also holds, and if that is numeric

    def name_pair(self, ends: np.ndarray) -> str:
        """Write two positions as the user's ids."""
        return f"({listed(self.attributes.index[ends].tolist())})"

    def over(self, nodes: pd.DataFrame) -> Self:
        """Renumber to follow a table of nodes, whose attributes take precedence over the source's."""
        attributes, moved = joined(self.attributes, nodes)
        return replace(self, attributes=attributes, ends=moved[self.ends])


def joined(own: pd.DataFrame, given: pd.DataFrame, title: str = "`nodes`") -> tuple[pd.DataFrame, np.ndarray]:
    """Add a source's own attributes to those given, which take precedence. Also say where each of its ids went."""
    remedy = f"{title} must hold every id: as a list, or as the index of a table (see DataFrame.set_index)."
    moved = locate(own.index, positions_by_id(given.index), f"is not in {title}", remedy)
    rest = own.drop(columns=given.columns, errors="ignore").set_axis(moved).reindex(range(len(given)))
    return pd.concat([rest, given.reset_index(drop=True)], axis=1).set_axis(given.index), moved


def node_table(nodes: Any, title: str = "`nodes`") -> pd.DataFrame:
    """Check ids, or a table of attributes indexed by id, and return such a table."""
    if isinstance(nodes, str | bytes | dict) or not isinstance(nodes, Iterable):
        raise DataError(f"{title} must be a list of ids or a DataFrame indexed by id, not {type(nodes).__name__}.")
    ids = as_index(nodes.index if isinstance(nodes, pd.DataFrame) else nodes)
    if ids.hasnans:
        raise DataError(f"The id at position {ids.isna().argmax()} of {title} is empty. Name that node or drop it.")
    try:
        last_seen = positions_by_id(ids)
    except TypeError as error:
        raise DataError(f"The ids in {title} must be hashable, such as strings, numbers or tuples ({error}).") from None
    if len(last_seen) < len(ids):
        repeated = dict.fromkeys(node for position, node in enumerate(ids) if last_seen[node] != position)
        raise DataError(f"Duplicate ids in {title}: {listed(repeated)}. Give each node once.")
    if not isinstance(nodes, pd.DataFrame):
        return pd.DataFrame(index=ids)
    if nodes.columns.has_duplicates:
        raise DataError(f"Duplicate columns in {title}: {listed(nodes.columns[nodes.columns.duplicated()])}.")
    return nodes.copy().set_axis(ids).set_axis(as_index(nodes.columns), axis=1)
