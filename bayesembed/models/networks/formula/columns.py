"""Turn the terms of a formula into columns of covariates."""

import ast
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.data.wording import counted, listed
from bayesembed.models.networks.covariates import Covariates, Factor, Kind
from bayesembed.models.networks.formula.collinearity import Ends, refuse_collinear
from bayesembed.models.networks.formula.expressions import BASES, Scope, find_attribute, setting_of
from bayesembed.models.networks.formula.spelling import plain, suggestion, written
from bayesembed.models.networks.formula.syntax import MAX_COLUMNS, Call, parse
from bayesembed.numerics.arrays import Floats

Column: TypeAlias = tuple[str, tuple[Factor, ...]]

# Text that reads as more different numbers than this is more likely a quantity than a set of codes.
MAX_NUMERALS = 10


def read_formula(text: str, network: Network, known: ArrayLike | None = None) -> Covariates:
    """Build a formula's columns from the attributes of a network's nodes and pairs.

    `known` marks the nodes of an earlier fit, when the network also holds newcomers. Levels and scalings then come
    from those nodes alone, so that the columns are those of that fit.
    """
    is_known = np.ones(network.n_nodes, dtype=bool) if known is None else np.asarray(known, dtype=bool)
    built: dict[tuple[str, bool], list[Column]] = {}
    columns: list[Column] = []
    for calls in parse(text):
        products: list[Column] = [("", ())]
        for call in calls:
            if (key := (call.name, call.each)) not in built:
                built[key] = _columns_of(call, network, is_known)
            if len(columns) + len(products) * len(built[key]) > MAX_COLUMNS:
                raise DataError(
                    f"The formula passes the limit of {MAX_COLUMNS} columns at {':'.join(c.name for c in calls)}. "
                    "Keep fewer terms, or merge rare levels."
                )
            products = [(f"{a}:{b}" if a else b, first + second) for a, first in products for b, second in built[key]]
        columns += products
    covariates = Covariates(tuple(name for name, _ in columns), tuple(factors for _, factors in columns))
    if known is None:
        refuse_collinear(covariates, Ends.of(network))
    return covariates


def _columns_of(call: Call, network: Network, known: NDArray[np.bool_]) -> list[Column]:
    if call.term == "pair":
        return [(call.name, (_pair_factor(call, network),))]
    if call.term in ("sender", "receiver") and not (network.directed or network.bipartite):
        argument = written(call.argument)
        raise DataError(
            f"{call.name} needs ties with a direction, but this network is undirected. Write node({argument}), which "
            f"counts both ends, in place of sender({argument}) and receiver({argument}). "
            "If the ties do have a direction, pass directed=True to Network."
        )
    term = _NodeTerm.of(call, network, known)
    if call.term == "match":
        return term.matches()
    if call.term in ("absdiff", "product"):
        x, zeros = term.scope.numbers(call.argument), np.zeros(network.n_nodes)
        if call.term == "absdiff":
            return [(call.name, (Factor(Kind.GAP, x, x),))]
        return [(call.name, (Factor(Kind.SUM, x, zeros), Factor(Kind.SUM, zeros, x)))]
    return term.sums()


@dataclass(frozen=True)
class _NodeTerm:
    call: Call
    network: Network
    rows: slice
    """The nodes whose attributes the term reads."""
    scope: Scope

    @classmethod
    def of(cls, call: Call, network: Network, known: NDArray[np.bool_]) -> "_NodeTerm":
        modes = {"sender": slice(network.n_sources or None), "receiver": slice(network.n_sources, None)}
        rows = modes.get(call.term, slice(None))
        for name in _names_in(call.argument):
            if name in network.pair_attributes and name not in network.attributes:
                raise DataError(
                    f"{name!r} is an attribute of pairs, not of nodes. Write pair({written(call.argument)})."
                )

        def name_rows(wrong: NDArray[np.bool_]) -> str:
            marked = np.zeros(network.n_nodes, dtype=bool)
            marked[rows] = wrong
            nodes = f"{counted(int(wrong.sum()), 'node')} ({listed(network.nodes[marked].tolist())})"
            if network.bipartite and any(marked[mode].all() for mode in modes.values()):
                return f"{nodes}, a whole mode: sender() reads only the first mode, and receiver() only the second"
            return nodes

        return cls(call, network, rows, Scope(network.attributes.iloc[rows], known[rows], name_rows))

    def sums(self) -> list[Column]:
        zeros = np.zeros(self.network.n_nodes)
        columns: list[Column] = []
        for suffix, values in self._coded():
            x = zeros.copy()
            x[self.rows] = values
            left, right = zeros if self.call.term == "receiver" else x, zeros if self.call.term == "sender" else x
            columns.append((self.call.name + suffix, (Factor(Kind.SUM, left, right),)))
        return columns

    def matches(self) -> list[Column]:
        levels, codes = self._levels()
        if not self.call.each:
            groups = np.where(codes < 0, len(levels) + np.arange(len(codes)), codes).astype(np.float64)
            return [(self.call.name, (Factor(Kind.EQUAL, groups, groups),))]
        ends = Ends.of(self.network)
        sources, targets = (np.bincount(codes[end][self.scope.known[end]], minlength=len(levels)) for end in ends)
        shared = np.flatnonzero(sources * targets > (0 if self.network.bipartite else 1))
        if not len(shared):
            raise DataError(f"{self.call.name} is 0 for every pair, as no pair shares a level. Leave it out.")
        self._require_few(len(shared), "Leave out each=True, or merge rare levels.")
        labels = _labels(levels)
        # Outside the level, the two ends get numbers that equal nothing at the other end.
        return [
            (f"{self.call.name}[{labels[k]}]", (Factor(Kind.EQUAL, 1.0 * (codes != k), 2.0 * (codes != k)),))
            for k in shared
        ]

    def _coded(self) -> list[tuple[str, Floats]]:
        """Give numbers as they are, and levels as an indicator for each but the first."""
        argument, name = self.call.argument, self.call.name
        function = _function_of(argument)
        if isinstance(argument, ast.Call) and function in BASES:
            return [(f"[{k}]", x) for k, x in enumerate(self.scope.basis(argument, function).T, start=1)]
        if function != "C" and (values := self.scope.values(argument)).dtype.kind in "iuf":
            return [("", self.scope.numbers(argument))]
        levels, codes = self._levels()
        labels = _labels(levels)
        if function != "C" and not isinstance(values.dtype, pd.CategoricalDtype):
            self._refuse_numerals(labels)
        self._require_few(
            len(levels) - 1, f"Merge rare levels, or use match({written(argument)}), which is one column."
        )
        if (codes < 0).any():
            raise DataError(
                f"{name} has no coefficient for the level of {self.scope.name_rows(codes < 0)}. "
                f"Give one of the levels of the fit ({listed(labels, 12)}), or fit again with those nodes."
            )
        if len(levels) == 1:
            raise DataError(f"{name} is the same for every pair, as its only level is {labels[0]!r}. Leave it out.")
        reference = setting_of(argument) if isinstance(argument, ast.Call) and function == "C" else None
        if reference is not None and reference not in levels:
            hint = suggestion(str(reference), labels)
            raise DataError(f"{name} has no level {reference!r}.{hint} Its levels are {listed(levels, 12)}.")
        first = 0 if reference is None else levels.index(reference)
        return [(f"[{label}]", codes == k) for k, label in enumerate(labels) if k != first]

    def _levels(self) -> tuple[list[Any], NDArray[np.int64]]:
        """The known nodes' levels in order, and each node's place among them, or -1."""
        argument = self.call.argument
        is_marked = isinstance(argument, ast.Call) and _function_of(argument) == "C"
        values = self.scope.values(argument.args[0] if is_marked else argument)  # type: ignore[attr-defined]
        distinct = values[self.scope.known].drop_duplicates()
        try:
            levels = distinct.sort_values().tolist()
        except TypeError:
            levels = sorted(distinct.tolist(), key=repr)
        places = {level: place for place, level in enumerate(levels)}
        return levels, np.array([places.get(value, -1) for value in values.tolist()])

    def _refuse_numerals(self, labels: list[str]) -> None:
        numerals = pd.to_numeric(pd.Series(labels).str.replace(",", "."), errors="coerce").notna().sum()
        if numerals > max(MAX_NUMERALS, len(labels) / 2):
            term, argument = self.call.term, written(self.call.argument)
            raise DataError(
                f"{argument} holds numbers stored as text ({listed(labels, 3)}). Write {term}(number({argument})) "
                f"for one slope, or {term}(C({argument})) for its {len(labels):,} levels."
            )

    def _require_few(self, columns: int, remedy: str) -> None:
        if columns > MAX_COLUMNS:
            raise DataError(
                f"{self.call.name} would take {columns:,} columns for its levels, but a formula may have "
                f"{MAX_COLUMNS}. {remedy}"
            )


def _pair_factor(call: Call, network: Network) -> Factor:
    name, *others = _names_in(call.argument)
    if others:
        raise DataError(f"{call.name} may read only one pair attribute. For a product, write pair(a):pair(b).")
    if name in network.attributes and name not in network.pair_attributes:
        raise DataError(f"{name!r} is an attribute of nodes, not of pairs. Use a term such as match() or absdiff().")
    remedy = "Give them to Network as `pair_attributes`."
    entries = network.pair_attributes[find_attribute(name, network.pair_attributes, "pair", remedy)].tocoo()
    ends = Ends.of(network)
    kept = ends.allow(entries.row, entries.col) & (entries.data != 0)
    sources, targets, values = entries.row[kept], entries.col[kept], entries.data[kept]
    if len(values) < ends.n_pairs:
        values = np.append(values, 0.0)  # stands for all the pairs that are not listed

    def name_rows(wrong: NDArray[np.bool_]) -> str:
        if wrong[len(sources) :].any():
            return f"the pairs where {name!r} is 0 or not listed"
        ids = (network.nodes[end[wrong[: len(sources)]][:4]] for end in (sources, targets))
        return f"the pairs {listed(zip(*ids, strict=True), 3)}"

    values = Scope(pd.DataFrame({name: values}), np.ones(len(values), dtype=bool), name_rows).numbers(call.argument)
    if values[len(sources) :].any():
        raise DataError(
            f"{call.name} must be 0 where {name!r} is 0 or not listed, as log1p(x) and x > 0 are. "
            "Change the expression, or compute the attribute beforehand."
        )
    table = sparse.csr_array((values[: len(sources)], (sources, targets)), shape=entries.shape, copy=True)
    table.eliminate_zeros()
    zeros = np.zeros(network.n_nodes)
    return Factor(Kind.TABLE, zeros, zeros, table)


def _names_in(tree: ast.expr) -> list[str]:
    functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return sorted({plain(node.id) for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in functions})


def _function_of(tree: ast.expr) -> str:
    return ast.unparse(tree.func) if isinstance(tree, ast.Call) else ""


def _labels(levels: list[Any]) -> list[str]:
    """Whole numbers read the same whether or not a gap elsewhere made floats of them."""
    labels = [str(level).removesuffix(".0") if isinstance(level, float) else str(level) for level in levels]
    return labels if len(set(labels)) == len(labels) else list(map(repr, levels))
