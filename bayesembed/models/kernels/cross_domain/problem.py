"""The cross-domain model bound to some pairs."""

import copy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax

from bayesembed.data.errors import DataError
from bayesembed.data.ids import unique_labels
from bayesembed.data.pairs import Pairs
from bayesembed.data.sides import SIDES
from bayesembed.data.wording import counted
from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Engine, Generator, Target
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.svi import SVI
from bayesembed.models.kernels.cross_domain import statistics
from bayesembed.models.kernels.cross_domain.density import LinearDensity
from bayesembed.models.kernels.cross_domain.gaussian import GaussianSpace
from bayesembed.models.kernels.cross_domain.groups import Ints, among_present, chosen_places, deal, members
from bayesembed.models.kernels.cross_domain.linear import LinearSpace
from bayesembed.models.kernels.cross_domain.luck import TRUE_LUCKS, Luck, shared_noise
from bayesembed.models.kernels.cross_domain.program import program
from bayesembed.models.kernels.cross_domain.space import Floats
from bayesembed.numerics.alignment import align_positions
from bayesembed.posterior.accuracy import Accuracy
from bayesembed.posterior.audit import audit
from bayesembed.posterior.problem import Problem, Scores, Statistic, flatten
from bayesembed.posterior.ranking import Scorer, blocks
from bayesembed.posterior.units import Units, fingerprints

if TYPE_CHECKING:
    from bayesembed.inference.traced import TracedDensity

SPACES = {"linear": LinearSpace, "gaussian": GaussianSpace}
FEWEST_PAIRS = 4
MOST_PAIRS = {"linear": 100_000, "gaussian": 5000}
MOST_WORDS = 100_000  # of each side
MOST_KERNEL_CELLS = 20_000_000  # in one step of the Gaussian kernel
_KINDS = {"match": "match score", "closeness": "closeness"}
_MONITORED = 50
_FEWEST_GROUPS, _MOST_GROUPS, _FEWEST_RIVALS = 10, 50, 5  # in cross-validation


class _Reversible(LinearDensity):
    def position(self, draw: Arrays) -> NDArray[np.float64]:
        return np.array([np.log(draw["temperature"]), draw["crowding"], np.log(draw["doubt"])])


class CrossDomainProblem(Problem):
    fields = SIDES
    data: Pairs
    batch: int | None = None  # the groups that a step sees, if not all

    def __init__(self, model: Any, pairs: Pairs) -> None:
        if pairs.n_pairs < FEWEST_PAIRS:
            raise DataError(f"CrossDomain needs at least {FEWEST_PAIRS} pairs, and has {pairs.n_pairs}. Give more.")
        if pairs.n_pairs > (most := MOST_PAIRS[model.kernel]):
            raise DataError(
                f"The {model.kernel} kernel takes up to {most:,} pairs, and there are {pairs.n_pairs:,}. Fit a sample."
            )
        if (words := max(len(pairs.source.words), len(pairs.offered.words))) > MOST_WORDS:
            raise DataError(f"A side can have up to {MOST_WORDS:,} words, and one has {words:,}. Drop the rarest.")
        self.model, self.data, self.space = model, pairs, SPACES[model.kernel](model, pairs)

    @property
    def has_exact_program(self) -> bool:
        return bool(self.space.shape)

    def describe(self) -> list[str]:
        return [self.data.describe(), *self.data.notes, self.space.describe()]

    def to_dataset(self) -> Any:
        return self.data.to_dataset().assign(self.space.stored())

    def target(self) -> Target:
        space, places = self.space, chosen_places(self.space.groups, self.data.partners)
        arguments = {"priors": space.priors, "candidates": space.candidates, "places": places}
        target = Target(program, arguments | {"vectors": space.shape, "batch": self.batch})
        if isinstance(space, GaussianSpace):
            return target._replace(start=space.start)
        density = partial(_Reversible, **arguments)
        return target._replace(compiled=lambda: density().compiled(), subsampled=density)

    def default_engine(self) -> Engine:
        return SVI() if self.space.shape else NUTS(target_accept=0.9)

    def for_engine(self, engine: Engine) -> "CrossDomainProblem":
        other = copy.copy(self)
        other.batch = 1 if self.space.shape and engine.name != "nuts" and len(self.space.groups) > 1 else None
        return other

    def admit(self, engine: Engine) -> None:
        if not isinstance(self.space, GaussianSpace):
            return
        words, groups = self.space.most_words, self.for_engine(engine).batch or len(self.space.groups)
        if groups * words**2 > MOST_KERNEL_CELLS:
            raise DataError(
                f"With the {engine.name} engine, the Gaussian kernel cannot take {counted(groups, 'group')} of up to "
                f"{words:,} words at a time. Use `kernel='linear'`, or keep fewer words with `Pairs(max_words=...)`."
            )

    def accuracy(self, run: Run, rng: Generator, threads: int) -> Accuracy:
        """The compiled density is exact, and the program would take longer to compile than the fit took."""
        if isinstance(run.engine, SVI) and isinstance(density := getattr(run.sampler, "density", None), _Reversible):
            return audit(run, lambda: density, 1, self.monitored, rng, threads)
        return super().accuracy(run, rng, threads)

    def align(self, sites: Arrays) -> Arrays:
        return sites | {"vector": align_positions(sites["vector"])} if self.space.shape else sites

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        if not self.space.shape:
            return {}, {}
        words = [f"{side}: {word}" for side, words in zip(SIDES, self.space.words, strict=True) for word in words]
        return {"vector": ["word", "axis"]}, {"word": unique_labels(pd.Index(words))}

    def identified(self, sites: Arrays) -> Arrays:
        return {site: sites[site] for site in self.space.priors}

    def monitored(self, sites: Arrays) -> Arrays:
        if not self.space.shape:
            return sites
        rows = np.arange(min(_MONITORED, self.data.n_pairs))
        closeness = self.space.closeness(flatten(sites), self.data.source.take(rows), self.data.target.take(rows))
        return {"closeness": closeness(rows, rows).reshape(*sites["temperature"].shape, -1)} | self.identified(sites)

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        if (kind := kind or "match") not in _KINDS:
            raise ValueError(f"`kind` can be {' or '.join(map(repr, _KINDS))}, not {kind!r}.")
        if kind == "closeness" and not self.has_exact_program:
            raise ValueError(
                "Under the linear kernel the error of the word vectors is part of a pair's luck, so closeness has no "
                "interval of its own. Leave `kind` out: the mean match score is the closeness."
            )
        if table.empty:
            return Scores(_KINDS[kind], lambda rows: np.empty((len(draws["temperature"]), 0)))
        sources, i = self.data.source.distinct(table["source"])
        targets, j = self.data.offered.distinct(table["target"])
        closeness = self.space.closeness(draws, sources, targets)
        if kind == "closeness":
            return Scores(_KINDS[kind], lambda rows: closeness(i[rows], j[rows]))
        luck = Luck(TRUE_LUCKS if "luck" in draws else len(draws["temperature"]))
        blur = 0 if "luck" in draws else self.space.blur * shared_noise(len(draws["temperature"]))[:, None]
        source_prints, target_prints = sources.fingerprints()[i], targets.fingerprints()[j]

        def of_rows(rows: Ints) -> NDArray[np.float64]:
            noise = luck.of(source_prints[rows], target_prints[rows])[draws.get("luck", slice(None))]
            return closeness(i[rows], j[rows]) + noise / draws["temperature"][:, None] + blur

        return Scores(_KINDS[kind], of_rows)

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        pairs = self.data.like(data)
        groups, closeness = deal(pairs.n_pairs), self.space.closeness(draws, pairs.source, pairs.offered)
        rivals = {row: members(group) for group in groups for row in members(group)}

        def of_row(row: int) -> Floats:
            logits = draws["temperature"][:, None] * closeness(np.full_like(rivals[row], row), rivals[row])
            return log_softmax(logits, axis=1)[:, rivals[row] == pairs.partners[row]]

        return pairs.index, lambda rows: np.hstack([of_row(row) for row in rows])

    def units(self) -> Units:
        """A source picks its partner among the targets of its group, and no refit has seen any of the group."""
        data, n = self.data, self.data.n_pairs
        sources, targets = (fingerprints(bags.counts, bags.words) for bags in (data.source, data.target))
        groups = deal(n, fewest=int(np.clip(n // _FEWEST_RIVALS, 2, _FEWEST_GROUPS)))[:_MOST_GROUPS]
        rows = np.lexsort([sources, targets, sources + targets])[members(groups)]
        return Units(
            "matched pair",
            data.index[rows],
            np.column_stack([sources, targets])[rows],
            rows,
            "probability",
            weights=np.full(len(rows), n / len(rows)) if len(rows) < n else None,
            leak="word vectors or weights are learned outside the draws",
            groups=np.nonzero(groups >= 0)[0],
            source=data,
        )

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        pairs, groups = units.source.take(units.places), np.asarray(units.groups)
        closeness = self.space.closeness(draws, pairs.source, pairs.offered)

        def of_rows(rows: Ints) -> NDArray[np.float64]:
            logs = np.empty((len(draws["temperature"]), len(rows)))
            for group, places in pd.Series(rows).groupby(groups[rows]).indices.items():
                rivals = np.flatnonzero(groups == group)
                for part in blocks(places, len(logs) * len(rivals)):
                    near = closeness(rows[part].repeat(len(rivals)), np.tile(rivals, len(part)))
                    logits = (draws["temperature"][:, None] * near).reshape(len(logs), len(part), -1)
                    logs[:, part] = log_softmax(logits, axis=2)[:, rows[part, None] == rivals]
            return logs

        return of_rows

    def without(self, units: Units) -> "CrossDomainProblem":
        other = CrossDomainProblem(self.model, self.data.take(np.delete(np.arange(self.data.n_pairs), units.places)))
        other.batch = self.batch if len(other.space.groups) > 1 else None
        return other

    def replicate(self, draw: Arrays, rng: Generator) -> Pairs:
        groups, partners = self.space.groups, self.data.partners.copy()
        logits = among_present(draw["temperature"] * self.space.within_groups(draw), groups)
        places = (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)
        partners[members(groups)] = np.take_along_axis(groups, places, axis=1)[groups >= 0]
        return self.data.with_partners(partners)

    def resample(self, estimate: Arrays, rng: Generator) -> Target:
        other = copy.copy(self)
        other.data = self.replicate(estimate, rng)
        target = other.target()
        return target if target.subsampled else target._replace(subsampled=lambda: self._traced.given(target))

    def statistics(self) -> dict[str, Statistic]:
        own: dict[str, Statistic] = {}
        if isinstance(self.space, LinearSpace):
            own["partner's rank"] = partial(statistics.partner_ranks, self.space.candidates.cosine, self.space.groups)
        own["word correlation"], own["length correlation"] = statistics.word_correlation, statistics.length_correlation
        return own

    @cached_property
    def _traced(self) -> "TracedDensity":
        """The program, compiled once for all the replicates of a bootstrap."""
        from bayesembed.inference.traced import TracedDensity

        return TracedDensity(self.target())
