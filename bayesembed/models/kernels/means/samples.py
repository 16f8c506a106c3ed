"""One sample, or two with the same columns."""

import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.ids import decode_ids, encode_ids
from bayesembed.data.table import Table
from bayesembed.data.wording import counted, listed
from bayesembed.models.kernels.distances import require_complete, require_moderate

MOST_ROWS = 500_000  # of each sample


class Samples(dict[Hashable, Table]):
    """Tables by name. The samples of a pair are named "x" and "y", and a single one "x"."""

    @classmethod
    def read(cls, source: Any) -> Self:
        samples = cls({name: Table(each) for name, each in _by_name(source).items()})
        for name, table in samples.items():
            require_moderate(require_complete(table, f"The sample {name!r}"))
            if not 2 <= len(table) <= MOST_ROWS:
                raise DataError(f"The sample {name!r} has {counted(len(table), 'row')}. Give from 2 to {MOST_ROWS:,}.")
        widths = [len(table.names) for table in samples.values()]
        if widths[0] != widths[-1]:
            raise DataError(f"The samples have {widths[0]} and {widths[-1]} columns. Give both the same columns.")
        if widths == [1, 1] and len({table.names[0] for table in samples.values()}) > 1:  # such as two Series
            return cls({name: Table(table.table.set_axis([0], axis=1)) for name, table in samples.items()})
        return cls({name: samples.first.aligned(table) for name, table in samples.items()})

    @classmethod
    def of(cls, x: Any, y: Any = None) -> Self:
        """One sample, or two to compare."""
        return cls.read(x if y is None else (x, y))

    @property
    def first(self) -> Table:
        return next(iter(self.values()))

    def describe(self) -> list[str]:
        if len(self) == 1:
            rows, names = counted(len(self.first), "row"), self.first.names
            return [f"One sample of {rows}, with {counted(len(names), 'column')}: {listed(names)}.", *self.first.notes]
        sizes = " and ".join(f"{name!r} of {counted(len(table), 'row')}" for name, table in self.items())
        notes = [note for table in self.values() for note in table.notes]
        return [f"Two samples, {sizes}, with {counted(len(self.first.names), 'column')}.", *notes]

    def to_dataset(self) -> Any:
        import xarray as xr

        dataset = xr.Dataset(attrs={"samples": encode_ids(list(self))})
        for number, table in enumerate(self.values()):
            part = table.to_dataset()
            dataset[f"sample_{number}"] = part["values"].rename(row=f"row_{number}").assign_attrs(part.attrs)
        return dataset

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        parts = {name: dataset[f"sample_{n}"] for n, name in enumerate(decode_ids(dataset.attrs["samples"]))}
        return cls(
            {name: Table.from_dataset(x.to_dataset(name="values").assign_attrs(x.attrs)) for name, x in parts.items()}
        )


def _by_name(source: Any) -> Mapping[Hashable, Any]:
    if isinstance(source, Samples):
        return source
    parts = list(source.values()) if isinstance(source, dict) else source
    if not (isinstance(parts, tuple | list) and parts and all(map(_is_sample, parts))):
        return {"x": source}
    if len(parts) == 2:
        return source if isinstance(source, dict) else dict(zip("xy", parts, strict=True))
    are_files = isinstance(parts[0], str | os.PathLike) and Path(parts[0]).is_file()
    if are_files or isinstance(source, tuple) or any(isinstance(part, pd.DataFrame | Table) for part in parts):
        raise DataError(f"Give one sample by itself, or two as a pair, not a collection of {len(parts)}.")
    return {"x": source}


def _is_sample(source: Any) -> bool:
    return isinstance(source, Table | str | os.PathLike) or pd.api.types.is_list_like(source)
