"""What LDA and TPME share once they have met a corpus."""

import zlib
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.ids import unique_labels
from bayesembed.inference.engine import Arrays, Averaging, Engine, Generator
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.priors import tabulate
from bayesembed.models.dirichlet import draw_dirichlet
from bayesembed.models.text.topics.matching import match_topics
from bayesembed.models.text.topics.program import text_of_token
from bayesembed.models.text.topics.sweep import as_chances, draw_categories
from bayesembed.models.text.topics.tokens import MOST_TOKENS, lay_out_texts
from bayesembed.numerics.arrays import Floats
from bayesembed.posterior.problem import Problem, flatten, thinned
from bayesembed.posterior.ranking import Scorer, blocks
from bayesembed.posterior.units import Units, fingerprints

CONCENTRATIONS = ("topic_concentration", "word_concentration")
DRAW_MEMORY = 2**29
MOST_CHANCES = 20_000_000  # topics times words
MOST_SMOOTH_CELLS = 2_000_000  # for NUTS and SVI

_WORK = 1e10  # for each chain, in the units of `sweep_work`
_FEWEST_SWEEPS, _MOST_SWEEPS = 300, 3000
_MOST_AVERAGED_SWEEPS, _AVERAGED_DRAWS = 600, 25  # for a point estimate
_FEWEST_DRAWS, _MOST_DRAWS = 8, 400
_MOST_UNITS, _SCORING_DRAWS = 5000, 50  # in cross-validation


class TopicProblem(Problem):
    noun: ClassVar[str] = "text"
    by_topic: ClassVar[tuple[str, ...]] = ("word_chances",)  # the sites whose first axis is the topic

    def __init__(self, model: Any, data: Any, corpus: Corpus) -> None:
        self.model, self.data, self.corpus = model, data, corpus
        self.texts, self.n_topics = lay_out_texts(corpus), model.topics

    @property
    def sweep_work(self) -> float:
        """Roughly the nanoseconds of one sweep, from the sizes alone so that no clock decides the draws."""
        return len(self.texts.words) * (25 + self.n_topics / 6)

    @property
    def spare_work(self) -> float:
        """How many times over the budget covers the most sweeps that a default fit makes."""
        return _WORK / (_MOST_SWEEPS * self.sweep_work)

    @property
    def draw_bytes(self) -> int:
        return 4 * self.n_topics * self.corpus.n_words + len(self.texts.words)

    @property
    def smooth_cells(self) -> int:
        """The size of the arrays that NUTS and SVI differentiate."""
        return self.n_topics * (len(self.texts.words) + self.corpus.n_words)

    @cached_property
    def concentration_priors(self) -> Floats:
        return np.stack([tabulate(getattr(self.model, site), positive=True) for site in CONCENTRATIONS])

    @property
    def averaging(self) -> Averaging:
        def engine(sweeps: int) -> Engine:
            thin = max(sweeps // 2 // _AVERAGED_DRAWS, 1)
            return Gibbs(warmup=sweeps // 2, thin=thin, max_draws=sweeps // 2 // thin)

        sweeps = int(np.clip(_WORK / self.sweep_work, _FEWEST_SWEEPS, _MOST_AVERAGED_SWEEPS))
        return Averaging(engine, sweeps, lambda chain: self.average(chain.sites))

    def default_engine(self) -> Engine:
        sweeps = int(np.clip(_WORK / self.sweep_work, _FEWEST_SWEEPS, _MOST_SWEEPS))
        warmup = max(sweeps // 3, _FEWEST_SWEEPS // 2)
        room = np.clip(DRAW_MEMORY // (4 * self.draw_bytes) // 2 * 2, _FEWEST_DRAWS, _MOST_DRAWS)
        draws = int(min(room, sweeps - warmup))
        return Gibbs(warmup=warmup, thin=(sweeps - warmup) // draws, max_draws=draws)

    def admit(self, engine: Engine) -> None:
        if len(self.texts.words) > MOST_TOKENS:
            raise DataError(f"A topic model takes up to {MOST_TOKENS:,} tokens, not {len(self.texts.words):,}.")
        if self.n_topics * self.corpus.n_words > MOST_CHANCES:
            raise DataError(f"Topics times words can be at most {MOST_CHANCES:,}. Lower `topics` or `max_words`.")
        if engine.name in ("nuts", "svi") and (self.smooth_cells > MOST_SMOOTH_CELLS or not self.corpus.n_words):
            raise DataError(f"The {engine.name} engine takes only small data sets with words. Use engine='gibbs'.")

    def to_dataset(self) -> Any:
        return self.data.to_dataset()

    def align(self, sites: Arrays) -> Arrays:
        draws = flatten(sites)
        order, each = match_topics(draws["word_chances"]), np.arange(len(draws["word_chances"]))[:, None]
        matched = {site: draws[site][each, order] for site in self.by_topic if site in draws}
        if "mixture" in draws:
            matched["mixture"] = np.take_along_axis(draws["mixture"], order[:, None], axis=2)
        if "token_topic" in draws:
            labels = order.argsort(axis=1).astype(draws["token_topic"].dtype)
            matched["token_topic"] = np.stack([new[old] for new, old in zip(labels, draws["token_topic"], strict=True)])
        named = {site: x for site, x in sites.items() if not site.endswith(("_free", "_standard"))}
        return named | {site: x.reshape(sites[site].shape) for site, x in matched.items()}

    def average(self, draws: Arrays) -> tuple[float, Arrays]:
        """One estimate from the draws of one chain, after the log likelihood of the fitted data under it."""
        draws = flatten(self.align({site: x[None] for site, x in draws.items()}))
        estimate = self.means(draws) | {"token_topic": draws["token_topic"][-1:].copy()}
        estimate["mixture"] = self.mixture_moments(draws)[0][None].astype(np.float32)
        mixtures, by_word, words = estimate["mixture"][0], estimate["word_chances"][0].T, self.texts.words
        chances = (
            (mixtures[self._text_of_token[tokens]] * by_word[words[tokens]]).sum(axis=1, dtype=float)
            for tokens in blocks(np.flatnonzero(words >= 0), self.n_topics)
        )
        return sum(np.log(each).sum() for each in chances), estimate

    def means(self, draws: Arrays) -> Arrays:
        """The continuous sites of aligned draws, averaged into a stack of one."""
        return {site: x.mean(axis=0, keepdims=True) for site, x in draws.items() if x.dtype.kind == "f"}

    def identified(self, sites: Arrays) -> Arrays:
        return {site: x for site, x in sites.items() if x.ndim == 2}

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims = {"word_chances": ["topic", "word"], "mixture": ["text", "topic"], "token_topic": ["token"]}
        return dims, {"word": list(self.corpus.vocabulary), "text": unique_labels(self.corpus.index)}

    def units(self) -> Units:
        corpus, leak = self.corpus, "a text has too much say in the chances of its own rare words"
        outcomes, rows = fingerprints(corpus.counts(), corpus.vocabulary), np.arange(corpus.n_texts)
        units = Units(self.noun, corpus.index, outcomes, rows, "probability", leak=leak, source=self.data)
        return units.at_most(_MOST_UNITS)

    def unit_log_likelihood(self, draws: Arrays, units: Units) -> Scorer:
        few = thinned(draws, _SCORING_DRAWS)
        if not {"mixture", "token_topic"} <= set(few):  # an estimate has both, and its chances are means already
            few["word_chances"] = self._expected_chances(few)
        return self.log_likelihood(few, units.source.take(units.places))[1]

    def _expected_chances(self, draws: Arrays) -> NDArray[np.float32]:
        """Given each draw's topics of the tokens. Drawn chances of unseen words are nearly all far below their mean."""
        rng, words, chances = np.random.default_rng(0), self.texts.words, np.empty_like(draws["word_chances"], "f4")
        for number, concentration in enumerate(draws["word_concentration"]):
            topics = self.token_topics({site: x[number][None] for site, x in draws.items()}, rng)
            cells = (topics.astype(int) * self.corpus.n_words + words)[words >= 0]
            shapes = np.bincount(cells, minlength=chances[0].size).reshape(chances[0].shape) + concentration
            chances[number] = as_chances(shapes / shapes.sum(axis=1, keepdims=True))
        return chances

    def mixture_moments(self, draws: Arrays) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of each fitted text's share of each topic."""
        if "mixture" in draws:
            return draws["mixture"].mean(axis=0), draws["mixture"].std(axis=0)
        first, second = np.zeros((2, self.corpus.n_texts, self.n_topics))
        for topics, concentration in zip(draws["token_topic"], draws["topic_concentration"], strict=True):
            shapes = self.tally(topics) + concentration / self.n_topics
            totals = shapes.sum(axis=1, keepdims=True)
            first += shapes / totals
            second += shapes * (shapes + 1) / (totals * (totals + 1))
        mean = first / len(draws["token_topic"])
        return mean, np.sqrt((second / len(draws["token_topic"]) - mean**2).clip(0))

    def tally(self, topics: NDArray[np.integer]) -> NDArray[np.intp]:
        """The tokens of each text in each topic."""
        cells = self._text_of_token * self.n_topics + topics
        return np.bincount(cells, minlength=self.corpus.n_texts * self.n_topics).reshape(-1, self.n_topics)

    def token_topics(self, draw: Arrays, rng: Generator) -> NDArray[np.integer]:
        """Under a stack of one draw. NUTS and SVI sum them out, so for those they are drawn here."""
        if "token_topic" in draw:
            return draw["token_topic"][0]
        chances = np.pad(as_chances(draw["word_chances"][0]), ((0, 0), (0, 1)), constant_values=1)
        return draw_categories(draw["mixture"][0][self._text_of_token] * chances.T[self.texts.words], rng)

    def draw_topics(self, values: Arrays, rng: Generator) -> Arrays:
        """Draw topics and each token's topic from the prior, given the concentrations."""
        mixtures = draw_dirichlet(
            np.full((self.corpus.n_texts, self.n_topics), values["topic_concentration"] / self.n_topics), rng
        )
        counts = rng.multinomial(np.diff(self.texts.starts), mixtures)
        chances = draw_dirichlet(np.full((self.n_topics, self.corpus.n_words), values["word_concentration"]), rng)
        topics = np.repeat(np.tile(np.arange(self.n_topics, dtype=np.int16), len(counts)), counts.ravel())
        return {"word_chances": as_chances(chances), "token_topic": topics}

    def draw_corpus(self, chances: NDArray[np.floating], topics: NDArray[np.integer], rng: Generator) -> Corpus:
        """New words for tokens of known topics."""
        topics, words = topics[self.texts.words >= 0], np.empty(self.corpus.n_tokens, np.int32)
        for topic in np.unique(topics):
            here, weights = topics == topic, chances[topic].astype(float)
            words[here] = rng.choice(len(weights), here.sum(), p=weights / weights.sum())
        return self.corpus.with_tokens(words)

    def distinct_texts(self, texts: pd.Series) -> tuple[NDArray[np.intp], Corpus]:
        """Each row's number among the distinct texts, and those texts."""
        numbers, distinct = pd.factorize(
            pd.Series([tuple(text) if isinstance(text, list | np.ndarray) else text for text in texts], dtype=object),
            use_na_sentinel=False,
        )
        phrases = [word for text in distinct if isinstance(text, tuple) for word in text if " " in str(word)]
        if phrases and not self.corpus.vocabulary.str.contains(" ").any():
            raise DataError(
                f"A list is read as the tokens of one text, but {phrases[0]!r} holds several words. For several texts, "
                "give a table with a row for each to `predict` or `rank_rows`."
            )
        return numbers, self.corpus.like([list(text) if isinstance(text, tuple) else text for text in distinct])

    def new_text(self, draws: Arrays, words: NDArray[np.int32]) -> tuple[NDArray[np.float32], Floats, Generator]:
        """The arguments of `draw_counts` and `weigh_text`. The words seed them, so a text scores alike anywhere."""
        words = np.sort(words)
        fits = as_chances(draws["word_chances"].take(words, axis=2))
        return fits, draws["topic_concentration"], np.random.default_rng(zlib.crc32(words.tobytes()))

    @cached_property
    def _text_of_token(self) -> NDArray[np.intp]:
        return text_of_token(self.texts)
