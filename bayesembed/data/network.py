"""The network container."""

import copy
import os
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError
from bayesembed.data.foreign import as_pandas
from bayesembed.data.frames import decode_columns, encode_columns
from bayesembed.data.ids import as_index, decode_ids, encode_ids, lookalike_notes
from bayesembed.data.modes import ATTRIBUTE, in_two_modes
from bayesembed.data.network_files import pairs_table, read_with_nodes
from bayesembed.data.pair_attributes import (
    matrix_as_rows,
    pair_attributes_in,
    read_pair_attribute,
    with_pair_attributes,
)
from bayesembed.data.roles import Roles, within_a_mode
from bayesembed.data.rows import Layout, Rows
from bayesembed.data.sources import DEFAULT_WEIGHT, read_missing, refuse_named_weight
from bayesembed.data.ties import Ties, settle, tidy
from bayesembed.data.wording import counted
from bayesembed.deferred import nx

if TYPE_CHECKING:
    import xarray as xr

_UNSEEN = "is not a {} of this network"


class Network:
    """A network, read and checked once. Its `notes` say what was set aside, merged or inferred.

    Parameters
    ----------
    source
        A networkx graph, an edge table (a DataFrame, or a list of 2- or 3-tuples), a dense or sparse matrix,
        another Network, or the path of a table or of a GraphML, GML, GEXF, Pajek or Matrix Market file. A table's
        ends are `source` and `target`, or else its first two columns. A DataFrame whose index equals its columns is
        a matrix.
    directed
        None follows a graph's type or a matrix's symmetry. A table is directed if it lists some pairs both ways,
        unless it mirrors every pair with equal weights. False adds the two directions of each pair, unless the whole
        source is mirrored. True gives an undirected graph's edges both directions.
    weight
        The column or edge attribute of weights. Without one each row weighs 1. Repeats add, 0 means no tie, and NaN
        means that the pair was not observed. None makes the network binary.
    nodes
        Every id, in order, or a table of attributes indexed by id. It adds isolates, and names a bare matrix's rows.
        A bipartite network also takes `{"source": ..., "target": ...}`, with ids or a table for either mode or both.
        A table may be a file, whose column of ids is the one that holds the source's.
    missing
        A two-column table, its file, or a list of unobserved pairs. Whatever the source stores there is discarded.
    bipartite
        Whether there are two modes, with ties only between them: a table's two ends, a matrix's rows and columns, or
        the values of a graph's node attribute `bipartite`. If the modes share an id, every node is labelled
        `("source", id)` or `("target", id)`. A bipartite Network given as the source stays bipartite, and so does a
        file that states two modes.
    pair_attributes
        Covariates of pairs, by name. Each is anything that `source` may be, and is matched to the nodes by id, or by
        order if it is a matrix without labels. Pairs that it does not list have 0.
    part
        The name of a sheet in a workbook, or of a network in a Pajek project, where the file has several.
    """

    nodes: pd.Index
    attributes: pd.DataFrame
    """Node attributes, indexed like `nodes`."""
    n_sources: int
    """The size of a bipartite network's first mode, which comes first in `nodes`. Otherwise 0."""
    directed: bool
    pairs: np.ndarray
    """The node positions of each tie, shape (ties, 2): sorted, unique, and source < target when undirected."""
    weights: np.ndarray
    """The weight of each tie, never zero."""
    missing: np.ndarray
    """The unobserved pairs, laid out like `pairs` and disjoint from them."""
    pair_attributes: dict[str, sparse.csr_array]
    """Covariates of pairs, each nodes by nodes: symmetric if undirected, but with sources in rows if bipartite."""
    notes: tuple[str, ...]

    def __init__(
        self,
        source: Any,
        *,
        directed: bool | None = None,
        weight: Hashable | None = DEFAULT_WEIGHT,
        nodes: Iterable[Hashable] | pd.DataFrame | Mapping[str, Any] | os.PathLike | None = None,
        missing: Iterable[tuple[Hashable, Hashable]] | pd.DataFrame | str | os.PathLike | None = None,
        bipartite: bool = False,
        pair_attributes: Mapping[str, Any] | None = None,
        part: str | None = None,
    ) -> None:
        if not isinstance(directed, bool | np.bool_ | None):
            raise DataError(f"`directed` must be True, False or None, not {directed!r}.")
        if isinstance(weight, bool) or not isinstance(weight, Hashable):
            raise DataError(f"`weight` must name a column or be None, not be of type {type(weight).__name__}.")
        if not isinstance(bipartite, bool | np.bool_):
            raise DataError(f"`bipartite` must be True or False, not {bipartite!r}.")
        if part is not None and not isinstance(source, str | os.PathLike):
            raise DataError("`part` names a sheet or a network in a file, but the source is no path. Leave it out.")
        source = as_pandas(source)
        bipartite = bipartite or (isinstance(source, Network) and source.bipartite)
        rows, given = read_with_nodes(
            source._as_rows(weight) if isinstance(source, Network) else source, weight, nodes, bipartite, part
        )
        bipartite = bipartite or bool(rows.n_sources)
        if bipartite and directed:
            raise DataError("A bipartite network has no direction beyond its two modes. Leave out directed=True.")
        if bipartite:
            rows, directed = in_two_modes(rows, given), False
        elif isinstance(given, dict):
            raise DataError("`nodes` is given mode by mode, but the network has one mode. Pass bipartite=True.")
        elif given is not None:
            rows = rows.over(given)
        if len(rows.attributes) < 2:
            raise DataError(
                f"A network needs at least 2 nodes, but this one has {len(rows.attributes)}. "
                "Check that the source is not empty, and name nodes without ties in `nodes`."
            )
        self._set_nodes(rows.attributes, rows.n_sources or 0)
        unobserved = read_missing(pairs_table(missing, self._roles), self._roles)
        self._set_ties(settle(rows, unobserved, directed=directed, binary=weight is None))
        self._set_pair_attributes(source, {} if pair_attributes is None else pair_attributes)
        modes = (self.sources, self.targets) if bipartite else (self.nodes,)
        alike = tuple(note for ids in modes for note in lookalike_notes(ids, "nodes"))
        # A Network given as the source brings its notes, some of which were just written again.
        self.notes = tuple(dict.fromkeys(self.notes + alike))

    @property
    def bipartite(self) -> bool:
        return self.n_sources > 0

    @property
    def sources(self) -> pd.Index:
        """The user's ids for the first mode. In a one-mode network, every node."""
        return self._roles.sources

    @property
    def targets(self) -> pd.Index:
        """The user's ids for the second mode, from position `n_sources` on. In a one-mode network, every node."""
        return self._roles.targets

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    @property
    def n_ties(self) -> int:
        return len(self.pairs)

    @property
    def n_observed(self) -> int:
        """The number of pairs that could hold a tie, less the missing ones."""
        if self.bipartite:
            return self.n_sources * len(self.targets) - len(self.missing)
        return self.n_nodes * (self.n_nodes - 1) // (1 if self.directed else 2) - len(self.missing)

    @property
    def weighted(self) -> bool:
        """Whether some weight differs from 1."""
        return bool((self.weights != 1).any())

    @property
    def edges(self) -> pd.DataFrame:
        """The ties as a table: `source` and `target` in the user's ids, and `weight`."""
        ends = self.sources[self.pairs[:, 0]], self.targets[self.pairs[:, 1] - self.n_sources]
        source, target = (pd.Series(ids, dtype=ids.dtype) for ids in ends)
        return pd.DataFrame({"source": source, "target": target, "weight": self.weights.copy()})

    def locate(self, ids: Iterable[Hashable], role: str | None = None) -> np.ndarray:
        """Find the position of each id. Integers are ids, never positions, and an unseen id raises DataError.

        Where two modes share ids, `role` says whether plain ones are of the "source" or the "target" mode.
        """
        return self._roles.locate(ids, role, _UNSEEN)

    def locate_pairs(self, sources: Iterable[Hashable], targets: Iterable[Hashable]) -> np.ndarray:
        """Find the positions of pairs of ids, shape (rows, 2).

        A bipartite network gives the first mode first, and refuses a pair within a mode. Any other keeps the order.
        """
        return self._roles.locate_pairs(sources, targets, _UNSEEN)

    def adjacency(self) -> sparse.csr_array:
        """Build the matrix of weights, symmetric if undirected. Missing pairs hold zero."""
        matrix = sparse.csr_array((self.weights, tuple(self.pairs.T)), shape=(self.n_nodes, self.n_nodes), copy=True)
        return matrix if self.directed else matrix + matrix.T

    def to_networkx(self) -> "nx.Graph":
        """Build a graph with the node attributes and weights. Missing pairs are left out, like pairs with no tie."""
        graph = nx.DiGraph() if self.directed else nx.Graph()
        ids = self.nodes.tolist()
        graph.add_nodes_from((node, {}) for node in ids)
        for name, column in self.attributes.items():
            for node, value, known in zip(ids, column.tolist(), column.notna(), strict=True):
                if known:
                    graph.nodes[node][name] = value
        if self.bipartite:
            nx.set_node_attributes(graph, {node: int(at >= self.n_sources) for at, node in enumerate(ids)}, ATTRIBUTE)
        ties = zip(self.pairs.tolist(), self.weights.tolist(), strict=True)
        graph.add_weighted_edges_from((ids[source], ids[target], weight) for (source, target), weight in ties)
        return graph

    def with_ties(self, pairs: ArrayLike, weights: ArrayLike) -> Self:
        """Give the same nodes, attributes, modes, direction and missing pairs new ties, as positions in any order.

        Repeats add. Zeros, self-loops, ties within a mode and ties on missing pairs are dropped.
        """
        pairs, weights = np.array(pairs, dtype=np.int64).reshape(-1, 2), np.array(weights, dtype=np.float64)
        if weights.shape != (len(pairs),) or not np.isfinite(weights).all():
            raise DataError(f"Give one finite weight for each of the {counted(len(pairs), 'pair')}.")
        if len(pairs) and not 0 <= pairs.min() <= pairs.max() < self.n_nodes:
            raise DataError(f"Pairs must be node positions from 0 to {self.n_nodes - 1}. `locate` finds them from ids.")
        if self.bipartite:
            weights[within_a_mode(pairs, self.n_sources)] = 0
        other = copy.copy(self)
        other._set_ties(tidy(pairs, weights, self.missing, self.n_nodes, self.directed))
        return other

    def with_missing(self, pairs: np.ndarray) -> Self:
        """Treat these pairs of positions as unobserved too. Undirected ones have the lower position first."""
        other, missing = copy.copy(self), np.unique(np.concatenate([self.missing, pairs]), axis=0)
        other._set_ties(tidy(self.pairs.copy(), self.weights.copy(), missing, self.n_nodes, self.directed))
        return other

    def to_dataset(self) -> "xr.Dataset":
        """Lay out everything in types that netCDF can hold."""
        import xarray as xr

        dataset = xr.Dataset(
            {
                "pairs": (("tie", "end"), self.pairs),
                "weights": ("tie", self.weights),
                "missing": (("missing_pair", "end"), self.missing),
            },
            attrs={
                "directed": int(self.directed),
                "n_sources": self.n_sources,
                "nodes": encode_ids(self.nodes),
                "attributes": encode_columns(self.attributes),
                "notes": typed_json.dumps(self.notes),
            },
        )
        return with_pair_attributes(dataset, self.pair_attributes)

    @classmethod
    def from_dataset(cls, dataset: "xr.Dataset") -> Self:
        """Rebuild the network that `to_dataset` laid out."""
        attrs = dataset.attrs
        pairs, missing = (np.array(dataset[name], dtype=np.int64) for name in ("pairs", "missing"))
        weights = np.array(dataset["weights"], dtype=np.float64)
        network = cls.__new__(cls)
        attributes = decode_columns(attrs["attributes"], as_index(decode_ids(attrs["nodes"])))
        network._set_nodes(attributes, int(attrs.get("n_sources", 0)))  # older files have no modes
        network._set_ties(Ties(bool(attrs["directed"]), pairs, weights, missing, typed_json.loads(attrs["notes"])))
        network.pair_attributes = pair_attributes_in(dataset, network.n_nodes)
        return network

    def describe(self) -> str:
        """Say in one sentence what was read."""
        weights = f"weights from {self.weights.min():g} to {self.weights.max():g}" if self.weighted else "binary"
        kind, nodes = "A directed" if self.directed else "An undirected", counted(self.n_nodes, "node")
        if self.bipartite:
            kind, nodes = "A bipartite", f"{counted(self.n_sources, 'source')}, {counted(len(self.targets), 'target')}"
        parts = [f"{nodes} and {counted(self.n_ties, 'tie')} ({weights})"]
        if (components := connected_components(self.adjacency(), directed=False, return_labels=False)) > 1:
            parts.append(f"in {counted(components, 'component')}")
        isolates = np.count_nonzero(np.bincount(self.pairs.ravel(), minlength=self.n_nodes) == 0)
        extras = {"isolate": int(isolates), "missing pair": len(self.missing)}
        if any(extras.values()):
            parts.append("with " + " and ".join(counted(count, noun) for noun, count in extras.items() if count))
        return f"{kind} network of {', '.join(parts)}."

    def __repr__(self) -> str:
        return "\n- ".join([self.describe(), *self.notes])

    def _set_nodes(self, attributes: pd.DataFrame, n_sources: int) -> None:
        self.nodes, self.attributes, self.n_sources = attributes.index, attributes, n_sources
        self._roles = Roles(self.nodes, n_sources)

    def _set_ties(self, ties: Ties) -> None:
        self.directed, self.notes = bool(ties.directed), ties.notes
        self.pairs, self.weights, self.missing = ties.pairs, ties.weights, ties.missing
        for array in (self.pairs, self.weights, self.missing):
            array.flags.writeable = False

    def _set_pair_attributes(self, source: Any, given: Mapping[str, Any]) -> None:
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise DataError("`pair_attributes` must be a dict of sources by name, such as {'distance': table}.")
        inherited = source.pair_attributes if isinstance(source, Network) else {}
        sources = {name: matrix_as_rows(matrix, source._roles, source.directed) for name, matrix in inherited.items()}
        self.pair_attributes = {}
        for name, values in {**sources, **given}.items():
            values = values._as_rows(DEFAULT_WEIGHT) if isinstance(values, Network) else as_pandas(values)
            self.pair_attributes[name], notes = read_pair_attribute(name, values, self._roles, self.directed)
            self.notes += tuple(notes)

    def _as_rows(self, weight: Hashable | None) -> Rows:
        refuse_named_weight(weight, "a Network")
        ends = np.concatenate([self.pairs, self.missing])
        weights = np.concatenate([self.weights, np.full(len(self.missing), np.nan)])
        layout: Layout = "directed" if self.directed else "undirected"
        return Rows(self.attributes.copy(), ends, weights, layout, self.notes, n_sources=self.n_sources or None)
