"""Numbers by time, with gaps, and the known inputs that drove them."""

import copy
from collections.abc import Hashable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data import tables, time_steps, typed_json
from bayesembed.data.errors import DataError, require_count
from bayesembed.data.ids import as_index, decode_ids, encode_ids
from bayesembed.data.series_files import indexed_by_time
from bayesembed.data.wording import counted, listed

Floats = NDArray[np.float64]
_REMEDY = "make a column of times the index"


class TimeSeries:
    """One or more series, observed at the same times. NaN marks what is missing.

    Args:
        source: an array with a row for each step, a pandas Series or DataFrame indexed by time, a polars frame,
            or the path of a table.
        time: the column that holds the times, if the index does not.
        controls: known inputs: the names of columns, or an array with a row for each of the source's.
        step: the time from one step to the next, such as 0.5 or "MS". By default the times show it.
    """

    times: pd.Index
    names: pd.Index
    values: Floats
    controls: Floats
    notes: tuple[str, ...]
    """What was skipped or inferred in a file."""

    def __init__(self, source: Any, *, time: Hashable = None, controls: Any = None, step: Any = None) -> None:
        source, time, self.notes = indexed_by_time(source, time)
        self.has_index = isinstance(source, pd.Series | pd.DataFrame)
        names = [controls] if isinstance(controls, str) else controls
        by_name = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if self.has_index:
            table = source.to_frame() if isinstance(source, pd.Series) else source
            wanted = [*([] if time is None else [time]), *(names if by_name else [])]
            if absent := [name for name in wanted if name not in table]:
                raise DataError(f"There is no column {absent[0]!r}. The columns are {listed(table.columns)}.")
            table = table if time is None else table.set_index(time)
            controls, source = (table[list(names)], table.drop(columns=list(names))) if by_name else (controls, table)
        elif time is not None or by_name:
            raise DataError("Only a DataFrame has columns for `time` or `controls` to name.")

        self.values = tables.as_matrix(source, "series", "step", _REMEDY)
        if not self.values.size:
            raise DataError("The data are empty. Give a row for each step, and a column for each series.")
        rows, columns = self.values.shape
        self.times = time_steps.as_times(source.index) if self.has_index else pd.RangeIndex(rows)
        self.names = as_index(source.columns) if self.has_index else pd.RangeIndex(columns)
        self.controls = np.zeros((rows, 0)) if controls is None else _as_controls(controls, rows)
        if not self.times.is_unique:
            repeated = self.times[self.times.duplicated()][0]
            raise DataError(f"Several rows have the time {repeated}. Average them, or make each a column of its own.")
        if not self.times.is_monotonic_increasing:
            order = self.times.argsort()
            self.times, self.values, self.controls = self.times[order], self.values[order], self.controls[order]
        if step is not None:
            time_steps.as_step(step, self.times)
        self._given_step, self._added = step or time_steps.own_frequency(self.times), 0
        self._fitted_step: Any = None  # of the data that these go on from

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype)

    def __repr__(self) -> str:
        return "\n- ".join([f"TimeSeries: {self.describe()}", *self.notes])

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.times, self.names, copy=True)

    def describe(self) -> str:
        missing = int(np.isnan(self.values).sum())
        ends = self.times[[0, -1]]
        ends = ends.map("{:.10g}".format) if ends.dtype.kind == "f" else ends.astype(str)
        text = f"{len(self.names):,} series at {counted(len(self), 'time')} from {ends[0]} to {ends[1]}"
        text += f", with {counted(self.controls.shape[1], 'control')}." if self.controls.size else "."
        text += f" Of {counted(self.values.size, 'value')}, {missing:,} missing." if missing else ""
        if self._added:
            step = time_steps.describe_step(self._step)
            text += f" Steps are {step} apart, and the {self._added:,} without a row count as missing."
        return text

    def with_values(self, values: Floats) -> Self:
        other = copy.copy(self)
        other.values = values
        return other

    def evenly_spaced(self) -> Self:
        """The series with a row of missing values for each step that its times skip."""
        if self._even is None:
            step = "a common step" if self._given_step is None else f"steps of {self._given_step!r}"
            raise DataError(
                f"The times do not lie on {step}, and the model has the same equations for every step. Write them as "
                "functions of the time `dt` to the next row, as in `transition_cov=lambda dt: 0.1 * dt`. "
                "Or pass an array, whose rows are then the steps."
            )
        if len(grid := self._even[0]) == len(self):
            return self
        if self.controls.size:
            raise DataError(
                f"There is no row for the time {grid.difference(self.times)[0]}, so its controls are unknown. "
                "Add the row, with NaN for what was not observed."
            )
        even = self.with_values(np.full((len(grid), len(self.names)), np.nan))
        even.values[grid.get_indexer(self.times)] = self.values
        even.times, even.controls, even._added = grid, np.zeros((len(grid), 0)), len(grid) - len(self)
        return even

    def ahead(self, steps: Any, controls: Any = None) -> "TimeSeries":
        """Rows with nothing observed: so many further steps, or at the given times."""
        if pd.api.types.is_list_like(steps):
            times = time_steps.as_times(steps)
        else:
            require_count("steps", steps)
            times = time_steps.later_times(self.times, self._step, steps)
        return TimeSeries(pd.DataFrame(np.nan, times, self.names), controls=controls)

    def aligned(self, other: "TimeSeries") -> "TimeSeries":
        """Other data with these columns in this order, and this step. An array's rows are the steps that follow."""
        if other.controls.shape[1] != self.controls.shape[1]:
            raise DataError(f"Give {counted(self.controls.shape[1], 'control')} for each new step, with `controls=`.")
        if len(other.names) != len(self.names):
            raise DataError(f"The fit has {len(self.names)} series, and the new data have {len(other.names)}.")
        table = other.table
        if not other.has_index:
            table.index = time_steps.later_times(self.times, self._step, len(other))
        elif self.has_index and len(self.names) > 1 and not other.names.equals(self.names):
            if absent := [name for name in self.names if name not in table]:
                raise DataError(f"The new data have no column {absent[0]!r}.")
            table = table[self.names]
        result = TimeSeries(table.set_axis(self.names, axis=1), controls=other.controls)
        result._given_step, result._fitted_step = self._given_step, self._step
        return result

    def followed_by(self, later: "TimeSeries") -> "TimeSeries":
        later = self.aligned(later)
        try:
            is_later = later.times[0] > self.times[-1]
        except (TypeError, ValueError):
            is_later = False
        if not is_later:
            raise DataError(f"New steps must come after {self.times[-1]}, but the first is at {later.times[0]}.")
        times = later.times.tz_convert(self.times.tz) if getattr(self.times, "tz", None) else later.times
        table = pd.DataFrame(np.concatenate([self.values, later.values]), self.times.append(times), self.names)
        return self.aligned(TimeSeries(table, controls=np.concatenate([self.controls, later.controls])))

    def to_dataset(self) -> Any:
        import xarray as xr

        variables = {"values": (("row", "column"), self.values), "controls": (("row", "control"), self.controls)}
        about = [self.times.name, self._given_step, self.has_index, self._added]
        attrs = {"times": encode_ids(self.times), "names": encode_ids(self.names), "about": typed_json.dumps(about)}
        return xr.Dataset(variables, attrs=attrs)

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        name, step, has_index, added = typed_json.loads(dataset.attrs["about"])
        times, names = pd.Index(decode_ids(dataset.attrs["times"]), name=name), decode_ids(dataset.attrs["names"])
        table = pd.DataFrame(dataset["values"].to_numpy(), times, as_index(names))
        series = cls(table, controls=dataset["controls"].to_numpy(), step=step)
        series.has_index, series._added = has_index, added
        return series

    @cached_property
    def _even(self) -> tuple[pd.Index, Any] | None:
        step = self._fitted_step if self._given_step is None else time_steps.as_step(self._given_step, self.times)
        if step is None and isinstance(self.times, pd.RangeIndex):
            return self.times, self.times.step
        return time_steps.even_steps(self.times, step)

    @property
    def _step(self) -> Any:
        """The common step, or else the usual gap."""
        if self._even is not None:
            return self._even[1]
        if isinstance(self.times, pd.PeriodIndex):
            return int(np.median(np.diff(self.times.asi8)))
        return pd.Series(self.times).diff().median()


def _as_controls(controls: Any, rows: int) -> Floats:
    values = tables.as_matrix(controls, "controls", "step", _REMEDY)
    if len(values) != rows:
        raise DataError(f"There are {counted(rows, 'step')}, but the controls have {counted(len(values), 'row')}.")
    if len(unknown := np.argwhere(np.isnan(values))):
        raise DataError(f"Controls must be known, but one is missing in row {unknown[0, 0]}, counting from 0.")
    return values
