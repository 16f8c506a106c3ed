"""The log likelihood of weights, for compiled code. It leaves out the terms that no unknown changes."""

import math

from bayesembed.models.networks.latent_space.compiled.layout import COUNTS, LEVELS, WEIGHT_NOISE, Layout
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import borrowing, uncounted
from bayesembed.numerics.lanes import Lanes, exp, full, if_positive, load, softplus_and_sigmoid


@borrowing
def weight_term(layout: Layout, response: Lanes, location: Lanes, scalars: Singles) -> tuple[Lanes, Lanes, Lanes]:
    """A tie's term, and its slopes by location and by log noise, or for a level by the cut above it.

    `scalars` has a row of lanes for each. Counts and levels also need `normaliser`.
    """
    if layout.weight_kind == LEVELS:
        return _level_term(layout, response, location, scalars)
    log_noise = load(scalars, (WEIGHT_NOISE,))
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


@borrowing
def _level_term(layout: Layout, level: Lanes, location: Lanes, scalars: Singles) -> tuple[Lanes, Lanes, Lanes]:
    """The logistic mass between two cuts is the mass above the lower, times that below the upper, times a constant."""
    lower, upper = full(0), full(0)
    for number in range(layout.level_gaps.size):
        gap = exp(load(scalars, (layout.level_gaps.first + number,)))
        lower += if_positive(level - (number + 1), gap, 0)
        upper += if_positive(level - number, gap, 0)
    has_lower, has_upper = if_positive(level, 1, 0), if_positive(layout.level_gaps.size + 1 - level, 1, 0)
    too_low, chance_below = softplus_and_sigmoid(lower - location)
    too_high, chance_above = softplus_and_sigmoid(location - upper)
    by_upper = has_upper * chance_above
    return -has_lower * too_low - has_upper * too_high, has_lower * chance_below - by_upper, by_upper


@uncounted
def normaliser(layout: Layout, scalars: Floats) -> float:
    """What does not depend on the affinities, over all ties at once and in double precision.

    The factorials are constant, but without them large counts would give a sum that single precision cannot hold.
    """
    concentration = math.exp(-2.0 * scalars[WEIGHT_NOISE])
    base, value = math.lgamma(concentration), 0.0
    for row in range(len(layout.tally)):
        response, ties = layout.tally[row, 0], layout.tally[row, 1]
        if layout.weight_kind == COUNTS:
            value += ties * (math.lgamma(response + concentration) - math.lgamma(response + 1) - base)
        elif 1 <= response <= layout.level_gaps.size:
            value += ties * math.log(-math.expm1(-math.exp(scalars[layout.level_gaps.first + int(response) - 1])))
    return value
