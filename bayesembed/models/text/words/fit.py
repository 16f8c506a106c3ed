"""The verbs of fitted word vectors."""

from bayesembed.models.text.words.problem import WordProblem
from bayesembed.posterior.fit import Fit


class WordFit(Fit):
    _problem: WordProblem
