"""The Gibbs engine on programs, against sums over every value of their discrete sites."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import deterministic, factor, plate, sample
from scipy import special, stats

import bayesembed as be

Y = np.array([-0.4, 0.3, 1.2, 2.5])


def shifted(y):
    """Some of the observations are shifted by one unknown amount."""
    shift = sample("shift", dist.Normal(1, 1))
    with plate("row", len(y)):
        is_shifted = sample("is_shifted", dist.Bernoulli(0.3))
        sample("y", dist.Normal(shift * is_shifted, 1), obs=y)
    deterministic("total", shift * is_shifted.sum())


def assert_means(fit, exact):
    table = fit.summary()
    assert fit.diagnostics.ok
    np.testing.assert_array_less(abs(table["mean"] - exact), 4 * table.mcse_mean)
    assert (table.mcse_mean < table.sd / 20).all()


@pytest.fixture(scope="module")
def fit():
    return be.Program(shifted).fit({"y": Y}, progress=False)


def test_discrete_and_continuous_sites_match_enumeration(fit):
    cases = np.array(list(itertools.product([0, 1], repeat=len(Y))))
    evidence = [stats.multivariate_normal(z, np.eye(len(Y)) + np.outer(z, z)).logpdf(Y) for z in cases]
    weights = special.softmax(evidence + stats.bernoulli(0.3).logpmf(cases).sum(axis=1))
    shifts = (1 + cases @ Y) / (1 + cases.sum(axis=1))
    assert fit.engine.name == "gibbs"
    assert_means(fit, [weights @ shifts, *weights @ cases, weights @ (shifts * cases.sum(axis=1))])


@pytest.mark.system
@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
def test_thinned_and_resumed_chains_are_the_same_chains_and_compile_nothing(fit, tmp_path, caplog):
    with jax.log_compiles():
        whole = fit.model.fit({"y": Y + 1}, draws=140, threads=1, progress=False)
    assert "XLA compilation" not in caplog.text
    fit.model.fit({"y": Y + 1}, engine=be.Gibbs(500, thin=2), draws=9, progress=False).save(tmp_path / "fit.nc")
    thinned = be.load(tmp_path / "fit.nc", model=fit.model).extend(61, progress=False)
    for site in ("shift", "is_shifted"):
        np.testing.assert_array_equal(thinned.idata.posterior[site], whole.idata.posterior[site][:, 1::2])


@pytest.mark.system
def test_discrete_sites_alone_with_ranges_from_the_data_match_enumeration():
    def birds(nests, seen):
        skill = sample("skill", dist.DiscreteUniform(2, 4))
        present = sample("present", dist.Binomial(nests, 0.2).to_event(1))
        sample("seen", dist.Binomial(present, skill / 5), obs=seen)

    nests, seen = np.array([9, 4]), np.array([8, 1])  # which the prior all but rules out as a start
    cases = np.array(list(itertools.product(range(2, 5), range(10), range(5))))
    terms = stats.binom(nests, 0.2).pmf(cases[:, 1:]) * stats.binom(cases[:, 1:], cases[:, :1] / 5).pmf(seen)
    fit = be.Program(birds).fit({"nests": nests, "seen": seen}, progress=False)
    assert_means(fit, np.average(cases, axis=0, weights=terms.prod(axis=1)))


@pytest.mark.system
def test_a_continuous_program_runs_and_reports_its_divergences():
    def wall():
        factor("wall", jnp.where(sample("x", dist.Normal()) > 0, 0, -jnp.inf))

    with pytest.warns(be.ConvergenceWarning, match=r"diverged.*be\.Gibbs\(target_accept=0\.95\)"):
        table = be.Program(wall).fit({}, engine="gibbs", draws=2000, progress=False).summary()
    assert abs(table["mean"]["x"] - stats.halfnorm.mean()) < 4 * table.mcse_mean["x"]


@pytest.mark.system
@pytest.mark.parametrize(
    ("program", "engine", "message"),
    [
        (lambda: sample("k", dist.Bernoulli(0.5)), "nuts", "'k' is discrete.*engine='gibbs'"),
        (lambda: sample("k", dist.Bernoulli(0.5)), "svi", "'k' is discrete.*engine='gibbs'"),
        (lambda: sample("k", dist.Binomial(sample("n", dist.DiscreteUniform(1, 3)), 0.5)), "auto", "depends on.*'n'"),
        (lambda: sample("k", dist.DiscreteUniform(0, 20_000)), "auto", "20,000 times"),
    ],
)
def test_discrete_sites_that_cannot_be_swept_are_refused(program, engine, message):
    with pytest.raises(ValueError, match=message):
        be.Program(program).fit({}, engine=engine, progress=False)
