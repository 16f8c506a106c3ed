"""What each process of `test_sharded.py` runs: `python sharded_scenes.py RESULTS SCENES [PORT PROCESS]`.

JAX fixes its devices when it starts, so these checks need processes of their own.
"""

import re
import sys
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jaxlib import _jax

import bayesembed as be
from bayesembed.inference import amortised, devices, minibatches, sharded
from bayesembed.inference.engine import Amortised, Target
from bayesembed.inference.traced import TracedDensity
from bayesembed.numerics.convergence import rhat_and_ess

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(1000), RNG.normal(0.5, 1, 1000)])
DATA = {"x": X, "y": X @ [3, -2] + RNG.normal(size=1000), "batch": 502}
NETWORK = be.Network(nx.watts_strogatz_graph(2100, 4, 0.1, seed=0))  # three blocks
PRIOR_SD = 0.05  # as strong as 400 rows, so that a prior counted on each device would show
BRIEF = {"engine": be.SVI(20, sharded=True), "chains": 2, "draws": 4, "progress": False}


def regression(x, y, batch):
    slopes = numpyro.sample("slopes", dist.Normal(0, PRIOR_SD).expand([2]))
    with numpyro.plate("row", len(x), subsample_size=batch) as rows:
        numpyro.sample("y", dist.Normal(x[rows] @ slopes, 1), obs=y[rows])


def row_counts(compiled):
    """The lengths of the first axes of the floats that one device computes or holds."""
    return {int(length) for length in re.findall(r"f(?:32|64)\[(\d+)", compiled.as_text())}


def each_device_takes_its_share_of_the_same_gradient():
    mesh, position = devices.every_device(), np.array([1.0, -1.0])
    density = TracedDensity(Target(regression, DATA))
    whole, split = (minibatches.MinibatchDensity(density, among) for among in (None, mesh))
    estimates = (np.hstack(each.estimate(position, np.random.default_rng(1))) for each in (whole, split))
    np.testing.assert_allclose(*estimates, rtol=1e-12)
    with jax.enable_x64(True):
        compiled = minibatches.potential_and_gradient.lower(split.call, position, np.uint32(0), mesh=mesh).compile()
    assert max(row_counts(compiled) - {len(X)}) == -(-DATA["batch"] // mesh.size)


def a_regression_matches_its_closed_form():
    fit = be.Program(regression).fit(DATA, engine=be.SVI(200, sharded=True), chains=2, draws=100, progress=False)
    slopes = fit.extend(50, progress=False).idata.posterior["slopes"].to_numpy()
    covariance = np.linalg.inv(X.T @ X + np.eye(2) / PRIOR_SD**2)
    sd, ess = np.sqrt(np.diag(covariance)), rhat_and_ess(slopes)[1]
    np.testing.assert_array_less(50, ess)
    np.testing.assert_array_less(abs(slopes.mean(axis=(0, 1)) - covariance @ X.T @ DATA["y"]), 4 * sd / ess**0.5)
    np.testing.assert_array_less(abs(slopes.std(axis=(0, 1)) - sd), 4 * sd / (2 * ess) ** 0.5)
    return slopes


def a_network_gets_the_same_gradient_in_shares():
    density = be.LatentSpace().bind(NETWORK).target().subsampled()
    position = density.start(np.random.default_rng(2))
    split = sharded.DividedDensity(density, devices.every_device()).estimate(position, np.random.default_rng(3))
    whole = density.estimate(position, np.random.default_rng(np.random.default_rng(3).integers(2**63)))
    np.testing.assert_allclose(np.hstack(split), np.hstack(whole), rtol=1e-4, atol=1e-2)


def a_network_is_fitted():
    return be.LatentSpace().fit(NETWORK, **BRIEF).embedding().to_numpy()


def networks_train_as_on_one_device():
    def model(weights, values, rows, done):
        hidden = numpyro.sample("hidden", dist.Normal().expand(rows.shape))
        numpyro.sample("value", dist.Normal(hidden, 0.5), obs=values[rows])

    def guide(weights, values, rows, done):  # the mean ties each row to those of other devices
        numpyro.sample("hidden", dist.Normal(weights[0] * (values[rows] - values[rows].mean()), jnp.exp(weights[1])))

    problem = Amortised(model, guide, partial(jax.random.normal, shape=(2,)), X[:, 1], len(X), 128)
    ends, amortised._CHUNK = [], 10  # so that its record of steps is not taken for rows
    for mesh in (None, devices.every_device()):
        training, rng = amortised.Training(problem, 100, mesh), np.random.default_rng(0)
        training.warm(state := training.start(rng), range(100), rng)
        ends.append(np.r_[state["weights"], state["elbo"]])
    np.testing.assert_allclose(*ends, rtol=1e-4)
    counts = row_counts(training._climb)
    assert max(counts - {len(X)}) == -(-128 // mesh.size)


def e2c_goes_through_all_its_stages():
    rng = np.random.default_rng(0)
    places, actions = rng.uniform(2, 6, (300, 2)), rng.uniform(-1, 1, (300, 2))
    grid = np.moveaxis(np.indices((8, 8)), 0, -1)
    before, after = (np.exp(-((grid - x[:, None, None]) ** 2).sum(axis=-1) / 4) for x in (places, places + actions))
    return be.E2C().fit(be.Transitions(before, actions, after), **BRIEF).idata.posterior["last_layer"].to_numpy()


def too_little_to_split_is_refused():
    with pytest.raises(be.DataError, match="minibatch of 2 cannot be split among 3 devices"):
        be.Program(regression).fit(DATA | {"batch": 2}, **BRIEF)
    with pytest.raises(be.DataError, match="each of the 3 devices, and this network makes 1"):
        be.LatentSpace().fit(nx.path_graph(50), **BRIEF)


def unlike_calls_fail_in_every_process():
    is_odd = jax.process_index() == 1
    for data, options, message in [
        (DATA | {"y": np.r_[DATA["y"][:-1], 0]}, {}, "differ in the data or the model"),
        (DATA | {"batch": 100}, {}, "differ in the data or the model"),
        (DATA | {"y": DATA["y"] * np.nan}, {}, "observes NaN" if is_odd else "Process 1 could not start"),
        (DATA, {"seed": 1}, "differ in `seed`"),
        (DATA, {"engine": be.SVI(21, sharded=True)}, "differ in the engine's settings"),
        (DATA, {"chains": 3}, "`chains`"),
        (DATA, {"draws": 5}, "`draws`"),
    ]:
        with pytest.raises(be.DataError, match=message):
            be.Program(regression).fit(data if is_odd else DATA, **BRIEF | (options if is_odd else {}))


def join(port, process):
    # JAX has no setting for the address at which gloo listens, and would take that of the machine's name.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, process, cluster_detection_method="deactivate", coordinator_bind_address=address
    )


def main(results, scenes, *cluster):
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    if cluster:
        join(*map(int, cluster))
    assert jax.device_count() == (2 if cluster else 3)
    fits = {scene: globals()[scene]() for scene in scenes.split()}
    assert not jax.config.jax_enable_x64
    np.savez(results, **{scene: fit for scene, fit in fits.items() if fit is not None})


if __name__ == "__main__":
    main(*sys.argv[1:])
