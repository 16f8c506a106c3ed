"""Score word vectors against people's ratings of similarity, and on analogies."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.data.tokens import fold
from bayesembed.data.word_tests import read_analogies, read_rated_pairs
from bayesembed.deferred import stats
from bayesembed.evaluate import resampling
from bayesembed.models.text.words.analogies import rule_named
from bayesembed.models.text.words.fit import WordFit
from bayesembed.models.text.words.given import as_word_fit
from bayesembed.models.text.words.problem import unit
from bayesembed.numerics.arrays import blocks

_FEWEST_PAIRS = 4
_BLOCK_CELLS = 2**24


def word_similarity(vectors: Any, pairs: Any, *, prob: float = 0.9) -> pd.Series:
    """Spearman's correlation of cosines with ratings, its interval, and the numbers of `pairs` used and `dropped`.

    `vectors` is a fit, a table indexed by word, or a file. `pairs` is a table or a file of two words and a rating. A
    word that has no vector is tried in lower case, and failing that its pair is dropped. The interval says how the
    correlation would vary with other such pairs (Bonett and Wright, 2000).
    """
    require_between("prob", prob, 1)
    fit, rated = as_word_fit(vectors), read_rated_pairs(pairs)
    words = _spelled(rated[["word", "other"]], fit, fit._problem.knows)
    is_known = words.notna().all(axis=1).to_numpy()
    if (count := is_known.sum()) < _FEWEST_PAIRS:
        raise DataError(f"Only {count} of the {len(rated):,} pairs have vectors for both words, which is too few.")
    first, second = (unit(fit._centres_of(fit._problem.number(each[is_known]))) for _, each in words.items())
    cosines, ratings = np.vecdot(first, second), rated["score"].to_numpy()[is_known]
    if not np.ptp(ratings) or not np.ptp(cosines):
        raise DataError(f"All the {'cosines' if np.ptp(ratings) else 'ratings'} are equal, so they have no order.")
    spearman = stats.spearmanr(cosines, ratings).statistic
    error = np.sqrt((1 + spearman**2 / 2) / (count - 3))
    lower, upper = np.tanh(resampling.normal_interval(np.arctanh(spearman * (1 - 1e-12)), error, prob))
    found = {"spearman": spearman, "lower": lower, "upper": upper, "pairs": count, "dropped": len(rated) - count}
    return pd.Series(found, name="word_similarity")


def analogies(
    vectors: Any, questions: Any, *, method: str = "add", max_words: int | None = None, prob: float = 0.9
) -> pd.DataFrame:
    """By section and in "all", the share of analogies answered, its interval, and the `questions` used and `dropped`.

    `questions` is a table or a file of four words: a is to b as c is to d. The answer is the word other than a, b and c
    that scores best by `method`, as in `fit.analogy`, among the `max_words` most frequent. A question is dropped if one
    of its words is not among those, even in lower case. The interval is for other pairs of words.
    """
    require_between("prob", prob, 1)
    if max_words is not None:
        require_count("max_words", max_words)
    rule, fit, asked = rule_named(method), as_word_fit(vectors), read_analogies(questions)
    vocabulary, directions = fit.data.vocabulary[:max_words], unit(fit._centres[:max_words])
    words = _spelled(asked[list("abcd")], fit, set(vocabulary).__contains__)
    is_known = words.notna().all(axis=1).to_numpy()
    numbers = vocabulary.get_indexer(words[is_known].to_numpy().ravel()).reshape(-1, 4)
    answers = np.empty(len(numbers), int)
    # Questions share their words, so each word's cosines are found once for many.
    for part in blocks(len(numbers), max(1, _BLOCK_CELLS // len(vocabulary))):
        probes, rows = np.unique_inverse(numbers[part, :3])
        cosines = directions[probes] @ directions.T
        for question, row in enumerate(rows, part.start):
            scores = rule(*(cosines[each] for each in row))
            scores[probes[row]] = -np.inf
            answers[question] = scores.argmax()
    outcomes = pd.DataFrame(numbers, columns=list("abcd")).assign(right=answers == numbers[:, 3])
    sections = asked["section"].to_numpy()
    members = {name: sections == name for name in pd.unique(sections) if name != ""} | {"all": sections == sections}
    table = {name: _accuracy(outcomes[rows[is_known]], rows.sum(), prob) for name, rows in members.items()}
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("section")


def _spelled(words: pd.DataFrame, fit: WordFit, knows: Callable[[str], bool]) -> pd.DataFrame:
    """Each word as the fit has it, or None. The vocabulary's spelling comes before one that is pieced together."""

    def spelling(word: Any) -> str | None:
        forms = sorted([word, fold(word)], key=lambda x: x not in fit.data.vocabulary) if isinstance(word, str) else []
        return next(filter(knows, forms), None)

    return words.map({word: spelling(word) for word in pd.unique(words.to_numpy().ravel())}.get)


def _accuracy(outcomes: pd.DataFrame, asked: int, prob: float) -> dict[str, float]:
    """Questions that share their pair (a, b) or (c, d) stand or fall together, so errors are clustered by both."""
    count, share, interval = len(outcomes), outcomes["right"].mean(), np.full(2, np.nan)
    if count:
        errors = (outcomes["right"] - share) / count
        totals = [errors.groupby([outcomes[x], outcomes[y]]).sum() for x, y in ("ab", "cd")]
        variance = max(sum((each**2).sum() for each in totals) - (errors**2).sum(), (errors**2).sum())
        trials = resampling.effective_trials(share, np.sqrt(variance), min(map(len, totals)))
        interval = resampling.share_interval(share, trials, prob)
    return {"accuracy": share, "lower": interval[0], "upper": interval[1], "questions": count, "dropped": asked - count}
