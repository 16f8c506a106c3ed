"""ConvDic's settings, and the verbs of its fit."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.errors import DataError, require_count
from bayesembed.models.base import Model
from bayesembed.models.text.sentences.conv_dic.problem import ConvDicProblem
from bayesembed.models.text.sentences.fit import SentenceFit
from bayesembed.models.text.sentences.lexicon import table_in, word_table
from bayesembed.numerics.convolutions import Dictionary, bispectrum, decompose

MOST_WORD_DIM, MOST_WIDTH, MOST_SIGNAL_LENGTH = 4096, 64, 256
_STARTS, _ROUNDS = 10, 300  # for plain signals


class ConvDicFit(SentenceFit):
    def filters(self) -> pd.DataFrame:
        """By coordinate and filter, the filter's entries. Of a bootstrap, those of its first replicate."""
        filters = self._run.sites["filters"][0, 0]
        index = pd.MultiIndex.from_product(list(map(range, filters.shape[:2])), names=["coordinate", "filter"])
        return pd.DataFrame(filters.reshape(len(index), -1), index, copy=True).rename_axis(columns="place")


@dataclass(frozen=True, eq=False, repr=False)
class ConvDic(Model[ConvDicFit]):
    """Each coordinate of a text's words is a signal, made of a few filters. Their largest activations are its vector.

    Args:
        word_dim: the coordinates of a word, unless `vectors` are given.
        filters: the filters of each coordinate.
        width: the words that a filter spans.
        pool: how many of each filter's largest activations are kept.
        totals: whether the vector also holds each coordinate's sum over the text, which pooling loses.
        coordinates: principal components of the texts' "bags" of words, or, as in the paper, of "one-hot" words.
        vectors: coordinates from elsewhere: a table indexed by word, a word model's fit, or a word2vec file.
    """

    word_dim: int = 300
    _: KW_ONLY
    filters: int = 2
    width: int = 10
    pool: int = 1
    totals: bool = True
    coordinates: str = "bags"
    vectors: Any = None

    engines = ("point", "bootstrap")
    result = ConvDicFit
    container = Corpus

    def __post_init__(self) -> None:
        if self.vectors is not None:
            object.__setattr__(self, "vectors", word_table(self.vectors))
            object.__setattr__(self, "word_dim", self.vectors.shape[1])
        require_count("width", self.width, least=2)
        most = {"word_dim": MOST_WORD_DIM, "width": MOST_WIDTH, "filters": self.width - 1, "pool": self.width}
        for name, limit in most.items():
            require_count(name, value := getattr(self, name))
            if value > limit:
                reason = f" with a `width` of {self.width}" if name in ("filters", "pool") else ""
                raise DataError(f"`{name}` can be at most {limit:,}{reason}, not {value:,}.")
        if not isinstance(self.totals, bool):
            raise DataError(f"`totals` must be True or False, not {self.totals!r}.")
        if self.coordinates not in ("bags", "one-hot"):
            raise DataError(f"`coordinates` must be 'bags' or 'one-hot', not {self.coordinates!r}.")

    @staticmethod
    def decompose(signals: Any, filters: int = 2, *, seed: int = 0) -> Dictionary:
        """The filters of plain signals, one in each row. They are as long as a row, and convolved cyclically."""
        require_count("filters", filters)
        require_count("seed", seed, least=0)
        try:
            signals = np.asarray(signals, float)
        except (TypeError, ValueError):
            raise DataError("`signals` must be a matrix of numbers. For texts, use `fit`.") from None
        if signals.ndim != 2 or len(signals) < 3 or not 0 < (n := signals.shape[1]) <= MOST_SIGNAL_LENGTH:
            raise DataError(
                f"`signals` must have three or more rows of up to {MOST_SIGNAL_LENGTH} numbers, not the shape "
                f"{signals.shape}. Cut a long signal into rows."
            )
        if not np.isfinite(signals).all():
            raise DataError(f"Row {np.isfinite(signals).all(axis=1).argmin()} of `signals` is not finite. Drop it.")
        if not (scale := np.ptp(signals, axis=0).max()):
            raise DataError("All rows of `signals` are equal, so they have no cumulant to decompose.")
        # A cumulant that does not change with shifts has about this many distinct entries.
        if filters * n > (entries := math.comb(n + 2, 3) // n):
            raise DataError(
                f"The third cumulant of signals of length {n} determines at most {entries // n} filters, not "
                f"{filters}. Give longer signals: about six numbers for each filter."
            )
        starts = np.random.default_rng(seed).normal(size=(_STARTS, filters, n))
        found = decompose(bispectrum(signals / scale), starts, _ROUNDS)
        return found._replace(weights=found.weights * scale**3)

    def settings(self) -> dict[str, Any]:
        """Less `vectors`, which are saved with the data."""
        return {name: value for name, value in super().settings().items() if name != "vectors"}

    def bind(self, data: Any) -> ConvDicProblem:
        if isinstance(data, np.ndarray) and data.dtype.kind in "fiu":
            raise DataError("`fit` takes texts. For plain signals, use `be.ConvDic.decompose(signals, filters)`.")
        return data if isinstance(data, ConvDicProblem) else ConvDicProblem(self, running_text(data))

    def from_dataset(self, dataset: Any) -> ConvDicProblem:
        return replace(self, vectors=table_in(dataset)).bind(Corpus.from_dataset(dataset))
