"""The settings that every model of words has."""

from dataclasses import dataclass, field
from typing import Any

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import require_count
from bayesembed.models.base import Model
from bayesembed.models.text.words.fit import WordFit


@dataclass(frozen=True, eq=False, repr=False)
class WordModel(Model[WordFit]):
    dim: int = 100
    window: int = field(default=5, kw_only=True)
    min_count: int = field(default=5, kw_only=True)

    container = Corpus
    result = WordFit

    def __post_init__(self) -> None:
        for name in ("dim", "window", "min_count"):
            require_count(name, getattr(self, name))

    def from_dataset(self, dataset: Any) -> Corpus:
        return Corpus.from_dataset(dataset)
