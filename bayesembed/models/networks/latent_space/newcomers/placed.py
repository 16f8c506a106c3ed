"""A fit that has taken in nodes which were not in its network."""

import re
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.attributes import ByNode
from bayesembed.data.errors import DataError, require_count
from bayesembed.data.network import Network
from bayesembed.data.wording import counted, listed
from bayesembed.deferred import optimize
from bayesembed.inference.engine import Arrays
from bayesembed.models.networks.covariates import Kind
from bayesembed.models.networks.families import Binary, Family, Graded, require_possible
from bayesembed.models.networks.formula import read_formula
from bayesembed.models.networks.latent_space import symmetries
from bayesembed.models.networks.latent_space.fit import LatentSpaceFit
from bayesembed.models.networks.latent_space.newcomers.arrivals import join_newcomers, mark_newcomers
from bayesembed.models.networks.latent_space.newcomers.placing import SETTLED_RHAT, draw_newcomers
from bayesembed.models.networks.latent_space.problem import LatentSpaceProblem
from bayesembed.numerics.arrays import Floats, spaced
from bayesembed.posterior.diagnostics import ConvergenceWarning, Diagnostics
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesembed.plots.point_map import PointMap

MOST_DRAWS, FEWEST_DRAWS = 1000, 200
_DRAWS_BY_NEWCOMERS, _DRAWS_BY_NODES = 4000, 40_000_000  # the time and the memory that decide between those two
_HUB_SHARE, _CROWD_SHARE, _FEW_TIES = 0.1, 0.5, 10  # of the fitted ties, beyond which a refit is advised
_MOST_NAMED = 30
_METHODS = {
    "posterior": "Newcomers were drawn in {:,} of the fit's {:,} draws, and their partners adjusted to them.",
    "bootstrap": "Newcomers were drawn once in each of {:,} bootstrap replicates, which are as fitted.",
    "none": "Each newcomer is at its mean, given the point estimate, which is as fitted.",
}


@dataclass(frozen=True, repr=False)
class PlacedDiagnostics(Diagnostics):
    """The verdict on the fit that took newcomers in, and the worst R-hat of the newcomers' own chains."""

    newcomers_rhat: float
    of_fit: Diagnostics

    @property
    def verdict(self) -> str:
        state = "have settled" if self.newcomers_rhat <= SETTLED_RHAT else "have not settled"
        own = f"The newcomers' chains {state}: R-hat is at most {self.newcomers_rhat:.2f}."
        return f"{self.of_fit.verdict} {own}"


class PlacedProblem(LatentSpaceProblem):
    """The grown network, seen as the `first` fit sees its own: in the same frame, with the same clusters."""

    def __init__(self, first: LatentSpaceFit, network: Network) -> None:
        problem, self.first = first._problem, first
        self.is_new, structure = mark_newcomers(first.data, network.n_nodes, network.n_sources), problem.structure
        if structure.covariates:
            structure = replace(structure, covariates=read_formula(first.model.formula, network, known=~self.is_new))
            if structure.covariates.names != problem.structure.covariates.names:
                raise DataError("The newcomers' attributes are of other types than the fit's. Give them the same.")
        super().__init__(problem.model, network, problem.family, structure)

    def describe(self) -> list[str]:
        ids, ties = self.data.nodes[self.is_new].tolist(), int(self.is_new[self.data.pairs].any(axis=1).sum())
        missing = int(self.is_new[self.data.missing].any(axis=1).sum())
        sentences = [
            f"Placed {counted(len(ids), 'newcomer')} ({listed(ids, 10)}), with {counted(ties, 'tie')} and "
            f"{counted(missing, 'unobserved pair')}, among {counted(self.first.data.n_nodes, 'fitted node')}.",
            *super().describe(),
        ]
        most = np.bincount(self.data.pairs.ravel(), minlength=len(self.is_new))[self.is_new].max()
        if ties > _FEW_TIES and max(most / _HUB_SHARE, ties / _CROWD_SHARE) > self.first.data.n_ties:
            sentences.append("So many new ties may well change the whole map. It is better to fit again.")
        return sentences

    def units(self) -> NoReturn:
        raise TypeError("Placed newcomers leave the map as it was, so they cannot be left out. Fit the whole network.")

    def align(self, sites: Arrays) -> Arrays:
        aligned = super().align(sites)
        if self.structure.clusters:
            order = self.memberships(sites)[1]
            aligned |= {site: x[:, :, order] for site, x in aligned.items() if site.startswith("cluster")}
        return self._onto_first_map(aligned)

    def locations(self, sites: Arrays) -> tuple[pd.Index, NDArray[np.floating]]:
        return self.data.nodes, self._onto_first_map({"position": sites["position"]})["position"]

    def node_effects(self, draws: Arrays) -> Arrays:
        """Covariates count from their means among the fitted nodes."""
        effects, covariates = super().node_effects(draws), self.structure.covariates
        is_source = np.arange(self.data.n_nodes) < self.data.n_sources
        for effect in effects if covariates.is_additive.any() else ():
            values = covariates.of_nodes(self.data.n_sources, receiving=effect == "receiver")
            for mode in (is_source, ~is_source) if self.data.bipartite else (~is_source,):
                centres = values[:, mode & ~self.is_new].mean(axis=1, keepdims=True)
                effects[effect][:, mode] -= draws["coefficient"][:, covariates.is_additive] @ centres
        return effects

    def memberships(self, sites: Arrays) -> tuple[NDArray[np.floating], NDArray[np.int64]]:
        """By node and community of the first fit. Also which community found here is each of those."""
        wanted = self.first._memberships
        found = symmetries.match_clusters(flatten(sites), self.structure).probabilities
        order = optimize.linear_sum_assignment(wanted.T @ found[~self.is_new], maximize=True)[1]
        return found[:, order], order

    def _onto_first_map(self, sites: Arrays) -> Arrays:
        target = self.first._points.filter(like="mean_").to_numpy(np.float32)
        old = sites["position"][:, :, ~self.is_new]
        origin = old.mean(axis=2, keepdims=True) * (not self.structure.inner)
        left, _, right = np.linalg.svd((old - origin).mT @ target)
        places = [site for site in ("position", "cluster_centre") if site in sites]
        return sites | {site: (sites[site] - origin) @ (left @ right) for site in places}


class PlacedFit(LatentSpaceFit):
    """The verbs of a fit, over its own nodes and the newcomers together."""

    _problem: PlacedProblem

    @property
    def newcomers(self) -> pd.Index:
        """The ids of the nodes that were not in the fit."""
        return self.data.nodes[self._problem.is_new]

    def plot(
        self,
        color: ByNode | None = None,
        size: ByNode | None = None,
        labels: ByNode | bool = True,
        *,
        prob: float = 0.9,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the fit's map with the newcomers on it. They have a colour of their own, unless colours show more."""
        if labels is True and len(self.newcomers) <= _MOST_NAMED:
            labels = {node: str(node) for node in self.newcomers}
        figure = super().plot(color, size, labels, prob=prob, ax=ax)
        _ring(ax or figure.axes[0], self._points, self._problem.is_new)
        return figure

    def extend(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("Newcomers have no chains to extend. Extend the first fit, and `place` them on the result.")

    def save(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "A fit with newcomers cannot be saved. Save the first fit, and `place` them again after loading it: "
            "the same seed gives the same draws."
        )

    @cached_property
    def _memberships(self) -> NDArray[np.floating]:
        return self._problem.memberships(self._run.sites)[0]

    @property
    def _usual_color(self) -> pd.Series:
        if (color := super()._usual_color) is not None:
            return color
        return pd.Series(np.where(self._problem.is_new, "newcomer", "fitted"), self.data.nodes, name="node")

    def _point_map(self) -> "PointMap":
        is_new, degrees = self._problem.is_new, self._degrees
        ringed, weight = pd.Series(is_new, name="newcomer"), degrees + is_new * (degrees.max() + 1)
        return replace(super()._point_map(), ringed=ringed, weight=weight)

    @property
    def _title(self) -> str:
        return f"{super()._title} with newcomers"

    def _description(self) -> list[str]:
        how = _METHODS.get(self.diagnostics.uncertainty, _METHODS["posterior"])
        return [*self._problem.describe(), how.format(self._n_draws, self._problem.first._n_draws)]


def place(
    fit: LatentSpaceFit,
    ties: Any,
    nodes: Any,
    observed: str | None,
    missing: Any,
    weight: Hashable | None,
    pair_attributes: Mapping[str, Any],
    seed: int,
    progress: bool,
) -> PlacedFit:
    """See `LatentSpaceFit.place`. Earlier newcomers are placed anew, so that the order of arrival does not matter."""
    require_count("seed", seed, least=0)
    first = fit._problem.first if isinstance(fit, PlacedFit) else fit
    _require_pair_attributes(first._problem, pair_attributes)
    network = join_newcomers(
        fit.data,
        [] if ties is None else ties,
        nodes=nodes,
        weight=weight,
        missing=missing,
        only_listed=_is_only_listed(first._problem, ties, observed),
        pair_attributes=pair_attributes,
        earlier=fit.data.n_nodes - first.data.n_nodes,
    )
    problem = PlacedProblem(first, network)
    _require_possible(problem)

    (chains, draws), count = first._run.shape, int(problem.is_new.sum())
    affordable = min(_DRAWS_BY_NEWCOMERS // count, _DRAWS_BY_NODES // network.n_nodes)
    kept = spaced(np.arange(draws), -(-int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS)) // chains))
    sites, stats = (
        part if len(kept) == draws else {name: x.take(kept, axis=1) for name, x in part.items()}
        for part in (first._run.sites, first._run.stats)
    )
    uncertainty, rng = first.diagnostics.uncertainty, np.random.default_rng(seed)
    drawn, rhat = draw_newcomers(problem, flatten(sites), problem.is_new, uncertainty, rng, progress)
    sites = sites | {site: x.reshape(chains, len(kept), *x.shape[1:]) for site, x in drawn.items()}
    diagnostics = _diagnose(first.diagnostics, pd.Series(rhat, network.nodes[problem.is_new]), chains * len(kept))
    return PlacedFit(problem, replace(first._run, sites=sites, stats=stats), diagnostics)


def _is_only_listed(problem: LatentSpaceProblem, ties: Any, observed: str | None) -> bool:
    if observed not in ("all", "listed", None):
        raise ValueError(f"`observed` must be 'all' or 'listed', not {observed!r}.")
    family = problem.family
    zero_is_usual = family.has_zeros or (isinstance(family, Graded) and 0 in family.levels)
    return observed == "listed" if observed else ties is None or not zero_is_usual


def _require_pair_attributes(problem: LatentSpaceProblem, given: Mapping[str, Any]) -> None:
    """A covariate such as distance must not pass for 0 because it was forgotten."""
    if not isinstance(given, Mapping):
        raise DataError("`pair_attributes` must be a dict of sources by name, such as {'distance': table}.")
    covariates = problem.structure.covariates
    terms = [
        name
        for name, column in zip(covariates.names, covariates.columns, strict=True)
        if any(factor.kind == Kind.TABLE for factor in column)
    ]
    for name in problem.data.pair_attributes:
        if name not in given and any(re.search(rf"\b{re.escape(name)}\b", term, re.IGNORECASE) for term in terms):
            raise DataError(
                f"The formula needs the newcomers' {name!r}. Pass pair_attributes={{{name!r}: table}}, "
                "with [] as the table if it is 0 for all their pairs."
            )


def _require_possible(problem: PlacedProblem) -> None:
    network, family, is_new = problem.data, problem.family, problem.is_new
    chosen = is_new[network.pairs].any(axis=1)
    try:
        require_possible(family, network, network.pairs[chosen], network.weights[chosen])
    except DataError as error:
        remedy = " Pass weight=None to count every tie as 1." if family == Binary() else ""
        raise DataError(str(error).partition(" Read the data")[0] + remedy) from None
    has_new_zeros = network.n_observed - network.n_ties > problem.first.data.n_observed - problem.first.data.n_ties
    if has_new_zeros and not family.has_zeros and not _allows_zero(family):
        raise DataError(
            f"A fit to {family.name} ties with a weight at every pair cannot produce a pair without one. "
            "Give the weights that were observed, and leave `observed` out."
        )


def _allows_zero(family: Family) -> bool:
    return 0 in family.levels if isinstance(family, Graded) else family.name != "positive"


def _diagnose(of_fit: Diagnostics, rhat: pd.Series, draws: int) -> PlacedDiagnostics:
    problems = [f"In the first fit: {problem}" for problem in of_fit.problems]
    if len(unsettled := rhat[~(rhat <= SETTLED_RHAT)]):
        problems.append(
            f"The chains of {counted(len(unsettled), 'newcomer')} ({listed(unsettled.index.tolist())}) still depend on "
            "where they began, so their intervals may be off. Fit the whole network again."
        )
        warnings.warn(problems[-1], ConvergenceWarning, stacklevel=4)
    ess = float(np.minimum(of_fit.ess_min, draws))
    return PlacedDiagnostics(
        of_fit.rhat_max, ess, problems, of_fit.uncertainty, rhat.max(skipna=False), of_fit, accuracy=of_fit.accuracy
    )


def _ring(ax: "Axes", points: pd.DataFrame, is_new: NDArray[np.bool_]) -> None:
    from bayesembed.plots import look

    across = points["mean_0"].to_numpy()
    up: Floats = points["mean_1"].to_numpy() if "mean_1" in points else across.argsort(kind="stable").argsort()
    area = 105 if is_new.sum() <= _MOST_NAMED else 40
    ax.scatter(across[is_new], up[is_new], area, facecolors="none", edgecolors=look.INK, linewidths=1, zorder=4)
    look.write_notes(ax, [*ax.get_xlabel().splitlines(), "Rings mark the newcomers."])
