"""Read GraphML, GEXF and GML through networkx, and Matrix Market through SciPy."""

import io
import re
from pathlib import Path
from typing import Any
from xml.parsers import expat

from scipy.io import mminfo, mmread

from bayesembed.data import limits
from bayesembed.data.files import explained, read_bytes, read_text
from bayesembed.deferred import nx

# What else networkx raises at a malformed file.
_FAULTS = (expat.ExpatError, LookupError, TypeError, AttributeError, RecursionError)
_GML_TO_MEND = re.compile(r'"[^"]*"|#.*|(?P<graph>\bgraph\s*\[)|(?<![\w.])(?P<digits>\d+)(?=[eE][-+]?\d+\s)')


def read_xml_graph(path: Path) -> "nx.Graph":
    data = read_bytes(path, limits.MARKUP_BYTES)
    with explained(path, nx.NetworkXException, *_FAULTS):
        if _checked_root(data) == "gexf":
            graph = nx.read_gexf(io.BytesIO(data))
        else:
            graph = nx.read_graphml(io.BytesIO(data), force_multigraph=True)
    # networkx reads the default values of attributes, but does not apply them.
    for kind, items in (("node", graph.nodes(data=True)), ("edge", graph.edges(data=True))):
        if defaults := graph.graph.get(f"{kind}_default"):
            for *_, attributes in items:
                attributes.update(defaults | attributes)
    return graph


def read_gml(path: Path) -> "nx.Graph":
    """The nodes are the file's numbers, since its labels may repeat."""

    def mended(found: re.Match) -> str:
        # networkx refuses repeated edges outside a multigraph, and reads 1e-05 as 1.
        return found[0] + (" multigraph 1 " if found["graph"] else ".0" if found["digits"] else "")

    text = _GML_TO_MEND.sub(mended, read_text(path, limits.MARKUP_BYTES))
    with explained(path, nx.NetworkXException, *_FAULTS):
        return nx.parse_gml(text, label=None)


def read_matrix_market(path: Path) -> Any:
    data = re.sub(rb"\A\s*%?%MatrixMarket", b"%%MatrixMarket", read_text(path).encode(), flags=re.IGNORECASE)
    with explained(path, OverflowError):
        n_rows, n_columns, n_entries, *_ = mminfo(io.BytesIO(data))
        limits.NODES.check(max(n_rows, n_columns), f"{path.name!r} claims")
        limits.TIES.check(n_entries, f"{path.name!r} claims")
        if found := re.search(rb"^[^%\n]*,.*", data, re.MULTILINE):  # SciPy would read 2,5 as 2
            raise ValueError(f"the line {found[0].decode()!r} has a comma. Write decimals with a point")
        return mmread(io.BytesIO(data), spmatrix=False)


def _checked_root(data: bytes) -> str:
    """Name the root element. Entities are refused, since they can expand without bound or name other files."""
    parser, open_tags, outer_tags = expat.ParserCreate(), [], []

    def refuse(*_: object) -> None:
        raise ValueError("it declares XML entities, which a graph does not need. Remove its DOCTYPE")

    def enter(tag: str, _: object) -> None:
        open_tags.append(tag)
        if len(open_tags) <= 2:
            outer_tags.append(tag.rpartition(":")[2])

    parser.EntityDeclHandler, parser.StartElementHandler = refuse, enter
    parser.EndElementHandler = lambda _: open_tags.pop()
    parser.Parse(data, True)
    if outer_tags[0] not in ("graphml", "gexf"):
        raise ValueError(f"it is XML of the kind <{outer_tags[0]}>, not GraphML or GEXF")
    if (count := outer_tags.count("graph")) != 1:
        raise ValueError(f"it holds {count} graphs. Save one to a file of its own")
    return outer_tags[0]
