import numpy as np
import pytest
from scipy import stats

from bayesembed.numerics.row_draws import Gaussians
from bayesembed.numerics.spectral import directions_of
from bayesembed.numerics.split_half import gaussians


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


def test_rows_share_their_noise_as_often_as_their_kin_overlap():
    kin = np.array([[0, 1, 2], [1, 2, 3], [4, 4, 4]], "i4")
    related = Gaussians(np.zeros((3, 4), "f4"), np.ones((3, 4), "f4"), kinship=0.8, kin=kin)
    drawn = related.draw(np.arange(4000), np.arange(3), np.arange(3)).swapaxes(0, 1).reshape(3, -1)
    np.testing.assert_allclose(np.cov(drawn), [[1, 0.4, 0], [0.4, 1, 0], [0, 0, 1]], atol=0.04)


def test_clusters_are_noticed_and_intervals_then_hold_far_more_cosines_of_nearest_neighbours():
    rng, evidence = np.random.default_rng(0), np.geomspace(20, 10, 1200)
    shares, clusters = rng.uniform(0, 0.8, (1200, 1)), rng.normal(size=(40, 60))[rng.integers(40, size=1200)]
    truth = np.sqrt(shares) * clusters + np.sqrt(1 - shares) * rng.normal(size=(1200, 60))
    first, second = (truth + rng.normal(0, 1.3, (2, *truth.shape))).astype("f4")
    found = gaussians((first + second) / 2, [first, second], evidence, evidence / evidence.sum())[0]
    rows = np.arange(300)
    nearest = np.argsort(found.mean[rows] @ found.mean.T - 1e9 * np.eye(300, 1200))[:, -1]

    def covered(each):
        drawn = np.vecdot(*(directions_of(each.draw(np.arange(200), x, x)) for x in (rows, nearest)))
        lower, upper = np.quantile(drawn, [0.05, 0.95], axis=0)
        true = np.vecdot(directions_of(truth[rows]), directions_of(truth[nearest]))
        return np.mean((lower < true) & (true < upper))

    assert covered(found) > covered(Gaussians(found.mean, found.sd)) + 0.2
