"""Hands the collapsed sweep and the search to the engines, and names what they return."""

from typing import NamedTuple

import numpy as np

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.inference.priors import tabulate
from bayesembed.models.networks.blocks.counting import log_prior_of_count, partition_prior
from bayesembed.models.networks.blocks.layout import OCTAVE_PRIOR, SCALARS, Chain, Form, Graph, is_positive
from bayesembed.models.networks.blocks.program import Design, Observed
from bayesembed.models.networks.blocks.search import Multilevel
from bayesembed.models.networks.blocks.sweep import Draw, Plan, sweep
from bayesembed.numerics.arrays import Floats, stack_padded

# An assortative model's rates and mean weights have next to no spread.
_NO_SPREAD = {"within_shape": 1e9, "between_shape": 1e9, "weight_spread": 1e-9}
_HUB = 2  # times the median degree, above which a node starts with a boost


class Collapsed:
    """Both the `Sweep` and the `Search` of a block model with hard labels."""

    def __init__(self, design: Design, observed: Observed) -> None:
        self.design, self.graph, self.form = design, _lay_out_graph(design, observed), _lay_out_form(design, observed)
        blank, usual = (
            _blank_chain(design, observed, self.graph),
            _partition_prior(design, observed, log_prior_of_count(None)),
        )
        self.multilevel = Multilevel(self.graph, self.form, blank, usual, is_fixed=isinstance(design.blocks, int))

    def start(self, rng: Generator) -> Arrays:
        """Nothing yet. The first sweep begins with the search, so that the chains' searches run side by side."""
        return {}

    def run(self, state: Arrays, first: int, draws: int, thin: int, tuning: bool, rng: Generator) -> Arrays:
        if not state:
            state |= self.multilevel.descend(rng)._asdict()
        if tuning:
            draws, thin = 1, draws * thin
        return self.name(sweep(self.graph, self.form, Chain(**state), Plan(), draws, thin, rng))

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        value, draw = self.multilevel.climb(rng)
        return value, self.name([draw])

    def typical(self, sweeps: int, rng: Generator) -> Arrays:
        """A stack of one draw, which has the median number of blocks of a short chain."""
        draws = sweep(self.graph, self.form, self.multilevel.descend(rng), Plan(), sweeps, 1, rng)
        return self.name([sorted(draws, key=lambda draw: len(draw.parameters.rate))[sweeps // 2]])

    def name(self, draws: list[Draw]) -> Arrays:
        blocks, parameters, strengths, scalars = zip(*draws, strict=True)
        rates, weight_means, activities = zip(*parameters, strict=True)
        design, is_weighted = self.design, len(self.graph.bounds) > 0
        sites = {"blocks": np.array(list(map(len, rates)))}
        for name, values in zip(SCALARS, np.transpose(scalars), strict=True):
            if name in design.priors:
                sites[name] = np.exp(values) if is_positive(name) else values
        arrays = {
            "block": (blocks, True),
            "rate": (rates, design.has_zeros),
            "activity": (activities, design.has_zeros and design.degree_corrected),
            "weight_mean": (weight_means, is_weighted),
            "strength": (strengths, is_weighted and design.degree_corrected),
        }
        return sites | {site: stack_padded(values) for site, (values, is_used) in arrays.items() if is_used}


class Resampled(NamedTuple):
    """The `Search` of one replicate of the bootstrap."""

    collapsed: Collapsed
    estimate: Arrays

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        return 0.0, self.collapsed.name([self.collapsed.multilevel.perturb(self.estimate["block"][0], rng)])


def _lay_out_graph(design: Design, observed: Observed) -> Graph:
    n_roles, n = observed.roles.shape
    ends = np.concatenate([observed.ties, observed.missing[: None if design.has_zeros else 0]], dtype=np.int32)
    places = np.argsort(ends.ravel(), kind="stable").astype(np.uint32)
    return Graph(
        n_nodes=n,
        n_sources=int(observed.roles[0].sum()) * design.bipartite,
        n_roles=n_roles,
        ends=ends,
        n_ties=len(observed.ties),
        starts=np.r_[0, np.bincount(ends.ravel(), minlength=n).cumsum()],
        tie_counts=np.bincount(observed.ties.ravel(), minlength=n).astype(np.int32),
        others=ends.ravel()[places ^ 1].astype(np.uint32),
        places=places,
        bounds=np.ascontiguousarray(observed.bounds),
        has_zeros=design.has_zeros,
    )


def _lay_out_form(design: Design, observed: Observed) -> Form:
    learned = [slot for slot, name in enumerate(SCALARS) if name in design.priors]
    tables = [tabulate(design.priors[SCALARS[slot]], positive=is_positive(SCALARS[slot])) for slot in learned]
    priors = np.zeros((len(SCALARS), max(map(len, tables), default=0)))
    priors[learned] = tables
    by_count = _partition_prior(design, observed, design.blocks)
    return Form(design.degree_corrected, design.assortative, np.array(learned, int), priors, by_count)


def _partition_prior(design: Design, observed: Observed, blocks: int | Floats) -> Floats:
    return partition_prior(blocks, mode_sizes=observed.roles.sum(axis=1)[: 1 + design.bipartite].tolist())


def _blank_chain(design: Design, observed: Observed, graph: Graph) -> Chain:
    roles, n = observed.roles, graph.n_nodes
    by_role = np.split(observed.ties, len(roles), axis=1)
    degrees = 1 + np.stack([np.bincount(ends.ravel(), minlength=n) for ends in by_role])
    ratios = degrees / [[np.median(row[held])] for row, held in zip(degrees, roles, strict=True)]
    pairs = roles[0].sum() * roles[-1].sum() * len(roles) / 2
    values = dict.fromkeys(("within_ties", "between_ties"), n * (graph.n_ties + 1) / pairs)
    values |= dict.fromkeys(("evenness", "target_evenness"), 3.0) | dict(design.fixed)
    values |= _NO_SPREAD if design.assortative else {}
    return Chain(
        blocks=np.zeros(n, np.int32),
        counts=(np.arange(len(graph.ends)) < graph.n_ties * graph.has_zeros).astype(np.int32),
        loops=np.zeros(n, np.int32),
        octaves=np.where(ratios > _HUB, np.log2(ratios), -0.5).clip(max=len(OCTAVE_PRIOR)),
        responses=_inside(graph.bounds),
        strengths=np.zeros(roles.shape),
        scalars=np.log([values.get(name, 1.0) for name in SCALARS]),
    )


def _inside(bounds: Floats) -> Floats:
    """The middle of each interval, or of as much of it as lies within 1 of its point nearest to zero."""
    nearest = np.clip(0, *bounds.T)[:, None]
    return bounds.clip(nearest - 1, nearest + 1).mean(axis=1)
