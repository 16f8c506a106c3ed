"""The program's log density and its gradient, for many draws at once and with nothing to compile."""

from collections.abc import Mapping

import numpy as np
from scipy.special import digamma, softmax

from bayesembed.inference.engine import Arrays
from bayesembed.models.dynamics.dcode.program import FEATURE_SCALE, Design, Observed, habits
from bayesembed.models.dynamics.dcode.scales import Scales, log_rising
from bayesembed.numerics.arrays import Floats

# By array: what scales its first step and its later ones, if it is a walk, or else all of them
_SCALES: dict[str, tuple[str, ...]] = {
    "position": ("position_scale", "drift"),
    "excursion": ("wobble",),
    "feature_position": ("", "feature_drift"),
    "popularity": ("popularity_scale", "popularity_drift"),
    "activity": ("activity_scale", "activity_drift"),
    "fad": ("popularity_wobble",),
}


class Density:
    """A point holds the logs of the scalars, and then the program's standardised terms. Points come in stacks."""

    def __init__(self, design: Design, observed: Observed, scales: Scales) -> None:
        self.design, self.observed, self.scales = design, observed, scales
        (steps, entities, features), dim, sites = design.shape, design.dim, [*design.priors, ""]
        moving = steps if "feature_drift" in sites else 1
        shapes = [(steps, entities, dim)] * 2 + [(moving, features, dim), (steps, features), (steps, entities)]
        self.shapes = dict(zip(_SCALES, [*shapes, (steps, features)], strict=True))
        owners, units = [], []
        for name, (length, *rest) in self.shapes.items():
            for site in (_SCALES[name][-1 if step else 0] for step in range(length)):
                owners += [sites.index(site)] * int(np.prod(rest))
                units += [np.prod(rest[1:]) ** -0.5 if site else FEATURE_SCALE] * int(np.prod(rest))
        self.owners, self.units = np.eye(len(sites))[:-1, owners], np.array(units)
        self.ends = np.cumsum([np.prod(shape) for shape in self.shapes.values()])[:-1]

    def points(self, sites: Arrays) -> Floats:
        logs = np.log(np.column_stack([sites[site] for site in self.design.priors]))
        arrays = sites | {"activity": sites["activity"] - self.design.typical_activity}
        terms = {name: np.diff(arrays[name], axis=1, prepend=0) if _is_walk(name) else arrays[name] for name in _SCALES}
        return np.hstack([logs, _joined(terms) / self._sizes(logs)])

    def sites(self, points: Floats) -> Arrays:
        logs, standard = np.hsplit(points, [len(self.owners)])
        parts = zip(self.shapes.items(), np.hsplit(standard * self._sizes(logs), self.ends), strict=True)
        terms = {name: x.reshape(-1, *shape) for (name, shape), x in parts}
        sites = {name: x.cumsum(axis=1) if _is_walk(name) else x for name, x in terms.items()}
        sites["activity"] += self.design.typical_activity
        return dict(zip(self.design.priors, np.exp(logs.T), strict=True)) | sites

    def slopes(self, points: Floats) -> tuple[Floats, Floats]:
        """The log densities, up to a constant, and their gradients."""
        (logs, standard), sites = np.hsplit(points, [len(self.owners)]), self.sites(points)
        (of_counts, pulls), (of_totals, more) = self._counts(sites), self._totals(sites)
        pulls |= more
        terms = {name: pulls[name][:, ::-1].cumsum(1)[:, ::-1] if _is_walk(name) else pulls[name] for name in _SCALES}
        on_standard = _joined(terms) * self._sizes(logs)
        prior, on_logs = self.scales.log_priors(logs)
        on_logs += (on_standard * standard) @ self.owners.T
        for place, site in enumerate(self.design.priors):
            on_logs[:, place] += pulls.get(site, 0)
        values = of_counts + of_totals + prior - np.vecdot(standard, standard) / 2
        return values, np.hstack([on_logs, on_standard - standard])

    def _counts(self, sites: Arrays) -> tuple[Floats, Arrays]:
        """Their log likelihood, and its slopes in the arrays and in the logs of the scalars."""
        (cells, counts, earlier, totals, _), noise = self.observed, sites["overdispersion"][:, None]
        places, features = sites["position"] + sites["excursion"], sites["feature_position"]
        shares = softmax(2 * places @ features.mT + (sites["popularity"] + sites["fad"])[:, :, None], axis=3)
        weight = np.reshape(sites.get("habit", 0), (-1, 1)) / np.exp(self.design.typical_activity)
        (kept, recalled), masses = habits(weight, *earlier), totals[*cells[:, :2].T] / noise
        mapped, rows = shares[:, *cells.T], totals[totals > 0]
        shapes = masses * (kept * mapped + recalled) + 1e-300
        (of_cells, slopes), (of_rows, row_slopes) = _rising(shapes, counts), _rising(rows / noise, rows)
        on_logits = np.zeros_like(shares)
        on_logits[:, *cells.T] = slopes * masses * kept * mapped
        on_logits -= on_logits.sum(axis=3, keepdims=True) * shares
        on_places, on_features = 2 * on_logits @ features, 2 * on_logits.mT @ places
        on_habit = masses * (recalled - (1 - kept) * mapped) / (1 + 2 * weight * earlier[1])
        return of_cells - of_rows, {
            **dict.fromkeys(("position", "excursion"), on_places),
            **dict.fromkeys(("popularity", "fad"), on_logits.sum(axis=2)),
            "feature_position": on_features if features.shape[1] > 1 else on_features.sum(axis=1, keepdims=True),
            "overdispersion": np.vecdot(row_slopes, rows / noise) - np.vecdot(slopes, shapes),
            "habit": np.vecdot(slopes, on_habit),
        }

    def _totals(self, sites: Arrays) -> tuple[Floats, Arrays]:
        watched, noise = self.observed.watched, sites["activity_overdispersion"]
        totals, shapes = self.observed.totals[watched], np.exp(sites["activity"][:, watched]) / noise[:, None]
        (values, slopes), on_activity = _rising(shapes, totals), np.zeros_like(sites["activity"])
        on_activity[:, watched] = shapes * (slopes - np.log1p(noise)[:, None])
        exposure, total = shapes.sum(axis=1), totals.sum()
        on_noise = (total - exposure * noise) / (1 + noise) - on_activity.sum(axis=(1, 2))
        values += total * np.log(noise) - (exposure + total) * np.log1p(noise)
        return values, {"activity": on_activity, "activity_overdispersion": on_noise}

    def _sizes(self, logs: Floats) -> Floats:
        return np.exp(logs @ self.owners) * self.units


def _is_walk(name: str) -> bool:
    return len(_SCALES[name]) > 1


def _joined(arrays: Mapping[str, Floats]) -> Floats:
    return np.hstack([x.reshape(len(x), -1) for x in arrays.values()])


def _rising(shapes: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """`log_rising` summed along the last axis, and its slopes."""
    return log_rising(shapes, counts).sum(axis=-1), digamma(shapes + counts) - digamma(shapes)
