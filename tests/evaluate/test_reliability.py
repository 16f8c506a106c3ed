import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import calibration, metrics
from statsmodels.stats.proportion import proportion_confint

import bayesembed as be
from bayesembed.evaluate import calibration_curve


def forecasts(size, level=0.0, seed=0):
    rng = np.random.default_rng(seed)
    chance = expit(rng.normal(level, 2, size))
    return rng.random(size) < chance, chance


def test_the_curve_and_its_scores_match_scikit_learn_and_statsmodels():
    outcome, chance = forecasts(600)
    curve = calibration_curve(outcome, pd.DataFrame({"mean": chance}), bins=np.linspace(0, 1, 6))
    observed, predicted = calibration.calibration_curve(outcome, chance, n_bins=5)
    table = curve.table
    interval = proportion_confint(observed * table.rows, table.rows, alpha=0.1, method="jeffreys")
    np.testing.assert_allclose(table[["observed", "predicted", "lower", "upper"]].T, [observed, predicted, *interval])
    brier = metrics.brier_score_loss(outcome, chance)
    error = np.average(abs(observed - predicted), weights=table.rows)
    expected = [
        brier,
        1 - brier / outcome.var(),
        metrics.log_loss(outcome, chance),
        error,
        outcome.sum() / chance.sum(),
    ]
    np.testing.assert_allclose(curve.summary.estimate, expected)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1e-300, 1e-6, 0.3, 0.5, 1])), min_size=1, max_size=12))
def test_any_rows_give_ordered_bins_whatever_their_order(rows):
    curve, backwards = (calibration_curve(*np.array(each).T) for each in (rows, rows[::-1]))
    assert repr(curve) == repr(backwards)
    table, summary = curve.table, curve.summary
    assert table.rows.sum() == len(rows)
    assert (table.most.to_numpy()[:-1] < table.least.to_numpy()[1:]).all()
    assert table.observed.between(table.lower, table.upper).all()
    assert not ((summary.estimate < summary.lower) | (summary.estimate > summary.upper)).any()


def test_bins_of_skewed_probabilities_share_out_the_positives_and_show_a_fault():
    outcome, chance = forecasts(20_000, level=-6)
    right, wrong = calibration_curve(outcome, chance), calibration_curve(outcome, chance**1.3)
    assert (right.table.rows * right.table.observed).max() < outcome.sum() / 4
    assert right.summary.lower["calibration error"] == 0 < wrong.summary.lower["calibration error"]
    assert wrong.summary.lower["observed / predicted"] > 1
    (ax,) = wrong.plot().axes
    assert ax.get_xscale() == "logit"
    assert len(ax.collections[-1].get_offsets()) >= 8  # the crosses


def test_copies_within_groups_do_not_narrow_the_intervals():
    outcome, chance = forecasts(400)
    bins = [0, 0.3, 0.7, 1]
    once = calibration_curve(outcome, chance, bins=bins)
    copied = calibration_curve(outcome.repeat(9), chance.repeat(9), bins=bins, groups=np.arange(400).repeat(9))
    for a, b in ((once.table, copied.table), (once.summary, copied.summary)):
        np.testing.assert_allclose(a.upper - a.lower, b.upper - b.lower, rtol=0.15)


@pytest.mark.parametrize("trials", [30, pytest.param(500, marks=pytest.mark.slow)])
def test_intervals_cover_the_scores_of_a_known_fault(trials):
    stated, true = np.array([0.01, 0.1, 0.5]), np.array([0.03, 0.1, 0.3])
    brier = np.mean(true * (1 - stated) ** 2 + (1 - true) * stated**2)
    loss = -np.mean(true * np.log(stated) + (1 - true) * np.log(1 - stated))
    skill = 1 - brier / (true.mean() * (1 - true.mean()))
    truth = np.array([brier, skill, loss, abs(true - stated).mean(), true.sum() / stated.sum()])
    rng, held = np.random.default_rng(0), []
    for kinds in rng.integers(3, size=(trials, 300)):
        summary = calibration_curve(rng.random(300) < true[kinds], stated[kinds], prob=0.8).summary
        held.append((summary.lower <= truth) & (truth <= summary.upper))
    excess = (pd.DataFrame(held).mean() - 0.8) / np.sqrt(0.16 / trials)
    assert excess.min() > -3
    assert excess.drop("calibration error").max() < 3  # which errs on the safe side


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"probability": [0.1, 1.5]}, "between 0 and 1"),
        ({"probability": [0.1, np.nan]}, "NaN"),
        ({"bins": 0}, "at least 1"),
        ({"bins": 10**9}, "at most"),
        ({"bins": [0, 1, 0.5]}, "rising edges"),
        ({"bins": [0, 0.5]}, "must span"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(be.DataError, match=message):
        calibration_curve(**{"outcome": [0, 1], "probability": [0.1, 0.9]} | arguments)
