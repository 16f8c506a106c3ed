"""What LSA and SPPMI share."""

from abc import abstractmethod
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

from scipy import sparse

from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.errors import DataError, require_count
from bayesembed.models.text.words.counted.problem import CountedProblem, Factors, Learned
from bayesembed.models.text.words.model import WordModel


class _Saved(NamedTuple):
    corpus: Corpus
    learned: Learned


@dataclass(frozen=True, eq=False, repr=False)
class CountedModel(WordModel):
    groups: int = field(default=8, kw_only=True)

    engines = ("bootstrap", "point")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("groups", self.groups, least=2)
        self._require_power("exponent")

    def _require_power(self, name: str) -> None:
        if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) <= 1):
            raise DataError(f"`{name}` must be a number from 0 to 1, not {value!r}.")

    @abstractmethod
    def count(self, corpus: Corpus) -> sparse.csr_array:
        """Of contexts by words, in float32."""

    @abstractmethod
    def weigh(self, counts: sparse.csr_array) -> sparse.csr_array: ...

    @property
    @abstractmethod
    def why_empty(self) -> str:
        """What leaves a word without a cell in the matrix, and the remedy."""

    @property
    def problem(self) -> type[CountedProblem]:
        return CountedProblem

    def bind(self, data: Any) -> CountedProblem:
        saved = data if isinstance(data, _Saved) else _Saved(running_text(data, self.min_count), Learned())
        return self.problem(self, *saved)

    def from_dataset(self, dataset: Any) -> Any:
        factors = Factors(*(dataset[name].to_numpy() for name in Factors._fields)) if "vectors" in dataset else None
        learned = Learned(int(dataset.attrs["groups"]), int(dataset.attrs["seed"]), factors)
        return _Saved(Corpus.from_dataset(dataset), learned)
