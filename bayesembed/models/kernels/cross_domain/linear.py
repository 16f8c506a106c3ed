"""The linear kernel: a bag is the direction of its words' weighted mean vector, and the vectors come from CCA.

Pairs look too close under vectors that were fitted to them. So the likelihood sees each pair through vectors that were
fitted without its group, and new bags are seen through vectors that were fitted to all.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, logsumexp

from bayesembed.data.bags import Bags
from bayesembed.data.pairs import Pairs
from bayesembed.data.wording import counted
from bayesembed.deferred import optimize
from bayesembed.inference.engine import Arrays
from bayesembed.models.kernels.cross_domain.canon import Canon
from bayesembed.models.kernels.cross_domain.groups import Ints, among_present, chosen_places, deal, members
from bayesembed.models.kernels.cross_domain.luck import unrevealed_error
from bayesembed.models.kernels.cross_domain.space import Closeness, Floats, Space
from bayesembed.numerics.threads import one_blas_thread

USUAL_DIM = 256
_FOLDS = 10  # and the number of groups that are held out
_SMALLEST_GROUP = 5  # where there are enough pairs for two
_USUAL_CROWDING, _NO_DOUBT = 0.5, 1e-9
_JACKKNIFED, _JACKKNIFE_STRIDE = 100, 10  # held-out sources, and the pairs of which one is left out
_SHARPEST = 50.0  # a bound on the rough temperature, which on easy pairs would grow without end


class Compared(NamedTuple):
    """What the closeness of sources and targets is made from, as arrays that broadcast."""

    cosine: Any
    source_length: Any
    target_length: Any
    source_crowd: Any
    target_crowd: Any

    def closeness(self, drawn: dict[str, Any]) -> Any:
        """A bag that is near everything is held back. One that says little is drawn to 0, which is no evidence."""
        source, target = (x / (x**2 + drawn["doubt"]) ** 0.5 for x in (self.source_length, self.target_length))
        clear = self.cosine - drawn["crowding"] * (self.source_crowd + self.target_crowd)
        return (1 + drawn["doubt"]) * source * target * clear

    def against(self, usual: "Compared") -> "Compared":
        """Lengths as multiples of the usual ones, and the rest as differences."""
        steps = np.subtract, np.divide, np.divide, np.subtract, np.subtract
        return Compared(*(step(own, other) for step, own, other in zip(steps, self, usual, strict=True)))


class _Trial(NamedTuple):
    """How one weighting does on held-out pairs, by a rough fit of the temperature alone."""

    weighting: str
    log_likelihood: float
    held_out: Compared
    usual: Compared  # the cosine that is no evidence either way, and the mean lengths and crowds


class LinearSpace(Space):
    def __init__(self, model: Any, pairs: Pairs) -> None:
        super().__init__(model, pairs)
        self.priors = {site: getattr(model, site) for site in ("temperature", "crowding", "doubt")}
        sizes = pairs.n_pairs - 1, len(pairs.source.words), len(pairs.offered.words)
        self.dim = model.dim or min(USUAL_DIM, *sizes)
        groups = deal(pairs.n_pairs, fewest=int(np.clip(pairs.n_pairs // _SMALLEST_GROUP, 2, _FOLDS)))
        self.groups, self._groups_per_fold = groups[:_FOLDS], max(len(groups) // _FOLDS, 1)

    def describe(self) -> str:
        groups = counted(len(self.groups), "group")
        return (
            f"Words have {self.dim}-dimensional vectors from CCA, and are weighted by {self._best.weighting!r}. "
            f"The temperature is learned on {len(members(self.groups)):,} pairs, held out in {groups}."
        )

    def stored(self) -> dict[str, Any]:
        """The held-out comparisons, which took most of the time and which the draws refer to."""
        weighting, log_likelihood, held_out, usual = self._best
        parts = {name: ([f"{name}_{axis}" for axis in range(3)], x) for name, x in held_out._asdict().items()}
        about = {"weighting": weighting, "log_likelihood": log_likelihood}
        return parts | {"usual": ("part", list(usual), about), "blur": self.blur}

    def restore(self, dataset: Any) -> None:
        held_out, usual = Compared(*(dataset[name].to_numpy() for name in Compared._fields)), dataset["usual"]
        self._best = _Trial(**usual.attrs, held_out=held_out, usual=Compared(*usual.to_numpy()))
        self.blur = float(dataset.get("blur", 0))

    @cached_property
    def candidates(self) -> Compared:
        return self._best.held_out.against(self._best.usual)

    @cached_property
    def blur(self) -> float:
        """From a jackknife: how far held-out scores move when the vectors are fitted to fewer pairs."""
        count, (weighting, _, held_out, usual) = -(-_JACKKNIFED // self.groups.shape[1]), self._best
        thinned = _stacked(islice(self._hold_out(weighting, _JACKKNIFE_STRIDE), count))
        scores, moved = (_rough_closeness(each, usual)[:count] for each in (held_out, thinned))
        fitted = self.pairs.n_pairs - len(members(self.groups[: self._groups_per_fold]))
        errors = (moved - scores) * np.sqrt(fitted / -(-fitted // _JACKKNIFE_STRIDE) - 1)
        present = self.groups[:count] >= 0
        return unrevealed_error(scores, errors, present[:, :, None] & present[:, None])

    def within_groups(self, draw: Arrays) -> Floats:
        return self.candidates.closeness(draw)

    def closeness(self, draws: Arrays, sources: Bags, targets: Bags) -> Closeness:
        source, target = self._canon.place(0, sources), self._canon.place(1, targets)
        drawn, usual = {site: draws[site][:, None] for site in self.priors}, self._best.usual

        def of_pairs(i: Ints, j: Ints) -> NDArray[np.float64]:
            cosine = np.einsum("pa,pa->p", source.direction[i], target.direction[j], dtype=float)
            raw = Compared(cosine, source.length[i], target.length[j], source.crowd[i], target.crowd[j])
            return raw.against(usual).closeness(drawn) + usual.cosine  # so that scores are on the scale of cosines

        return of_pairs

    def terms(self, draws: Arrays, source: Bags, target: Bags) -> tuple[Ints, Ints, Callable[[], Iterator[Floats]]]:
        weighed = self._canon.weigh(0, source), self._canon.weigh(1, target)

        def drawn_words(side: int) -> Iterator[Floats]:
            (mean, word_sd, axis_sd), bag = self._canon.vectors[side], weighed[side]
            shares = bag.data[:, None] / (np.linalg.norm(bag @ mean) or self._canon.usual_length[side])
            centre, spread = shares * mean[bag.indices], shares * np.outer(word_sd[bag.indices], axis_sd)
            rng, count = np.random.default_rng(side), len(draws["temperature"])
            return (centre + (count > 1) * spread * rng.standard_normal(spread.shape, np.float32) for _ in range(count))

        return (
            weighed[0].indices,
            weighed[1].indices,
            lambda: (x @ y.T for x, y in zip(drawn_words(0), drawn_words(1), strict=True)),
        )

    def moments(self, sites: Arrays) -> tuple[Floats, Floats]:
        vectors, scale = self._canon.vectors, np.array(self._canon.usual_length, np.float32)
        means = [each.mean / unit for each, unit in zip(vectors, scale, strict=True)]
        sds = [np.outer(each.word_sd, each.axis_sd) / unit for each, unit in zip(vectors, scale, strict=True)]
        return np.vstack(means), np.vstack(sds)

    @cached_property
    def _canon(self) -> Canon:
        return self._fit(np.arange(self.pairs.n_pairs), self._best.weighting)

    @cached_property
    def _best(self) -> _Trial:
        weightings = ("rarity", "association") if self.model.weights == "auto" else (self.model.weights,)
        return max(map(self._try, weightings), key=lambda trial: trial.log_likelihood)

    def _fit(self, rows: Ints, weighting: str) -> Canon:
        bags = self.pairs.source.take(rows), self.pairs.target.take(rows)
        with one_blas_thread():  # On a busy machine, the threads of an eigensolver spend most of their time waiting.
            return Canon(*bags, weighting, self.dim, self.model.ridge)

    def _hold_out(self, weighting: str, stride: int | None = None) -> Iterator[Compared]:
        """Group by group. With a `stride`, the vectors also go without one in so many of the other pairs."""
        for first in range(0, len(self.groups), self._groups_per_fold):
            fold = self.groups[first : first + self._groups_per_fold]
            others = np.delete(np.arange(self.pairs.n_pairs), members(fold))
            if stride:
                others = np.delete(others, np.random.default_rng(first).permutation(len(others))[::stride])
            canon = self._fit(others, weighting)
            for rows in fold:
                source, target = (
                    canon.place(0, self.pairs.source.take(rows)),
                    canon.place(1, self.pairs.offered.take(rows)),
                )
                cosine = (source.direction @ target.direction.T).astype(float)
                yield Compared(
                    cosine, source.length[:, None], target.length[None], source.crowd[:, None], target.crowd[None]
                )

    def _try(self, weighting: str) -> _Trial:
        raw, present = _stacked(self._hold_out(weighting)), self.groups >= 0
        usual = Compared(0.0, *(part.reshape(present.shape)[present].mean() or 1.0 for part in raw[1:]))
        scores = _rough_closeness(raw, usual)
        is_partner = chosen_places(self.groups, self.pairs.partners)[..., None] == np.arange(self.groups.shape[1])

        def loss(temperature: float) -> float:
            return -log_softmax(among_present(temperature * scores, self.groups), axis=-1)[is_partner].sum()

        rough = optimize.minimize_scalar(loss, bounds=(1, _SHARPEST))
        # The odds in favour of a pair average 1 over strangers, as any likelihood ratio does.
        strangers = scores[present[:, :, None] & present[:, None] & ~is_partner]
        level = logsumexp(rough.x * strangers, b=1 / len(strangers)) / rough.x
        return _Trial(weighting, -rough.fun, raw, usual._replace(cosine=level))


def _stacked(groups: Iterable[Compared]) -> Compared:
    return Compared(*map(np.stack, zip(*groups, strict=True)))


def _rough_closeness(raw: Compared, usual: Compared) -> Floats:
    return raw.against(usual).closeness({"crowding": _USUAL_CROWDING, "doubt": _NO_DOUBT})
