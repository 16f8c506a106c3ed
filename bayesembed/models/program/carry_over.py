"""Which of a fit's unknowns new data share, and which are new and must come from their priors."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from bayesembed.data.errors import DataError
from bayesembed.data.ids import positions_by_id
from bayesembed.inference.engine import Arrays
from bayesembed.models.program.arguments import Arguments
from bayesembed.models.program.sites import Site, draw_again


class Move(NamedTuple):
    taken: dict[int, NDArray[np.intp]]  # by axis of a site, the fitted entry for each new one
    is_new: NDArray[np.bool_] | None  # None if no entry is


Places = dict[str, Move]


def match_unknowns(fitted: Arguments, new: Arguments) -> Places:
    """For the latent sites that new data do not share as they are."""
    names = new.outline.named("latent")
    if names != fitted.outline.named("latent") or not new.outline.named("observed"):
        raise DataError("The new data must give the program the same unknowns, and values for it to observe.")
    moves = {}
    for name in names:
        site = new.outline.sites[name]
        found = {number: _match_axis(name, axis, fitted, new) for number, axis in enumerate(site.axes)}
        taken = {number: places for number, places in found.items() if places is not None}
        is_new = np.zeros(site.shape, bool)
        for number, places in taken.items():
            if number >= site.batch_ndim and (places < 0).any():
                raise DataError(
                    f"Site {name!r} cannot take new entries along {site.axes[number]!r}, which is no plate."
                )
            np.moveaxis(is_new, number, 0)[places < 0] = True
        if taken:
            moves[name] = Move(taken, is_new if is_new.any() else None)
    return moves


def carried(site: Site, latent: Arrays, moves: Places) -> Any:
    """A latent site's value for the new data, given one draw of the fit."""
    value: Any = latent.get(site["name"])
    if value is None or site["name"] not in moves:
        return value
    taken, is_new = moves[site["name"]]
    for axis, places in taken.items():
        value = jnp.take(value, places, axis)
    return value if is_new is None else jnp.where(is_new, draw_again(site, site["kwargs"]["rng_key"]), value)


def _match_axis(site: str, axis: str, fitted: Arguments, new: Arguments) -> NDArray[np.intp] | None:
    """-1 marks a new entry, and None an axis that is the same."""
    size, is_resized = new.outline.sizes[axis], new.outline.sizes[axis] != fitted.outline.sizes.get(axis)
    if axis in fitted.labels and axis in new.labels:
        known = positions_by_id(fitted.labels[axis])
        return np.array([known.get(label, -1) for label in new.labels[axis].tolist()], np.intp)
    is_rows = any(new.outline.sites[name].axes[:1] == (axis,) for name in new.outline.named("observed"))
    if is_rows and is_resized and axis not in fitted.labels:
        return np.full(size, -1)
    reordered = (index for name, index in fitted.labels.items() if not index.equals(new.labels.get(name, index)))
    if is_rows or is_resized or (axis not in fitted.labels and size in map(len, reordered)):
        is_taken = isinstance(fitted.values.get(axis), int)
        raise DataError(
            f"It is unclear which entries of site {site!r} in the new data are the fitted ones. Give ids for its "
            f"axis {axis!r} in both, as in `{{{axis!r}: [...]}}`. Those that were not fitted are then new."
            + (" First rename the plate, as an argument has its name." if is_taken else "")
        )
    return None
