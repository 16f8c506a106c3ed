"""The log likelihood of weights, for compiled code. It leaves out the terms that no unknown changes."""

import math

from bayesembed.models.networks.latent_space.layout import COUNTS, Layout
from bayesembed.numerics.compiling import inline
from bayesembed.numerics.lanes import Lanes, exp, softplus_and_sigmoid


@inline
def weight_term(layout: Layout, response: Lanes, location: Lanes, log_noise: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """A tie's term, and its derivatives by location and by log noise. Counts also need `count_normaliser`."""
    if layout.weight_kind == COUNTS:
        concentration = exp(-2 * log_noise)
        logit = layout.count_centre + location + 2 * log_noise
        up, chance = softplus_and_sigmoid(logit)
        down, other_chance = softplus_and_sigmoid(-logit)
        slope = response * other_chance - concentration * chance
        return -response * down - concentration * up, slope, 2 * (slope + concentration * up)
    precision = exp(-log_noise)
    residual = (response - location) * precision
    return -0.5 * residual * residual - log_noise, residual * precision, residual * residual - 1


@inline
def count_normaliser(layout: Layout, log_noise: float) -> float:
    """The negative binomial's gamma functions, over all ties at once and in double precision.

    The factorials are constant, but without them large counts would give a sum that single precision cannot hold.
    """
    concentration = math.exp(-2.0 * log_noise)
    base, value = math.lgamma(concentration), 0.0
    for row in range(len(layout.count_tally)):
        count, ties = layout.count_tally[row, 0], layout.count_tally[row, 1]
        value += ties * (math.lgamma(count + concentration) - math.lgamma(count + 1) - base)
    return value
