"""Settle rows into ties: decide on direction, add up repeats, and set aside what is not a tie.

A pair of positions is handled as one integer key, `source * n + target`, which sorts as the pair does.
"""

from dataclasses import dataclass

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.data.rows import Rows
from bayesembed.data.wording import counted, listed

MIRROR_TOLERANCE = 1e-6  # relative; a computed similarity matrix is symmetric only up to rounding


@dataclass(frozen=True)
class Ties:
    directed: bool
    pairs: np.ndarray
    weights: np.ndarray
    missing: np.ndarray
    notes: tuple[str, ...] = ()


def settle(rows: Rows, missing: np.ndarray, *, directed: bool | None, binary: bool) -> Ties:
    """Turn rows into sorted, unique ties. Nothing stored at a `missing` pair has any effect, even on direction."""
    n = len(rows.attributes)
    notes = list(rows.notes)
    keys, weights = _merge_rows(rows, binary, notes)
    marked = _keys(missing[missing[:, 0] != missing[:, 1]], n)

    if directed is None:
        seen = ~_among(_unordered(keys, n), _unordered(marked, n))
        directed = _infer_direction(rows, keys[seen], weights[seen], notes)
    elif directed and rows.layout == "undirected":
        keys, weights = _add_repeats(np.concatenate([keys, _reverse(keys, n)]), np.tile(weights, 2))
        notes.append("Gave each undirected edge both directions.")

    blank = keys[np.isnan(weights)]
    unobserved = np.concatenate([marked, blank])
    unobserved = np.unique(unobserved if directed else _unordered(unobserved, n))
    hidden = _among(keys if directed else _unordered(keys, n), unobserved)
    if len(blank):
        notes.append(f"Read {counted(len(blank), 'empty weight')} as unobserved.")
    if discarded := int((np.abs(weights[hidden]) > 0).sum()):
        notes.append(f"Discarded {counted(discarded, 'value')} stored at missing pairs.")
    keys, weights = keys[~hidden], weights[~hidden]
    _refuse_unusable(rows, keys[np.isinf(weights)])

    if not directed:
        keys, weights = _drop_direction(rows, keys, weights, binary, notes)
    is_tie = weights != 0
    if not is_tie.all():
        notes.append(f"Read {counted(int((~is_tie).sum()), 'pair')} of weight 0 as having no tie.")
    return Ties(directed, _pairs(keys[is_tie], n), weights[is_tie], _pairs(unobserved, n), tuple(notes))


def tidy(pairs: np.ndarray, weights: np.ndarray, missing: np.ndarray, n: int, directed: bool) -> Ties:
    """Sort and merge ties whose direction is known, dropping self-loops, zeros and missing pairs without a note."""
    keys = _keys(pairs, n)
    keys, weights = _add_repeats(keys if directed else _unordered(keys, n), weights)
    pairs = _pairs(keys, n)
    kept = (weights != 0) & (pairs[:, 0] != pairs[:, 1]) & ~_among(keys, _keys(missing, n))
    return Ties(directed, pairs[kept], weights[kept], missing)


def _merge_rows(rows: Rows, binary: bool, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Give each ordered pair of different nodes one total weight."""
    is_loop = rows.ends[:, 0] == rows.ends[:, 1]
    looped = rows.ends[is_loop & (np.abs(rows.weights) > 0), 0]
    if len(looped):
        at = rows.attributes.index[np.unique(looped)].tolist()
        notes.append(f"Set aside {counted(len(looped), 'self-loop')}, at {listed(at)}.")
    keys, weights = _keys(rows.ends[~is_loop], len(rows.attributes)), rows.weights[~is_loop]
    unique, totals = _add_repeats(keys, np.abs(weights) if binary else weights)
    if repeats := len(keys) - len(unique):
        notes.append(f"Merged {counted(repeats, 'repeated edge')}{'' if binary else ', adding the weights'}.")
    if not binary:
        return unique, totals
    # A listed edge is a tie whatever its weight says, but text or infinity in a matrix may well mean "no tie".
    return unique, np.where(np.isinf(totals) & (rows.layout == "matrix"), totals, np.sign(totals))


def _infer_direction(rows: Rows, keys: np.ndarray, weights: np.ndarray, notes: list[str]) -> bool:
    if rows.layout in ("directed", "undirected"):
        return rows.layout == "directed"
    n = len(rows.attributes)
    weights = np.where(np.isnan(weights), 0.0, weights)
    lopsided = keys[~_is_mirrored(keys, weights, n)]
    if not len(lopsided):  # SNAP calls such a list directed, even of co-authors
        return False
    if rows.layout == "matrix":
        example = rows.name_pair(_pairs(lopsided, n)[0])
        notes.append(f"Read as directed, because the matrix is not symmetric: see {example}.")
        return True
    if rows.said_directed is not None:
        notes.append(f"Read as {'directed' if rows.said_directed else 'undirected'}, as the file says.")
        return rows.said_directed
    two_way = keys[(weights != 0) & _among(_reverse(keys, n), keys)]
    if not len(two_way):
        notes.append("Read as undirected, because no tie is listed both ways. If order matters, pass directed=True.")
        return False
    example = rows.name_pair(_pairs(two_way, n)[0])
    notes.append(
        f"Read as directed, because some pairs are listed both ways, such as {example}. "
        "If order does not matter, pass directed=False."
    )
    return True


def _drop_direction(
    rows: Rows, keys: np.ndarray, weights: np.ndarray, binary: bool, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Add each pair's two directions, unless they merely repeat each other throughout."""
    n = len(rows.attributes)
    if rows.layout != "undirected" and weights.any() and _is_mirrored(keys, weights, n).all():
        if rows.layout != "matrix":
            notes.append("Every tie is listed both ways with equal weights, so each became one undirected tie.")
        upper = keys < _reverse(keys, n)
        return keys[upper], weights[upper]
    unique, totals = _add_repeats(_unordered(keys, n), weights)
    if two_way := len(keys) - len(unique):
        verb = "merging" if binary else "adding"
        notes.append(f"Made the network undirected, {verb} the two directions of {counted(two_way, 'pair')}.")
    elif rows.layout in ("directed", "matrix") and len(keys) and not rows.n_sources:
        notes.append("Made the network undirected. No pair had a tie in both directions.")
    return unique, np.sign(totals) if binary else totals


def _is_mirrored(keys: np.ndarray, weights: np.ndarray, n: int) -> np.ndarray:
    """Say for each of the sorted keys whether the opposite direction has the same weight."""
    place, found = _search(keys, _reverse(keys, n))
    return np.isclose(weights, np.where(found, weights[place], 0.0), rtol=MIRROR_TOLERANCE, atol=0.0)


def _refuse_unusable(rows: Rows, unusable: np.ndarray) -> None:
    if not len(unusable):
        return
    n = len(rows.attributes)
    keys = _keys(rows.ends, n)
    if rows.layout == "undirected":
        keys, unusable = _unordered(keys, n), _unordered(unusable, n)
    suspects = np.flatnonzero(_among(keys, unusable))
    row = suspects[np.abs(rows.weights[suspects]).argmax()]
    raise DataError(
        f"The weight of {rows.name_pair(rows.ends[row])} is not a finite number: {rows.quote(row)}. "
        "Correct it, or use NaN if the pair was not observed."
    )


def _add_repeats(keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (keys[:-1] < keys[1:]).all():
        return keys, weights
    unique, group = np.unique(keys, return_inverse=True)
    # Infinities lose their sign, lest two of them add up to NaN and pass for an unobserved pair.
    return unique, np.bincount(group, np.where(np.isinf(weights), np.inf, weights))


def _search(sorted_keys: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    place = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return place, sorted_keys[place] == keys


def _among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    return _search(np.sort(others), keys)[1] if len(others) else np.zeros(len(keys), dtype=bool)


def _keys(pairs: np.ndarray, n: int) -> np.ndarray:
    return pairs[:, 0] * n + pairs[:, 1]


def _pairs(keys: np.ndarray, n: int) -> np.ndarray:
    return np.column_stack(np.divmod(keys, n))


def _reverse(keys: np.ndarray, n: int) -> np.ndarray:
    source, target = np.divmod(keys, n)
    return target * n + source


def _unordered(keys: np.ndarray, n: int) -> np.ndarray:
    return np.minimum(keys, _reverse(keys, n))
