"""The iterated extended Kalman smoother of D-CODE, as a sampler.

Each step of the warm-up turns the counts into Gaussian factors around the present beliefs, filters and smooths every
entity and feature under them, and improves the scales. A chain's state holds the beliefs and the factors.
"""

import copy
from functools import cached_property

import numpy as np

from bayesembed.data.errors import DataError
from bayesembed.inference.engine import Arrays
from bayesembed.models.dynamics.dcode.factors import BLOCK_CELLS, NODE_WEIGHTS, Span, activity_factors, activity_nodes
from bayesembed.models.dynamics.dcode.program import FEATURE_SCALE, Design, Habits, Observed, habits
from bayesembed.models.dynamics.dcode.scales import Likelihood, Logs, Scales, log_rising
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.walks import AnchoredSmoother, Belief, Factors, Smoother

PARTS = ("entity", "feature", "activity")

_PLACING = 3  # iterations in which entities find their places among the starting features
_ABSORBING = 8  # iterations in which an update looks at the new steps alone
_NEAR = 5.0  # posterior standard deviations
_DAMPING = 0.5  # entities and features move at once, and each would correct the same misfit
_MOMENTUM, _CAUTION, _LONGEST_MOVE = 0.6, 0.4, 1.0
_SETTLED_MOVE, _SETTLED_SCALE = 0.02, 0.03  # in posterior standard deviations, and as a share
_NUDGE, _RESPONDING = 0.1, 5  # to a scalar's log, and the iterations in which the map responds
_UNDONE = 0.02  # the share that is left of a step that counts as taken back
_MOST_CELLS = 100_000  # from which an overdispersion is learned


def belief(state: Arrays, part: str, steps: slice = slice(None)) -> Belief:
    return Belief(state[f"{part} mean"][steps], state[f"{part} cov"][steps])


def factors(state: Arrays, part: str) -> Factors:
    return Factors(state[f"{part} precision"], state[f"{part} information"])


class Iteration:
    def __init__(self, design: Design, observed: Observed) -> None:
        self.design, self.observed, self.scales = design, observed, Scales(design.priors, design.dim)

    def logs(self, state: Arrays) -> dict[str, float]:
        return dict(zip(self.design.priors, state["scalars"], strict=True))

    def span(self, state: Arrays, steps: slice) -> Span:
        observed, logs = self.observed, self.logs(state)
        at = slice(*self._firsts[[steps.start, min(steps.stop, self.design.shape[0])]])
        own = observed._replace(
            cells=observed.cells[at] - (steps.start, 0, 0), counts=observed.counts[at], totals=observed.totals[steps]
        )
        beliefs = belief(state, "entity", steps), belief(state, "feature", steps)
        recall = self._habits(logs.get("habit", -np.inf), at)
        return Span(own, *beliefs, state["centres"][steps], recall, np.exp(logs["overdispersion"]))

    def smoother(self, state: Arrays, part: str, logs: Logs) -> Smoother | AnchoredSmoother:
        is_anchored = part == "feature" and "feature_drift" not in logs
        return (AnchoredSmoother if is_anchored else Smoother)(factors(state, part), self.scales.walk(part, logs))

    def advance(self, state: Arrays, number: int) -> None:
        """An update begins with the new steps alone, which start at `state["first"]`."""
        logs, first = self.logs(state), int(state["first"]) * (number < _ABSORBING)
        shares, moves, firsts = self._linearise(state, first), {}, {}
        learns = number >= _PLACING and not first
        for part in PARTS if number >= _PLACING else ("entity", "activity"):
            smoother = self.smoother(state, part, logs)
            (new, spreads), firsts[part] = smoother.moments(), smoother.level[0]
            moves[part] = _approach(belief(state, part), new, state[f"{part} velocity"], state[f"{part} caution"])
            # Far from the optimum a Newton step overshoots, and its length would pass for a large scale.
            if learns and moves[part] < _NEAR:
                for site, evidence in self.scales.evidence(part, spreads, logs).items():
                    logs[site] = self.scales.improve_scale(site, logs[site], *evidence)
        if not np.isfinite(largest := sum(moves.values())):
            raise DataError(
                f"The smoother diverged at iteration {number + 1}. If the counts are amounts, use a larger unit."
            )
        if learns:
            for site, likelihood in self.dispersions(state, shares).items():
                logs[site] = self.scales.improve(site, logs[site], likelihood.expected)
        if learns and largest < _NEAR:
            stepped = {part: state[f"{part} mean"].copy() for part in ("entity", "feature")}
            _recentre(state, firsts["entity"], firsts["feature"], logs)
            self._rescale(state, logs)
            # These two may take back a whole step every time, and that is a fixed point too.
            for part, mean in stepped.items():
                step = state[f"{part} velocity"]
                if np.linalg.norm(step + state[f"{part} mean"] - mean) < _UNDONE * np.linalg.norm(step):
                    moves[part] = 0
        change = np.abs(np.array(list(logs.values())) - state["scalars"]).max()
        state["scalars"][:] = list(logs.values())
        state["settled"][...] = learns and max(moves.values()) < _SETTLED_MOVE and change < _SETTLED_SCALE

    def square_error(self, state: Arrays, site: str) -> float:
        """The mean square error of the log of a scalar: its variance, and the way that it has yet to go.

        Habit and overdispersion explain the same counts as the map. So both parts come from the slope at two held
        values, once the map has made up for them.
        """
        log, place = self.logs(state)[site], list(self.design.priors).index(site)

        def slope(value: float) -> float:
            held = copy.deepcopy(state)
            for _ in range(_RESPONDING):
                held["scalars"][place] = value
                self.advance(held, _ABSORBING)
            likelihood = self.dispersions(held, self.shares(held))[site]
            return self.scales.slope_and_curvature(site, value, likelihood.expected)[0]

        below, above = slope(log - _NUDGE), slope(log + _NUDGE)
        least = self.scales.of_prior(site, log)[1]
        curvature = max((below - above) / (2 * _NUDGE), least)
        return min(1 / curvature + ((below + above) / (2 * curvature)) ** 2, 1 / least)

    def dispersions(self, state: Arrays, shares: Floats) -> dict[str, Likelihood]:
        """The log likelihood of the log of each scalar that no walk has, from an even sample of the rows."""
        observed, (cells, rows), logs = self.observed, self._sample, self.logs(state)
        counts, totals, shares = observed.counts[cells], observed.totals[rows], shares[:, cells]
        sizes, means = observed.totals[*observed.cells[cells, :2].T], activity_nodes(self._activity(state))[:, rows]

        def of_cells(overdispersion: float, habit: float) -> Floats:
            kept, recalled = self._habits(habit, cells)
            noise = np.exp(overdispersion)
            of_rows = log_rising(totals[totals > 0] / noise, totals[totals > 0]).sum() / max(len(counts), 1)
            return log_rising(sizes * (kept * shares + recalled + 1e-100) / noise, counts) - of_rows

        def of_totals(log: float) -> Floats:
            shapes, widened = means / np.exp(log), np.logaddexp(0, log)
            return log_rising(shapes, totals) - shapes * widened + totals * (log - widened)

        likelihoods = {
            "overdispersion": Likelihood(lambda log: of_cells(log, logs.get("habit", -np.inf)), np.full(2, 0.5)),
            "habit": Likelihood(lambda log: of_cells(logs["overdispersion"], log), np.full(2, 0.5)),
            "activity_overdispersion": Likelihood(of_totals, NODE_WEIGHTS / NODE_WEIGHTS.sum()),
        }
        return {site: likelihood for site, likelihood in likelihoods.items() if site in logs}

    def shares(self, state: Arrays) -> Floats:
        """The map's share for each cell that is not zero. This also brings the factors up to date."""
        return self._linearise(state, 0)

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        observed = self.observed
        share = _MOST_CELLS / max(len(observed.counts), observed.totals.size)
        rows = (np.random.default_rng(0).random(observed.totals.shape) < share) & observed.watched
        return rows[tuple(observed.cells[:, :2].T)], rows

    @cached_property
    def _firsts(self) -> np.ndarray:
        """The first cell of each step."""
        return self.observed.cells[:, 0].searchsorted(range(self.design.shape[0] + 1))

    def _rescale(self, state: Arrays, logs: dict[str, float]) -> None:
        """Stretch the features and shrink the entities, with their scalars, towards where the prior is highest."""
        entity, feature = belief(state, "entity"), belief(state, "feature")
        squares = (feature.mean[0] ** 2 + np.diagonal(feature.cov[0], axis1=1, axis2=2))[:, :-1] / FEATURE_SCALE**2
        signs = dict.fromkeys(self.scales.sites_of("entity"), -1) | (
            {"feature_drift": 1} if "feature_drift" in logs else {}
        )
        slopes, curvatures = np.transpose([self.scales.of_prior(site, logs[site]) for site in signs])
        step = _DAMPING * (np.sum(1 - squares) + slopes @ [*signs.values()]) / (np.sum(1 + squares) + curvatures.sum())
        for site, sign in signs.items():
            logs[site] += sign * step
        for (mean, cov), factor in ((entity, np.exp(-step)), (feature, np.exp(np.r_[[step] * self.design.dim, 0]))):
            mean *= factor
            cov *= np.outer(factor, factor)
        state["centres"][..., :-1] *= np.exp(step)

    def _habits(self, log: float, cells: slice | np.ndarray) -> Habits:
        return habits(np.exp(log - self.design.typical_activity), *self.observed.earlier[:, cells])

    def _activity(self, state: Arrays) -> Belief:
        mean, cov = belief(state, "activity")
        return Belief(mean + self.design.typical_activity, cov)

    def _linearise(self, state: Arrays, first: int) -> Floats:
        (n_steps, n_entities, n_features), shares = self.design.shape, []
        size = max(BLOCK_CELLS // (n_entities * n_features + (n_entities + n_features) * self.design.dim**2), 1)
        for steps in (slice(start, start + size) for start in range(first, n_steps, size)):
            found = self.span(state, steps).linearise()
            for part in ("entity", "feature"):
                for stored, new in zip(factors(state, part), getattr(found, part), strict=True):
                    stored[steps] = new
            state["centres"][steps] = found.centres
            shares.append(found.shares)
        noise = np.exp(self.logs(state)["activity_overdispersion"])
        precision, information = activity_factors(
            self.observed.totals, self.observed.watched, self._activity(state), noise
        )
        state["activity precision"] = precision
        state["activity information"] = information - precision[..., 0] * self.design.typical_activity
        return np.hstack(shares)


def _recentre(state: Arrays, entities: Floats, features: Floats, logs: Logs) -> None:
    """Shift all entities, with popularities making up for it, to where the prior of these first levels is highest.

    No share changes. Updates of one side at a time would creep along this ridge.
    """
    mean, cov = belief(state, "feature")
    squares = (features.T @ features + cov[0].sum(axis=0)) / np.exp(2 * logs["popularity_scale"])
    precision = entities.shape[1] / np.exp(2 * logs["position_scale"])
    curve = 4 * squares[:-1, :-1] + len(entities) * precision * np.eye(entities.shape[1])
    shift = _DAMPING * np.linalg.solve(curve, 2 * squares[:-1, -1] - precision * entities.sum(axis=0))
    state["entity mean"] += shift
    for vectors in (mean, state["centres"], cov, cov.mT):
        vectors[..., -1] -= 2 * vectors[..., :-1] @ shift


def _approach(old: Belief, new: Belief, velocity: Floats, caution: Floats) -> float:
    """Move a belief part of the way. Return the whole way's root mean square, in standard deviations."""
    way = new.mean - old.mean
    # A walker that has overshot loses its momentum, and takes shorter steps for a while.
    has_overshot = np.einsum("tna,tna->n", velocity, way)[:, None] < 0
    caution[:] = (caution + np.where(has_overshot, _CAUTION, -_CAUTION / 4)).clip(0, 5)
    damping = _DAMPING * np.exp(-caution)
    velocity *= _MOMENTUM * ~has_overshot
    velocity += damping * way
    velocity /= np.maximum(np.linalg.norm(velocity, axis=-1, keepdims=True) / _LONGEST_MOVE, 1)
    old.mean[:] += velocity
    old.cov[:] += damping[..., None] * (new.cov - old.cov)
    return np.sqrt(np.mean(way**2 / np.diagonal(new.cov, axis1=-2, axis2=-1)))
