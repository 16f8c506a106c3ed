"""Turn a network's file into rows, whatever its format, and match the ids in its several files."""

import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesembed.data import graph_files, sheets
from bayesembed.data.edge_files import KnownIds, read_edges
from bayesembed.data.errors import DataError
from bayesembed.data.files import existing, first_bytes, suffix_of
from bayesembed.data.foreign import as_pandas
from bayesembed.data.ids import as_index
from bayesembed.data.modes import GivenNodes, read_nodes
from bayesembed.data.node_files import indexed_nodes, lacks_index
from bayesembed.data.pajek import read_pajek
from bayesembed.data.roles import ROLES, Roles, across_modes, label_nodes, plain_ids
from bayesembed.data.rows import Rows
from bayesembed.data.sources import DEFAULT_WEIGHT, is_bare_matrix, read_rows
from bayesembed.data.written_ids import typed_ids
from bayesembed.deferred import nx

_STARTS = {
    "xml": rb"(?:\xff\xfe|\xfe\xff\0)?\s*<\0?(?:\?|!|graphml|gexf)",
    "mtx": rb"\s*%%?MatrixMarket",
    "pajek": rb"(?:\s*+[%#].*+)*+\s*+\*(?:vertices|network)\b",
    "gml": rb"(?:\s*+(?:#|creator\b|version\b|comment\b).*+)*+\s*+graph\s*\[",
}
_SUFFIXES = {".graphml": "xml", ".gexf": "xml", ".mtx": "mtx", ".paj": "pajek", ".gml": "gml"}
_OTHER_FORMATS = re.compile(r"\.(jsonl?|np[yz]|mat|pkl|g?pickle|dot|gv|dl|gdf|adjlist|feather|arrow|rd[as]|rdata|html)")


def read_source(
    source: Any, weight: Hashable | None, nodes: GivenNodes, bipartite: bool, part: str | None = None
) -> Rows:
    """Do as `read_rows`, also for a path. A file that states two modes gives rows with `n_sources`."""
    if isinstance(source, Rows):
        return source
    if not isinstance(source, str | os.PathLike):
        return read_rows(source, weight, nodes, bipartite)
    path = existing(source, "Give the path of a graph file or of a table of edges.")
    known, form = _known_ids(nodes), format_of(path)
    if part is not None and form not in ("pajek", "workbook"):
        raise DataError(f"`part` names a sheet or a Pajek network, but {path.name!r} has neither. Leave it out.")
    match form:
        case "parquet":
            return read_rows(sheets.read_parquet(path), weight, nodes, bipartite)
        case "mtx":
            return _numbered_matrix(graph_files.read_matrix_market(path), weight, nodes, bipartite)
        case "pajek":
            return _pajek_rows(path, weight, known, part)
        case "xml" | "gml":
            graph = graph_files.read_gml(path) if form == "gml" else graph_files.read_xml_graph(path)
            return _graph_rows(graph, weight, [*known[0], *known[1]], bipartite, by_label=form == "gml")
    edges = read_edges(path, weight, known, bipartite, part)
    rows = read_rows(edges.source, weight, nodes, edges.bipartite)
    if edges.n_nodes and nodes is None and not edges.bipartite:
        numbers = range(1, edges.n_nodes + 1)
        rows = rows.over(pd.DataFrame(index=numbers)) if rows.attributes.index.isin(numbers).all() else rows
    return replace(rows, notes=edges.notes + rows.notes, said_directed=edges.directed)


def read_with_nodes(
    source: Any, weight: Hashable | None, nodes: Any, bipartite: bool, part: str | None
) -> tuple[Rows, GivenNodes]:
    """Read a source and its `nodes`. Where either is a file, its ids take the types that they have in the other."""
    by_role = isinstance(nodes, Mapping)
    if not any(map(lacks_index, nodes.values() if by_role else [nodes])):
        given = read_nodes(nodes, bipartite or (by_role and isinstance(source, str | os.PathLike)))
        return read_source(source, weight, given, bipartite, part), given
    rows = read_source(source, weight, None, bipartite, part)
    is_text = isinstance(source, str | os.PathLike) and not sheets.is_parquet(Path(source))
    own = [node for ids in plain_ids(rows.attributes.index, rows.n_sources or 0) for node in ids.tolist()]
    read = {
        role: indexed_nodes(each, own, keep_types=not (is_text or is_bare_matrix(source)))
        for role, each in (nodes.items() if by_role else [(None, nodes)])
    }
    tables = {role: table for role, (table, _) in read.items()}
    given = read_nodes(tables if by_role else tables[None], bipartite or bool(rows.n_sources))
    if rows.layout == "matrix" or (is_text and not set(own) <= {node for ids in _known_ids(given) for node in ids}):
        rows = read_source(source, weight, given, bipartite, part)
    return replace(rows, notes=rows.notes + tuple(note for _, notes in read.values() for note in notes)), given


def pairs_table(source: Any, roles: Roles) -> Any:
    """Load a table of pairs of known nodes. Anything but a path or a foreign frame is returned as it is."""
    if not isinstance(source, str | os.PathLike):
        return as_pandas(source)
    path = existing(source, "Give a list of pairs, a two-column table, or the path of one.")
    if sheets.is_parquet(path):
        return sheets.read_parquet(path)
    known = roles.sources.tolist(), roles.targets.tolist()
    return read_edges(path, DEFAULT_WEIGHT, known, bool(roles.n_sources), None).source


def format_of(path: Path) -> str:
    """Go by how a file starts, since names such as .net, .xml and .txt serve for several formats."""
    if sheets.is_parquet(path) or sheets.is_workbook(path):
        return "parquet" if sheets.is_parquet(path) else "workbook"
    if _OTHER_FORMATS.fullmatch(suffix := suffix_of(path)):
        raise DataError(f"Cannot read {suffix} files. Load {path.name!r} with its own library, and pass the result.")
    start = first_bytes(path).removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")
    found = (form for form, pattern in _STARTS.items() if re.match(pattern, start, re.IGNORECASE))
    return next(found, _SUFFIXES.get(suffix, "text"))


def _known_ids(nodes: GivenNodes) -> KnownIds:
    if isinstance(nodes, pd.DataFrame):
        return nodes.index.tolist(), nodes.index.tolist()
    ids = {role: table.index.tolist() for role, table in (nodes or {}).items()}
    return ids.get("source", []), ids.get("target", [])


def _numbered_matrix(matrix: Any, weight: Hashable | None, nodes: GivenNodes, bipartite: bool) -> Rows:
    """The rows have the file's numbers as ids, unless `nodes` gives others in order."""
    numbers = [pd.DataFrame(index=range(1, size + 1)) for size in matrix.shape]
    if bipartite and not isinstance(nodes, pd.DataFrame):
        given = nodes or {}
        nodes = {role: _naming(given.get(role), own) for role, own in zip(ROLES, numbers, strict=True)}
    elif not bipartite:
        nodes = _naming(nodes, numbers[0])
    return read_rows(matrix, weight, nodes, bipartite)


def _naming(given: Any, numbers: pd.DataFrame) -> pd.DataFrame:
    return numbers if given is None or numbers.index.isin(given.index).all() else given


def _graph_rows(graph: "nx.Graph", weight: Hashable | None, known: list[Any], bipartite: bool, by_label: bool) -> Rows:
    rows = read_rows(graph, weight, None, bipartite)
    attributes = rows.attributes.dropna(axis=1, how="all")
    ids, notes = _ids(attributes, known, by_label)
    return replace(rows, attributes=attributes.set_axis(ids), notes=rows.notes + notes)


def _pajek_rows(path: Path, weight: Hashable | None, known: KnownIds, part: str | None) -> Rows:
    vertices, ties, layout, n_sources, notes = read_pajek(path, part)
    rows = read_rows(ties, weight, None, False).over(vertices)
    modes = (vertices.iloc[:n_sources], vertices.iloc[n_sources:]) if n_sources else (vertices,)
    named = [_ids(mode, each, by_label=True) for mode, each in zip(modes, known, strict=False)]
    ids = label_nodes(named[0][0], named[1][0]) if n_sources else named[0][0]
    notes += tuple(note for _, remarks in named for note in remarks)
    notes += ("Read as bipartite, because the file's header counts two modes.",) * bool(n_sources)
    ends = across_modes(rows.ends, ids, n_sources)
    attributes = rows.attributes.set_axis(ids)
    return replace(rows, attributes=attributes, ends=ends, layout=layout, notes=notes, n_sources=n_sources or None)


def _ids(attributes: pd.DataFrame, known: list[Any], by_label: bool) -> tuple[pd.Index, tuple[str, ...]]:
    """Name nodes by their labels if each has its own, unless the known ids are the file's numbers."""
    own = _typed([str(node) for node in attributes.index.tolist()], known)
    if not by_label or "label" not in attributes:
        return own, ()
    labels = _typed([str(label).strip() for label in attributes["label"].tolist()], known)
    if attributes["label"].hasnans or not labels.is_unique:
        return own, ("Named the nodes by their numbers in the file, because some labels repeat or are absent.",)
    return own if set(own) <= set(known) and not set(labels) <= set(known) else labels, ()


def _typed(written: list[str], known: list[Any]) -> pd.Index:
    ids = as_index(typed_ids(written, known))
    return ids if ids.is_unique else as_index(written)  # "7" and "7.0" are two nodes here
