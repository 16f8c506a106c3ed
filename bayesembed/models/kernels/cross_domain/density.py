"""The linear kernel's log posterior and its gradient in one compiled pass, sixteen candidates at a time."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays, Compiled, Generator, Vector
from bayesembed.inference.priors import Prior, log_prior_and_slope, tabulate
from bayesembed.models.kernels.cross_domain.groups import Ints
from bayesembed.models.kernels.cross_domain.linear import Compared
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.lanes import WIDTH, exp, full, largest, load, maximum, padded, sqrt, store, total

_LENGTH, _CROWD, _BARRIER = range(3)
_LOGIT, _BY_CROWDING, _BY_DOUBT = range(3)  # the logit is its own slope by the log temperature
_NEVER = -1e30


class Inputs(NamedTuple):
    priors: Vector  # a table for each unknown
    places: NDArray[np.int64]  # by group and source
    cosines: Singles  # by group, source and target
    sources: Singles  # lengths and crowds, each by group and source
    targets: Singles  # the same, and what bars an empty place


@kernel
def log_density(position: Vector, gradient: Vector, data: Inputs) -> float:
    """The position holds the log temperature, the crowding and the log doubt."""
    priors, places, cosines, sources, targets = data
    value, temperature, crowding, doubt = 0.0, math.exp(position[0]), position[1], math.exp(position[2])
    for unknown in range(3):
        prior, gradient[unknown] = log_prior_and_slope(priors, unknown, position[unknown])
        value += prior
    width = cosines.shape[2]
    row = np.empty((3, width), np.float32)
    for group, i in np.ndindex(places.shape):
        chosen = places[group, i]
        if chosen < 0:
            continue
        own_square = sources[_LENGTH, group, i] ** 2 + doubt
        sharpness, highest = (
            (1 + doubt) * temperature * sources[_LENGTH, group, i] / math.sqrt(own_square),
            full(_NEVER),
        )
        for j in range(0, width, WIDTH):
            length = load(targets, (_LENGTH, group, j))
            inverse_square = 1 / (length * length + doubt)
            scale = sharpness * length * sqrt(inverse_square)
            crowd = load(targets, (_CROWD, group, j)) + sources[_CROWD, group, i]
            logit = scale * (load(cosines, (group, i, j)) - crowding * crowd)
            store(row, (_BY_CROWDING, j), -scale * crowd)
            store(row, (_BY_DOUBT, j), doubt * logit * (1 / (1 + doubt) - 0.5 / own_square - 0.5 * inverse_square))
            store(row, (_LOGIT, j), logit)
            highest = maximum(highest, logit + load(targets, (_BARRIER, group, j)))
        top = largest(highest)

        mass, logits, by_crowding, by_doubt = full(0), full(0), full(0), full(0)
        for j in range(0, width, WIDTH):
            odds = exp(load(row, (_LOGIT, j)) + load(targets, (_BARRIER, group, j)) - top)
            mass += odds
            logits += odds * load(row, (_LOGIT, j))
            by_crowding += odds * load(row, (_BY_CROWDING, j))
            by_doubt += odds * load(row, (_BY_DOUBT, j))
        whole = total(mass)
        value += row[_LOGIT, chosen] - top - math.log(whole)
        gradient[0] += row[_LOGIT, chosen] - total(logits) / whole
        gradient[1] += row[_BY_CROWDING, chosen] - total(by_crowding) / whole
        gradient[2] += row[_BY_DOUBT, chosen] - total(by_doubt) / whole
    return value


class LinearDensity:
    def __init__(self, priors: Mapping[str, Prior], candidates: Compared, places: Ints) -> None:
        def in_lanes(values: NDArray[np.floating], fill: float = 0.0) -> Singles:
            widths = [(0, 0)] * (values.ndim - 1) + [(0, padded(places.shape[1]) - places.shape[1])]
            return np.ascontiguousarray(np.pad(values, widths, constant_values=fill), np.float32)

        cosine, source_length, target_length, source_crowd, target_crowd = candidates
        barrier = in_lanes(np.where(places < 0, _NEVER, 0), _NEVER)
        self.inputs = Inputs(
            np.stack([tabulate(prior, positive=site != "crowding") for site, prior in priors.items()]),
            np.ascontiguousarray(places, np.int64),
            in_lanes(cosine),
            in_lanes(np.stack([source_length[..., 0], source_crowd[..., 0]])),
            np.stack([in_lanes(target_length[:, 0]), in_lanes(target_crowd[:, 0]), barrier]),
        )

    def compiled(self) -> Compiled:
        return Compiled(self, log_density, self.inputs)

    def start(self, rng: Generator) -> Vector:
        return rng.normal([2.5, 0.5, -2.0], [0.5, 0.25, 1.0])

    def estimate(self, position: Vector, rng: Generator) -> tuple[float, Vector]:
        gradient = np.empty_like(position)
        return log_density(position, gradient, self.inputs), gradient

    def sites(self, positions: Vector) -> Arrays:
        temperature, crowding, doubt = positions.T
        return {"temperature": np.exp(temperature), "crowding": crowding.copy(), "doubt": np.exp(doubt)}
