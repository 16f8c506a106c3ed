"""Reads newcomers and their ties, and joins them to a network."""

import os
from collections.abc import Container, Hashable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.data.errors import DataError
from bayesembed.data.foreign import as_pandas
from bayesembed.data.ids import as_index, locate, positions_by_id
from bayesembed.data.modes import ATTRIBUTE, UNKNOWN, GivenNodes, in_two_modes
from bayesembed.data.network import Network
from bayesembed.data.network_files import pairs_table, read_source, read_with_nodes
from bayesembed.data.pair_attributes import read_pair_attribute
from bayesembed.data.roles import ROLES, Roles, label_nodes, plain_ids
from bayesembed.data.rows import Rows, joined
from bayesembed.data.sources import DEFAULT_WEIGHT, read_missing
from bayesembed.data.ties import Ties, settle
from bayesembed.data.tokens import fold
from bayesembed.data.wording import counted, listed
from bayesembed.models.networks.queries import Pairs

MOST_NEWCOMERS, MOST_NEW_PAIRS = 1000, 10_000_000
_MOST_HINTS, _RESEMBLANCE = 3, 0.8


def join_newcomers(
    network: Network,
    ties: Any,
    *,
    nodes: Any,
    weight: Hashable | None,
    missing: Any,
    only_listed: bool,
    pair_attributes: Mapping[str, Any],
    earlier: int,
) -> Network:
    """The network with the newcomers in it. `earlier` counts those that it already holds."""
    rows, given = _read(ties, weight, nodes, network)
    tables, rows = _over_all_nodes(rows, given, network)
    roles = Roles(rows.attributes.index, rows.n_sources or 0)
    is_new = mark_newcomers(network, len(roles.nodes), roles.n_sources)
    moved = np.flatnonzero(~is_new)
    _require_few(int(is_new.sum()), earlier, network.n_nodes - earlier)

    read = settle(
        rows, read_missing(pairs_table(missing, roles), roles), directed=network.directed, binary=weight is None
    )
    notes = [*read.notes, *_repeated_ties(read, network, is_new, roles), *_hints(read.pairs, is_new, roles.nodes)]
    unobserved = read.missing[is_new[read.missing].any(axis=1)]
    if only_listed:
        unobserved = np.vstack([unobserved, _unlisted(rows, is_new, network.directed)])
    kept = is_new[read.pairs].any(axis=1)
    pairs = np.vstack([moved[network.pairs], read.pairs[kept], moved[network.missing], unobserved])
    weights = np.r_[network.weights, read.weights[kept]]
    weights = np.pad(weights, (0, len(pairs) - len(weights)), constant_values=np.nan)
    matrix = sparse.csr_array((weights, tuple(pairs.T)), shape=(len(is_new),) * 2)

    if network.bipartite:
        by_role = dict(zip(ROLES, tables, strict=True))
        grown = Network(matrix[: roles.n_sources, roles.n_sources :], nodes=by_role, bipartite=True)
    else:
        grown = Network(matrix, nodes=tables[0], directed=network.directed)
    grown.pair_attributes = _pair_attributes(network, pair_attributes, roles, is_new, notes)
    grown.notes = tuple(dict.fromkeys([*network.notes, *notes]))
    return grown


def mark_newcomers(old: Network, n_nodes: int, n_sources: int) -> NDArray[np.bool_]:
    """In a network of this size that has grown from the old one. Newcomers are at the end of each mode."""
    places = np.arange(n_nodes)
    return np.where(places < n_sources, places >= old.n_sources, places - n_sources >= old.n_nodes - old.n_sources)


def _read(ties: Any, weight: Hashable | None, nodes: Any, network: Network) -> tuple[Rows, GivenNodes]:
    if isinstance(ties, Network):
        if ties.directed != network.directed:
            raise DataError(f"These ties differ in direction from the fit's. Pass directed={network.directed}.")
        ties = ties._as_rows(weight)
    rows, given = read_with_nodes(as_pandas(ties), weight, nodes, network.bipartite, None)
    if isinstance(ties, str | os.PathLike) and rows.layout == "table":  # its ids take the types of the fit's
        known = {}
        for role, ids in zip(ROLES, (network.sources, network.targets), strict=True):
            named = given.get(role) if isinstance(given, Mapping) else given
            known[role] = pd.DataFrame(index=as_index([*ids, *([] if named is None else named.index)]))
        rows = read_source(ties, weight, known, network.bipartite)
    if not network.bipartite and (rows.n_sources or isinstance(given, Mapping)):
        raise DataError("The newcomers have two modes, but the fitted network has one. Give a table of ties.")
    if not network.bipartite or rows.n_sources is not None:
        return rows, given
    # A graph lists both modes together. Those of its new nodes follow from their ties, unless they are stated.
    modes = dict(_stated_modes(rows.attributes))
    if isinstance(given, Mapping):
        modes |= {node: ROLES.index(role) for role, table in given.items() for node in table.index.tolist()}
    modes |= {node: int(at >= network.n_sources) for node, at in positions_by_id(network.nodes).items()}
    column = [modes.get(node, np.nan) for node in rows.attributes.index.tolist()]
    rows = in_two_modes(replace(rows, attributes=rows.attributes.assign(**{ATTRIBUTE: column})), None)
    return replace(rows, attributes=rows.attributes.drop(columns=ATTRIBUTE)), given


def _stated_modes(table: pd.DataFrame) -> dict[Hashable, int]:
    stated = zip(table.index.tolist(), table[ATTRIBUTE].tolist(), strict=True) if ATTRIBUTE in table else ()
    return {node: int(mode) for node, mode in stated if pd.notna(mode) and mode in (0, 1)}


def _over_all_nodes(rows: Rows, given: GivenNodes, network: Network) -> tuple[list[pd.DataFrame], Rows]:
    """Each mode's attributes with its newcomers last, and the rows in those positions."""
    olds = _by_mode(network.attributes, network.n_sources, network)
    owns = _by_mode(rows.attributes, rows.n_sources, network)
    if network.bipartite and isinstance(given, pd.DataFrame):
        given = _share_out(given, olds, owns)
    tables: list[pd.DataFrame] = []
    moves = []
    for mode, (old, own) in enumerate(zip(olds, owns, strict=True)):
        known = positions_by_id(old.index)
        new = _without(own[~own.index.duplicated()], known)
        if given is None:
            _refuse_doubtful(new.index, old.index, network)
        else:
            named = given.get(ROLES[mode], old.iloc[:0, :0]) if isinstance(given, Mapping) else given
            problem, remedy = "is neither in the fit nor in `nodes`", "`nodes` must name every newcomer."
            if not set(new.index.tolist()) <= set(named.index.tolist()):
                locate(new.index, known | positions_by_id(named.index), problem, remedy)
            new = joined(new, _without(named, known))[0]
        table = _stacked(old, new)
        moves.append(locate(own.index, positions_by_id(table.index), "is not a node") + sum(map(len, tables)))
        tables.append(table)
    ids = label_nodes(*(table.index for table in tables)) if network.bipartite else tables[0].index
    ends, n_sources = np.concatenate(moves)[rows.ends], len(tables[0]) if network.bipartite else None
    return tables, replace(rows, attributes=pd.DataFrame(index=ids), ends=ends, n_sources=n_sources)


def _without(table: pd.DataFrame, ids: Container[Hashable]) -> pd.DataFrame:
    return table.loc[np.array([node not in ids for node in table.index.tolist()], dtype=bool)]


def _by_mode(table: pd.DataFrame, n_sources: int | None, network: Network) -> list[pd.DataFrame]:
    """Indexed by plain ids, also where they were given as the labels of a network whose modes share ids."""
    if not network.bipartite:
        return [table]
    parts, is_labelled = (table.iloc[:n_sources], table.iloc[n_sources:]), _is_labelled(network)

    def plain(node: Any, role: str) -> Hashable:
        return node[1] if is_labelled and isinstance(node, tuple) and len(node) == 2 and node[0] == role else node

    modes = zip(parts, plain_ids(table.index, n_sources or 0), ROLES, strict=True)
    return [part.set_axis(as_index(plain(node, role) for node in ids.tolist())) for part, ids, role in modes]


def _is_labelled(network: Network) -> bool:
    return network.nodes[:1].tolist() != network.sources[:1].tolist()


def _share_out(given: pd.DataFrame, olds: list[pd.DataFrame], owns: list[pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Find the modes of one list of nodes, from their ties or their attribute."""
    ids, stated = given.index.tolist(), _stated_modes(given)
    members = [set(own.index.tolist()) - set(old.index.tolist()) for old, own in zip(olds, owns, strict=True)]
    known = {node for old in olds for node in old.index.tolist()}
    modes = [[mode for mode in (0, 1) if node in members[mode]] or [stated.get(node, UNKNOWN)] for node in ids]
    for node, found in zip(ids, modes, strict=True):
        if len(found) > 1 or (found == [UNKNOWN] and node not in known):
            raise DataError(f"The ties do not show the mode of {node!r}. Pass nodes={{'source': ..., 'target': ...}}.")
    return {role: given.loc[np.array([found == [mode] for found in modes], bool)] for mode, role in enumerate(ROLES)}


def _refuse_doubtful(new: pd.Index, old: pd.Index, network: Network) -> None:
    """Without `nodes` every unknown id is a newcomer, but not one that is an old id written in another way."""
    by_text = {fold(str(node)).strip(): node for node in (old if _is_labelled(network) else network.nodes).tolist()}
    for node in new.tolist():
        if (text := fold(str(node)).strip()) in by_text:
            cause = (
                "in the other mode, so the ends of a tie may be swapped" if by_text[text] == node else "much like it"
            )
            raise DataError(
                f"{node!r} would be a newcomer, but the fit has {by_text[text]!r}, {cause}. "
                "Correct the ties, or name every newcomer in `nodes`."
            )


def _stacked(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Categories keep their order, on which a formula's columns depend."""
    if not len(new):
        return old
    table = pd.concat([old.reset_index(drop=True), new.dropna(axis=1, how="all").reset_index(drop=True)])
    table = table.set_axis(as_index(old.index.tolist() + new.index.tolist()))
    for name, dtype in old.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            levels = dict.fromkeys([*dtype.categories, *table[name].dropna()])
            table[name] = pd.Categorical(table[name].astype(object), list(levels), dtype.ordered)
    return table


def _require_few(count: int, earlier: int, n_nodes: int) -> None:
    if not count:
        raise DataError("There is no newcomer: every id is in the fit already. For other ties among those, fit again.")
    if count + earlier > (most := min(MOST_NEWCOMERS, MOST_NEW_PAIRS // n_nodes)):
        raise DataError(
            f"A fit of this size takes up to {most:,} newcomers, not {count + earlier:,}. "
            "Fit the whole network again, or place groups of them separately on the first fit."
        )


def _repeated_ties(read: Ties, network: Network, is_new: NDArray[np.bool_], roles: Roles) -> list[str]:
    """What is said of two old nodes may repeat what was fitted, so that a whole grown graph can be given."""
    notes, is_old = [], ~is_new[read.pairs].any(axis=1)
    if is_old.any():
        fitted = network.adjacency()[*(np.cumsum(~is_new) - 1)[read.pairs[is_old]].T]
        for pair in read.pairs[is_old][~np.isclose(fitted, read.weights[is_old])][:1]:
            raise DataError(
                f"The tie ({listed(roles.nodes[pair].tolist())}) joins two old nodes, and is not as it was in the fit. "
                "Leave it out, or fit again."
            )
        notes.append(f"Set aside {counted(int(is_old.sum()), 'tie')} that the fit has already.")
    if count := int((~is_new[read.missing].any(axis=1)).sum()):
        notes.append(f"Set aside {counted(count, 'missing pair')} of old nodes, which stay as they were fitted.")
    return notes


def _hints(pairs: Pairs, is_new: NDArray[np.bool_], ids: pd.Index) -> list[str]:
    """A misspelt old id looks like a newcomer whose ties all go to newcomers."""
    among_new = is_new[pairs].all(axis=1)
    suspects = ids[np.setdiff1d(pairs[among_new], pairs[~among_new])].tolist()
    names = [node for node in ids[~is_new].tolist() if isinstance(node, str)] if suspects else []
    return [
        f"The newcomer {node!r} is tied to newcomers alone. Did you mean {close!r}?"
        for node in [node for node in suspects if isinstance(node, str)][:_MOST_HINTS]
        for close in get_close_matches(node, names, 1, _RESEMBLANCE)
    ]


def _unlisted(rows: Rows, is_new: NDArray[np.bool_], directed: bool) -> Pairs:
    """The newcomers' pairs that the rows do not mention."""
    n, new, split = len(is_new), np.flatnonzero(is_new), rows.n_sources or 0
    sources, targets = np.repeat(new, n), np.tile(np.arange(n), len(new))
    is_pair = (sources < split) != (targets < split) if split else sources != targets
    pairs = np.column_stack([sources, targets])[is_pair]
    pairs, ends = (np.vstack([pairs, pairs[:, ::-1]]), rows.ends) if directed else (np.sort(pairs), np.sort(rows.ends))
    if directed and rows.layout == "undirected":
        ends = np.vstack([ends, ends[:, ::-1]])
    return pairs[~np.isin(pairs @ [n, 1], ends @ [n, 1])]


def _pair_attributes(
    network: Network, given: Mapping[str, Any], roles: Roles, is_new: NDArray[np.bool_], notes: list[str]
) -> dict[str, sparse.csr_array]:
    if unknown := [name for name in given if name not in network.pair_attributes]:
        raise DataError(f"The fit has no pair attribute {unknown[0]!r}. It has [{listed(network.pair_attributes)}].")
    matrices, moved = {}, np.flatnonzero(~is_new)
    for name, matrix in network.pair_attributes.items():
        old = matrix.tocoo()
        matrices[name] = sparse.csr_array((old.data, (moved[old.row], moved[old.col])), shape=(len(is_new),) * 2)
        if (source := as_pandas(given.get(name))) is not None:
            source = source._as_rows(DEFAULT_WEIGHT) if isinstance(source, Network) else source
            read, remarks = read_pair_attribute(name, source, roles, network.directed)
            new = read.tocoo()
            new.data *= is_new[new.row] | is_new[new.col]
            matrices[name] += new.tocsr()
            notes += remarks
    return matrices
