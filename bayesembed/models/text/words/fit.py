"""The verbs of fitted word vectors."""

import os
from collections.abc import Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.data.stop_words import languages_of, named_stop_words
from bayesembed.data.vector_files import write_vectors
from bayesembed.inference.engine import Arrays
from bayesembed.models.text.words.analogies import rule_named
from bayesembed.models.text.words.problem import (
    ANCHORS,
    Vectors,
    WordProblem,
    as_words,
    by_parts,
    some_of,
    turn_towards,
    unit,
)
from bayesembed.models.text.words.screening import PILOT_DRAWS, rank_contenders
from bayesembed.models.text.words.senses import Atoms
from bayesembed.models.text.words.shift import compare_contexts
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior import ranking
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import Scores, flatten
from bayesembed.posterior.ranking import Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesembed.plots.report import Section

Words = str | Iterable[str]

_SCREENED_ABOVE = 1_000_000  # scores: words times draws
_SPREAD_CELLS, _FEWEST_SPREAD_DRAWS = 2 * 10**8, 40  # for the standard deviations of all coordinates
_MAPPED, _MOST_MAPPED = 30, 1000
_REPORTED, _REPORTED_AMONG = 8, 3000


class WordFit(Fit):
    """Vectors of words. `rank(word=...)` gives a word's neighbours, and `predict` the cosines of pairs."""

    _problem: WordProblem

    def vectors(self, words: Words | None = None) -> pd.DataFrame:
        """One best vector for each word. Their cosines are not the means over draws that `predict` gives."""
        index, numbers = self._look_up(words)
        return pd.DataFrame(self._centres_of(numbers), index, copy=False)

    def embedding(self, words: Words | None = None) -> pd.DataFrame:
        """The mean and standard deviation of each coordinate, after turning the draws to match."""
        index, numbers = self._look_up(words)
        mean = self._centres_of(numbers, self._problem.means(self._centres))
        sd = np.full_like(mean, np.nan)
        if self._n_draws > 1:
            some = slice(None, None, max(self._n_draws // max(_SPREAD_CELLS // mean.size, _FEWEST_SPREAD_DRAWS), 1))
            for part, vectors in self._problem.in_blocks(some_of(self._draws, some), numbers):
                sd[part] = (vectors @ self._turns[some]).std(axis=0)
        columns = [f"{name}_{axis}" for axis in range(mean.shape[1]) for name in ("mean", "sd")]
        return pd.DataFrame(np.stack([mean, sd], axis=2).reshape(len(mean), -1), index, columns, dtype=float)

    def analogy(
        self,
        a: str,
        b: str,
        c: str,
        k: int = 10,
        method: str = "add",
        *,
        candidates: Words | None = None,
        by: str = "mean",
        prob: float = 0.9,
        seed: int = 0,
    ) -> pd.DataFrame:
        """`a` is to `b` as `c` is to what? The table is that of `rank`, and the three words are no `candidates`.

        With "add" a word scores cos(b) - cos(a) + cos(c). With "mul" it scores cos(b) cos(c) / (cos(a) + 0.001), after
        each cosine is mapped to between 0 and 1.
        """
        rule, probes = rule_named(method), self._problem.number([a, b, c])
        index, numbers = self._look_up(candidates, "candidates")
        if candidates is None:
            index, numbers = (each[~np.isin(numbers, probes)] for each in (index, numbers))

        def score(draws: Arrays, rows: Ints) -> Floats:
            return self._problem.cosines(draws, probes, numbers[rows], lambda x: rule(*np.moveaxis(x, -1, 0)))

        scores = by_parts(f"3Cos{method.title()}", self._draws, score)
        best = self._ranked(scores, np.zeros(len(index), int), k, by, prob, seed)
        best.index = index[best.index]
        return best

    def association(
        self,
        words: Words,
        attributes: Words,
        *,
        versus: Words | None = None,
        opposite: Words | None = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """How close some words are to some attributes. The intervals are for these very words, not for their kind.

        A word's leaning is its mean cosine with the `attributes`, less that with their `opposite`. The row
        "association" is the mean leaning of the `words`, less that of the words `versus`. With `versus`, "effect_size"
        divides it by the standard deviation of all the leanings, as in WEAT (Caliskan, Bryson and Narayanan, 2017).
        """
        problem = self._problem

        def leanings(group: Words, name: str) -> Floats:
            numbers = self._look_up(group, name)[1]
            closeness = partial(problem.cosines, self._draws, words=numbers, combine=lambda x: x.mean(axis=-1))
            found = closeness(problem.number(as_words(attributes, "attributes")))
            return found if opposite is None else found - closeness(problem.number(as_words(opposite, "opposite")))

        first = leanings(as_words(words, "words"), "words")
        measures = {"association": first.mean(axis=1)}
        if versus is not None:
            second = leanings(versus, "versus")
            gap, spread = first.mean(axis=1) - second.mean(axis=1), np.hstack([first, second]).std(axis=1, ddof=1)
            measures = {"association": gap}
            if first.shape[1] + second.shape[1] > 2:  # two words are always the root of 2 apart
                measures["effect_size"] = gap / spread.clip(1e-6)
        values = np.column_stack(list(measures.values()))
        table = self._summarised(values, prob).assign(p_positive=(values > 0).mean(axis=0))
        return self._as_known(table).set_axis(pd.Index(measures, name="measure"))

    def shift(self, other: "WordFit", words: Words | None = None, *, fdr: float = 0.05, seed: int = 0) -> pd.DataFrame:
        """Which words are used differently in another fit's corpus? By default, of all that the two have.

        `cosine` is between a word's two vectors, once the spaces are turned to match. Noise lowers it, most for rare
        words, so it is no test. `shift` is the distance between the word's contexts, less what chance gives, and
        `p_value` comes from permuting whole texts between the corpora. Of the words marked `changed`, a share of at
        most `fdr` is expected to be false alarms. They come first, by the size of their shift.
        """
        if not isinstance(other, WordFit):
            raise TypeError(f"Give another fit of word vectors, not a {type(other).__name__}.")
        require_between("fdr", fdr, 1)
        corpora = self._problem.corpus, other._problem.corpus
        shared = corpora[0].vocabulary.intersection(corpora[1].vocabulary, sort=False).rename("word")
        if len(shared) < 2:
            raise DataError("The two fits have fewer than two words in common, so they cannot be compared.")
        tested = shared if words is None else pd.Index(as_words(words, "words"), name="word")
        if (rows := shared.get_indexer(tested)).min() < 0:
            lacking = "this fit" if (word := tested[rows.argmin()]) not in corpora[0].vocabulary else "the other fit"
            raise DataError(f"{word!r} is not in the vocabulary of {lacking}. Check its spelling and `min_count`.")
        ours, theirs = (corpus.vocabulary.get_indexer(shared) for corpus in corpora)
        anchors = np.argsort(np.maximum(ours, theirs), kind="stable")[:ANCHORS]
        turn = turn_towards(self._centres[ours[anchors]], other._centres[theirs[anchors]])
        cosine = np.vecdot(unit(self._centres[ours[rows]] @ turn), unit(other._centres[theirs[rows]]))
        table = pd.DataFrame({"cosine": cosine.clip(-1, 1)}, tested, dtype=float)
        if not all(corpus.n_tokens for corpus in corpora):  # vectors from a file come without their texts
            return table.sort_values("cosine", kind="stable")
        window = max(getattr(fit.model, "window", None) or 5 for fit in (self, other))
        tests = compare_contexts(*corpora, shared, rows, window, fdr, seed).set_axis(tested)
        uses = pd.DataFrame({"uses": corpora[0].uses[ours[rows]], "other_uses": corpora[1].uses[theirs[rows]]}, tested)
        table = pd.concat([uses, table, tests], axis=1).assign(changed=tests["q_value"] <= fdr)
        return table.iloc[np.lexsort((-table["shift"], table["p_value"].mask(table["changed"], 0)))]

    def senses(
        self, word: str, k: int = 5, *, atoms: int | None = None, words: int = 6, prob: float = 0.9, seed: int = 0
    ) -> pd.DataFrame:
        """Write a word's vector as a sum of up to `k` atoms, each shown by its nearest `words`, with their weights.

        The `atoms` (by default one for 20 words) are learned from the frequent words and then held fixed. `p_chosen` is
        the share of draws in which the word's vector would pick an atom again.
        """
        for name, count in {"k": k, "words": words, "atoms": 1 if atoms is None else atoms}.items():
            require_count(name, count)
        numbers = self._problem.number([word])
        if (key := (atoms, k, seed)) not in self._atoms:
            self._atoms[key] = Atoms.learn(self._centres, *key)
        learned = self._atoms[key]
        chosen, weights, shares = learned.split(self._centres_of(numbers), self._aligned(numbers)[:, 0], k)
        table = self._summarised(weights, prob).assign(p_chosen=shares).set_axis(pd.Index(chosen, name="atom"))
        table = self._as_known(table)
        vocabulary = self._problem.corpus.vocabulary
        table.insert(0, "words", [", ".join(vocabulary[learned.nearest(x, words, numbers[0])]) for x in chosen])
        return table.sort_values("mean", ascending=False)

    def plot(self, words: Words | None = None, *, prob: float = 0.9) -> "Figure":
        """A map of some words, of one word and its neighbours, or by default of frequent words."""
        from bayesembed.plots.words import plot_words

        if isinstance(words, str):
            words = [words, *self.rank(word=words, k=_MAPPED // 2).index]
        index, numbers = self._look_up(self._telling_words(_MAPPED) if words is None else words)
        if len(index) > _MOST_MAPPED:
            raise DataError(f"A map can show up to {_MOST_MAPPED:,} words, not {len(index):,}.")
        centres = unit(self._centres_of(numbers))
        _, sizes, axes = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)
        plane = np.pad(axes[:2], ((0, 2 - len(axes[:2])), (0, 0))).T
        points = self._summarise_points(index, (unit(self._aligned(numbers)) @ plane)[None])
        return plot_words(points, float((sizes[:2] ** 2).sum() / max((sizes**2).sum(), 1e-30)), prob)

    def save_word2vec(self, path: str | os.PathLike[str], binary: bool | None = None) -> None:
        """Write the `vectors` in word2vec's format: `binary` or as text, by default as the suffix .bin says."""
        write_vectors(path, self._problem.corpus.vocabulary, self._centres, binary)

    @property
    def _draws(self) -> Arrays:
        return flatten(self._run.sites)

    @property
    def _threads_pay(self) -> bool:
        return self._problem.corpus.n_words * self._n_draws > _SCREENED_ABOVE

    @cached_property
    def _centres(self) -> Vectors:
        return self._problem.centres(self._draws)

    @cached_property
    def _turns(self) -> Vectors:
        return self._problem.turns(self._draws, self._centres)

    @cached_property
    def _atoms(self) -> dict[tuple[int | None, int, int], Atoms]:
        return {}

    def _look_up(self, words: Words | None, name: str = "words") -> tuple[pd.Index, Ints]:
        if words is None:
            return self._problem.corpus.vocabulary.rename("word"), np.arange(self._problem.corpus.n_words)
        index = pd.Index(as_words(words, name), name="word")
        return index, self._problem.number(index)

    def _aligned(self, numbers: Ints) -> Vectors:
        vectors = self._problem.vectors(self._draws, numbers)
        return vectors @ self._turns if self._n_draws > 1 else vectors

    def _centres_of(self, numbers: Ints, known: Vectors | None = None) -> Vectors:
        known = self._centres if known is None else known
        centres, is_new = known.take(numbers, axis=0, mode="clip"), numbers >= len(known)
        if is_new.any():
            centres[is_new] = self._aligned(numbers[is_new]).mean(axis=0)
        return centres

    def _summarised(self, values: Any, prob: float) -> pd.DataFrame:
        return ranking.summarise(lambda rows: values[:, rows], values.shape[1], self._n_draws, prob)

    def _ranked(self, scores: Scores, groups: Ints, k: int, by: str, prob: float, seed: int) -> pd.DataFrame:
        require_count("k", k)
        rank = partial(super()._ranked, k=k, by=by, prob=prob, seed=seed)
        is_large = len(groups) * self._n_draws > _SCREENED_ABOVE and self._n_draws >= 2 * PILOT_DRAWS
        if is_large and scores.some_draws and not groups.any() and 10 * k < len(groups):
            return rank_contenders(scores, len(groups), self._n_draws, k, rank)
        return rank(scores, groups)

    def _telling_words(self, count: int) -> list[str]:
        """The most frequent words, but for stop words, numbers and scraps such as the "ve" of "we've"."""
        words = self._problem.corpus.vocabulary[:ANCHORS].tolist()
        languages = languages_of({word: ANCHORS // place for place, word in enumerate(words, 1)})
        dull = named_stop_words("+".join(languages) or None)
        return sorted(words, key=lambda word: word in dull or len(word.encode()) < 3 or word.isdigit())[:count]

    def _point_map(self) -> None:
        return None

    def _findings(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        frequent, rows = self._problem.corpus.vocabulary[:_REPORTED_AMONG], {}
        for word in self._telling_words(_REPORTED):
            shares = self.rank(word=word, k=5, candidates=frequent.drop(word))["p_top_k"]
            rows[word] = ", ".join(str(x) if np.isnan(p) else f"{x} ({p:.0%})" for x, p in shares.items())
        about = f"The nearest five to some frequent words, among the {len(frequent):,} most frequent."
        about += " In brackets is the share of draws in which each is among the five." * (self._n_draws > 1)
        return [Section("Neighbours", [about], table=pd.Series(rows).rename_axis("word").to_frame("neighbours"))]
