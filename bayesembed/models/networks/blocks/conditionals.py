"""Updates of everything but the partition."""

import math
from typing import NamedTuple

import numpy as np

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.networks.blocks.evidence import Priors, cell_of, cell_priors, cells_evidence, noise_evidence
from bayesembed.models.networks.blocks.layout import (
    EVENNESS,
    OCTAVE_PRIOR,
    STRENGTH_SCALE,
    WEIGHT_NOISE,
    WITHIN_SHAPE,
    WITHIN_TIES,
    WITHIN_WEIGHT,
    Chain,
    Form,
    Graph,
    Ints,
    nodes_in,
    opposite,
    roles_of,
)
from bayesembed.models.networks.blocks.tally import Tally, boost
from bayesembed.numerics.arrays import Singles
from bayesembed.numerics.compiling import borrowing, inline, subroutine, uncounted
from bayesembed.numerics.scalars import log_rising, slice_sampler

Generator = np.random.Generator

_DENSE = 0.3


class Parameters(NamedTuple):
    """What the moves integrate out."""

    rate: Singles
    weight_mean: Singles
    activity: Singles


@subroutine
def _scalar_density(value: float, context: tuple[Graph, Form, Chain, Tally, int]) -> float:
    graph, form, chain, tally, slot = context
    density = log_prior_and_slope(form.priors, slot, value)[0]
    if slot >= EVENNESS:
        role, factor = slot - EVENNESS, math.exp(value - chain.scalars[slot])
        for node in nodes_in(graph, role):
            density += log_rising(factor * tally.shapes[role, node], tally.degrees[role, node])
        for block in range(len(tally.members)):
            density -= log_rising(factor * tally.masses[role, block], tally.totals[role, block])
        return density
    if slot == STRENGTH_SCALE:
        for role in range(graph.n_roles):
            for node in nodes_in(graph, role):
                density -= value + (chain.strengths[role, node] / math.exp(value)) ** 2 / 2
        return density
    chain.scalars[slot] = value
    priors = cell_priors(graph, form, chain.scalars)
    if slot == WEIGHT_NOISE:
        density += noise_evidence(tally, priors)
    between = slot not in (WITHIN_TIES, WITHIN_SHAPE, WITHIN_WEIGHT)
    return density + cells_evidence(graph, tally, priors, between)


_slice = slice_sampler(_scalar_density, width=2.0)


@subroutine
def update_scalar(graph: Graph, form: Form, chain: Chain, tally: Tally, slot: int, rng: Generator) -> None:
    value = _slice(chain.scalars[slot], (graph, form, chain, tally, slot), rng)
    if slot >= EVENNESS:
        factor = math.exp(value - chain.scalars[slot])
        for node in range(graph.n_nodes):
            tally.shapes[slot - EVENNESS, node] *= factor
        for block in range(len(tally.members)):
            tally.masses[slot - EVENNESS, block] *= factor
    chain.scalars[slot] = value


@subroutine
def update_octaves(graph: Graph, chain: Chain, tally: Tally, role: int, rng: Generator) -> None:
    """Draw the octaves' shares, and then take a step of a random walk for each node's boost."""
    shares, evenness = np.zeros(len(OCTAVE_PRIOR) + 1), math.exp(chain.scalars[EVENNESS + role])
    for node in nodes_in(graph, role):
        shares[math.ceil(chain.octaves[role, node])] += 1
    nodes_left, share_left = shares.sum(), 1.0
    for octave in range(len(OCTAVE_PRIOR)):
        nodes_left -= shares[octave]
        beyond = rng.standard_gamma(OCTAVE_PRIOR[octave, 0] + nodes_left)
        beyond /= beyond + rng.standard_gamma(OCTAVE_PRIOR[octave, 1] + shares[octave])
        shares[octave], share_left = share_left * (1 - beyond), share_left * beyond
    shares[-1] = share_left

    for node in nodes_in(graph, role):
        old, block, degree = chain.octaves[role, node], chain.blocks[node], tally.degrees[role, node]
        new = old + (rng.random() - 0.5) * (5 if rng.random() < 0.7 else 5 / math.sqrt(degree + 1))
        if not -1 < new <= len(shares) - 1:
            continue
        shape, mass, total = tally.shapes[role, node], tally.masses[role, block], tally.totals[role, block]
        step, ratio = evenness * boost(new) - shape, 1.0
        if max(old, new) > 0:
            ratio = log_rising(shape + step, degree) - log_rising(shape, degree)
            ratio = math.exp(ratio - log_rising(mass + step, total) + log_rising(mass, total))
        if rng.random() * shares[math.ceil(old)] < ratio * shares[math.ceil(new)]:
            chain.octaves[role, node] = new
            tally.shapes[role, node] += step
            tally.masses[role, block] += step


@subroutine
def draw_parameters(
    graph: Graph, form: Form, chain: Chain, tally: Tally, priors: Priors, noise: bool, rng: Generator
) -> Parameters:
    """From their posterior given the partition, or without `noise` its mean. Empty blocks are skipped."""
    used, room, weighed = np.flatnonzero(tally.members), len(tally.members), tally.weights.shape[1]
    rate, weight_mean = np.empty((room, room), np.float32), np.empty((weighed, weighed), np.float32)
    for place, block in enumerate(used):
        for other in used[: place + 1 if graph.n_roles == 1 else room]:
            cell, prior = cell_of(graph, tally, 0, block, other), priors.within if block == other else priors.between
            rate[block, other] = _gamma(prior.shape + cell.events, noise, rng) / (prior.rate + cell.pairs)
            if weighed:
                variance = prior.spread / (1 + cell.ties * prior.spread)
                mean = prior.mean + variance * (cell.total - cell.ties * prior.mean)
                weight_mean[block, other] = mean + noise * rng.standard_normal() * math.sqrt(variance / prior.precision)
            if graph.n_roles == 1:
                rate[other, block] = rate[block, other]
                if weighed:
                    weight_mean[other, block] = weight_mean[block, other]

    activity, totals = np.zeros((graph.n_roles, graph.n_nodes), np.float32), np.zeros((graph.n_roles, room))
    for role in range(graph.n_roles):
        for node in nodes_in(graph, role):
            shape = tally.shapes[role, node] + tally.degrees[role, node]
            activity[role, node] = _gamma(shape, noise, rng) + 1e-30 if form.degree_corrected else 1
            totals[role, chain.blocks[node]] += activity[role, node]
        for node in nodes_in(graph, role):
            activity[role, node] *= tally.sizes[role, chain.blocks[node]] / totals[role, chain.blocks[node]]
    return Parameters(rate, weight_mean, activity)


@subroutine
def _gamma(shape: float, noise: bool, rng: Generator) -> float:
    return rng.standard_gamma(shape) if noise else shape


@subroutine
def loosen_rates(graph: Graph, chain: Chain, tally: Tally, priors: Priors, drawn: Parameters, rng: Generator) -> None:
    """A Metropolis step for the rates of dense cells, with the counts summed out.

    Where nearly all pairs are tied the data barely bound a rate from above, but the imputed counts pin it down.
    """
    last, blocks, activity, rate = graph.n_roles - 1, chain.blocks, drawn.activity, drawn.rate
    ends, used = graph.ends, np.flatnonzero(tally.members)
    if not _may_be_dense(graph, tally, used):
        return
    ties, factors, ratios = np.zeros(rate.shape), np.zeros(rate.shape), np.zeros(rate.shape)
    for tie in range(graph.n_ties):
        ties[_cell(graph, blocks[ends[tie, 0]], blocks[ends[tie, 1]])] += 1
    for block in used:
        for other in used:
            pairs, prior = cell_of(graph, tally, 0, block, other).pairs, priors[int(block != other)]
            if ties[block, other] > _DENSE * pairs:
                step = rng.standard_normal() * 10 ** -rng.random()
                factors[block, other] = math.exp(step)
                ratios[block, other] = prior.shape * step - (prior.rate + pairs) * rate[block, other] * math.expm1(step)
    if not factors.any():
        return
    # So far no pair had a tie. Loops and missing pairs now take back what they added, and ties add their own.
    for link in range(-graph.n_nodes, len(ends)):
        i, j = (np.int32(-link - 1), np.int32(-link - 1)) if link < 0 else (ends[link, 0], ends[link, 1])
        cell = _cell(graph, blocks[i], blocks[j])
        if factors[cell]:
            old = np.float64(activity[0, i]) * activity[last, j] * rate[cell] * (graph.n_roles / 2 if i == j else 1)
            ratios[cell] += old * (factors[cell] - 1)
            if 0 <= link < graph.n_ties:
                ratios[cell] += math.log(math.expm1(-old * factors[cell]) / math.expm1(-old))
    for block in used:
        for other in used:
            if factors[block, other] and ratios[block, other] > -rng.standard_exponential():
                rate[block, other] *= factors[block, other]
                if graph.n_roles == 1:
                    rate[other, block] = rate[block, other]


@borrowing
def _may_be_dense(graph: Graph, tally: Tally, used: Ints) -> bool:
    """Each tie counts at least once, so the counts can rule that out without a look at the ties."""
    for block in used:
        for other in used:
            cell = cell_of(graph, tally, 0, block, other)
            if cell.events > _DENSE * cell.pairs:
                return True
    return False


@inline
def _cell(graph: Graph, block: int, other: int) -> tuple[int, int]:
    return (other, block) if graph.n_roles == 1 and other > block else (block, other)


@subroutine
def impute_counts(graph: Graph, chain: Chain, drawn: Parameters, rng: Generator) -> None:
    last, blocks, activity, rate = graph.n_roles - 1, chain.blocks, drawn.activity, drawn.rate
    ends, counts, loops = graph.ends, chain.counts, chain.loops
    for link in range(len(ends)):
        i, j = np.uint32(ends[link, 0]), np.uint32(ends[link, 1])
        mean = np.float64(activity[0, i]) * activity[last, j] * rate[np.uint32(blocks[i]), np.uint32(blocks[j])]
        counts[link] = _poisson(mean, int(link < graph.n_ties), rng)
    for node in range(graph.n_nodes):
        mean = np.float64(activity[0, node]) * activity[last, node] * rate[blocks[node], blocks[node]]
        loops[node] = _poisson(mean * graph.n_roles / 2, 0, rng)


@inline
def _poisson(mean: float, least: int, rng: Generator) -> int:
    """A Poisson count of at least 0 or 1. Most are that least, which a bound shows without an exponential."""
    luck = rng.random()
    if luck < 1 - mean / (least + 1):
        return least
    if mean > 30:
        return max(rng.poisson(mean), least)
    count, chance = least, mean / math.expm1(mean) if least else math.exp(-mean)
    while luck > chance > 0:
        count += 1
        luck, chance = luck - chance, chance * mean / count
    return count


@uncounted
def update_weights(graph: Graph, form: Form, chain: Chain, drawn: Parameters, rng: Generator) -> None:
    """Draw the nodes' strengths, and the responses within their bounds."""
    noise, blocks = math.exp(chain.scalars[WEIGHT_NOISE]), chain.blocks
    shrinkage = (noise / math.exp(chain.scalars[STRENGTH_SCALE])) ** 2
    for node in range(graph.n_nodes * form.degree_corrected):
        for role in roles_of(graph, node):
            ties, total = shrinkage, 0.0
            for slot in range(graph.starts[node], graph.starts[node] + graph.tie_counts[node]):
                if graph.places[slot] & (graph.n_roles - 1) == role:
                    tie = graph.places[slot] >> 1
                    mean = drawn.weight_mean[blocks[graph.ends[tie, 0]], blocks[graph.ends[tie, 1]]]
                    total += chain.responses[tie] - mean - chain.strengths[opposite(graph, role), graph.others[slot]]
                    ties += 1
            chain.strengths[role, node] = total / ties + noise * rng.standard_normal() / math.sqrt(ties)
    for tie in range(graph.n_ties):
        low, high, i, j = graph.bounds[tie, 0], graph.bounds[tie, 1], graph.ends[tie, 0], graph.ends[tie, 1]
        if low < high:  # a slice of the normal density
            mean = drawn.weight_mean[blocks[i], blocks[j]] + chain.strengths[0, i] + chain.strengths[-1, j]
            reach = math.sqrt((chain.responses[tie] - mean) ** 2 + 2 * noise**2 * rng.standard_exponential())
            low, high = max(low, mean - reach), min(high, mean + reach)
            chain.responses[tie] = low + (high - low) * rng.random()
