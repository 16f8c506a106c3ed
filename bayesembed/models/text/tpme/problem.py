"""TPME bound to one set of messages."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logit

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.ids import unique_labels
from bayesembed.data.messages import Messages
from bayesembed.data.wording import counted
from bayesembed.inference.engine import Arrays, Generator, Target
from bayesembed.inference.priors import tabulate
from bayesembed.models.text.topics.new_texts import expected_shares, weigh_text
from bayesembed.models.text.topics.problem import DRAW_MEMORY, TopicProblem
from bayesembed.models.text.topics.sweep import as_chances, draw_categories
from bayesembed.models.text.tpme.chances import WORD_STEP, Drafts, Draw, chances, in_steps, take
from bayesembed.models.text.tpme.features import WordFeatures
from bayesembed.models.text.tpme.layout import Ints, Rows, block_sizes, lay_out
from bayesembed.models.text.tpme.metric import shared_information
from bayesembed.models.text.tpme.program import program
from bayesembed.models.text.tpme.statistics import default_statistics
from bayesembed.models.text.tpme.sweep import TPMESweep
from bayesembed.numerics.alignment import align_positions
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.lanes import padded, zeros
from bayesembed.posterior.problem import Scores, Statistic, flatten
from bayesembed.posterior.ranking import Scorer, blocks
from bayesembed.posterior.units import Units, fingerprints, hashed

MOST_PEOPLE = 2000
MOST_SLOTS = 10**9  # messages times people
_MONITORED = 100
_LEVELLING_ROUNDS = 6
_NO_PARTS = np.zeros((0, 0), np.float32)
# Long Hamiltonian moves mix better, but only small archives can afford them.
_FEWEST_STEPS, _MOST_STEPS = 8, 32


class TPMEProblem(TopicProblem):
    fields = ("sender", "text", "recipient")
    noun = "message"
    by_topic = ("word_chances", "intercept", "position", "receiver")
    data: Messages

    def __init__(self, model: Any, messages: Messages) -> None:
        if messages.n_people > MOST_PEOPLE or messages.n_people * messages.n_messages > MOST_SLOTS:
            raise DataError(
                f"TPME takes up to {MOST_PEOPLE:,} people and {MOST_SLOTS:,} messages times people, and these are "
                f"{messages.n_messages:,} messages among {messages.n_people:,}. Keep fewer, with `most_active` in "
                "`Messages`."
            )
        super().__init__(model, messages, messages.corpus)
        self.sizes = block_sizes(model, messages.n_people, self.corpus.n_words)

    @cached_property
    def features(self) -> WordFeatures:
        return WordFeatures(self.data, self.model.words)

    @property
    def sweep_work(self) -> float:
        people, tokens = padded(self.data.n_people), len(self.texts.words)
        slots = people * (self.data.n_messages * (12 + self.n_topics / 10) + tokens * (0.5 + self.model.words))
        return super().sweep_work + slots + people * (20 * sum(self.sizes.values()) + 10 * people * self.n_topics)

    @property
    def draw_bytes(self) -> int:
        rows = 4 * (self.sizes["position"] + self.sizes["receiver"] + self.sizes["dyad"]) + self.sizes["word"]
        return super().draw_bytes + rows * self.data.n_people

    @property
    def smooth_cells(self) -> int:
        by_person = self.n_topics * (self.data.n_messages + self.data.n_people)
        return super().smooth_cells + by_person * self.data.n_people + self.sizes["word"] * self.data.n_messages

    def describe(self) -> list[str]:
        extras = {"dyads": "pairs", "receivers": "receivers", "words": "words"}
        effects = [text for setting, text in extras.items() if getattr(self.model, setting)]
        model = f"{counted(self.n_topics, 'topic')}, each with a {self.model.dim}-dimensional map of the people"
        model += f", and effects of {' and of '.join(effects)}." if effects else "."
        return [self.data.describe(), *self.data.notes, model]

    def target(self) -> Target:
        def sweep() -> TPMESweep:
            priors, table = self.model.scalar_priors(), cache(tabulate)  # most of them are shared
            tables = np.stack([table(prior, positive=site.endswith("_scale")) for site, prior in priors.items()])
            layout = lay_out(self.model, self.data, self.features)
            information = shared_information(layout, self.data, self.features)
            steps = int(np.clip(_FEWEST_STEPS * self.spare_work, _FEWEST_STEPS, _MOST_STEPS))
            return TPMESweep(self.texts, self.n_topics, self.concentration_priors, layout, tables, information, steps)

        smooth = partial(program, self.texts, self.model, self.data, self.features)
        return Target(smooth, {}, sweep=sweep, memory=DRAW_MEMORY, averaging=self.averaging)

    def align(self, sites: Arrays) -> Arrays:
        matched = super().align(sites)
        # A map is anchored on the people who use its topic. The others' places are mere draws from the prior.
        mixtures = self.mixture_moments(flatten({site: x[:, -1:] for site, x in matched.items()}))[0]
        mail = (self.data.recipients.T + self.features.sent) @ mixtures + 1e-3
        maps = [align_positions(matched["position"][:, :, topic], mail[:, topic]) for topic in range(self.n_topics)]
        return matched | {"position": np.stack(maps, axis=2)}

    def means(self, draws: Arrays) -> Arrays:
        means = super().means(draws)
        if "word_steps" in draws:
            effects = np.einsum("d,dwp->wp", WORD_STEP * draws["word_scale"], draws["word_steps"]) / len(draws["level"])
            means["word_steps"] = in_steps(effects, means["word_scale"].item())[None]
        return means

    def average(self, draws: Arrays) -> tuple[float, Arrays]:
        of_words, estimate = super().average(draws)
        # Mean positions and effects do not give the mean chances, so the level is set to give the number of links.
        links, slots = self.data.recipients.nnz + 0.5, self.data.n_messages * self.data.n_people + 1
        for _ in range(_LEVELLING_ROUNDS):
            expected = sum(chance.sum() for _, chance in self._fitted_chances(estimate, estimate["mixture"][0])) + 0.5
            estimate["level"] += logit(links / slots) - logit(expected / slots)
        of_recipients = sum(
            np.log(np.where(self.data.recipients[rows].toarray(), chance, 1 - chance).clip(1e-30)).sum()
            for rows, chance in self._fitted_chances(estimate, estimate["mixture"][0])
        )
        return of_words + of_recipients, estimate

    def monitored(self, sites: Arrays) -> Arrays:
        scores = self.scores(flatten(sites), self._monitored_rows, None).of_rows(np.arange(len(self._monitored_rows)))
        return {"recipients' chances": scores.reshape(*sites["level"].shape, -1)} | self.identified(sites)

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims, coords = super().axes()
        by_word, people = ["common_word", "person"], unique_labels(self.data.people)
        dims |= {"intercept": ["topic"], "position": ["topic", "person", "axis"], "receiver": ["topic", "person"]}
        dims |= {"pair": ["sender", "person"], "word_steps": by_word, "word_effect": by_word}
        return dims, coords | {"person": people, "sender": people, "common_word": coords["word"][: self.sizes["word"]]}

    def locations(self, sites: Arrays) -> tuple[pd.Index, NDArray[np.floating]]:
        topics, people = np.divmod(np.arange(self.n_topics * self.data.n_people), self.data.n_people)
        ids = pd.MultiIndex(
            [pd.RangeIndex(self.n_topics), self.data.people], [topics, people], names=["topic", "person"]
        )
        positions = self.align(sites)["position"]
        return ids, positions.reshape(*positions.shape[:2], len(ids), -1)

    def scores(self, draws: Arrays, table: pd.DataFrame, kind: str | None) -> Scores:
        if kind is not None:
            raise ValueError(f"TPME has one kind of score, so leave `kind` out, which is {kind!r}.")
        senders, recipients = self.data.locate(table["sender"]), self.data.locate(table["recipient"])
        numbers, texts = self.distinct_texts(table["text"])

        def of_rows(rows: NDArray[np.integer]) -> Floats:
            keys, messages = np.unique(numbers[rows] * self.data.n_people + senders[rows], return_inverse=True)
            corpus, slots = texts.take(keys // self.data.n_people), np.column_stack([messages, recipients[rows]])
            drafts, values = self._drafts(keys % self.data.n_people, corpus), np.empty((len(draws["level"]), len(rows)))
            for number in range(len(values) if len(rows) else 0):
                topics, concentration = draws["word_chances"][number], draws["topic_concentration"][number]
                topics = topics if topics.dtype == np.float32 else as_chances(topics)
                shares = expected_shares(topics, concentration, corpus.tokens, corpus.starts)
                values[number] = chances(take(draws, number), self.features.ownership, drafts, shares, slots, _NO_PARTS)
            return values

        return Scores("probability of being a recipient", of_rows)

    def ids(self, field: str) -> pd.Index | None:
        return None if field == "text" else self.data.people

    def candidates(self, field: str, query: Mapping[str, Hashable]) -> pd.Index:
        if field == "text":
            return pd.Index(self.corpus.texts.unique())
        return self.data.people.delete(self.data.locate([query["sender" if field == "recipient" else "recipient"]]))

    def log_likelihood(self, draws: Arrays, data: Any) -> tuple[pd.Index, Scorer]:
        new = self.data.like(data)

        def of_rows(rows: NDArray[np.integer]) -> Floats:
            corpus, log_likelihood = new.corpus.take(rows), np.empty((len(draws["level"]), len(rows)))
            counts = np.empty((*log_likelihood.shape, self.n_topics), np.float32)
            for text in range(len(rows)):
                fits, concentrations, rng = self.new_text(draws, corpus.tokens_of(text))
                log_likelihood[:, text], counts[:, text] = weigh_text(fits, concentrations, rng)
                if not len(corpus.tokens_of(text)):
                    counts[:, text] = rng.multinomial(1, np.full(self.n_topics, 1 / self.n_topics), len(counts))
            drafts, received = self._drafts(new.senders[rows], corpus), new.recipients[rows].toarray() > 0
            for number, each in enumerate(counts):
                chance = self._chances_of_all(take(draws, number), drafts, each)
                log_likelihood[number] += np.log(np.where(received, chance, 1 - chance)).sum(axis=1)
            return log_likelihood

        return new.index, lambda rows: np.hstack(
            [of_rows(part) for part in blocks(rows, len(draws["level"]) * self.n_topics // 8 + self.data.n_people)]
        )

    def units(self) -> Units:
        """A message's words and recipients, given its sender."""
        units, data = super().units(), self.data
        senders = hashed(data.people)[data.senders[units.places]]
        recipients = fingerprints(data.recipients[units.places], data.people)
        return replace(
            units, outcomes=np.column_stack([units.outcomes, senders, recipients]), owners=data.senders[units.places]
        )

    def without(self, units: Units) -> "TPMEProblem":
        return TPMEProblem(self.model, self.data.take(np.delete(np.arange(self.data.n_messages), units.places)))

    def replicate(self, draw: Arrays, rng: Generator) -> Messages:
        """New recipients for the same messages, with slots drawn afresh."""
        by_block = self._fitted_chances(draw, self.tally(self.token_topics(draw, rng)))
        parts = [sparse.csr_array(rng.random(chance.shape) < chance) for _, chance in by_block]
        return self.data.with_recipients(sparse.vstack(parts, format="csr"))

    def link_topics(self, draw: Arrays, rng: Generator) -> NDArray[np.int16]:
        """For each recipient of each message, draw the topic of the token that they picked."""
        counts, parts = self.tally(self.token_topics(draw, rng)), []
        for rows in blocks(np.arange(self.data.n_messages), self.n_topics):
            slots = np.column_stack(self.data.recipients[rows].nonzero()).astype(np.int64)
            by_topic, drafts = zeros(len(slots), padded(self.n_topics)), self._fitted_drafts(rows)
            chances(take(draw, 0), self.features.ownership, drafts, _as_shares(counts[rows]), slots, by_topic)
            parts.append(draw_categories(by_topic, rng).astype(np.int16))
        return np.concatenate(parts)

    def statistics(self) -> dict[str, Statistic]:
        return dict(default_statistics(self.data))

    def _drafts(self, senders: Ints, corpus: Corpus) -> Drafts:
        weights, novelty = self.features.of_drafts(corpus, senders)
        dilution = self.features.dilution(weights)
        echoes = self.features.mean_echoes(weights, senders, dilution)
        return Drafts(senders, Rows.of(weights), novelty, dilution, echoes)

    def _fitted_drafts(self, rows: NDArray[np.integer]) -> Drafts:
        weights, echoes = Rows.of(self.features.fitted[rows]), self.features.fitted_echoes[rows]
        return Drafts(self.data.senders[rows], weights, np.zeros(len(rows)), np.ones_like(weights.values), echoes)

    def _fitted_chances(self, draw: Arrays, counts: NDArray[Any]) -> Iterator[tuple[NDArray[np.integer], Floats]]:
        """Blocks of the fitted messages with their `_chances_of_all`, under a stack of one draw."""
        for rows in blocks(np.arange(self.data.n_messages), self.data.n_people):
            yield rows, self._chances_of_all(take(draw, 0), self._fitted_drafts(rows), counts[rows])

    def _chances_of_all(self, draw: Draw, drafts: Drafts, counts: NDArray[Any]) -> Floats:
        """By message and person, given the messages' tokens in each topic."""
        slots = np.ascontiguousarray(np.indices((len(counts), self.data.n_people)).reshape(2, -1).T)
        values = chances(draw, self.features.ownership, drafts, _as_shares(counts), slots, _NO_PARTS)
        return values.reshape(len(counts), -1)

    @cached_property
    def _monitored_rows(self) -> pd.DataFrame:
        """A fixed sample of messages, each with a random person and with one of its recipients."""
        rng, data = np.random.default_rng(0), self.data
        messages = rng.permutation(data.n_messages)[:_MONITORED]
        others = (data.senders[messages] + rng.integers(1, data.n_people, len(messages))) % data.n_people
        people = np.r_[others, data.recipients[messages].toarray().argmax(axis=1)]
        vocabulary = np.asarray(self.corpus.vocabulary, object)
        texts = [list(vocabulary[self.corpus.tokens_of(message)]) for message in messages]
        senders = data.people[np.tile(data.senders[messages], 2)]
        return pd.DataFrame({"sender": senders, "text": 2 * texts, "recipient": data.people[people]})


def _as_shares(counts: NDArray[Any]) -> Singles:
    shares = np.zeros((len(counts), padded(counts.shape[1])), np.float32)
    shares[:, : counts.shape[1]] = counts / counts.sum(axis=1, keepdims=True)
    return shares
