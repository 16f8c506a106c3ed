"""The words of messages as covariates of their recipients. They depend on texts and senders, never on recipients."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesembed.data.corpus import Corpus
from bayesembed.data.messages import Messages
from bayesembed.numerics.arrays import Singles


class WordFeatures:
    """Tf-idf weights, scaled to unit length. When they are not `wanted`, there are no words.

    `ownership[word, person]` is the root of the share of a word's weight that lies in the person's own messages.
    """

    def __init__(self, messages: Messages, wanted: bool) -> None:
        corpus, shape = messages.corpus, (messages.n_people, messages.n_messages)
        self.n_texts, self.n_words = corpus.n_texts, wanted * corpus.n_words
        self.rarity = self._rarity((corpus.counts() > 0).sum(axis=0))
        self.fitted = self.of(corpus.with_tokens(corpus.tokens))[0]  # none of whose words is novel
        self.sent = sparse.csr_array((np.ones(shape[1], np.float32), (messages.senders, np.arange(shape[1]))), shape)
        used = (self.sent @ self.fitted).T.toarray(order="C")
        self.totals = used.sum(axis=1).clip(1e-30)
        self.ownership = np.sqrt(used / self.totals[:, None])
        self._echo_sums = np.count_nonzero(self.ownership, axis=1), self.ownership.sum(axis=1)
        self.fitted_echoes = self.mean_echoes(self.fitted, messages.senders)

    def of(self, corpus: Corpus) -> tuple[sparse.csr_array, NDArray[np.float64]]:
        """The weights of the known words, and the joint length of the novel ones, each as rare as any word can be."""
        weights = corpus.counts()[:, : self.n_words].astype(np.float32)
        weights.data = ((1 + np.log(weights.data)) * self.rarity[weights.indices]).astype(np.float32)
        novel = np.sqrt(corpus.novel) * self._rarity(1)
        lengths = np.hypot(np.sqrt(weights.power(2).sum(axis=1)), novel).clip(1)
        weights.data /= np.repeat(lengths, np.diff(weights.indptr))
        return weights, novel / lengths

    def of_drafts(self, corpus: Corpus, senders: NDArray[np.integer]) -> tuple[sparse.csr_array, NDArray[np.float64]]:
        """As `of`, but a text with no known word is missing: the mean and spread of its sender's texts stand in."""
        weights, novelty = self.of(corpus)
        blank = np.flatnonzero(np.diff(weights.indptr) == 0)
        means, spreads = self._usual
        novelty[blank] = spreads[senders[blank]]
        chosen = sparse.csr_array((np.ones(len(blank)), (blank, senders[blank])), (len(senders), len(spreads)))
        return weights + chosen @ means, novelty

    def mean_echoes(self, weights: sparse.csr_array, senders: NDArray[np.integer], dilution: Any = 1) -> Singles:
        """For each message, how far the average person but its sender has used its words, and owns them."""
        entries = weights.tocoo()
        senders_own, (users, owned) = self.ownership[entries.col, senders[entries.row]], self._echo_sums
        by_others = users[entries.col] - (senders_own > 0), (owned[entries.col] - senders_own) * dilution
        sums = np.column_stack([np.bincount(entries.row, entries.data * x, len(senders)) for x in by_others])
        return (sums / (self.ownership.shape[1] - 1)).astype(np.float32)

    def dilution(self, weights: sparse.csr_array) -> Singles:
        """For each entry, how a new message's own use of the word shrinks others' ownership, as a fitted one's has."""
        return 1 / np.sqrt(1 + weights.data / self.totals[weights.indices], dtype=np.float32)

    @cached_property
    def _usual(self) -> tuple[sparse.csr_array, NDArray[np.float64]]:
        """Each person's mean weights and their spread, as if they had also sent one text of novel words."""
        each = 1 / (1 + self.sent.sum(axis=1))
        means = sparse.diags_array(each) @ self.sent @ self.fitted
        squares = each * (1 + self.sent @ self.fitted.power(2).sum(axis=1))
        return means, np.sqrt(squares - means.power(2).sum(axis=1))

    def _rarity(self, texts: Any) -> Any:
        return 1 + np.log((1 + self.n_texts) / (1 + texts))
