"""What the model asks of a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesembed.data.bags import Bags
from bayesembed.data.pairs import Pairs
from bayesembed.inference.engine import Arrays
from bayesembed.inference.priors import Prior
from bayesembed.models.kernels.cross_domain.groups import Ints
from bayesembed.models.kernels.cross_domain.weights import SPARE

Floats = NDArray[np.floating]
Closeness = Callable[[Ints, Ints], NDArray[np.float64]]
"""Given the numbers of some sources and of as many targets, returns how close they are, by draw and pair."""

UNSEEN = "(unseen)"


class Space(ABC):
    """The words of both sides as vectors, and bags as their kernel mean embeddings."""

    groups: Ints  # the pairs that the likelihood sees
    priors: dict[str, Prior]
    shape: tuple[int, ...] = ()  # of the vectors, if the program samples them

    def __init__(self, model: Any, pairs: Pairs) -> None:
        self.model, self.pairs = model, pairs
        self.words = [
            pd.Index([*bags.words, *[UNSEEN] * SPARE], tupleize_cols=False) for bags in (pairs.source, pairs.offered)
        ]

    @cached_property
    def blur(self) -> float:
        """The standard deviation of the error in a pair's closeness that neither the draws nor its luck hold."""
        return 0.0

    def stored(self) -> dict[str, Any]:
        """What a saved fit keeps beside the pairs and the draws, as variables of a Dataset."""
        return {}

    def restore(self, dataset: Any) -> None:
        return

    @abstractmethod
    def describe(self) -> str: ...

    @property
    @abstractmethod
    def candidates(self) -> Any:
        """For the program: a named tuple of arrays, whose `closeness(drawn)` is by group, source and target."""

    @abstractmethod
    def within_groups(self, draw: Arrays) -> Floats:
        """That closeness without JAX, for a stack of one draw."""

    @abstractmethod
    def closeness(self, draws: Arrays, sources: Bags, targets: Bags) -> Closeness: ...

    @abstractmethod
    def terms(self, draws: Arrays, source: Bags, target: Bags) -> tuple[Ints, Ints, Callable[[], Iterator[Floats]]]:
        """The words of two bags, and draw by draw what each pair of them adds to the bags' inner product."""

    @abstractmethod
    def moments(self, sites: Arrays) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each coordinate, for the source words and then the target words."""
