import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import potential_energy

import bayesembed as be
from bayesembed.models.dynamics.dcode.density import Density
from bayesembed.models.dynamics.dcode.scales import Scales


@pytest.mark.system
@pytest.mark.parametrize(
    "model",
    [be.DCODE(), be.DCODE(3, habit=None, feature_drift=dist.LogNormal(-2, 1))],
    ids=["default", "moving features"],
)
def test_the_density_is_the_programs(shoppers, model):
    few = shoppers[shoppers.time.between(2002, 2005) & shoppers.feature.isin(["g0", "g1", "g2"])]
    problem = model.bind(few[(few.entity != "s0") | (few.time > 2002)])
    density, target = Density(problem.design, problem.observed, Scales(model.priors, model.dim)), problem.target()
    points = np.random.default_rng(0).normal(-0.3, 0.6, (3, len(model.priors) + len(density.units)))

    def energy(point):
        terms = jax.numpy.split(point[len(model.priors) :], density.ends)
        free = {
            f"{name}_standard": x.reshape(shape) for (name, shape), x in zip(density.shapes.items(), terms, strict=True)
        }
        return potential_energy(
            target.program, (), target.arguments, free | dict(zip(model.priors, point, strict=False))
        )

    with jax.enable_x64(True):
        energies, slopes = map(np.asarray, jax.jit(jax.vmap(jax.value_and_grad(energy)))(points))
    values, gradients = density.slopes(points)
    assert np.ptp(values + energies) < 1e-3
    np.testing.assert_allclose(gradients, -slopes, atol=0.02)  # the priors are interpolated
    np.testing.assert_allclose(density.points(density.sites(points)), points)


@pytest.mark.system
@pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")
def test_corrected_draws_move_their_scalars_and_extend_as_one_run(blank):
    options = {"engine": be.Kalman(20), "chains": 1, "progress": False}
    whole, part = (be.DCODE(1).fit(blank(2, 3, 2, 9), draws=draws, **options) for draws in (50, 20))
    longer = part.extend(30, progress=False)
    np.testing.assert_array_equal(whole._run.sites["position"], longer._run.sites["position"])
    assert len(np.unique(whole._run.sites["drift"])) > 25
    assert (whole.diagnostics.accuracy.method, whole.diagnostics.accuracy.verdict) == ("a longer exact run", "passed")


@pytest.mark.slow
def test_the_correction_mends_a_small_table(blank):
    corrected, plain = (
        be.calibrate(be.DCODE(), blank(6, 10, 4, 50), engine=engine, n=25, chains=1, progress=False)
        for engine in ("auto", be.Kalman(covariance="dense"))
    )
    assert (corrected.ok, plain.ok) == (True, False)
