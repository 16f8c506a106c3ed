"""The network container."""

import copy
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError
from bayesembed.data.frames import decode_columns, encode_columns
from bayesembed.data.ids import as_index, decode_ids, encode_ids, locate, lookalike_notes, positions_by_id
from bayesembed.data.rows import Rows, node_table
from bayesembed.data.sources import DEFAULT_WEIGHT, read_missing, read_rows, refuse_named_weight
from bayesembed.data.ties import Ties, settle, tidy
from bayesembed.data.wording import counted

if TYPE_CHECKING:
    import xarray as xr


class Network:
    """A network, read and checked once. Its `notes` say what was set aside, merged or inferred.

    Parameters
    ----------
    source
        A networkx graph, an edge table (a DataFrame, or a list of 2- or 3-tuples), a dense or sparse square matrix,
        or another Network. A table's ends are `source` and `target`, or else its first two columns. A DataFrame
        whose index equals its columns is a matrix.
    directed
        None follows a graph's type or a matrix's symmetry. A table is directed if it lists some pairs both ways,
        unless it mirrors every pair with equal weights. False adds the two directions of each pair, unless the whole
        source is mirrored. True gives an undirected graph's edges both directions.
    weight
        The column or edge attribute of weights. Without one each row weighs 1. Repeats add, 0 means no tie, and NaN
        means that the pair was not observed. None makes the network binary.
    nodes
        Every id, in order, or a table of attributes indexed by id. It adds isolates, and names a bare matrix's rows.
    missing
        A two-column table, or a list, of unobserved pairs. Whatever the source stores there is discarded.
    """

    nodes: pd.Index
    attributes: pd.DataFrame
    """Node attributes, indexed like `nodes`."""
    directed: bool
    pairs: np.ndarray
    """The node positions of each tie, shape (ties, 2): sorted, unique, and source < target when undirected."""
    weights: np.ndarray
    """The weight of each tie, never zero."""
    missing: np.ndarray
    """The unobserved pairs, laid out like `pairs` and disjoint from them."""
    notes: tuple[str, ...]

    def __init__(
        self,
        source: Any,
        *,
        directed: bool | None = None,
        weight: Hashable | None = DEFAULT_WEIGHT,
        nodes: Iterable[Hashable] | pd.DataFrame | None = None,
        missing: Iterable[tuple[Hashable, Hashable]] | pd.DataFrame | None = None,
    ) -> None:
        if not isinstance(directed, bool | np.bool_ | None):
            raise DataError(f"`directed` must be True, False or None, not {directed!r}.")
        if isinstance(weight, bool) or not isinstance(weight, Hashable):
            raise DataError(f"`weight` must name a column or be None, not be of type {type(weight).__name__}.")
        table = None if nodes is None else node_table(nodes)
        rows = source._as_rows(weight) if isinstance(source, Network) else read_rows(source, weight, table)
        if table is not None:
            rows = rows.over(table)
        if len(rows.attributes) < 2:
            raise DataError(
                f"A network needs at least 2 nodes, but this one has {len(rows.attributes)}. "
                "Check that the source is not empty, and name nodes without ties in `nodes`."
            )
        self._set_nodes(rows.attributes)
        self._set_ties(settle(rows, read_missing(missing, self.nodes), directed=directed, binary=weight is None))
        # A Network given as the source brings its notes, some of which were just written again.
        self.notes = tuple(dict.fromkeys(self.notes + lookalike_notes(self.nodes, "nodes")))

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    @property
    def n_ties(self) -> int:
        return len(self.pairs)

    @property
    def n_observed(self) -> int:
        """The number of pairs that could hold a tie, less the missing ones."""
        return self.n_nodes * (self.n_nodes - 1) // (1 if self.directed else 2) - len(self.missing)

    @property
    def weighted(self) -> bool:
        """Whether some weight differs from 1."""
        return bool((self.weights != 1).any())

    @property
    def edges(self) -> pd.DataFrame:
        """The ties as a table: `source` and `target` in the user's ids, and `weight`."""
        source, target = (pd.Series(self.nodes[end], dtype=self.nodes.dtype) for end in self.pairs.T)
        return pd.DataFrame({"source": source, "target": target, "weight": self.weights.copy()})

    def locate(self, ids: Iterable[Hashable]) -> np.ndarray:
        """Find the position of each id. Integers are ids, never positions, and an unseen id raises DataError."""
        return locate(ids, self._positions, "is not a node of this network")

    def adjacency(self) -> sparse.csr_array:
        """Build the matrix of weights, symmetric if undirected. Missing pairs hold zero."""
        matrix = sparse.csr_array((self.weights, tuple(self.pairs.T)), shape=(self.n_nodes, self.n_nodes), copy=True)
        return matrix if self.directed else matrix + matrix.T

    def to_networkx(self) -> nx.Graph:
        """Build a graph with the node attributes and weights. Missing pairs are left out, like pairs with no tie."""
        graph = nx.DiGraph() if self.directed else nx.Graph()
        ids = self.nodes.tolist()
        graph.add_nodes_from((node, {}) for node in ids)
        for name, column in self.attributes.items():
            for node, value, known in zip(ids, column.tolist(), column.notna(), strict=True):
                if known:
                    graph.nodes[node][name] = value
        ties = zip(self.pairs.tolist(), self.weights.tolist(), strict=True)
        graph.add_weighted_edges_from((ids[source], ids[target], weight) for (source, target), weight in ties)
        return graph

    def with_ties(self, pairs: ArrayLike, weights: ArrayLike) -> Self:
        """Give the same nodes, attributes, direction and missing pairs new ties, as node positions in any order.

        Repeats add. Zeros, self-loops and ties on missing pairs are dropped.
        """
        pairs, weights = np.array(pairs, dtype=np.int64).reshape(-1, 2), np.array(weights, dtype=np.float64)
        if weights.shape != (len(pairs),) or not np.isfinite(weights).all():
            raise DataError(f"Give one finite weight for each of the {counted(len(pairs), 'pair')}.")
        if len(pairs) and not 0 <= pairs.min() <= pairs.max() < self.n_nodes:
            raise DataError(f"Pairs must be node positions from 0 to {self.n_nodes - 1}. `locate` finds them from ids.")
        other = copy.copy(self)
        other._set_ties(tidy(pairs, weights, self.missing, self.n_nodes, self.directed))
        return other

    def to_dataset(self) -> "xr.Dataset":
        """Lay out everything in types that netCDF can hold."""
        import xarray as xr

        return xr.Dataset(
            {
                "pairs": (("tie", "end"), self.pairs),
                "weights": ("tie", self.weights),
                "missing": (("missing_pair", "end"), self.missing),
            },
            attrs={
                "directed": int(self.directed),
                "nodes": encode_ids(self.nodes),
                "attributes": encode_columns(self.attributes),
                "notes": typed_json.dumps(self.notes),
            },
        )

    @classmethod
    def from_dataset(cls, dataset: "xr.Dataset") -> Self:
        """Rebuild the network that `to_dataset` laid out."""
        attrs = dataset.attrs
        pairs, missing = (np.array(dataset[name], dtype=np.int64) for name in ("pairs", "missing"))
        weights = np.array(dataset["weights"], dtype=np.float64)
        network = cls.__new__(cls)
        network._set_nodes(decode_columns(attrs["attributes"], as_index(decode_ids(attrs["nodes"]))))
        network._set_ties(Ties(bool(attrs["directed"]), pairs, weights, missing, typed_json.loads(attrs["notes"])))
        return network

    def describe(self) -> str:
        """Say in one sentence what was read."""
        weights = f"weights from {self.weights.min():g} to {self.weights.max():g}" if self.weighted else "binary"
        parts = [f"{counted(self.n_nodes, 'node')} and {counted(self.n_ties, 'tie')} ({weights})"]
        if (components := connected_components(self.adjacency(), directed=False, return_labels=False)) > 1:
            parts.append(f"in {counted(components, 'component')}")
        isolates = np.count_nonzero(np.bincount(self.pairs.ravel(), minlength=self.n_nodes) == 0)
        extras = {"isolate": int(isolates), "missing pair": len(self.missing)}
        if any(extras.values()):
            parts.append("with " + " and ".join(counted(count, noun) for noun, count in extras.items() if count))
        return f"{'A directed' if self.directed else 'An undirected'} network of {', '.join(parts)}."

    def __repr__(self) -> str:
        return "\n- ".join([self.describe(), *self.notes])

    def _set_nodes(self, attributes: pd.DataFrame) -> None:
        self.nodes, self.attributes = attributes.index, attributes
        self._positions = positions_by_id(self.nodes)

    def _set_ties(self, ties: Ties) -> None:
        self.directed, self.notes = bool(ties.directed), ties.notes
        self.pairs, self.weights, self.missing = ties.pairs, ties.weights, ties.missing
        for array in (self.pairs, self.weights, self.missing):
            array.flags.writeable = False

    def _as_rows(self, weight: Hashable | None) -> Rows:
        refuse_named_weight(weight, "a Network")
        ends = np.concatenate([self.pairs, self.missing])
        weights = np.concatenate([self.weights, np.full(len(self.missing), np.nan)])
        return Rows(self.attributes.copy(), ends, weights, "directed" if self.directed else "undirected", self.notes)
