"""What the fits of LSA and SPPMI share."""

import pandas as pd

from bayesembed.data.wording import counted
from bayesembed.models.text.words.counted.problem import CountedProblem
from bayesembed.models.text.words.fit import WordFit


class CountedFit(WordFit):
    _problem: CountedProblem

    @property
    def singular_values(self) -> pd.Series:
        return pd.Series(self._problem.factors.singular_values, dtype=float, name="singular_value")

    def _description(self) -> list[str]:
        if not self._problem.groups:
            return super()._description()
        return [
            *self._problem.describe(),
            f"The bootstrap left out each of {self._problem.groups} groups of texts once, and mixed their effects "
            f"into {counted(self._n_draws, 'draw')}.",
        ]
