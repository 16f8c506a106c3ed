"""Read a table of edges, or a matrix, from delimited text or a workbook."""

import ast
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bayesembed.data import limits, sheets
from bayesembed.data.errors import DataError
from bayesembed.data.files import read_text
from bayesembed.data.ids import as_index
from bayesembed.data.listings import Listing, bare_name, read_listing, with_header
from bayesembed.data.roles import ROLES
from bayesembed.data.sources import DEFAULT_WEIGHT
from bayesembed.data.tables import end_columns, find_name, plain_name
from bayesembed.data.wording import listed
from bayesembed.data.written_ids import doubtful_id_notes, typed_ids
from bayesembed.data.written_numbers import converted, is_number, is_text, value

KnownIds = tuple[list[Any], list[Any]]
"""The ids that the sources and the targets may be. Ids in a file take the types that they have here."""

_ENDS = {
    "source": ("target", "destination", "cible"),
    "from": ("to",),
    "src": ("dst", "dest", "tgt", "trg"),
    "sender": ("receiver", "recipient"),
    "origin": ("destination", "dest"),
    "ego": ("alter",),
    "von": ("nach", "zu", "an"),
    "quelle": ("ziel",),
    "origen": ("destino",),
}
_DIRECTION = re.compile(
    r"^\W*(?:(?P<no>undirected|sym|directed\W+(?:false|no|0))|directed|asym)\b"
    r"|\b(?:(?P<un>un)|(?<!non-)(?<!not a ))directed (?:\w+ )?(?:graph|network)",
    re.IGNORECASE,
)
_WITH_DICT = re.compile(r"(\S+)[ \t]+(\S+)[ \t]+(\{.*\})\s*")
_EARLIEST_STAMP = 3e8  # seconds from 1970 to 1980


class Edges(NamedTuple):
    source: Any  # a table of edges, or a matrix with labels or without
    notes: tuple[str, ...] = ()
    directed: bool | None = None  # as the file has it
    bipartite: bool = False
    n_nodes: int | None = None  # numbered from 1, as a first line of sizes has it


def read_edges(path: Path, weight: Hashable | None, known: KnownIds, bipartite: bool, part: str | None) -> Edges:
    if not sheets.is_workbook(path) and (table := _written_by_networkx(path)) is not None:
        return _with_typed_ends(Edges(table, bipartite=bipartite), list(ROLES), known)
    listing = read_listing(path, names_ends, part)
    bipartite = bipartite or any(re.match(r"% bip\b", comment) for comment in listing.comments[:1])  # KONECT's mark
    texts = {str(node) for ids in known for node in ids}
    listing, n_nodes = _without_sizes(listing)
    listing = _with_matrix_header(listing) or _settled(with_header(listing, 2, names_ends, texts), path)
    table, notes = listing.table(), listing.notes

    if (matrix := _as_matrix(table, listing, bipartite, known)) is not None:
        return Edges(matrix.source, notes + matrix.notes, bipartite=bipartite)
    edges = Edges(table, notes, _stated_direction(table, listing.comments), bipartite, n_nodes)
    edges = _named(edges, listing.mark, weight) if listing.header is None else _without_row_labels(edges)
    weighed = find_name(DEFAULT_WEIGHT if weight is None else weight, edges.source.columns)
    ends = _end_names(list(edges.source.columns)) or end_columns(edges.source, weighed)
    edges = _with_typed_ends(edges, ends, known)
    return _with_numbers(edges, weighed, listing.mark)


def names_ends(row: list[str]) -> bool:
    return bool(_end_names(row))


def _end_names(names: list[Any]) -> list[Any]:
    """The two columns, such as "from_id" and "to_id", whose names say that they are the ends."""
    if set(ROLES) <= set(map(plain_name, names)):
        return [next(name for name in names if plain_name(name) == role) for role in ROLES]
    stems = {re.sub(r"(node)?(id|name|label)?$", "", bare_name(name)): name for name in reversed(names)}
    pairs = ((first, second) for first, seconds in _ENDS.items() for second in seconds)
    return next(([stems[first], stems[second]] for first, second in pairs if first in stems and second in stems), [])


def _stated_direction(table: pd.DataFrame, comments: tuple[str, ...]) -> bool | None:
    """What Gephi's column `Type` says, or else a comment."""
    kinds = [set(map(plain_name, cells.unique())) for name, cells in table.items() if plain_name(name) == "type"]
    if kinds in ([{"directed"}], [{"undirected"}]):
        return kinds == [{"directed"}]
    said = next(filter(None, map(_DIRECTION.search, comments)), None)
    return None if said is None else not (said["no"] or said["un"])


def _written_by_networkx(path: Path) -> pd.DataFrame | None:
    """Read the lines `a b {'weight': 2}` of `write_edgelist`."""
    text = read_text(path)
    top = [line for line in sheets.top_lines(text) if line.strip() and not line.startswith("# ")]
    if not top or not top[0].rstrip().endswith("}") or not re.search(r"\s\{['}]", top[0]):
        return None
    records = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.startswith("# "):
            try:
                source, target, data = _WITH_DICT.fullmatch(line).groups()  # type: ignore[union-attr]
                data = ast.literal_eval(re.sub(r"np\.\w+(?=\()", "", data))
                records[number] = {**data, "source": source, "target": target}
            except (AttributeError, ValueError, SyntaxError, TypeError):
                raise DataError(
                    f"Line {number} of {path.name!r} is not two ids and a dict of attributes. "
                    "If ids hold spaces, save the graph as GraphML."
                ) from None
    table = pd.DataFrame(list(records.values()), index=list(records))
    return table.fillna({DEFAULT_WEIGHT: 1})


def _without_sizes(listing: Listing) -> tuple[Listing, int | None]:
    """Take off a first line that counts the nodes and the weighted edges below it."""
    first, *others = sheets.top_rows(listing.cells)
    if listing.mark != " " or len(first) != 3 or not others or is_number(first[2]) or not first[0].isdecimal():
        return listing, None
    if first[1] != str(len(listing.cells) - 1) or not all(is_number(row[2]) for row in others):
        return listing, None
    limits.NODES.check(int(first[0]), "The first line counts")
    note = "Read the first line as the numbers of nodes and edges."
    return replace(listing, cells=listing.cells.iloc[1:], notes=(*listing.notes, note)), int(first[0])


def _with_matrix_header(listing: Listing) -> Listing | None:
    """Find a row that names the rows below it. Its names may be numbers, and R leaves out the corner."""
    cells, n = listing.cells, listing.cells.shape[1] - 1
    if n < 2 or not 0 <= (at := len(cells) - n - 1) < sheets.TOP:
        return None
    row = [cell.strip() for cell in cells.iloc[at]]
    blank = row.index("") if "" in row else 0
    names = row[:blank] + row[blank + 1 :]
    for place in dict.fromkeys((0, blank)):
        labels = cells.iloc[at + 1 :, place].str.strip().tolist()
        spelled = {plain_name(label): label for label in labels} | {label: label for label in labels}
        header = [spelled.get(name, spelled.get(plain_name(name))) for name in names]
        others = [each for each in range(n + 1) if each != place]
        has_numbers = 2 * sum(map(is_text, cells.iloc[at + 1 :, others[0]])) < n
        if has_numbers and set(header) == set(labels) and not is_number(row[blank]):
            listing = replace(listing, cells=cells.iloc[:, [place, *others]]).starting(at, is_header=True)
            return replace(listing, header=["", *map(str, header)])
    return None


def _settled(listing: Listing, path: Path) -> Listing:
    """Decide on a first row that could be a header. By custom, only a bare list of edges has none."""
    if not listing.is_unsure or listing.cells.shape[1] < 2:
        return listing
    first = listed(listing.cells.iloc[0, :2])
    if sheets.is_table(path):
        raise DataError(
            f"Cannot tell whether {first}, in row {listing.cells.index[0]} of {path.name!r}, name the columns or are "
            "an edge, since neither occurs again. Start the table with the header 'source,target'."
        )
    note = f"Read the first row, {first}, as an edge. If it is a header, name the ends 'source' and 'target'."
    return replace(listing, notes=(*listing.notes, note))


def _as_matrix(table: pd.DataFrame, listing: Listing, bipartite: bool, known: KnownIds) -> Edges | None:
    if table.empty or (listing.header and names_ends(listing.header)):
        return None
    rest = table.iloc[:20, 1:].to_numpy().ravel()
    if not len(rest) or 2 * sum(map(is_text, rest)) > len(rest) or all(map(is_text, table.iloc[:20, 1])):
        return None
    is_binary = len(rest) > len(table.head(20)) and {cell.strip() for cell in rest} <= {"0", "1", "0.0", "1.0", ""}
    first = table.iloc[:, 0].str.strip()
    if listing.header is None:
        is_matrix = not any(map(is_text, first.head(20))) and _is_bare_matrix(table, is_binary)
        if not is_matrix:
            return None
        values, notes = converted(table, listing.mark)
        return Edges(values.to_numpy(), (*notes, "Read the file as a matrix without labels."))

    is_wide = table.shape[1] > 3 and find_name(DEFAULT_WEIGHT, table.columns) is None
    if table.columns[0] == "" and table.shape[1] == 2:
        raise DataError("The first row has nothing in its first column. Fill it in or drop the row.")
    is_square = set(first) == set(table.columns[1:])
    if table.columns[0] == "" and (is_square or is_binary or not _are_row_numbers(first, bipartite)):
        if not (is_square or bipartite):
            odd = sorted(set(first).symmetric_difference(table.columns[1:]))
            raise DataError(
                f"The file looks like a matrix, but only its rows or its columns have {listed(odd)}. Make it square, "
                "pass bipartite=True for two kinds of node, or name an edge table's ends 'source' and 'target'."
            )
        labels, cells = first.tolist(), table.iloc[:, 1:]
    elif (is_wide or _has_zero_diagonal(table)) and len(table) == table.shape[1] and not any(map(is_text, first)):
        labels, cells = table.columns.tolist(), table  # the rows' labels were not saved
    elif bipartite and first.is_unique and (is_binary or (is_wide and all(map(is_text, first)))):
        labels, cells = first.tolist(), table.iloc[:, 1:]
    else:
        return None
    values, notes = converted(cells, listing.mark)
    index, columns = (as_index(typed_ids(ids, each)) for ids, each in zip((labels, [*cells]), known, strict=True))
    return Edges(values.set_axis(index.rename("id")).set_axis(columns, axis=1), notes)


def _is_bare_matrix(table: pd.DataFrame, is_binary: bool) -> bool:
    """Up to four columns may be two ends, a weight and a time."""
    n, width = table.shape
    if width > 4 or (is_binary and set(table.iloc[:, 0].head(20)) <= {"0", "1"}):
        return is_binary or n == width or (table.head(20) == "0").to_numpy().mean() > 1 / 3
    return _has_zero_diagonal(table)


def _has_zero_diagonal(table: pd.DataFrame) -> bool:
    return len(table) == table.shape[1] > 2 and all(value(cell) == 0 for cell in table.to_numpy().diagonal())


def _are_row_numbers(labels: pd.Series, bipartite: bool) -> bool:
    """Recognise what pandas and R save beside a table. Two modes may have numbers as ids, so theirs must count."""
    counts = (list(map(str, range(start, start + len(labels)))) for start in (0, 1))
    return labels.tolist() in counts if bipartite else bool(labels.str.isdecimal().all())


def _without_row_labels(edges: Edges) -> Edges:
    table = edges.source
    return edges._replace(source=table.iloc[:, 1:]) if table.columns[0] == "" and table.shape[1] > 2 else edges


def _named(edges: Edges, mark: str, weight: Hashable | None) -> Edges:
    """Name the columns of a list without a header. Those after the weight keep their numbers."""
    table = edges.source.rename(columns=dict(enumerate(ROLES)))
    third = [cell for cell in table[2].head(sheets.TOP) if is_number(cell)] if 2 in table else []
    note = "Found no header, and took the first two columns as source and target"
    if third and weight in (DEFAULT_WEIGHT, None) and not all(_is_time_stamp(cell) for cell in third):
        table = table.rename(columns={2: DEFAULT_WEIGHT})
        note += ", and the third as the weight"
        if mark == " ":  # here a cell cannot be left empty, only left out
            table[DEFAULT_WEIGHT] = table[DEFAULT_WEIGHT].mask(table[DEFAULT_WEIGHT] == "", "1")
    return edges._replace(source=table, notes=(*edges.notes, f"{note}."))


def _is_time_stamp(cell: str) -> bool:
    return cell.isdecimal() and int(cell) > _EARLIEST_STAMP


def _with_typed_ends(edges: Edges, ends: list[Any], known: KnownIds) -> Edges:
    """Call the ends `source` and `target`. The ids of a mode are integers if all of them are."""
    table, notes = edges.source.copy(deep=False), edges.notes
    ends = [find_name(name, table.columns) for name in ends]
    for names, ids in zip(([end] for end in ends) if edges.bipartite else [ends], known, strict=False):
        codes, cells = pd.factorize(table[names].to_numpy().ravel())
        written = [cell.strip() for cell in cells]
        filled = [text for text in written if text]
        typed = iter(typed_ids(filled, ids))
        values = as_index(next(typed) if text else None for text in written).to_numpy()
        for name, column in zip(names, values[codes].reshape(len(table), len(names)).T, strict=True):
            table[name] = pd.Series(column, table.index, dtype=column.dtype)
        notes += doubtful_id_notes(filled, names[0])
    if list(map(plain_name, ends)) != list(ROLES):
        notes += (f"Took the columns {ends[0]!r} and {ends[1]!r} as source and target.",)
    return edges._replace(source=table.rename(columns=dict(zip(ends, ROLES, strict=True))), notes=notes)


def _with_numbers(edges: Edges, weighed: Hashable | None, mark: str) -> Edges:
    table, notes = edges.source, edges.notes
    for at, name in enumerate(table.columns):
        if name in ROLES or not (name == weighed or any(map(is_number, table.iloc[: sheets.TOP, at]))):
            continue
        # A column that is not the weight may go unused, so its doubtful numbers stay text.
        with suppress(*[DataError] * (name != weighed)):
            values, remarks = converted(table.iloc[:, [at]], mark)
            table.isetitem(at, values.iloc[:, 0])
            notes += remarks
    return edges._replace(notes=notes)
