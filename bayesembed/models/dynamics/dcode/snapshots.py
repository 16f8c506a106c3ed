"""The map at one step, past or future, under each draw, and the probabilities that follow from it."""

import zlib
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from bayesembed.data.errors import DataError
from bayesembed.inference.engine import Arrays
from bayesembed.models.dynamics.dcode.program import habits
from bayesembed.models.dynamics.dcode.scales import log_rising
from bayesembed.numerics import lanes
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import kernel

Ints = NDArray[np.integer]

FURTHEST_AHEAD = 10_000
_SINGLE_STEPS = 30  # ahead, beyond which the rest of the way is one stride
_ABSENT = -200.0  # the activity of an entity that has not yet appeared
_DRIFTS = {
    "position": "drift",
    "feature_position": "feature_drift",
    "popularity": "popularity_drift",
    "activity": "activity_drift",
}


def at_step(draws: Arrays, site: str, step: int) -> Singles:
    """Beyond the last step each draw walks on, by steps that depend on nothing but the draws."""
    values, ahead = draws[site], int(step) - draws["position"].shape[1] + 1
    last = values[:, min(step, values.shape[1] - 1)]
    if ahead <= 0 or (site != "excursion" and _DRIFTS[site] not in draws):
        return last
    if "is_estimate" in draws:  # a mean stays where it is
        return last * (site != "excursion")
    if ahead > FURTHEST_AHEAD:
        raise DataError(f"A forecast can reach {FURTHEST_AHEAD:,} steps ahead, not {ahead:,}. Check the time.")

    def noise(number: int, scale: Floats) -> Singles:
        rng = np.random.default_rng([zlib.crc32(last[0].tobytes()), number])
        sizes = (scale / np.prod(last.shape[2:]) ** 0.5).astype(np.float32)
        return (rng.standard_normal(last.shape, np.float32).T * sizes).T

    if site == "excursion":
        return noise(ahead, draws["wobble"])
    lengths = [*[1] * min(ahead, _SINGLE_STEPS), *[ahead - _SINGLE_STEPS] * (ahead > _SINGLE_STEPS)]
    return sum((noise(number, length**0.5 * draws[_DRIFTS[site]]) for number, length in enumerate(lengths)), last)


class Snapshot:
    """Arrays have the draws along their first axis. `memory` holds the counts of all earlier steps."""

    def __init__(
        self,
        draws: Arrays,
        step: int,
        present: NDArray[np.bool_],
        memory: sparse.csr_array,
        typical: float,
        fad: Any = 0,
    ) -> None:
        self.entities = at_step(draws, "position", step) + at_step(draws, "excursion", step)
        self.features, self.overdispersion = at_step(draws, "feature_position", step), draws["overdispersion"][:, None]
        self.activity = at_step(draws, "activity", step) + np.where(present, 0, _ABSENT)
        self.popularity = (at_step(draws, "popularity", step) + fad).astype(np.float32)
        self.memory, self.weight = memory, np.reshape(draws.get("habit", 0), (-1, 1)) / np.exp(typical)

    def shares(self, entities: Ints) -> Floats:
        """Under the first draw, where each of these entities' next count falls."""
        logits, memory = 2 * self.entities[0, entities] @ self.features[0].T + self.popularity[0], self.memory[entities]
        kept, recalled = habits(self.weight[0], memory.toarray(), self._remembered[entities, None])
        return kept * softmax(logits.astype(float), axis=1) + recalled

    def log_shares(self, entities: Ints, features: Ints) -> Floats:
        """The same under every draw, as logarithms, for pairs of an entity and a feature."""
        kept, recalled = habits(self.weight, self.memory[entities, features], self._remembered[entities])
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(kept) + self._log_map(entities, features), np.log(recalled))

    def log_chance_of(self, bag: Ints) -> Floats:
        """For each entity, the log probability that a total of so many counts falls on these features, in order."""
        features, counts = np.unique_counts(bag)
        pull = self.features[:, features].sum(axis=1, dtype=float)
        shared = self.popularity[:, features].sum(axis=1, dtype=float, keepdims=True)
        log_kept = np.log(habits(self.weight, 0, self._remembered).kept)
        logs = 2 * np.matvec(self.entities, pull) + shared + len(features) * (log_kept - self._log_sums)
        # That is right but for the pairs that were counted before.
        for feature in features:
            used = self._by_feature.indices[slice(*self._by_feature.indptr[feature : feature + 2])]
            pairs = used, np.full(len(used), feature)
            if len(used):
                logs[:, used] += self.log_shares(*pairs) - log_kept[:, used] - self._log_map(*pairs)
        # Repeats are less of a surprise than the first time.
        mass, everyone = max(len(bag), 1) / self.overdispersion, np.arange(logs.shape[1])
        for feature, count in zip(features[counts > 1], counts[counts > 1], strict=True):
            logs += log_rising(mass * np.exp(self.log_shares(everyone, np.full_like(everyone, feature))) + 1, count - 1)
        return logs + len(features) * np.log(mass) - log_rising(mass, np.array(len(bag)))

    @cached_property
    def log_usage(self) -> Floats:
        """The log of each feature's expected count, over all entities."""
        kept, recalled = habits(self.weight, 1, self._remembered)
        weights = (self.activity + np.log(kept) - self._log_sums).astype(np.float32)
        mapped = self.popularity + _log_sums(*map(np.ascontiguousarray, (self.features, self.entities, weights)))
        with np.errstate(divide="ignore"):
            return np.logaddexp(mapped, np.log(np.exp(self.activity) * recalled @ self.memory))

    def _log_map(self, entities: Ints, features: Ints) -> Floats:
        pulls = np.einsum("dpa,dpa->dp", self.entities[:, entities], self.features[:, features])
        return 2 * pulls + self.popularity[:, features] - self._log_sums[:, entities]

    @cached_property
    def _remembered(self) -> Floats:
        return self.memory.sum(axis=1)

    @cached_property
    def _by_feature(self) -> sparse.csc_array:
        return self.memory.tocsc()

    @cached_property
    def _log_sums(self) -> Floats:
        return _log_sums(*map(np.ascontiguousarray, (self.entities, self.features, self.popularity)))


@kernel
def _log_sums(entities: Singles, features: Singles, popularity: Singles) -> Floats:
    """By draw and entity, the log of the sum of its exponentiated logits."""
    (n_draws, n_entities, dim), n_features = entities.shape, features.shape[1]
    width, sums = n_features + -n_features % lanes.WIDTH, np.empty((n_draws, n_entities))
    columns, logits = lanes.aligned(dim + 1, width), lanes.aligned(1, width)
    columns[dim] = -1e9
    for draw in range(n_draws):
        for feature in range(n_features):
            for axis in range(dim):
                columns[axis, feature] = 2 * features[draw, feature, axis]
            columns[dim, feature] = popularity[draw, feature]
        for entity in range(n_entities):
            highest, total = lanes.full(-1e9), lanes.full(0)
            for start in range(0, width, lanes.WIDTH):
                values = lanes.load(columns, (dim, start))
                for axis in range(dim):
                    values += lanes.load(columns, (axis, start)) * entities[draw, entity, axis]
                lanes.store(logits, (0, start), values)
                highest = lanes.maximum(highest, values)
            top = lanes.lane(highest, 0)
            for lane in range(1, lanes.WIDTH):
                top = max(top, lanes.lane(highest, lane))
            for start in range(0, width, lanes.WIDTH):
                total += lanes.decay(lanes.load(logits, (0, start)) - top)
            sums[draw, entity] = top + np.log(np.float64(lanes.total(total)))
    return sums
