"""The sampler of TPME, as the Gibbs engine runs it."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from bayesembed.data.messages import Messages
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.text.topics.sweep import Step, TopicSweep
from bayesembed.models.text.topics.tokens import Counts, resample_texts
from bayesembed.models.text.tpme.chances import in_steps
from bayesembed.models.text.tpme.features import WordFeatures
from bayesembed.models.text.tpme.gradient import topic_shares
from bayesembed.models.text.tpme.hamiltonian import Workspace, move, place, stretch
from bayesembed.models.text.tpme.layout import KINDS, LEVEL, OWNED, SCALARS, USED, Layout, Rows, Singles
from bayesembed.models.text.tpme.odds import Unknowns
from bayesembed.models.text.tpme.slots import resample_with_slots
from bayesembed.numerics.lanes import padded, zeros

_WORDS_ALONE = 30  # sweeps at the start in which topics form without the recipients
_FIRST_SCALE, _FIRST_STEP = 1.0, 0.05
_TARGET_ACCEPTANCE = 0.7
_STEPS = 8
_PER_RECIPIENT = 0.6  # the precision that one recipient gives to an affinity, if its chance was a middling one


class TPMESweep(TopicSweep):
    def __init__(
        self,
        topics: TopicSweep,
        layout: Layout,
        messages: Messages,
        features: WordFeatures,
        priors: NDArray[np.float64],
    ) -> None:
        super().__init__(topics.texts, topics.n_topics, topics.priors)
        self.layout, self.scalar_priors, self.senders = layout, priors, messages.senders
        self.shape = layout.blocks[-1], padded(layout.n_people)
        self.rows = {kind: slice(*layout.blocks[number : number + 2]) for number, kind in enumerate(KINDS)}
        self.recipients = messages.recipients.astype(np.float32)
        self.ends = sparse.hstack([self.recipients, features.sent.T * self.recipients.sum(axis=1)[:, None]]).T.tocsr()

        n, traffic, links = layout.n_people, messages.traffic().toarray(), self.recipients.nnz
        self.rate = (links + 0.5) / (messages.n_messages * (n - 1) + 1)
        self.information = zeros(*self.shape)
        by_word = (features.fitted.power(2).T @ self.recipients)[: self._size("word")].toarray()
        for kind, received in {
            "sender": traffic.sum(axis=1),
            "popularity": traffic.sum(axis=0),
            "bond": np.triu(traffic + traffic.T),
            "dyad": traffic,
            "word": by_word,
        }.items():
            if self._size(kind):
                self.information[self.rows[kind], :n] = _PER_RECIPIENT * received
        reached = features.fitted.T @ self.recipients
        self.masses = np.ones(len(SCALARS))
        for scalar, summed in {
            LEVEL: links,
            USED: (reached * (features.ownership > 0)).sum(),
            OWNED: (reached * features.ownership).sum(),
        }.items():
            self.masses[scalar] += _PER_RECIPIENT * summed**2 / max(links, 1)

    def start(self, rng: Generator) -> Arrays:
        scalars = np.zeros(len(SCALARS))
        scalars[: len(KINDS)], scalars[LEVEL] = math.log(_FIRST_SCALE), special.logit(self.rate)
        effects = rng.normal(0, _FIRST_SCALE, self.shape).astype(np.float32)
        tuned: Arrays = {"masses": self.masses.copy(), "log_step": np.array([math.log(_FIRST_STEP)])}
        return super().start(rng) | tuned | {"scalars": scalars, "effects": effects}

    def stepper(self, state: Arrays, counts: Counts) -> Step:
        layout, scalars, effects = self.layout, state["scalars"], state["effects"]
        whole = self.rows["word"].start + len(layout.ownership), self.shape[1]
        at, slopes = (Unknowns(np.zeros(len(SCALARS)), zeros(*whole)) for _ in range(2))
        work = Workspace(
            self.scalar_priors, self.information.copy(), zeros(*self.shape), zeros(*self.shape), at, slopes
        )

        def step(number: int, tuning: bool, rng: Generator) -> None:
            if tuning and number < _WORDS_ALONE:
                return resample_texts(self.texts, counts, rng)
            shares = topic_shares(self.texts, counts.topics, self.n_topics)
            self._inform(work.information, shares)
            if tuning and number % 10 == 0:
                self._weigh_scales(state, work.information)
            size = math.exp(state["log_step"][0]) * rng.uniform(0.6, 1.2)
            acceptance = move(layout, shares, work, scalars, effects, state["masses"], size, _STEPS, rng)
            if tuning:
                change = (acceptance - _TARGET_ACCEPTANCE) / math.sqrt(number - _WORDS_ALONE + 4)
                state["log_step"][0] = min(state["log_step"][0] + change, math.log(2 / _STEPS))
            if number % 2:
                stretch(
                    layout, shares, work, scalars, effects, rng.normal(0, 1.5 / math.sqrt(self.recipients.nnz + 4)), rng
                )
            place(layout, work, scalars, effects)
            return resample_with_slots(layout, at, self.texts, counts, rng)

        return step

    def sites(self, state: Arrays, counts: Counts, rng: Generator) -> Arrays:
        n, topics = self.layout.n_people, self.n_topics
        block = {kind: state["effects"][rows, :n].copy() for kind, rows in self.rows.items()}
        scalars = dict(zip(SCALARS, state["scalars"], strict=True))
        drawn = {f"{kind}_scale": np.exp(scalars[f"{kind}_scale"]) for kind in KINDS if self._size(kind)}
        drawn |= {
            "level": scalars["level"],
            "intercept": state["effects"].ravel()[:topics].copy(),
            "position": np.ascontiguousarray(block["position"].reshape(topics, -1, n).mT),
        }
        if self._size("receiver"):
            drawn["receiver"] = block["receiver"]
        if self._size("dyad"):
            bond = np.triu(block["bond"], 1)
            drawn["pair"] = block["sender"].T + block["popularity"] + bond + bond.T + block["dyad"]
        if self._size("word"):
            drawn |= {SCALARS[scalar]: state["scalars"][scalar] for scalar in (USED, OWNED)}
            drawn["word_steps"] = in_steps(block["word"], drawn["word_scale"])
        return super().sites(state, counts, rng) | drawn

    def _size(self, kind: str) -> int:
        return self.rows[kind].stop - self.rows[kind].start

    def _inform(self, information: Singles, shares: Rows) -> None:
        """Fill in the information of the effects that belong to topics. The move leaves the topics as they are."""
        n, dim = self.layout.n_people, self.layout.dim
        mixtures = sparse.csr_array((shares.values, shares.columns, shares.starts), (len(self.senders), self.n_topics))
        received, sent = np.split(_PER_RECIPIENT * (self.ends @ mixtures).toarray().T, 2, axis=1)
        information.ravel()[: self.n_topics] = received.sum(axis=1)
        information[self.rows["position"], :n] = np.repeat((received + sent) / dim, dim, axis=0)
        information[self.rows["receiver"], :n] = received[: self._size("receiver")]

    def _weigh_scales(self, state: Arrays, information: Singles) -> None:
        for number, kind in enumerate(KINDS):
            from_data = 1 - 1 / (1 + np.exp(2 * state["scalars"][number]) * information[self.rows[kind]])
            state["masses"][number] = 4 + 2 * from_data.sum()
