"""Turn a graph, an edge table or a matrix into rows."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.data import limits
from bayesembed.data.errors import DataError
from bayesembed.data.ids import as_index, as_list, locate
from bayesembed.data.modes import ATTRIBUTE, GivenNodes, name_sides
from bayesembed.data.roles import ROLES, Roles, label_nodes
from bayesembed.data.rows import Rows, node_table
from bayesembed.data.tables import (
    as_numbers,
    end_columns,
    find_name,
    holds_numbers,
    plain_name,
    table_of_tuples,
    without_empty_rows,
)
from bayesembed.data.wording import counted, listed
from bayesembed.deferred import is_instance, nx

DEFAULT_WEIGHT = "weight"
_IF_TWO_MODES = "If its rows and columns are two kinds of node, pass bipartite=True."
_LOST_IDS = (
    "This DataFrame looks like a matrix whose rows have lost their ids. Read its file with index_col=0, or set {}. "
    "If it is an edge table, name its ends 'source' and 'target'."
)


def read_rows(source: Any, weight: Hashable | None, nodes: GivenNodes, bipartite: bool) -> Rows:
    """Read any supported source. `nodes` is used only to name the rows of a matrix that has no labels."""
    if is_instance(source, "networkx", "Graph"):
        return _read_graph(source, weight, bipartite)
    if is_instance(source, "networkx.classes.reportviews", "OutEdgeView"):
        source = source(data=True)  # bare, it hides the weights, and a multigraph's lists keys
    if isinstance(source, pd.DataFrame):
        return _read_two_mode_frame(source, weight) if bipartite else _read_frame(source, weight)
    if is_bare_matrix(source):
        return _read_matrix(source, weight, nodes, bipartite)
    if isinstance(source, Iterable) and not isinstance(source, dict | bytes):
        return _read_list(as_list(source), weight, nodes, bipartite)
    raise DataError(
        f"Cannot read a network from {type(source).__name__}. "
        "Give a networkx graph, a DataFrame of edges, a list of (source, target) tuples, a matrix or a path."
    )


def is_bare_matrix(source: Any) -> bool:
    return not isinstance(source, pd.DataFrame) and (sparse.issparse(source) or getattr(source, "ndim", 1) > 1)


def read_missing(missing: Any, roles: Roles) -> np.ndarray:
    """Find the positions of the pairs that the user marked as unobserved."""
    if missing is None:
        return np.empty((0, 2), dtype=np.int64)
    if not isinstance(missing, pd.DataFrame):
        if isinstance(missing, str | bytes | dict) or not isinstance(missing, Iterable):
            raise DataError(f"`missing` must be a two-column table or a list of pairs, not {type(missing).__name__}.")
        missing = as_list(missing)
        for row in missing:
            if not isinstance(row, tuple | list) or len(row) != 2:
                raise DataError(f"`missing` must list (source, target) pairs, but it holds {row!r}.")
        missing = table_of_tuples(missing)
    ends = end_columns(missing)
    kept = without_empty_rows(missing, ends, "`missing`")
    remedy = "A node that appears in no edge must be named in `nodes`."
    return roles.locate_pairs(kept[ends[0]], kept[ends[1]], "is in `missing` but is not a {}", remedy)


def refuse_named_weight(weight: Hashable | None, kind: str) -> None:
    if weight not in (DEFAULT_WEIGHT, None):
        raise DataError(f"weight={weight!r} names a column, but {kind} has none. Leave `weight` out.")


def is_biadjacency(frame: pd.DataFrame, weight: Hashable | None = DEFAULT_WEIGHT) -> bool:
    """Tell a two-mode matrix from an edge table, whose ids may be numbers too."""
    names = ("source", "target", DEFAULT_WEIGHT if weight is None else weight)
    source, target, weighed = (any(plain_name(column) == plain_name(name) for column in frame) for name in names)
    if frame.empty or (source and target):
        return False
    numeric = [column.dtype.kind in "biuf" or holds_numbers(column) for _, column in frame.items()]
    has_row_ids = frame.index.dtype.kind not in "iu" or frame.index.name is not None
    if not all(numeric) or (weighed and (not has_row_ids or weight not in (DEFAULT_WEIGHT, None))):
        if not weighed and len(numeric) > 2 and all(numeric[1:]) and _is_binary(frame.iloc[:, 1:]):
            raise DataError(_LOST_IDS.format("frame = frame.set_index(frame.columns[0])"))
        return False
    has_column_ids = frame.columns.dtype.kind in "iu" and not _has_bare_edge_columns(frame)
    if has_row_ids or has_column_ids or _is_binary(frame):
        return True
    if frame.shape[1] > 3:
        raise DataError(
            "This DataFrame of numbers could be an edge table or a matrix. Name a table's ends 'source' and 'target', "
            "or name a matrix's index with frame.rename_axis('id')."
        )
    return False


def _is_binary(frame: pd.DataFrame) -> bool:
    """Zeros and ones are a matrix's entries, since as ids they would name only two nodes."""
    return all(np.isin(np.nan_to_num(as_numbers(column)), (0, 1)).all() for _, column in frame.items())


def _read_list(rows: list[Any], weight: Hashable | None, nodes: GivenNodes, bipartite: bool) -> Rows:
    is_grid = rows and all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows)
    if is_grid and all(isinstance(cell, Real | None) for row in rows for cell in row):
        is_square = len(rows) == len(rows[0])
        if is_square or (bipartite and is_biadjacency(pd.DataFrame(rows, dtype=np.float64))):
            read = _read_matrix(np.array(rows, dtype=np.float64), weight, nodes, bipartite)
            note = f"Read the {'square ' if is_square else ''}list of lists as a matrix. Give edges as tuples."
            return replace(read, notes=(note,))
    if rows and all(isinstance(row, tuple | list) and len(row) == 3 and isinstance(row[2], dict) for row in rows):
        ends = _read_table(table_of_tuples([row[:2] for row in rows]), DEFAULT_WEIGHT, bipartite)
        return _with_edge_data(ends, [row[2] for row in rows], weight)
    return _read_table(table_of_tuples(rows), weight, bipartite)


def _read_graph(graph: "nx.Graph", weight: Hashable | None, bipartite: bool) -> Rows:
    nodes = node_table(list(graph), "the graph").index
    attributes = pd.DataFrame([data for _, data in graph.nodes(data=True)], index=range(len(nodes))).set_axis(nodes)
    edges = list(graph.edges(data=True))
    positions = {node: position for position, node in enumerate(graph)}
    ends = np.array([positions[end] for edge in edges for end in edge[:2]], dtype=np.int64).reshape(-1, 2)
    rows = Rows(attributes, ends, np.ones(len(ends)), "directed" if graph.is_directed() else "undirected")
    rows = _with_edge_data(rows, [edge[2] for edge in edges], weight)
    if bipartite or ATTRIBUTE not in attributes:
        return rows
    note = f"Read as one mode, although the nodes have the attribute {ATTRIBUTE!r}. For two, pass bipartite=True."
    return replace(rows, notes=(*rows.notes, note))


def _with_edge_data(rows: Rows, records: Sequence[Mapping[Hashable, Any]], weight: Hashable | None) -> Rows:
    """Take the weights from networkx's dicts of edge attributes."""
    examples = {key: value for record in records for key, value in record.items() if value is not None}
    name = _weight_name(weight, dict.fromkeys(key for record in records for key in record), "edge attribute")
    rows = replace(rows, columns={key: isinstance(value, Real) for key, value in examples.items()})
    notes = _unused_notes(rows.columns, name, "edge attribute")
    if name is None:
        return replace(rows, notes=notes)
    if (lacking := sum(name not in record for record in records)) and weight is not None:
        notes += (f"Gave weight 1 to {counted(lacking, 'edge')} without the attribute {name!r}.",)
    values = pd.Series([record.get(name, 1) for record in records], dtype=object)
    return replace(rows, weights=as_numbers(values), notes=notes, quote=lambda row: f"its {name!r} is {values[row]!r}")


def _read_frame(frame: pd.DataFrame, weight: Hashable | None) -> Rows:
    # Two or three edges in an unlabelled DataFrame have an index that equals the columns by accident.
    if frame.empty or (_has_bare_edge_columns(frame) and np.isinf(as_numbers(frame[0])).any()):
        return _read_table(frame, weight)
    if frame.index.equals(frame.columns):
        return _read_labelled_matrix(frame, weight)
    # Compared as text, because a CSV's header makes strings of integer ids.
    names = pd.Index([str(name) for name in frame.columns])
    if len(frame) == len(names) and names.is_unique and set(names) == set(map(str, frame.index)):
        return _read_labelled_matrix(frame.iloc[:, names.get_indexer(list(map(str, frame.index)))], weight)
    if _is_ragged_matrix(frame):
        raise DataError(
            "This DataFrame looks like a matrix, but its index and columns hold different ids. Make it square with "
            "frame.reindex(index=ids, columns=ids, fill_value=0), or name an edge table's ends 'source' and 'target'. "
            + _IF_TWO_MODES
        )
    if _is_matrix_without_index(frame):
        raise DataError(_LOST_IDS.format("frame.index = frame.columns"))
    return _read_table(frame, weight)


def _read_two_mode_frame(frame: pd.DataFrame, weight: Hashable | None) -> Rows:
    if not is_biadjacency(frame, weight):
        return _read_table(frame, weight, bipartite=True)
    sides = node_table(frame.index, "the matrix's index"), node_table(frame.columns, "the matrix's columns")
    rows = _read_matrix(_sparse_values(frame), weight, dict(zip(ROLES, sides, strict=True)), bipartite=True)
    note = "Read the DataFrame as a matrix of sources by targets. Name an edge table's ends 'source' and 'target'."
    return replace(
        rows, notes=(note,), quote=lambda row: f"the matrix holds {frame.iat[*rows.ends[row] - (0, len(frame))]!s}"
    )


def _has_bare_edge_columns(frame: pd.DataFrame) -> bool:
    return list(frame.columns) in ([0, 1], [0, 1, 2])


def _is_ragged_matrix(frame: pd.DataFrame) -> bool:
    """Recognise a cross-tabulation, whose first two columns would make a nonsensical edge table."""
    if find_name("source", frame.columns) is not None or _has_bare_edge_columns(frame):
        return False
    return all(dtype.kind in "biuf" for dtype in frame.dtypes) and not set(frame.columns).isdisjoint(frame.index)


def _is_matrix_without_index(frame: pd.DataFrame) -> bool:
    """Recognise a matrix whose ids were saved as its first column, or not at all."""
    if find_name("source", frame.columns) is not None or frame.shape[1] <= 3:
        return False
    if frame.shape[1] == len(frame) + 1:
        return set(map(str, frame.iloc[:, 0])) == set(map(str, frame.columns[1:]))
    return frame.shape[1] == len(frame) and all(dtype.kind in "biuf" for dtype in frame.dtypes)


def _read_table(table: pd.DataFrame, weight: Hashable | None, bipartite: bool = False) -> Rows:
    limits.TIES.check(len(table), "The edge table has")
    name = _weight_name(weight, table.columns, "column")
    ends = end_columns(table, name)
    if name in ends:
        raise DataError(f"The column {name!r} holds an end of each edge, so it cannot be the weight too.")
    kept = without_empty_rows(table, ends, "the edge table")
    try:
        nodes, pairs, n_sources = _number_nodes(kept[ends[0]], kept[ends[1]], bipartite)
    except TypeError as error:
        raise DataError(
            f"The ids in columns {listed(ends)} must be hashable ({error}). Give each pair a row, as `explode` does."
        ) from None

    columns = {key: holds_numbers(column) for key, column in table.items() if key not in ends}
    notes = _unused_notes(columns, name, "column")
    if find_name("source", ends) is None:
        notes += (f"Took the columns {ends[0]!r} and {ends[1]!r} as source and target.",)
    if len(kept) < len(table):
        notes += (f"Set aside {counted(len(table) - len(kept), 'empty row')}.",)

    def quote(row: int) -> str:
        cell = kept[name].iloc[[row]]
        return f"row {listed(cell.index.tolist())} of column {name!r} holds {listed(cell.tolist())}"

    weights = np.ones(len(kept)) if name is None else as_numbers(kept[name])
    return Rows(pd.DataFrame(index=nodes), pairs, weights, "table", notes, quote, n_sources, columns=columns)


def _number_nodes(first: pd.Series, second: pd.Series, bipartite: bool) -> tuple[pd.Index, np.ndarray, int | None]:
    """Give the nodes in order of first appearance, each row's positions, and the size of the first mode."""
    if not bipartite:
        nodes, ends = _number(first, second)
        return nodes, ends, None
    (sources, rows), (targets, columns) = _number(first), _number(second)
    return label_nodes(sources, targets), np.hstack([rows, columns + len(sources)]), len(sources)


def _number(*columns: pd.Series) -> tuple[pd.Index, np.ndarray]:
    """Number ids row by row, with no conversion to a common type."""
    if all(column.dtype.kind == "i" for column in columns):
        codes, ids = pd.factorize(np.column_stack([column.to_numpy(np.int64) for column in columns]).ravel())
        return as_index(ids), codes.reshape(-1, len(columns))
    cells = list(chain.from_iterable(zip(*(column.tolist() for column in columns), strict=True)))
    positions = {node: position for position, node in enumerate(dict.fromkeys(cells))}
    return as_index(positions), locate(cells, positions, "is not a node").reshape(-1, len(columns))


def _weight_name(weight: Hashable | None, names: Iterable[Hashable], kind: str) -> Hashable | None:
    # A binary network still needs the weights, to tell ties from zeros and from unobserved pairs.
    name = find_name(DEFAULT_WEIGHT if weight is None else weight, names)
    if name is None and weight not in (DEFAULT_WEIGHT, None):
        raise DataError(f"There is no {kind} {weight!r} among [{listed(names, 20)}]. Name one, or pass weight=None.")
    return name


def _unused_notes(columns: dict[Hashable, bool], weight: Hashable | None, kind: str) -> tuple[str, ...]:
    names = [name for name, is_numeric in columns.items() if is_numeric and name != weight]
    if not names:
        return ()
    plural = "s" if len(names) > 1 else ""
    return (f"Did not use the numeric {kind}{plural} {listed(names)}. For weights, pass weight={names[0]!r}.",)


def _sparse_values(frame: pd.DataFrame) -> sparse.sparray:
    # Column by column, so that a sparse DataFrame stays sparse.
    return sparse.hstack([sparse.csc_array(as_numbers(column)[:, None]) for _, column in frame.items()])


def _read_labelled_matrix(frame: pd.DataFrame, weight: Hashable | None) -> Rows:
    rows = _read_matrix(_sparse_values(frame), weight, node_table(frame.index, "the matrix's index"))
    notes = ("Read the DataFrame as a matrix, because its index and its columns hold the same ids.",)
    return replace(rows, notes=notes, quote=lambda row: f"the matrix holds {frame.iat[*rows.ends[row]]!s}")


def _read_matrix(matrix: Any, weight: Hashable | None, nodes: GivenNodes, bipartite: bool = False) -> Rows:
    refuse_named_weight(weight, "a matrix")
    limits.NODES.check(max(matrix.shape), "The matrix has")
    if not sparse.issparse(matrix):
        limits.DENSE_CELLS.check(matrix.size, "The matrix has")
    limits.TIES.check(matrix.nnz if sparse.issparse(matrix) else int(np.count_nonzero(matrix)), "The matrix has")
    ids = name_sides(matrix.shape, nodes) if bipartite else _name_rows(matrix.shape, nodes)
    entries = sparse.coo_array(matrix if sparse.issparse(matrix) else _as_floats(matrix))
    if entries.dtype.kind == "c":
        raise DataError("The matrix holds complex numbers. Give real weights.")
    stored = entries.data != 0
    ends = np.column_stack(entries.coords).astype(np.int64)[stored]
    rows = Rows(pd.DataFrame(index=ids), ends, entries.data[stored].astype(np.float64), "matrix")
    n_rows = int(matrix.shape[0])
    return replace(rows, ends=ends + np.array([0, n_rows]), n_sources=n_rows) if bipartite else rows


def _name_rows(shape: tuple[int, ...], nodes: GivenNodes) -> pd.Index:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise DataError(
            f"A matrix must be square, but this one has shape {tuple(shape)}. "
            f"{_IF_TWO_MODES} If its rows are edges, pass pd.DataFrame(array)."
        )
    if not isinstance(nodes, pd.DataFrame):
        return as_index(range(shape[0]))
    if len(nodes) != shape[0]:
        raise DataError(
            f"The matrix has {shape[0]:,} rows but `nodes` has {len(nodes):,}. Give one id per row, in order."
        )
    return nodes.index


def _as_floats(matrix: Any) -> np.ndarray:
    values = np.asarray(matrix)
    if values.dtype.kind not in "biuf":
        numbers = as_numbers(pd.Series(values.ravel())).reshape(values.shape)
        for row, column in np.argwhere(np.isinf(numbers) & ~np.ma.getmaskarray(matrix))[:1]:
            raise DataError(
                f"Row {row}, column {column} of the matrix holds {values.item(row, column)!r}. Give finite real "
                "numbers. If the rows are edges, pass pd.DataFrame(array, columns=['source', 'target', ...])."
            )
        values = numbers
    if np.ma.is_masked(matrix):
        return np.where(matrix.mask, np.nan, values)
    return values.astype(np.float32) if values.dtype == np.float16 else values  # scipy.sparse has no half precision
