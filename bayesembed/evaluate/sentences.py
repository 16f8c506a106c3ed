"""Score vectors of texts: as features of a classifier, on paraphrases, and against ratings of similarity.

`encoder` is always a fit with `transform`, or a function from a list of texts to a matrix, dense or sparse. Intervals
say how a figure would vary with other such texts. They leave out the luck of fitting the encoder and the classifier.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.data.errors import DataError, require_between, require_count
from bayesembed.data.ids import as_list
from bayesembed.data.tables import with_columns
from bayesembed.data.texts import text_series
from bayesembed.evaluate import resampling
from bayesembed.evaluate.resampling import Resampling
from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.threads import one_blas_thread

_STRENGTHS = 10 ** np.arange(-1, 4.1, 0.5)  # scikit-learn's C, for rows whose squares add up to 1 on average
_HELD_OUT = 5  # one in so many training rows chooses the penalty
_FEWEST_OF_A_CLASS, _FEWEST_PAIRS = 4, 4


def sentence_classification(
    encoder: Any, texts: Any, labels: Any, *, folds: int = 10, prob: float = 0.9, seed: int = 0
) -> pd.DataFrame:
    """The accuracy of logistic regression, by stratified cross-validation. Each fold chooses its own penalty."""
    require_between("prob", prob, 1)
    require_count("folds", folds, least=2)
    texts, labels = text_series(texts).tolist(), as_list(labels)
    if len(texts) != len(labels):
        raise DataError(f"Give one label for each of the {len(texts):,} texts, not {len(labels):,}.")
    classes, rng = _classes(labels), np.random.default_rng(seed)
    features, fold, guesses = _scaled(_vectors(encoder, texts)), _dealt(classes, folds, rng), np.empty_like(classes)
    for held in (fold == each for each in np.unique(fold)):
        guesses[held] = _classify(features[~held], classes[~held], features[held], rng)
    return _table({"accuracy": _accuracy(guesses == classes, prob)}, len(classes))


def paraphrase_detection(
    encoder: Any, train: pd.DataFrame, test: pd.DataFrame, *, prob: float = 0.9, seed: int = 0
) -> pd.DataFrame:
    """Accuracy and F score on `test`, of logistic regression on `u * v` and `abs(u - v)` for the vectors of a pair.

    Both tables have `text`, `other` and a `label` that is true, or 1, for a paraphrase.
    """
    require_between("prob", prob, 1)
    train, test = (_pairs(table, "label") for table in (train, test))
    both = pd.concat([train, test])
    if not both["label"].isin([0, 1]).all():
        raise DataError("Each `label` must be 1 or True for a paraphrase, and else 0 or False.")
    _classes(train["label"].tolist())
    (first, second), labels = _pair_vectors(encoder, both), both["label"].to_numpy(int)
    parts = [_scaled(first * second), _scaled(abs(first - second))]
    features = sparse.hstack(parts, "csr") if sparse.issparse(first) else np.hstack(parts)
    split, rng = len(train), np.random.default_rng(seed)
    guesses, truth = _classify(features[:split], labels[:split], features[split:], rng), labels[split:]
    totals = Resampling.of(np.arange(len(truth)), seed).totals
    scores = resampling.ratio(totals(2.0 * guesses * truth), totals(1.0 * guesses + truth))
    error = resampling.standard_error(scores[1:], len(truth), prob)
    interval = resampling.share_interval(scores[0], resampling.effective_trials(scores[0], error, truth.sum()), prob)
    return _table({"accuracy": _accuracy(guesses == truth, prob), "F": [scores[0], *interval]}, len(truth))


def sentence_similarity(encoder: Any, pairs: pd.DataFrame, *, prob: float = 0.9, seed: int = 0) -> pd.DataFrame:
    """Pearson's correlation of cosines with ratings, from a table of `text`, `other` and `score`.

    A zero vector has the cosine 0. The interval is the bootstrap's, on Fisher's scale.
    """
    require_between("prob", prob, 1)
    pairs = _pairs(pairs, "score")
    if not np.isfinite(ratings := pd.to_numeric(pairs["score"], errors="coerce").to_numpy(float)).all():
        raise DataError("Each `score` must be a finite number. Drop the pairs that have none.")
    first, second = (x.astype(float) for x in _pair_vectors(encoder, pairs))
    cosines = (first * second).sum(axis=1) / np.sqrt((first**2).sum(axis=1) * (second**2).sum(axis=1)).clip(1e-300)
    if not np.ptp(ratings) or np.ptp(cosines) < 1e-12:
        raise DataError(f"All the {'cosines' if np.ptp(ratings) else 'scores'} are equal, so they have no correlation.")
    x, y, totals = cosines - cosines.mean(), ratings - ratings.mean(), Resampling.of(np.arange(len(pairs)), seed).totals
    xy, xx, yy = (totals(a * b) - totals(a) * totals(b) / totals(np.ones(len(a))) for a, b in ((x, y), (x, x), (y, y)))
    pearson = resampling.ratio(xy, np.sqrt(np.abs(xx * yy))).clip(-1, 1)
    fisher = np.arctanh(pearson * (1 - 1e-12))
    interval = resampling.normal_interval(fisher[0], resampling.standard_error(fisher[1:], len(pairs), prob), prob)
    return _table({"Pearson": [pearson[0], *np.tanh(interval)]}, len(pairs))


def _vectors(encoder: Any, texts: list[Any]) -> Any:
    if not callable(function := getattr(encoder, "transform", encoder)) or isinstance(encoder, pd.DataFrame):
        raise DataError(
            f"Give a fit with `transform`, or a function from texts to vectors, not a {type(encoder).__name__}."
        )
    found = function(texts)
    found = sparse.csr_array(found, dtype=np.float32) if sparse.issparse(found) else np.asarray(found, np.float32)
    if found.ndim != 2 or found.shape[0] != len(texts):
        raise DataError(
            f"The encoder must give a row for each of the {len(texts):,} texts, not the shape {found.shape}."
        )
    if not np.isfinite(found.data if sparse.issparse(found) else found).all():
        raise DataError("The encoder gave numbers that are not finite. Give an empty text a vector of zeros.")
    return found


def _pairs(table: pd.DataFrame, outcome: str) -> pd.DataFrame:
    if len(table := with_columns(table, columns := ["text", "other", outcome])) < _FEWEST_PAIRS:
        raise DataError(f"Give at least {_FEWEST_PAIRS} pairs, not {len(table)}.")
    return table[columns]


def _pair_vectors(encoder: Any, pairs: pd.DataFrame) -> tuple[Any, Any]:
    vectors = _vectors(encoder, [*pairs["text"], *pairs["other"]])
    return vectors[: len(pairs)], vectors[len(pairs) :]


def _classes(labels: list[Any]) -> np.ndarray:
    classes, names = pd.factorize(pd.Series(labels, dtype=object))
    if (classes < 0).any():
        raise DataError(f"The label at position {classes.argmin()} is missing. Drop the texts that have none.")
    if len(names) < 2:
        raise DataError("The labels must hold at least two classes.")
    if (sizes := np.bincount(classes)).min() < _FEWEST_OF_A_CLASS:
        raise DataError(
            f"The class {names[sizes.argmin()]!r} has fewer than {_FEWEST_OF_A_CLASS} rows. Drop or merge it."
        )
    return classes


def _scaled(features: Any) -> Any:
    """One factor for all columns, since their relative sizes belong to the encoder. Centring only speeds the fit."""
    features = features if sparse.issparse(features) else features - features.mean(axis=0)
    return features / np.float32(np.sqrt((features**2).sum(dtype=float) / features.shape[0]) or 1)


def _dealt(classes: np.ndarray, hands: int, rng: np.random.Generator) -> np.ndarray:
    """A random hand for each row, such that each class is dealt evenly."""
    return np.lexsort((rng.random(len(classes)), classes)).argsort() % hands


def _classify(features: Any, classes: np.ndarray, new: Any, rng: np.random.Generator) -> np.ndarray:
    """The penalty is eased for as long as that makes held-out rows likelier."""
    from sklearn.linear_model import LogisticRegression  # which is slow to import
    from sklearn.metrics import log_loss

    held = _dealt(classes, _HELD_OUT, rng) == 0
    fitted, checked = features[~held], features[held]
    model, best, least = LogisticRegression(warm_start=True, max_iter=1000), _STRENGTHS[0], np.inf
    with one_blas_thread():
        for strength in _STRENGTHS:
            chances = model.set_params(C=strength).fit(fitted, classes[~held]).predict_proba(checked)
            if (loss := log_loss(classes[held], chances, labels=model.classes_)) >= least:
                break
            best, least = strength, loss
        return model.set_params(C=best).fit(features, classes).predict(new)


def _accuracy(right: np.ndarray, prob: float) -> list[Floats]:
    return [right.mean(), *resampling.share_interval(right.mean(), np.array(len(right), float), prob)]


def _table(rows: dict[str, list[Any]], units: int) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(rows, "index", float, ["estimate", "lower", "upper"])
    return table.assign(units=units).rename_axis("metric")
