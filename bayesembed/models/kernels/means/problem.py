"""KernelMean with its data."""

from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesembed.data.wording import listed
from bayesembed.inference.engine import Arrays, Engine, Target
from bayesembed.inference.exact import Exact
from bayesembed.models.kernels.distances import require_complete
from bayesembed.models.kernels.means.groups import Groups
from bayesembed.models.kernels.means.program import Atoms, draw_weights, program
from bayesembed.models.kernels.means.samples import Samples
from bayesembed.models.kernels.means.scales import column_units, likeliest_scale
from bayesembed.models.kernels.tables import ColumnsProblem
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.kernels import in_units, median_distance
from bayesembed.numerics.mmd import Outcome, group_gram, mmd_draws, permutation_test
from bayesembed.posterior.problem import Scores, flatten

# Multiples of the median distance, and their weights in the test. A clear difference needs little weight to show.
_LADDER = {2: 0.13, 1: 0.37, 0.5**0.5: 0.3, 1 / 2: 0.14, 1 / 4: 0.015, 1 / 8: 0.015, 1 / 16: 0.015, 1 / 32: 0.015}
_CLEAR, _LEAD = 0.05, 1.5  # the p-value, and the ratio of evidence, at which another scale replaces the median
_REACH = 1.25  # how far an unseen row lies from a seen one, in median distances
_LANDMARKS = 1500  # for the MMD of large samples
_SUMMARISED = 5  # rows of each sample


class KernelMeanProblem(ColumnsProblem):
    data: Samples

    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data = model, Samples.read(data)
        self.is_pair, pooled = len(self.data) == 2, np.vstack([table.values for table in self.data.values()])
        super().__init__(self.data.first.with_values(pooled))
        is_given = model.length_scale is not None
        self.centre = np.median(pooled, axis=0)
        self.column_units = column_units(pooled, bool(model.standardise) if is_given else model.standardise)
        self._samples: dict[Hashable, Groups] = {}
        rng, first_atom = np.random.default_rng(0), 0
        for name, table in self.data.items():
            self._samples[name] = Groups(in_units(table.values, self.centre, self.column_units), first_atom, rng)
            first_atom = self._samples[name].own.stop

    @cached_property
    def test(self) -> Outcome:
        x, y = (sample.points for sample in self._samples.values())
        given, ladder = self.model.length_scale, {self._median * step: weight for step, weight in _LADDER.items()}
        return permutation_test(x, y, ladder if given is None else {given: 1.0}, self.model.permutations)

    @cached_property
    def length_scale(self) -> float:
        if self.model.length_scale is not None:
            return float(self.model.length_scale)
        if not self.is_pair:
            return likeliest_scale(self._pooled)
        # The best of many scales owes part of its lead to chance, so it has to win clearly.
        evidence, median = self.test.evidence, self._median
        best = max(evidence, key=evidence.__getitem__)
        return best if self.test.p_value <= _CLEAR and evidence[best] > _LEAD * evidence.get(median, 0) else median

    def target(self) -> Target:
        # A narrower kernel leaves more places without a row nearby.
        unseen_rows = np.clip(0.7 * self._median / self.length_scale, 0.5, 10)
        parts = [sample.atoms(unseen_rows) for sample in self._samples.values()]
        atoms = Atoms(*map(np.concatenate, zip(*parts, strict=True)))
        return Target(program, {"atoms": atoms}, closed_form=partial(draw_weights, atoms))

    def default_engine(self) -> Engine:
        return Exact()

    def describe(self) -> list[str]:
        source = "learned" if self.model.length_scale is None else "given"
        units = (
            "the columns' own units" if (self.column_units == 1).all() else "capped standard deviations of each column"
        )
        return [
            *self.data.describe(),
            f"A Gaussian kernel with a {source} length scale of {self.length_scale:.3g}, in {units}.",
        ]

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def identified(self, sites: Arrays) -> Arrays:
        """The MMD of two samples, or the embedding of one at its first rows."""
        draws, shape = flatten(sites), sites["weight"].shape[:2]
        if self.is_pair:
            return {"mmd": self._mmd(draws["weight"]).reshape(shape)}
        first_rows = self.data.first.values[:_SUMMARISED]
        values = self.score_table(draws, first_rows, None).of_rows(np.arange(len(first_rows)))
        return {"embedding": values.reshape(*shape, -1)}

    def align(self, sites: Arrays) -> Arrays:
        return sites | self.identified(sites)

    def monitored(self, sites: Arrays) -> Arrays:
        return sites

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        return {"weight": ["atom"], "embedding": ["row"]}, {}

    def score_table(self, draws: Arrays, table: Any, kind: Hashable | None) -> Scores:
        """The witness of two samples, or the embedding of the only one or of the one that `kind` names."""
        if kind is not None and kind not in self.data:
            raise ValueError(f"There is no sample {kind!r}. Choose from {listed(self.data)}.")
        values = require_complete(self.data.first.aligned(table), "The table").values
        queries = in_units(values, self.centre, self.column_units)
        scale, reach = self.length_scale, _REACH * self._median

        def embedding(name: Hashable, rows: Any) -> Floats:
            return self._samples[name].embedding(draws["weight"], queries[rows], scale, reach)

        first, *rest = self.data if kind is None else [kind]
        if rest:
            return Scores("witness", lambda rows: embedding(first, rows) - embedding(rest[0], rows))
        return Scores("embedding", partial(embedding, first))

    def _mmd(self, weights: Floats) -> Floats:
        x, y = self._samples.values()
        gram, split = self._gram, len(x.shares)
        spreads = np.r_[x.spreads(gram[:split, :split]), y.spreads(gram[split:, split:])]
        return mmd_draws(gram, spreads, np.r_[x.shares, -y.shares], np.hstack([x.errors(weights), -y.errors(weights)]))

    @cached_property
    def _gram(self) -> Floats:
        x, y = self._samples.values()
        return group_gram(self._pooled, np.r_[x.starts, len(x.points) + y.starts], self.length_scale, _LANDMARKS)

    @cached_property
    def _pooled(self) -> Floats:
        return np.vstack([sample.points for sample in self._samples.values()])

    @cached_property
    def _median(self) -> float:
        return median_distance(self._pooled)
