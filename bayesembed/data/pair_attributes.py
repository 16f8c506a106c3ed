"""Covariates of pairs: numbers from any source of a network, laid over the nodes of another."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError
from bayesembed.data.modes import GivenNodes
from bayesembed.data.network_files import read_source
from bayesembed.data.roles import Roles, across_modes, plain_ids, within_a_mode
from bayesembed.data.rows import Rows
from bayesembed.data.sources import DEFAULT_WEIGHT, is_bare_matrix
from bayesembed.data.tables import find_name
from bayesembed.data.ties import MIRROR_TOLERANCE
from bayesembed.data.wording import counted, listed

if TYPE_CHECKING:
    import xarray as xr


def read_pair_attribute(name: str, source: Any, roles: Roles, directed: bool) -> tuple[sparse.csr_array, list[str]]:
    """Give a matrix over node positions, and notes. `source` may already be rows."""
    notes: list[str] = []
    try:
        rows, repeats_add = _read(name, source, roles, notes)
        matrix = _lay_out(_located(rows, roles, notes), roles, directed, repeats_add, notes)
    except DataError as error:
        raise DataError(f"In the pair attribute {name!r}: {error}") from None
    return matrix, [f"In the pair attribute {name!r}: {note}" for note in notes]


def matrix_as_rows(matrix: sparse.csr_array, roles: Roles, directed: bool) -> Rows:
    """Undo `read_pair_attribute`, so that the attribute can follow its nodes into another network."""
    entries = matrix.tocoo() if directed or roles.n_sources else sparse.triu(matrix, format="coo")
    ends = np.column_stack(entries.coords).astype(np.int64)
    layout: Any = "directed" if directed else "undirected"
    return Rows(pd.DataFrame(index=roles.nodes), ends, entries.data, layout, n_sources=roles.n_sources or None)


def with_pair_attributes(dataset: "xr.Dataset", attributes: dict[str, sparse.csr_array]) -> "xr.Dataset":
    for number, matrix in enumerate(attributes.values()):
        entries, axis = matrix.tocoo(), f"pair_entry_{number}"
        dataset[f"pair_ends_{number}"] = (axis, "end"), np.column_stack(entries.coords)
        dataset[f"pair_values_{number}"] = axis, entries.data
    return dataset.assign_attrs(pair_attributes=typed_json.dumps(list(attributes)))


def pair_attributes_in(dataset: "xr.Dataset", n: int) -> dict[str, sparse.csr_array]:
    def matrix(number: int) -> sparse.csr_array:
        ends, values = (np.array(dataset[f"pair_{part}_{number}"]) for part in ("ends", "values"))
        return sparse.csr_array((values, tuple(ends.T)), shape=(n, n))

    names = typed_json.loads(dataset.attrs.get("pair_attributes", "[]"))  # older files have none
    return {name: matrix(number) for number, name in enumerate(names)}


def _read(name: str, source: Any, roles: Roles, notes: list[str]) -> tuple[Rows, bool]:
    """Also say whether repeats add. Weights do, but a measure such as distance is only stated again."""
    n, two_modes = len(roles.nodes), bool(roles.n_sources)
    if is_bare_matrix(source):
        shape, sides = np.shape(source), (len(roles.sources), len(roles.targets))
        if shape not in (sides, (n, n)):
            raise DataError(
                f"A matrix without labels must have shape {sides}, in the order of the nodes, not {shape}. "
                "To match by id, give a DataFrame with ids as its index and columns."
            )
        two_modes = shape != (n, n)
        notes.append(f"Read the matrix in the order of the nodes: {listed(roles.nodes.tolist(), 3)}.")

    nodes: GivenNodes = pd.DataFrame(index=roles.nodes)
    if two_modes:
        nodes = {"source": pd.DataFrame(index=roles.sources), "target": pd.DataFrame(index=roles.targets)}

    def read(column: Hashable) -> Rows:
        return read_source(source, column, nodes, two_modes)

    rows = read(DEFAULT_WEIGHT)
    column = _value_column(name, rows)
    if column is None or column == find_name(DEFAULT_WEIGHT, rows.columns):
        return rows, True
    return read(column), False


def _value_column(name: str, rows: Rows) -> Hashable | None:
    """The column of the attribute's own name, or else the weight, or else the only numbers."""
    for wanted in (name, DEFAULT_WEIGHT):
        if (found := find_name(wanted, rows.columns)) is not None:
            return found
    numeric = [column for column, is_numeric in rows.columns.items() if is_numeric]
    if len(numeric) > 1:
        raise DataError(f"The values could be any of {listed(numeric)}. Name one of them {name!r}, or drop the others.")
    return numeric[0] if numeric else None


def _located(rows: Rows, roles: Roles, notes: list[str]) -> Rows:
    """The rows that state a value for a pair of the network, in its positions."""
    ids, remedy = rows.attributes.index, "Drop what is not in the network, or name it in `nodes`."
    parts = zip(plain_ids(ids, rows.n_sources), ("source", "target"), strict=True) if rows.n_sources else [(ids, None)]
    moved = np.concatenate([roles.locate(part, role, "is not a {} of the network", remedy) for part, role in parts])
    if rows.layout == "matrix" and (absent := len(roles.nodes) - len(np.unique(moved))):
        notes.append(f"Gave 0 to the pairs of {counted(absent, 'node')} that the matrix lacks.")
    ends = moved[rows.ends]
    is_pair = ends[:, 0] != ends[:, 1]
    if rows.layout == "matrix":
        is_pair &= ~within_a_mode(ends, roles.n_sources)
    kept = np.flatnonzero(is_pair)
    nodes = pd.DataFrame(index=roles.nodes)
    return Rows(nodes, ends[kept], rows.weights[kept], rows.layout, quote=lambda row: rows.quote(int(kept[row])))


def _lay_out(rows: Rows, roles: Roles, directed: bool, repeats_add: bool, notes: list[str]) -> sparse.csr_array:
    n, ends, values = len(roles.nodes), rows.ends, rows.weights
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        problem = "has no value" if np.isnan(values[row]) else f"has no finite number: {rows.quote(row)}"
        raise DataError(f"The pair {rows.name_pair(ends[row])} {problem}. A covariate must be known for every pair.")
    across_modes(ends, roles.nodes, roles.n_sources)
    if rows.layout == "undirected":
        ends = np.sort(ends)
    keys, values = _one_each(ends[:, 0] * n + ends[:, 1], values, repeats_add, rows, "is listed with different values")
    ends = np.column_stack(np.divmod(keys, n))
    if directed and rows.layout != "undirected":
        matrix = _matrix(ends, values, n)
        if rows.layout == "table" and matrix.nnz and not matrix.multiply(matrix.T).nnz:
            notes.append("No pair is listed both ways, so each has its value in one direction and 0 in the other.")
        return matrix
    if rows.layout in ("matrix", "directed") and not roles.n_sources:  # here, a pair left out is a stated zero
        absent = np.setdiff1d(ends[:, 1] * n + ends[:, 0], keys, assume_unique=True)
        ends, values = np.vstack([ends, np.column_stack(np.divmod(absent, n))]), np.pad(values, (0, len(absent)))
    problem = "differs between its two directions, but the network is undirected"
    keys, values = _one_each(ends.min(axis=1) * n + ends.max(axis=1), values, False, rows, problem)
    upper = _matrix(np.column_stack(np.divmod(keys, n)), values, n)
    return upper if roles.n_sources else sparse.csr_array(upper + upper.T)


def _one_each(
    keys: np.ndarray, values: np.ndarray, add: bool, rows: Rows, problem: str
) -> tuple[np.ndarray, np.ndarray]:
    """Give each key one value: the sum, or else the value on which its rows agree."""
    unique, first, group = np.unique(keys, return_index=True, return_inverse=True)
    if add:
        return unique, np.bincount(group, values)
    usual = values[first][group]
    for row in np.flatnonzero(~np.isclose(values, usual, rtol=MIRROR_TOLERANCE, atol=0.0))[:1]:
        pair = rows.name_pair(np.array(divmod(keys[row], len(rows.attributes))))
        raise DataError(f"The pair {pair} {problem}: {usual[row]:g} and {values[row]:g}. Give it one value.")
    return unique, values[first]


def _matrix(ends: np.ndarray, values: np.ndarray, n: int) -> sparse.csr_array:
    return sparse.csr_array((values[values != 0], tuple(ends[values != 0].T)), shape=(n, n), dtype=np.float64)
