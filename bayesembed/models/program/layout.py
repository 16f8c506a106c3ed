"""How a program's draws are labelled. A saved fit holds this, so it needs no code to be ranked or drawn."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from bayesembed.data import typed_json
from bayesembed.data.ids import as_index, as_list, unique_labels


def entries(labels: dict[str, pd.Index], sizes: dict[str, int]) -> pd.Index:
    """Every combination of the ids along some axes, in the order of an array's entries."""
    indexes = [labels.get(axis, pd.RangeIndex(size)).rename(axis) for axis, size in sizes.items()]
    return pd.MultiIndex.from_product(indexes) if len(indexes) > 1 else next(iter(indexes), pd.RangeIndex(1))


@dataclass(frozen=True, eq=False)
class Layout:
    axes: dict[str, list[str]]  # of each site
    labels: dict[str, pd.Index]  # of the axes that have ids
    position: str | None = None  # the site that is the embedding

    def coordinates(self) -> dict[str, Any]:
        return {axis: unique_labels(index) for axis, index in self.labels.items()}

    def dumps(self) -> str:
        labels = {axis: as_list(index) for axis, index in self.labels.items()}
        return typed_json.dumps([self.axes, labels, self.position])

    @classmethod
    def loads(cls, text: str) -> Self:
        axes, labels, position = typed_json.loads(text)
        return cls(axes, {axis: as_index(ids) for axis, ids in labels.items()}, position)
