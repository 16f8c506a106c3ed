"""The parameters given all that is hidden in the rows, in compiled code."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.priors import log_prior_and_slope
from bayesembed.models.kernels.latent_tree.messages import Hidden, Parameters, draw_hidden, lay_out, new_workspace
from bayesembed.models.kernels.latent_tree.structure import Tree
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import kernel, subroutine, uncounted
from bayesembed.numerics.scalars import log_rising, slice_sampler
from bayesembed.numerics.triangles import factorise, invert

SCALARS = ("concentration", "width", "tails")
_CONCENTRATION, _WIDTH, _TAILS = range(3)
LEAST_FREEDOM = 3.0  # so that an imputed cell has a standard deviation
SPARE_FREEDOM = 3  # of a scale matrix's prior over its size, with which `2 * width**2` gives a mean of `width**2`
_TAILS_EVERY = 4  # sweeps, as each of its trials takes a logarithm for every row


class Priors(NamedTuple):
    scalars: Floats  # tabulated
    precision: Floats  # of the locations, by node


class Hierarchy(NamedTuple):
    """What the states of a node have in common. The first axis of the first two is 0 for states and 1 for levels."""

    concentration: Floats
    shares: Floats
    width: Floats  # by column


@uncounted
def _concentration_density(free: float, context: Any) -> float:
    priors, tables, totals = context
    density = tables * free + log_prior_and_slope(priors, _CONCENTRATION, free)[0]
    for total in totals:
        density -= log_rising(math.exp(free), total)
    return density


@uncounted
def _width_density(free: float, context: Any) -> float:
    priors, freedom, precision = context
    return freedom * free - precision * math.exp(2 * free) + log_prior_and_slope(priors, _WIDTH, free)[0]


@uncounted
def _tails_density(free: float, context: Any) -> float:
    priors, size, distances = context
    freedom, logs, product = LEAST_FREEDOM + math.exp(free), 0.0, 1.0
    for distance in distances:
        product *= 1 + distance / freedom
        if product > 1e200:
            logs, product = logs + math.log(product), 1.0
    each = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2) - size / 2 * math.log(freedom)
    falloff = (freedom + size) / 2 * (logs + math.log(product))
    return len(distances) * each - falloff + log_prior_and_slope(priors, _TAILS, free)[0]


_slice_concentration = slice_sampler(_concentration_density, width=2.0)
_slice_width = slice_sampler(_width_density, width=1.0)
_slice_tails = slice_sampler(_tails_density, width=2.0)


@uncounted
def _to_dirichlet(shapes: Floats, rng: np.random.Generator) -> None:
    """Replace concentrations by a draw. Gamma draws of small shape underflow, so they are scaled as logarithms."""
    top = -np.inf
    for i in range(len(shapes)):
        shapes[i] = math.log(rng.standard_gamma(shapes[i] + 1)) - rng.standard_exponential() / shapes[i]
        top = max(top, shapes[i])
    total = 0.0
    for i in range(len(shapes)):
        shapes[i] = math.exp(max(shapes[i] - top, -60))
        total += shapes[i]
    for i in range(len(shapes)):
        shapes[i] /= total


@subroutine
def _draw_chances(
    counts: Floats, concentration: float, shares: Floats, priors: Floats, chances: Singles, rng: np.random.Generator
) -> float:
    """Rows of chances that scatter around common shares. Returns the new concentration.

    With the rows integrated out, the counts reach the shares as tables of a Chinese restaurant (Teh et al., 2006).
    """
    (rows, outcomes), tables = counts.shape, 0.0
    totals, shapes = np.zeros(rows, np.float64), np.zeros(outcomes, np.float64)
    for outcome in range(outcomes):
        weight, opened = concentration * shares[outcome], 0
        for row in range(rows):
            totals[row] += counts[row, outcome]
            for seated in range(int(counts[row, outcome])):
                opened += rng.random() * (weight + seated) < weight
        shares[outcome], tables = 1 + opened, tables + opened
    _to_dirichlet(shares, rng)
    concentration = math.exp(_slice_concentration(math.log(concentration), (priors, tables, totals), rng))
    for row in range(rows):
        for outcome in range(outcomes):
            shapes[outcome] = counts[row, outcome] + concentration * shares[outcome]
        _to_dirichlet(shapes, rng)
        for outcome in range(outcomes):
            chances[row, outcome] = shapes[outcome]
    return concentration


@uncounted
def _whitener(root: Singles, members: NDArray[np.int64], state: int, matrix: Floats) -> None:
    for i in range(len(members)):
        for j in range(i + 1):
            matrix[i, j] = root[members[i], j, state]
    invert(matrix, len(members))


@uncounted
def _draw_location(
    whitener: Floats, weight: float, sums: Floats, prior: Floats, matrix: Floats, rng: np.random.Generator
) -> None:
    """Replace the weighted sums of a state's rows by a draw of its location."""
    size = len(sums)
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = prior[i, j]
            for k in range(i, size):
                matrix[i, j] += weight * whitener[k, i] * whitener[k, j]
    factorise(matrix, size)
    invert(matrix, size)
    _multiply(whitener, sums)
    _multiply_transposed(whitener, sums)
    _multiply(matrix, sums)
    for i in range(size):
        sums[i] += rng.standard_normal()
    _multiply_transposed(matrix, sums)


@uncounted
def _multiply(lower: Floats, vector: Floats) -> None:
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= lower[i, i]
        for j in range(i):
            vector[i] += lower[i, j] * vector[j]


@uncounted
def _multiply_transposed(lower: Floats, vector: Floats) -> None:
    for i in range(len(vector)):
        vector[i] *= lower[i, i]
        for j in range(i + 1, len(vector)):
            vector[i] += lower[j, i] * vector[j]


@uncounted
def _draw_root(
    scatter: Floats,
    rows: float,
    width: Floats,
    members: NDArray[np.int64],
    state: int,
    root: Singles,
    matrix: Floats,
    rng: np.random.Generator,
) -> None:
    """The Cholesky factor of an inverse Wishart matrix, by Bartlett's decomposition."""
    size = len(members)
    for i in range(size):
        scatter[i, i] += 2 * width[members[i]] ** 2
        matrix[i, i] = math.sqrt(2 * rng.standard_gamma((rows + SPARE_FREEDOM + 1 + i) / 2))
        for j in range(i):
            matrix[i, j] = rng.standard_normal()
    factorise(scatter, size)
    invert(matrix, size)
    for i in range(size):
        for j in range(i + 1):
            entry = 0.0
            for k in range(j, i + 1):
                entry += scatter[i, k] * matrix[k, j]
            root[members[i], j, state] = entry


@subroutine
def _draw_group(
    members: NDArray[np.int64],
    node: int,
    hidden: Hidden,
    parameters: Parameters,
    width: Floats,
    priors: Priors,
    rng: np.random.Generator,
) -> Floats:
    """The locations, scale matrices and widths of one node. Returns the inverses of its states' Cholesky factors."""
    location, root, (states, weights, codes) = parameters.location, parameters.root, hidden
    size, count = len(members), location.shape[1]
    rows, weight = np.zeros(count, np.float64), np.zeros(count, np.float64)
    sums, matrix = np.zeros((count, size), np.float64), np.zeros((size, size), np.float64)
    scatter, whiteners = np.zeros((count, size, size), np.float64), np.zeros((count, size, size), np.float64)

    for row in range(len(codes)):
        state = states[row, node]
        rows[state] += 1
        weight[state] += weights[row, node]
        for i in range(size):
            sums[state, i] += np.float64(weights[row, node]) * codes[row, members[i]]
    for state in range(count):
        _whitener(root, members, state, whiteners[state])
        _draw_location(whiteners[state], weight[state], sums[state], priors.precision[node], matrix, rng)
        for i in range(size):
            location[members[i], state] = sums[state, i]

    for row in range(len(codes)):
        state = states[row, node]
        for i in range(size):
            weighted = weights[row, node] * (codes[row, members[i]] - sums[state, i])
            for j in range(i + 1):
                scatter[state, i, j] += weighted * (codes[row, members[j]] - sums[state, j])

    # States without rows would only hold the widths back, so they are left out and drawn afterwards.
    for i in range(size):
        freedom, precision = 0.0, 0.0
        for state in range(count):
            freedom += (size + SPARE_FREEDOM) * (rows[state] > 0)
            for k in range(i, size):
                precision += whiteners[state, k, i] ** 2 * (rows[state] > 0)
        free = _slice_width(math.log(width[members[i]]), (priors.scalars, freedom, precision), rng)
        width[members[i]] = math.exp(free)
    for state in range(count):
        _draw_root(scatter[state], rows[state], width, members, state, root, matrix, rng)
        _whitener(root, members, state, whiteners[state])
    return whiteners


@subroutine
def _distances(members: NDArray[np.int64], node: int, hidden: Hidden, location: Singles, whiteners: Floats) -> Floats:
    distances = np.zeros(len(hidden.codes), np.float64)
    for row in range(len(distances)):
        state = hidden.states[row, node]
        for i in range(len(members)):
            white = 0.0
            for j in range(i + 1):
                white += whiteners[state, i, j] * (hidden.codes[row, members[j]] - location[members[j], state])
            distances[row] += white * white
    return distances


@kernel
def sweep(
    tree: Tree,
    codes: Singles,
    priors: Priors,
    hierarchy: Hierarchy,
    parameters: Parameters,
    hidden: Hidden,
    first: int,
    count: int,
    rng: np.random.Generator,
) -> None:
    """Make `count` sweeps, numbered from `first`."""
    work, states = new_workspace(tree, parameters), parameters.location.shape[1]
    for number in range(first, first + count):
        for node in range(len(tree.parents)):
            members, parent = tree.members[node, : tree.sizes[node]], tree.parents[node]
            for kind in range(2 if tree.levels[node] else 1):
                outcomes = tree.levels[node] if kind else states
                counts = np.zeros((states if kind or node else 1, outcomes), np.float64)
                for row in range(len(codes)):
                    own = hidden.states[row, node]
                    if kind:
                        counts[own, int(hidden.codes[row, members[0]])] += 1
                    else:
                        counts[np.int64(hidden.states[row, parent]) if node else 0, own] += 1
                chances = parameters.level_chances[node] if kind else parameters.transition[node]
                hierarchy.concentration[kind, node] = _draw_chances(
                    counts,
                    hierarchy.concentration[kind, node],
                    hierarchy.shares[kind, node, :outcomes],
                    priors.scalars,
                    chances,
                    rng,
                )
            if tree.levels[node]:
                continue
            whiteners = _draw_group(members, node, hidden, parameters, hierarchy.width, priors, rng)
            if number % _TAILS_EVERY == _TAILS_EVERY - 1:  # with the weights integrated out, which are drawn next
                context = (
                    priors.scalars,
                    len(members),
                    _distances(members, node, hidden, parameters.location, whiteners),
                )
                free = _slice_tails(math.log(max(parameters.freedom[node] - LEAST_FREEDOM, 1e-6)), context, rng)
                parameters.freedom[node] = LEAST_FREEDOM + math.exp(free)
        lay_out(parameters, work)
        draw_hidden(tree, parameters, work, codes, hidden, rng)
