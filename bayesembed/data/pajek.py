"""Read a Pajek network or project.

networkx's reader fails at two modes and at lists, merges vertices of one label, and misreads arcs beside edges.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesembed.data import limits
from bayesembed.data.errors import DataError
from bayesembed.data.files import read_text
from bayesembed.data.rows import Layout
from bayesembed.data.wording import counted, listed
from bayesembed.data.written_numbers import is_number, value

_HEADING = re.compile(r"^[ \t]*\*([a-z]+)(.*)\n?", re.MULTILINE | re.IGNORECASE)
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|\S+')
_TIES = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
_OBJECTS = ("network", "partition", "vector", "permutation", "cluster", "hierarchy")
_SHAPES = ("ellipse", "box", "diamond", "triangle", "cross", "empty", "house", "man", "woman")
_MOST_LAYERS = 50


class Pajek(NamedTuple):
    vertices: pd.DataFrame  # indexed by number, from 1
    ties: pd.DataFrame  # source, target and weight, then the weights of each relation and at each time
    layout: Layout
    n_sources: int
    notes: tuple[str, ...]


class _Section(NamedTuple):
    kind: str
    title: str
    body: str

    def lines(self) -> Iterator[list[str]]:
        for line in self.body.split("\n"):
            tokens = _TOKEN.findall(line) if '"' in line or "[" in line else line.split()
            if tokens and not tokens[0].startswith("%"):
                yield tokens


def read_pajek(path: Path, part: str | None) -> Pajek:
    objects = _objects(read_text(path))
    sections = _chosen([each for each in objects if each[0].kind == "network"], part, path)
    try:
        vertices, n_sources = _vertices(sections, path)
        for head, *rest in objects:
            if head.kind in ("partition", "vector"):
                numbers = [float(line[0]) for section in rest for line in section.lines()]
                if len(numbers) == len(vertices):
                    vertices[head.title or head.kind] = np.array(numbers, int if head.kind == "partition" else float)
        ties, layout, notes = _ties([each for each in sections if each.kind in _TIES], len(vertices), n_sources)
    except DataError:
        raise
    except (ValueError, OverflowError) as error:
        raise DataError(f"Cannot read {path.name!r} as a Pajek network: {error}.") from None
    return Pajek(vertices, ties, layout, n_sources, notes)


def _objects(text: str) -> list[list[_Section]]:
    """Group the sections into networks, partitions and the like, each with its heading first."""
    parts = _HEADING.split(text)[1:]
    objects: list[list[_Section]] = []
    for kind, title, body in zip(parts[0::3], parts[1::3], parts[2::3], strict=True):
        section = _Section(kind.lower(), title.strip(), body)
        if section.kind in _OBJECTS:
            objects.append([])
        elif not objects or (section.kind == "vertices" and any(each.kind == "vertices" for each in objects[-1])):
            objects.append([_Section("network", str(len(objects) + 1), "")])
        objects[-1].append(section)
    return objects


def _chosen(networks: list[list[_Section]], part: str | None, path: Path) -> list[_Section]:
    names = [network[0].title.strip('"') for network in networks]
    chosen = [network for name, network in zip(names, networks, strict=True) if part in (None, name)]
    if len(chosen) != 1:
        remedy = f"Choose one, as in Network(path, part={names[0]!r})." if names else "Check the file."
        raise DataError(f"{path.name!r} holds {counted(len(names), 'network')}: [{listed(names, 20)}]. {remedy}")
    return chosen[0]


def _vertices(sections: list[_Section], path: Path) -> tuple[pd.DataFrame, int]:
    section = next((each for each in sections if each.kind == "vertices"), None)
    if section is None or not (sizes := re.match(r"(\d+)(?:\s+(\d+))?", section.title)):
        raise ValueError("it needs a line such as '*Vertices 10'")
    n, n_sources = int(sizes[1]), int(sizes[2] or 0)
    limits.NODES.check(n, f"{path.name!r} claims")
    if n_sources >= n > 0:
        raise ValueError(f"'*Vertices {section.title}' leaves no vertex for the second mode")
    records = {}
    for number, *tokens in section.lines():
        if not number.isdecimal() or not 1 <= int(number) <= n or int(number) in records:
            raise ValueError(f"the vertex {number!r} repeats, or is not a number from 1 to {n}")
        records[int(number)] = _vertex(tokens)
    return pd.DataFrame(list(records.values()), index=list(records)).reindex(range(1, n + 1)), n_sources


def _vertex(tokens: list[str]) -> dict[str, Any]:
    """A label, coordinates, a shape, times, and pairs of a name and a value."""
    record: dict[str, Any] = {"label": tokens[0].strip('"').strip()} if tokens else {}
    if tokens[1:] and tokens[-1].startswith("["):
        record["times"] = tokens[-1]
    rest = [token.strip('"') for token in tokens[1:] if not token.startswith("[")]
    for axis in "xyz":
        if rest and is_number(rest[0]):
            record[axis] = value(rest.pop(0))
    if rest and rest[0] in _SHAPES:
        record["shape"] = rest.pop(0)
    return dict(zip(rest[0::2], rest[1::2], strict=False)) | record


def _ties(sections: list[_Section], n: int, n_sources: int) -> tuple[pd.DataFrame, Layout, tuple[str, ...]]:
    columns = ["source", "target", "weight", "times"]
    tables = [pd.DataFrame(_listed_ties(section, n, n_sources), columns=columns) for section in sections]
    filled = [(section, table) for section, table in zip(sections, tables, strict=True) if len(table)]
    kinds = {section.kind.removesuffix("list") for section, _ in filled}
    layout: Layout = (
        "undirected" if n_sources or kinds <= {"edges"} else "matrix" if kinds == {"matrix"} else "directed"
    )
    notes, parts = [], []
    for section, table in filled:
        if layout == "directed" and section.kind.startswith("edges"):
            mirror = table[table["source"] != table["target"]].rename(columns={"source": "target", "target": "source"})
            table = pd.concat([table, mirror])
            notes.append("Gave each edge both directions, because the file also has arcs.")
        parts.append(table.assign(relation=re.sub(r'^:\s*(\d+\s+(?="))?', "", section.title).strip('"')))
    if not parts:
        return pd.DataFrame(columns=columns[:3]), layout, ()
    ties = pd.concat(parts, ignore_index=True)
    ends = ties[["source", "target"]].to_numpy()
    for outside in ends[(ends < 1) | (ends > n)][:1]:
        raise ValueError(f"a tie names the vertex {outside}, but the vertices are numbered from 1 to {n}")
    relations, times = ties.pop("relation"), ties.pop("times")
    layers = {"relations": {name: relations == name for name in relations.unique() if name}, "times": _moments(times)}
    for noun, masks in layers.items():
        if len(masks) > 1:
            remedy = f" To read one, pass weight={next(iter(masks))!r}." if len(masks) <= _MOST_LAYERS else ""
            notes.append(f"Added up the ties of all {noun}.{remedy}")
            ties = ties.assign(**{name: ties["weight"] * mask for name, mask in masks.items() if remedy})
    return ties, layout, tuple(dict.fromkeys(notes))


def _listed_ties(section: _Section, n: int, n_sources: int) -> list[tuple[int, int, float, str]]:
    if section.kind == "matrix":
        values = np.array([token for line in section.lines() for token in line], dtype=np.float64)
        shape = (n_sources or n, n - n_sources)
        if values.size != shape[0] * shape[1]:
            raise ValueError(f"its matrix has {values.size:,} entries, not {shape[0]:,} by {shape[1]:,}")
        matrix = values.reshape(shape)
        return [(row + 1, column + 1 + n_sources, matrix[row, column], "") for row, column in np.argwhere(matrix)]
    if section.kind.endswith("list"):
        return [(int(first), int(other), 1.0, "") for first, *others in section.lines() for other in others]
    ties = []
    for tokens in section.lines():
        if len(tokens) < 2 or not (tokens[0].isdecimal() and tokens[1].isdecimal()):
            raise ValueError(f"the line {' '.join(tokens)!r} does not start with the numbers of two vertices")
        has_weight = len(tokens) > 2 and not tokens[2][0].isalpha() and tokens[2][0] != "["
        weight = float(value(tokens[2])) if has_weight else 1.0
        ties.append((int(tokens[0]), int(tokens[1]), weight, tokens[-1] if tokens[-1][0] == "[" else ""))
    return ties


def _moments(stamps: pd.Series) -> dict[str, pd.Series]:
    """Mark the ties that hold at each time. A stamp is like [2-4], [2,3] or [1-*], and none means always."""
    spans = {
        stamp: [
            (int(first), np.inf if last == "*" else int(last or first))
            for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+|\*))?", stamp)
        ]
        for stamp in stamps.unique()
    }
    named = [int(time) for each in spans.values() for span in each for time in span if time != np.inf]

    def holding(time: int) -> list[str]:
        return [stamp for stamp, each in spans.items() if not each or any(low <= time <= high for low, high in each)]

    times = range(min(named), max(named) + 1)[: _MOST_LAYERS + 1] if named else ()
    return {f"time {time}": stamps.isin(holding(time)) for time in times}
