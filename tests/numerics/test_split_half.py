import numpy as np
import pytest
from scipy import stats

from bayesembed.numerics.split_half import Gaussians, gaussians


def test_the_gaussians_are_the_exact_posterior_when_noise_is_gaussian():
    rng, evidence, prior = np.random.default_rng(0), np.geomspace(300, 1, 3000), np.linspace(1, 0.4, 6)
    truth = rng.normal(0, prior, (len(evidence), 6))
    first, second = truth + rng.normal(0, np.sqrt(4 / evidence)[:, None], (2, *truth.shape))
    turned = [(x @ stats.ortho_group.rvs(6, random_state=rng)).astype("f4") for x in (first, 0.5 * second)]
    whole = ((first + second) / 2).astype("f4")
    found, covered = gaussians(whole, turned, evidence, evidence / evidence.sum())

    reliability = prior**2 / (prior**2 + 2 / evidence[:, None])
    # A draw keeps the length of its estimate, which cosines do not see.
    stretch = np.sqrt((prior**2 + 2 / evidence[:, None]).sum(axis=1, keepdims=True) / (prior**2).sum())
    assert np.median(np.abs(np.log(found.sd / stretch / (prior * np.sqrt(1 - reliability))))) < 0.12
    assert np.median(np.abs(np.log(found.mean / stretch / (reliability * whole)))) < 0.05
    assert covered.mean() == pytest.approx(0.9, abs=0.04)


def test_draws_are_normal_and_independent_across_rows_axes_and_seeds():
    standard = Gaussians(np.zeros((3, 4), "f4"), np.ones((3, 4), "f4"))
    drawn = standard.draw(np.arange(4000), np.arange(3), np.arange(3)).reshape(4000, -1)
    assert stats.kstest(drawn.ravel(), "norm").pvalue > 0.001
    correlations = np.corrcoef(np.hstack([drawn[1:], drawn[:-1]]).T) - np.eye(24)
    assert np.abs(correlations).max() < 4.5 / np.sqrt(4000)
