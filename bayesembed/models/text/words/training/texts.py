"""The training of vectors of texts, and the inference of new ones."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesembed.data.corpus import Corpus
from bayesembed.inference.engine import Arrays
from bayesembed.models.text.words.training.lesson import INPUT_BIAS, TABLES, Lesson, mean_losses
from bayesembed.models.text.words.training.loop import Task, train
from bayesembed.models.text.words.training.predictions import Table
from bayesembed.numerics.arrays import Singles


class TextLesson(Lesson):
    """Its part must keep one passage of each text."""

    def result(self, state: Arrays) -> Arrays:
        """The texts' vectors, and the tables with one more input row, which is that of a text yet to be read."""
        n_words, dim = self.layout.corpus.n_words, self.layout.dim
        shared = {name: state[name] for name in TABLES} | {"inputs": state["inputs"][: n_words + 1].copy()}
        shared["inputs"][n_words, :dim] = shared["inputs"][n_words, dim + INPUT_BIAS] = 0
        return shared | {"vectors": state["inputs"][n_words:, :dim][self.part.kept], "losses": mean_losses(state)}

    def infer(self, learned: Arrays, texts: Corpus, seeds: NDArray[np.int64]) -> Singles:
        """Each text in turn takes that last row, and trains it alone."""
        inputs, outputs, weights = (
            Table(learned[name], np.zeros((len(learned[name]), 2), np.float32), columns)
            for name, (_, columns) in zip(TABLES, self.paces, strict=True)
        )
        inputs = inputs._replace(rows=inputs.rows.copy())
        paces = self.pace(self.input_rate, self.text_uses(np.diff(texts.starts)))
        vectors, speeds = np.zeros((texts.n_texts, self.layout.dim), np.float32), np.linspace(1, 0, self.epochs + 1)
        speeds, read = (speeds[:-1] + speeds[1:]) / 2, np.ones(1, bool)
        for text, seed in enumerate(seeds.tolist()):
            tokens = np.asarray(texts.tokens_of(text))
            inputs.rows[-1], inputs.pace[-1], ends = learned["inputs"][-1], paces[text], np.array([0, len(tokens)])
            tables, stretches = (inputs, outputs, weights), np.tile(ends, (self.epochs, 1))
            train(self._fixed_task, (tokens, ends, read), tables, stretches, speeds, seed)
            vectors[text] = inputs.rows[-1, : self.layout.dim]
        return vectors

    @cached_property
    def _fixed_task(self) -> Task:
        return self.task(self.noise(np.random.RandomState(0)))
