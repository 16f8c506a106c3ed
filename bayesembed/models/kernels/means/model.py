"""KernelMean's settings."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.models.base import Model
from bayesembed.models.kernels.means.fit import KernelMeanFit
from bayesembed.models.kernels.means.problem import KernelMeanProblem
from bayesembed.models.kernels.means.samples import Samples

MOST_PERMUTATIONS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class KernelMean(Model[KernelMeanFit]):
    """The Bayesian kernel mean embedding of one sample, or of two: a pair, or a dict that names them.

    Args:
        length_scale: of the Gaussian kernel. By default it is learned.
        standardise: whether distances are in standard deviations of each column. By default they are if the length
            scale is learned and one column spreads over three times as far as another.
        permutations: of the test behind `different`. The smallest p-value is `1 / (permutations + 1)`.
    """

    length_scale: float | None = None
    _: KW_ONLY
    standardise: bool | None = None
    permutations: int = 999

    engines = ("exact", "nuts")
    result = KernelMeanFit
    container = Samples.of

    def __post_init__(self) -> None:
        if self.length_scale is not None:
            require_between("length_scale", self.length_scale)
        require_count("permutations", self.permutations, least=99)
        if self.permutations > MOST_PERMUTATIONS:
            raise DataError(f"`permutations` can be at most {MOST_PERMUTATIONS:,}, not {self.permutations:,}.")

    def bind(self, data: Any) -> KernelMeanProblem:
        return KernelMeanProblem(self, data)

    def from_dataset(self, dataset: Any) -> Samples:
        return Samples.from_dataset(dataset)
