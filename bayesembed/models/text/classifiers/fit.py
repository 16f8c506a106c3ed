"""The result of every classifier of texts."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from bayesembed.models.text.classifiers.problem import ClassifierProblem
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.posterior import ranking
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.problem import flatten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesembed.plots.report import Section

_PROB = 0.9
_MOST_BINS, _FEWEST_IN_BIN = 10, 20
_SHOWN_LABELS = 30


class ClassifierFit(Fit):
    _problem: ClassifierProblem

    def classify(self, texts: Any, prob: float = 0.9) -> pd.DataFrame:
        """Each text's likeliest `label`, with `predict`'s columns for its probability. A lone string is one text."""
        reading = self._problem.read(texts)
        logits = self._problem.logits(reading)
        best = self._mean_chances(logits).argmax(axis=1)
        logs = self._problem.scorer(flatten(self._run.sites), logits, np.arange(len(best)), best)
        table = ranking.summarise(lambda rows: np.exp(logs(rows)), len(best), self._n_draws, prob)
        table.insert(0, "label", self.data.labels[best])
        return table.set_axis(reading.names)

    def probabilities(self, texts: Any) -> pd.DataFrame:
        """The mean probability of every label, with a row for each text."""
        reading = self._problem.read(texts)
        return pd.DataFrame(self._mean_chances(self._problem.logits(reading)), reading.names, self.data.labels)

    def transform(self, texts: Any) -> Singles:
        """A row for each text: the features of all the networks, side by side."""
        width = self.model.width(len(self.data.labels))
        return np.hstack([each[:, :width] for each in self._problem.features(self._problem.read(texts))])

    def labels(self) -> pd.DataFrame:
        """For each label, its `texts`, and one network's `precision` and `recall` on texts that it did not train on."""
        true, size = self._problem.tested_labels, len(self.data.labels)
        given = self._problem.tested_chances.argmax(axis=1)
        hits = pd.Series(np.bincount(true[true == given], minlength=size), self.data.labels.rename("label"))
        shares = {name: hits / np.bincount(x, minlength=size) for name, x in (("precision", given), ("recall", true))}
        return pd.DataFrame({"texts": np.bincount(self.data.codes[self.data.labelled], minlength=size), **shares})

    def plot(self) -> "Figure":
        """How often the likeliest label was right, against its probability, on texts left out of training."""
        from bayesembed.plots.reliability import plot_reliability

        chances = self._problem.tested_chances
        stated, is_right = chances.max(axis=1), chances.argmax(axis=1) == self._problem.tested_labels
        bins = np.array_split(np.argsort(stated), np.clip(len(stated) // _FEWEST_IN_BIN, 1, _MOST_BINS))
        size, right, predicted = np.array([(len(rows), is_right[rows].sum(), stated[rows].mean()) for rows in bins]).T
        tail = ranking.tail_mass(_PROB)
        table = {
            "predicted": predicted,
            "observed": right / size,
            "lower": np.where(right > 0, betaincinv(right, size - right + 1, tail), 0),
            "upper": np.where(right < size, betaincinv(right + 1, size - right, 1 - tail), 1),
        }
        figure = plot_reliability(pd.DataFrame(table), _PROB)
        figure.axes[0].xaxis.label.set_text("Probability of the likeliest label")
        figure.axes[0].yaxis.label.set_text("Share of held-out texts that had it")
        return figure

    def _mean_chances(self, logits: Singles) -> Floats:
        means = np.empty(logits.shape[1:])
        for part, logs in self._problem.log_chances(flatten(self._run.sites), logits):
            means[part] = np.exp(logs).mean(axis=0)
        return means

    def _highlights(self) -> list["Section"]:
        from bayesembed.plots.report import Section

        about = "Precision and recall of the commonest labels, on texts that were left out of training."
        return [Section("Labels", [about], table=self.labels().nlargest(_SHOWN_LABELS, "texts"))]
