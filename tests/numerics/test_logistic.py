import numpy as np
from scipy.special import expit, log_expit

from bayesembed.numerics.logistic import log_logistic, logistic


def test_it_equals_scipy_at_every_size():
    values = np.random.default_rng(0).uniform(-1, 1, (5, 2001)) * [[1e-9], [1], [5], [40], [700]]
    np.testing.assert_allclose(logistic(values.copy()), expit(values), rtol=2e-15)
    np.testing.assert_allclose(logistic(values.T), expit(values.T), rtol=2e-15)
    np.testing.assert_allclose(log_logistic(values.copy()), log_expit(values), rtol=2e-15)
    ends = np.array([np.nan, -np.inf, -1e300, 0, 1e300, np.inf])
    np.testing.assert_allclose(log_logistic(ends.copy()), log_expit(ends), rtol=2e-15)
    np.testing.assert_array_equal(logistic(ends), [np.nan, 0, 0, 0.5, 1, 1])
