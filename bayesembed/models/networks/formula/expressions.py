"""Work out the argument of a term, such as `log(age)`, by walking a syntax tree that has been checked."""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from bayesembed.data.errors import DataError
from bayesembed.data.wording import listed
from bayesembed.models.networks.formula.spelling import plain, suggestion, written
from bayesembed.numerics.arrays import Floats

FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sign", "floor")},
    "number": np.asarray,
    "I": np.asarray,
}
SCALINGS = ("scale", "center")
BASES = {"poly": ("degree", 1), "bs": ("df", 3)}  # the setting that counts the columns, and its least value
OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
LOGIC: dict[type, np.ufunc] = {ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
LARGEST = 1e18  # whose square single precision still holds

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_YEAR = pd.Timedelta(days=365.2425)


def setting_of(call: ast.Call) -> Any:
    """The constant after the first argument, if there is one."""
    settings = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    return ast.literal_eval(settings[0]) if settings else None


def find_attribute(name: str, names: Any, noun: str, remedy: str) -> Any:
    """Find the label that a formula's name stands for, which need not be text."""
    by_text = {str(label): label for label in names}
    if name not in by_text:
        present = f"It has {listed(by_text, 12)}." if by_text else remedy
        raise DataError(f"The network has no {noun} attribute {name!r}.{suggestion(name, by_text)} {present}")
    return by_text[name]


@dataclass(frozen=True)
class Scope:
    """The rows over which expressions are worked out. Whatever is learned from data comes from the `known` ones."""

    table: pd.DataFrame
    known: NDArray[np.bool_]
    name_rows: Callable[[NDArray[np.bool_]], str]

    def values(self, tree: ast.expr) -> pd.Series:
        """By row, with no gaps. Numbers are of a numeric type, and anything else stands for levels."""
        if isinstance(tree, ast.Name):
            return self._attribute(plain(tree.id))
        with np.errstate(all="ignore"):
            values = pd.Series(self._compute(tree), index=range(len(self.table)))
        if values.dtype.kind == "f":
            remedy = "Change the expression (log1p takes zeros), or those values."
            self._refuse(~np.isfinite(values), f"{written(tree)} is not a finite number", remedy)
        return values

    def numbers(self, tree: ast.expr) -> Floats:
        values = self.values(tree)
        numbers = self._as_numbers(values, written(tree))
        self._refuse(np.abs(numbers) > LARGEST, f"{written(tree)} is beyond {LARGEST:g}", "Use larger units.")
        return numbers

    def basis(self, call: ast.Call, function: str) -> Floats:
        """By row and column."""
        numbers, size = self.numbers(call.args[0]), setting_of(call)
        if len(np.unique(numbers[self.known])) <= size:
            raise DataError(f"{written(call)} needs more than {size} different values. Ask for fewer columns.")
        if function == "poly":
            return np.asarray(self._transform(function, numbers, degree=size))
        return np.column_stack(list(self._transform(function, numbers, df=size, extrapolation="clip").values()))

    def _compute(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(value):
                return value if isinstance(value, str | bool) else float(value)  # type: ignore[arg-type]
            case ast.UnaryOp(sign, operand):
                return self.numbers(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, sign, right) if type(sign) in LOGIC:
                sides = self.numbers(left), self.numbers(right)
                if not np.isin(sides, (0, 1)).all():
                    raise DataError(f"Both sides of {written(tree)} must be true or false. Bracket each condition.")
                return LOGIC[type(sign)](*sides)
            case ast.BinOp(left, sign, right):
                return OPERATORS[type(sign)](self.numbers(left), self.numbers(right))
            case ast.Compare():
                return self._compare(tree)
            case ast.Call(ast.Name(function), [argument]):
                numbers = self.numbers(argument)
                return self._transform(function, numbers) if function in SCALINGS else FUNCTIONS[function](numbers)
        raise AssertionError("The syntax was not checked.")

    def _compare(self, tree: ast.Compare) -> Any:
        compare, sides = COMPARISONS[type(tree.ops[0])], (tree.left, tree.comparators[0])
        values = [self.values(side) for side in sides]
        if any(side.dtype.kind in "iuf" for side in values):
            return compare(*map(self.numbers, sides))
        # An ordered Categorical compares by its order only with a single value.
        operands = [side.value if isinstance(side, ast.Constant) else v for side, v in zip(sides, values, strict=True)]
        try:
            return compare(*operands)
        except TypeError as error:
            raise DataError(f"{written(tree)} cannot be worked out: {error}.") from None

    def _transform(self, function: str, numbers: Floats, **settings: object) -> Any:
        from formulaic.transforms import TRANSFORMS

        state: dict[str, Any] = {}
        transform: Any = TRANSFORMS[function]
        transform(numbers[self.known], _state=state, **settings)
        return transform(numbers, _state=state, **settings)

    def _attribute(self, name: str) -> pd.Series:
        remedy = "Give Network a table of them, as `nodes`."
        values = self.table[find_attribute(name, self.table.columns, "node", remedy)].reset_index(drop=True)
        gaps = values.isna()
        if values.dtype.kind not in "biuf":
            gaps |= np.array([isinstance(value, str) and not value.strip() for value in values.tolist()])
        remedy = "Fill the gaps, with a typical value or a level such as 'unknown', or leave the term out."
        self._refuse(gaps, f"The attribute {name!r} is missing", remedy)
        kind = infer_dtype(values[self.known])
        if kind in _NUMBERS:
            # Whole numbers stay whole, as long ids would merge in floating point.
            return values if values.dtype.kind in "iu" else pd.Series(self._as_numbers(values, name))
        if kind in ("date", "datetime", "datetime64"):
            dates = pd.to_datetime(values, utc=True, errors="coerce")
            return pd.Series(self._as_numbers(1970 + (dates - pd.Timestamp(0, tz="UTC")) / _YEAR, name))
        if kind in ("timedelta", "timedelta64"):
            return pd.Series(self._as_numbers(pd.to_timedelta(values, errors="coerce") / _YEAR, name))
        if values.dtype == object:
            several = ~values.map(pd.api.types.is_hashable)
            self._refuse(several, f"The attribute {name!r} holds a collection", "Give each node one value.")
        return values

    def _as_numbers(self, values: pd.Series, name: str) -> Floats:
        readable = values if values.dtype.kind in "biuf" else values.astype(object)
        numbers = pd.to_numeric(readable, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
        if (wrong := ~np.isfinite(numbers)).any():
            fault = f"{name} must be a finite number, but is {listed(values[wrong].drop_duplicates().tolist(), 3)}"
            self._refuse(wrong, fault, "Correct those values. If they are levels, use a term such as match().")
        return numbers

    def _refuse(self, wrong: Any, fault: str, remedy: str) -> None:
        if wrong.any():
            raise DataError(f"{fault} for {self.name_rows(np.asarray(wrong, dtype=bool))}. {remedy}")
