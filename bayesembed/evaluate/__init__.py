"""Scores for a result against the truth, or against another result."""

from bayesembed.evaluate.agreement import enmi, nmi
from bayesembed.evaluate.rankings import ranking_difference, ranking_metrics
from bayesembed.evaluate.reliability import CalibrationCurve, calibration_curve
from bayesembed.evaluate.sentences import paraphrase_detection, sentence_classification, sentence_similarity
from bayesembed.evaluate.words import analogies, word_similarity

__all__ = [
    "CalibrationCurve",
    "analogies",
    "calibration_curve",
    "enmi",
    "nmi",
    "paraphrase_detection",
    "ranking_difference",
    "ranking_metrics",
    "sentence_classification",
    "sentence_similarity",
    "word_similarity",
]
