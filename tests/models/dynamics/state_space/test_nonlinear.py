import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy.optimize import least_squares, minimize_scalar
from scipy.stats import norm

import bayesembed as be


def swing(x, gravity):
    return [x[0] + 0.1 * x[1], 0.95 * x[1] - 0.1 * gravity * jnp.sin(x[0])]


def height(x):
    return jnp.sin(x[0])


def pendulum(gravity=5):
    return be.StateSpace([1, 0], 0.05, swing, [0.002, 0.02], height, 0.02, parameters={"gravity": gravity})


def move(x):
    return np.stack([x[..., 0] + 0.1 * x[..., 1], 0.95 * x[..., 1] - 0.5 * np.sin(x[..., 0])], axis=-1)


def fit(model, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", be.ConvergenceWarning)
        return model.fit(data, progress=False, **options)


@pytest.fixture(scope="module")
def data():
    rng, state, values = np.random.default_rng(0), np.array([1.1, 0]), []
    for _ in range(30):
        values.append(rng.normal(np.sin(state[0]), 0.02**0.5))
        state = rng.normal(move(state), np.sqrt([0.002, 0.02]))
    return np.where(np.arange(30) // 4 == 3, np.nan, values)


def test_one_iteration_is_the_textbook_extended_filter(data):
    mean, cov, total, means = np.array([1.0, 0]), 0.05 * np.eye(2), 0, []
    for value in data:
        if not np.isnan(value):
            slope = np.array([np.cos(mean[0]), 0])
            variance = slope @ cov @ slope + 0.02
            total += norm.logpdf(value, np.sin(mean[0]), variance**0.5)
            gain = cov @ slope / variance
            mean, cov = mean + gain * (value - np.sin(mean[0])), cov - np.outer(gain, gain) * variance
        means.append(mean)
        jacobian = np.array([[1, 0.1], [-0.5 * np.cos(mean[0]), 0.95]])
        mean, cov = move(mean), jacobian @ cov @ jacobian.T + np.diag([0.002, 0.02])
    ours = fit(pendulum(), data, engine=be.Kalman(iterations=1))
    np.testing.assert_allclose(ours.states(smoothed=False)["mean"], means, rtol=0, atol=1e-8)
    np.testing.assert_allclose(ours.states()["mean"][-1], means[-1], rtol=0, atol=1e-8)
    assert ours.log_likelihood == pytest.approx(total, abs=1e-8)


def test_the_iterated_smoother_finds_the_likeliest_path_and_its_curvature(data):
    def errors(flat):
        path = flat.reshape(-1, 2)
        moves = (path[1:] - move(path[:-1])) / np.sqrt([0.002, 0.02])
        return np.r_[
            (path[0] - [1, 0]) / 0.05**0.5, moves.ravel(), np.nan_to_num(data - np.sin(path[:, 0])) / 0.02**0.5
        ]

    best, ours = least_squares(errors, np.zeros(60), ftol=1e-14), fit(pendulum(), data)
    cov = np.linalg.inv(best.jac.T @ best.jac).reshape(30, 2, 30, 2)
    assert (ours.diagnostics.ok, ours.diagnostics.uncertainty) == (True, "approximate")
    assert ours.diagnostics.accuracy.verdict == "passed"
    np.testing.assert_allclose(ours.states()["mean"], best.x.reshape(-1, 2), atol=1e-4)
    np.testing.assert_allclose(ours.states()["cov"], np.einsum("titj->tij", cov), atol=1e-5)


def test_iterated_filtering_never_looks_ahead(data):
    whole, early = (fit(pendulum(), y).states(smoothed=False) for y in (data, np.r_[data[:8], [np.nan] * 22]))
    assert whole.isel(time=slice(8)).equals(early.isel(time=slice(8)))


def test_a_forecast_follows_the_true_equations(data):
    ours, rng = fit(pendulum(), data), np.random.default_rng(1)
    last = ours.states().isel(time=-1)
    states = rng.multivariate_normal(last["mean"], last["cov"], 50_000)
    for _ in range(8):
        states = rng.normal(move(states), np.sqrt([0.002, 0.02]))
    values, ahead = rng.normal(np.sin(states[:, 0]), 0.02**0.5), ours.forecast(8).squeeze().isel(time=-1)
    expected = [values.mean(), values.std(), *np.quantile(values, [0.05, 0.95])]
    # A 5% quantile of 4,000 simulations has a standard error of 0.033 sd.
    np.testing.assert_allclose([ahead[x] for x in ("mean", "sd", "lower", "upper")], expected, atol=0.12 * values.std())


def test_damping_reaches_a_mode_around_which_full_steps_swing_ever_wider():
    model = be.StateSpace(3, 100, 1, 1, jnp.arctan, 0.01)
    mode = minimize_scalar(lambda x: (x - 3) ** 2 / 100 + (np.arctan(x) - 0.1) ** 2 / 0.01).x
    ours = fit(model, [0.1])
    assert ours.diagnostics.ok
    assert [ours.states(smoothed)["mean"].item() for smoothed in (False, True)] == pytest.approx([mode] * 2, abs=1e-4)
    assert "has not settled" in fit(model, [0.1], engine=be.Kalman(iterations=1)).diagnostics.problems[0]


def test_a_step_out_of_a_function_s_domain_is_taken_back():
    ours = fit(be.StateSpace(1, 1, 1, 1, jnp.log, 0.5), [-3])
    mode = minimize_scalar(lambda x: (x - 1) ** 2 + (np.log(x) + 3) ** 2 / 0.5, bounds=(0.001, 1)).x
    assert "has not settled" not in repr(ours)  # though no Gaussian suits so skewed a posterior
    assert ours.states()["mean"].item() == pytest.approx(mode, abs=1e-4)


def test_restarts_show_that_a_sign_is_unknown():
    ours = fit(be.StateSpace(0, 1, 1, 1, jnp.square, 0.01), [4], chains=8)
    assert "restarts disagree" in ours.diagnostics.problems[0]
    assert ours.states()["cov"].item() > 1


def test_restarts_show_a_mode_that_the_filter_passed_by():
    """The filter predicts 0.2 for the second state, and so takes the root 2. The root -2 has a third of the mass."""
    ours = fit(be.StateSpace(0.2, 0.001, 1, 1, jnp.square, 0.01), [np.nan, 4], chains=8)
    assert "restarts disagree" in ours.diagnostics.problems[0]


@pytest.mark.parametrize("threshold", [0, 400])
def test_a_jump_is_not_taken_for_linear(threshold):
    problem = be.StateSpace(0, 1, lambda x: x - (x > threshold), 1, 1, 1).bind([0])
    assert "nonlinear" in problem.describe()[1]
    assert not problem.has_exact_program


def test_a_saved_fit_needs_its_own_functions_and_an_edited_one_is_noticed(tmp_path):
    rate = 0.5
    model = be.StateSpace(1, 1, lambda x: rate * x, 1, 1, 1)
    ours = fit(model, [np.nan] * 2, draws=5)
    ours.save(path := tmp_path / "fit.nc")
    assert be.load(path).idata["posterior"].equals(ours.idata["posterior"])
    assert be.load(path).summary().equals(ours.summary())
    assert be.load(path, model=model).states().equals(ours.states())
    rate = 0.25
    assert fit(model, [np.nan] * 2).states()["mean"][1] == 0.25
    with pytest.raises(be.DataError, match="other equations"):
        be.load(path, model=model)


@pytest.mark.slow
def test_intervals_cover_the_pendulum_s_states_and_later_observations():
    model, states, ahead = pendulum(), [], []
    for seed in range(200):
        series, truth = model.simulate(np.zeros(60), seed)
        ours = fit(model, series.values[:50], chains=2, draws=20)
        smoothed, later = ours.states(), ours.forecast(10)
        errors = np.abs(smoothed["mean"].to_numpy() - truth.values["state"][:50])
        states.append(errors < norm.ppf(0.95) * np.einsum("tii->ti", smoothed["cov"]) ** 0.5)
        ahead.append((later["lower"] < series.values[50:]) & (series.values[50:] < later["upper"]))
    assert 0.85 < np.mean(states) < 0.95
    assert 0.85 < np.mean(ahead) < 0.95


@pytest.mark.slow  # as it clears what JAX has compiled for other tests
def test_a_function_may_have_run_in_single_precision_before():
    matrix = np.array([[0.9, 0.1], [-0.1, 0.7]])

    def step(x):
        return matrix @ x

    jax.jit(step)(jnp.ones(2))
    first, second = (fit(be.StateSpace([1, 1], 1, each, 1, [1, 0], 1), [1, 2, 3]) for each in (step, matrix))
    assert first.log_likelihood == pytest.approx(second.log_likelihood, abs=1e-12)


@pytest.mark.slow
def test_nuts_recovers_gravity():
    series = pendulum().simulate(np.zeros(100))[0]
    ours = fit(pendulum(dist.LogNormal(1, 1)), series)
    gravity = ours.summary().loc["gravity"]
    assert (ours.diagnostics.ok, ours.diagnostics.uncertainty) == (True, "approximate")
    assert abs(gravity["mean"] - 5) < 3 * gravity["sd"] < 2
