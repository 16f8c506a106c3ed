"""Each piece of the mathematics against an independent version."""

import equinox as eqx
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer import Trace_ELBO
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, logit

import bayesembed as be
from bayesembed.models.dynamics.e2c import calibration, programs
from bayesembed.models.dynamics.e2c.blueprint import OBJECTIVES, Blueprint
from bayesembed.models.dynamics.e2c.dynamics import WAVES, LastLayer, last_layer_program
from bayesembed.models.dynamics.e2c.episodes import Episodes
from bayesembed.models.dynamics.e2c.lens import Lens


def training_parts(model, data, weight=0.25):
    """The objective, the maker of its networks, and what it is given."""
    episodes, objective = Episodes.of(data), OBJECTIVES[model.objective]
    lens = Lens.of(episodes.images)
    seen = lens.of_bytes(episodes.images) if model.network == "dense" else None
    sample = programs.Sample(episodes.every, seen, episodes.images, lens.mean, np.float32(weight))
    return objective, Blueprint(model, lens, len(data.low)).networks("encoder", *objective.trains), sample


def perceptron(network, values):
    for layer in network.layers:
        sums = np.asarray(layer.weight, float) @ values + np.asarray(layer.bias)
        values = sums * expit(sums)
    return sums


def rank_one_divergence(mean, sd, v, r, other_mean, other_sd):
    """Watter et al.'s closed form, from N(mean, A diag(sd^2) A') with A = I + v r'."""
    trace = (sd**2 * (1 + 2 * v * r) / other_sd**2).sum() + ((r * sd) ** 2).sum() * ((v / other_sd) ** 2).sum()
    gap = (((other_mean - mean) / other_sd) ** 2).sum()
    return (trace + gap - len(mean)) / 2 + np.log(other_sd / sd).sum() - np.log(abs(1 + v @ r))


def test_the_divergence_is_numpyros_even_where_the_transition_is_singular():
    rng = np.random.default_rng(0)
    (mean, other_mean), root = rng.normal(size=(2, 5, 3)), rng.normal(size=(5, 3, 3))
    other_sd = rng.uniform(0.2, 2, (5, 3))
    root[0, 0] = 0
    covs = root @ root.mT + programs._SYSTEM_NOISE**2 * np.eye(3), other_sd[:, None] ** 2 * np.eye(3)

    @jax.jit
    def both():
        laws = map(dist.MultivariateNormal, (mean, other_mean), covs)
        return programs.divergence(mean, root, other_mean, other_sd), dist.kl_divergence(*laws)

    np.testing.assert_allclose(*both(), rtol=1e-4)


def test_the_published_objective_is_the_papers_loss(blob, monkeypatch):
    monkeypatch.setattr(programs, "_SYSTEM_NOISE", 0)
    data, rng, weight = blob.transitions(), np.random.default_rng(0), 0.7
    objective, make, sample = training_parts(be.E2C(objective="published"), data, weight)
    networks = jax.tree.map(
        lambda leaf: (
            rng.normal(0, 1.5 / leaf.shape[-1] ** 0.5, leaf.shape).astype(np.float32)
            if hasattr(leaf, "shape")
            else leaf
        ),
        eqx.filter_eval_shape(make, jax.random.key(0)),
    )
    rows, codes = np.array([0, 9, 10, 333]), rng.normal(size=(4, 2)).astype(np.float32)

    def encode(image):
        mean, spread = perceptron(networks.encoder.dense, sample.seen[image]).reshape(2, -1)
        return mean, np.logaddexp(0, spread - 2) + 1e-4

    def pixels(code, image):
        chance = expit(perceptron(networks.decoder.dense, code) + logit(sample.mean.clip(1e-3, 1 - 1e-3)).ravel())
        return image.ravel() / 255 @ np.log(chance) + (1 - image.ravel() / 255) @ np.log1p(-chance)

    def loss(row, code):
        (mean, sd), after = (encode(row + data.episode[row] + step) for step in (0, 1))
        v, r, offset, *pushes = perceptron(networks.transition.network, code).reshape(-1, 2)
        v, shift = 0.3 * v, 0.3 * (data.action[row] @ pushes + offset)
        matrix = np.eye(2) + np.outer(v, r)
        return (
            -pixels(code, data.observation[row])
            - pixels(matrix @ code + shift, data.next_observation[row])
            + (stats.norm(mean, sd).logpdf(code) - stats.norm.logpdf(code)).sum()  # one draw's estimate of the KL
            + weight * rank_one_divergence(matrix @ mean + shift, sd, v, r, *after)
        )

    @eqx.filter_jit
    def ours(*arguments):
        guide, model = (log_density(f, arguments, {}, {"code": codes})[0] for f in (objective.guide, objective.model))
        return guide - model

    assert ours(networks, sample, rows, 0.0) == pytest.approx(sum(map(loss, rows, codes)), rel=1e-4)


@pytest.mark.parametrize(
    ("objective", "transition", "network", "dim"),
    [
        ("contrastive", "nonlinear", "convolutional", 1),
        ("contrastive", "global", "dense", 3),
        ("published", "global", "convolutional", 3),
        ("published", "nonlinear", "dense", 1),
        ("vae", "local", "convolutional", 2),
        ("autoencoder", "local", "dense", 2),
    ],
)
def test_every_objective_traces_on_colour_images_of_an_odd_size(objective, transition, network, dim):
    rng, model = np.random.default_rng(0), be.E2C(dim, objective=objective, transition=transition, network=network)
    images = rng.random((21, 13, 7, 3))
    objective, make, sample = training_parts(model, be.Transitions(images[:-1], rng.random(20), images[1:]))

    def loss(key, sample, rows):
        return Trace_ELBO().loss(key, {}, objective.model, objective.guide, make(key), sample, rows, 0.5)

    assert jax.eval_shape(loss, jax.random.key(0), sample, np.arange(8)).shape == ()


def test_the_last_layers_posterior_is_that_of_its_program():
    rng, draws = np.random.default_rng(0), 2000
    waves, sd = rng.normal(0, 0.1, (60, WAVES)), rng.uniform(0.05, 0.5, (60, 2))
    layer = LastLayer.prior(np.ones(2), 1, rng).given(waves, sd)

    def density(weights):
        return log_density(last_layer_program, (waves, sd), {}, {"last_layer": weights})[0]

    with jax.enable_x64(True):
        precision = -np.asarray(jax.jit(jax.hessian(density))(np.zeros((2, WAVES)))).reshape(2 * WAVES, -1)
    for axis, root in enumerate(layer.root):
        block = precision.reshape(2, WAVES, 2, WAVES)[axis, :, axis]
        np.testing.assert_allclose(root @ root.T @ block, np.eye(WAVES), atol=1e-8)
    whitened = layer.draw(draws, rng).reshape(draws, -1) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(whitened.T @ whitened / draws, np.eye(2 * WAVES), atol=5 * (2 / draws) ** 0.5)


def test_bands_of_few_draws_hold_their_share():
    values = np.random.default_rng(0).standard_normal((40, 20_000))
    lower, upper = calibration.band(values[1:], 0.05, axis=0)
    assert ((lower < values[0]) & (values[0] < upper)).mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(("process", "reading"), [(1, 1), (0.2, 0.5), (6, 5)])
def test_the_two_kinds_of_noise_are_recovered_from_a_random_walk(process, reading):
    runs, steps = 3000, 10

    def walks(process, reading, draws=48, seed=1):
        kicks, errors = np.random.default_rng(seed).standard_normal((2, runs, draws, steps + 1, 1))
        seen = process * kicks.cumsum(axis=2) + reading * errors
        return seen[:, :, 1:] - seen[:, :, :1]

    actual = walks(process, reading, draws=1, seed=0)[:, 0]
    found = calibration.solve_noise(walks, actual, np.ones((runs, steps), bool), np.ones(runs, bool))
    # A 90% quantile of 3,000 errors is known to 2%, and splitting it in two parts more than doubles that.
    np.testing.assert_allclose(found, [process, reading], rtol=0.15)
