"""The one-hot CNN in compiled code.

Convolving one-hot vectors only gathers and adds rows of a table. After max pooling each neuron has a gradient from
one region alone, so the backward pass costs less than the forward one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.models.text.classifiers.layers import Rows, add_to_row, combine, learn_label
from bayesembed.models.text.classifiers.training import Positions
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, kernel, subroutine
from bayesembed.numerics.lanes import WIDTH

BIAS_INPUT = 0.3
MOST_REGIONS = 4096  # that are held at once. A step on a longer text sees a sample of them
_AHEAD = 2  # regions by which rows are fetched before they are needed


class Texts(NamedTuple):
    grams: Rows  # see `find_grams`
    starts: Positions
    weights: Singles  # what stands for 1 in each gram's one-hot vector


class Layer(NamedTuple):
    """A linear map of regions. Row 0 of its table is the bias, and each gram has `places` rows after that."""

    table: Singles
    size: int  # of a region, in words
    places: int  # `size` for a sequence, and 1 for a bag
    longest: int  # n-gram


class Network(NamedTuple):
    layer: Layer
    stride: int
    views: tuple[Layer, Layer, Layer]  # frozen. Those that are not used have no columns
    view_means: Singles
    mix: Singles  # by neuron and coordinate of the views
    output: Singles
    bias: Singles


class Inputs(NamedTuple):
    """Region `i` is a sparse vector, whose entries run from `bounds[i]` to `bounds[i + 1]`."""

    rows: Rows
    values: Singles
    bounds: Positions


@subroutine
def convolve(texts: Texts, text: int, centres: Positions, layer: Layer, out: Singles, column: int) -> Inputs:
    """Write the layer's response to each region of a text into a row of `out`, from `column` on."""
    room = len(centres) * (1 + layer.size * layer.longest)
    rows, values, bounds = np.empty(room, np.int32), np.empty(room, np.float32), np.zeros(len(centres) + 1, np.int64)
    first, end, count = texts.starts[text], texts.starts[text + 1], 0
    scale, is_sequence = np.float32(1 / math.sqrt(layer.size)), layer.places > 1
    for region, centre in enumerate(centres):
        left = centre - (layer.size - 1) // 2
        rows[count], values[count] = 0, BIAS_INPUT
        count += 1
        for extra in range(layer.longest):
            for at in range(max(left, first), min(left + layer.size, end) - extra):
                gram = texts.grams[extra, at]
                rows[count] = 1 + gram * layer.places + (at - left) * is_sequence
                values[count] = texts.weights[max(gram, 0)] * scale
                count += gram >= 0
        bounds[region + 1] = count
    _respond(layer.table, rows, values, bounds, out, column)
    return Inputs(rows, values, bounds)


@borrowing
def _respond(table: Singles, rows: Rows, values: Singles, bounds: Positions, out: Singles, column: int) -> None:
    regions, width = len(bounds) - 1, table.shape[1]
    for region in range(regions):
        for entry in range(bounds[min(region + _AHEAD, regions)], bounds[min(region + _AHEAD + 1, regions)]):
            for at in range(0, width, WIDTH):
                lanes.prefetch(table, (rows[entry], at))
        combine(table, rows, values, bounds[region], bounds[region + 1], out[region][column : column + width])


@subroutine
def _pool(
    texts: Texts, text: int, centres: Positions, network: Network, features: Singles, winners: Singles
) -> tuple[Inputs, Singles]:
    """Raise each feature to its neuron's highest response, and note the region. Give the inputs and their views."""
    responses = np.empty((len(centres), len(features)), np.float32)
    inputs = convolve(texts, text, centres, network.layer, responses, np.int64(0))
    seen, column = np.empty((len(centres), len(network.view_means)), np.float32), np.int64(0)
    for view in network.views:
        if view.table.shape[1]:
            convolve(texts, text, centres, view, seen, column)
            column += view.table.shape[1]
    for region in range(len(centres)):
        for at in range(0, column, WIDTH):
            active = lanes.maximum(lanes.load(seen, (region, at)), 0)
            lanes.store(seen, (region, at), active - lanes.load(network.view_means, (at,)))
    lent = np.dot(seen, network.mix.T) if seen.size else responses
    for region in range(len(centres)):
        for at in range(0, len(features), WIDTH):
            new, old = lanes.load(responses, (region, at)), lanes.load(features, (at,))
            if column:
                new += lanes.load(lent, (region, at))
            lanes.store(winners, (at,), lanes.if_positive(new - old, region, lanes.load(winners, (at,))))
            lanes.store(features, (at,), lanes.maximum(new, old))
    return inputs, seen


@kernel
def encode(texts: Texts, chosen: Positions, network: Network) -> Singles:
    """The pooled features of some texts."""
    features = np.zeros((len(chosen), network.output.shape[1]), np.float32)
    winners = np.zeros(features.shape[1], np.float32)
    for row, text in enumerate(chosen):
        centres = np.arange(texts.starts[text], texts.starts[text + 1], network.stride)
        for first in range(0, len(centres), MOST_REGIONS):
            _pool(texts, text, centres[first : first + MOST_REGIONS], network, features[row], winners)
    return features


@kernel
def learn(
    texts: Texts,
    chosen: Positions,
    labels: NDArray[np.int64],
    network: Network,
    kept: float,
    rates: tuple[float, float, float],
    rng: np.random.Generator,
) -> None:
    """A step up each chosen text's log likelihood, seeing the share `kept` of its regions.

    The `rates` are those of the table, the mix and the output.
    """
    work, odds = lanes.aligned(3, network.output.shape[1]), np.empty(len(network.bias), np.float32)
    features, winners, slope, table = work[0], work[1], work[2], network.layer.table
    for text in chosen:
        centres, count = np.arange(texts.starts[text], texts.starts[text + 1], network.stride), 0
        wanted = min(math.ceil(kept * len(centres)), MOST_REGIONS)
        for place in range(len(centres)):  # a sample without replacement, in order
            centres[count] = centres[place]
            count += rng.random() * (len(centres) - place) < wanted - count
        for neuron in range(len(features)):
            features[neuron] = 0
        (rows, values, bounds), seen = _pool(texts, text, centres[:count], network, features, winners)
        learn_label(network.output, network.bias, features, labels[text], rates[2], odds, slope)
        for neuron in range(len(features)):
            if features[neuron] > 0:
                region = int(winners[neuron])
                for entry in range(bounds[region], bounds[region + 1]):
                    table[rows[entry], neuron] += rates[0] * slope[neuron] * values[entry]
                add_to_row(network.mix, neuron, rates[1] * slope[neuron], seen[region])
