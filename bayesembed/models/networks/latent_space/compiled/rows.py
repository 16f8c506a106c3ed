"""The nodes' unknowns in rows of whole lanes, so that visiting a node at random costs one cache line.

A row has the position, the two effects, and then the number of the node's block.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.networks.latent_space.compiled.layout import Layout, dim_of
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import inline
from bayesembed.numerics.lanes import WIDTH, aligned

AXES, SENDING, RECEIVING = range(3)


class Rows(NamedTuple):
    values: Singles
    slopes: Singles
    masks: Singles  # ones in the columns of the AXES, of the SENDING effect and of the RECEIVING effect


@inline
def in_rows(layout: Layout, nodes: Singles, seats: NDArray[np.int32]) -> Rows:
    dim = dim_of(layout)
    width = (dim + 2) // WIDTH * WIDTH + WIDTH
    rows = Rows(aligned(layout.n_nodes, width), aligned(layout.n_nodes, width), aligned(3, width))
    for node in range(layout.n_nodes):
        for column in range(dim + 2):
            rows.values[node, column] = nodes[node, column]
        rows.values[node, dim + 2] = seats[node, 0]
    for axis in range(dim):
        rows.masks[AXES, axis] = 1
    rows.masks[SENDING, dim] = rows.masks[RECEIVING, dim + layout.directed] = 1
    return rows


@inline
def from_rows(rows: Singles, nodes: Singles) -> None:
    for node in range(len(nodes)):
        for column in range(nodes.shape[1]):
            nodes[node, column] = rows[node, column]
