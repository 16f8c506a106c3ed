"""The default binary latent space model, written and run the plain NumPyro way: the baseline for speed."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value
from races.record import timed

DENSE_ABOVE = 100  # nodes


def unknowns(n):
    intercept = numpyro.sample("intercept", dist.Normal(0, 3))
    position_scale = numpyro.sample("position_scale", dist.Gamma(2, 1))
    popularity_scale = numpyro.sample("popularity_scale", dist.Gamma(2, 2))
    position = numpyro.sample("position", dist.Normal(0, position_scale).expand([n, 2]).to_event())
    return intercept, position, numpyro.sample("popularity", dist.Normal(0, popularity_scale).expand([n]).to_event())


def model(n, sources, targets, tied):
    intercept, position, popularity = unknowns(n)
    distance = jnp.sqrt(((position[sources] - position[targets]) ** 2).sum(-1) + 1e-12)
    numpyro.sample(
        "tied", dist.Bernoulli(logits=intercept + popularity[sources] + popularity[targets] - distance), obs=tied
    )


def dense_model(adjacency):
    """The same on whole matrices, which is quicker for hundreds of nodes."""
    intercept, position, popularity = unknowns(len(adjacency))
    distance = jnp.sqrt(sum((axis[:, None] - axis) ** 2 for axis in position.T) + 1e-12)
    affinity = intercept + popularity[:, None] + popularity - distance
    numpyro.factor("tied", jnp.triu(adjacency * affinity - jax.nn.softplus(affinity), 1).sum())


def sample(adjacency, pool, *, chains=4, warmup=1000, draws=1000, start=None, seed=0):
    """Run chains on a pool of threads. Returns the draws, the seconds they took, and the seconds of compiling."""
    n, tied = len(adjacency), (adjacency != 0).astype(np.float32)
    pairs = np.triu_indices(n, 1)
    program, data = (dense_model, [tied]) if n > DENSE_ABOVE else (partial(model, n), [*pairs, tied[pairs]])

    def chain(key, *data):
        # Until the scales are tuned, a large map would take hundreds of leapfrogs for each step.
        depths = (6, 10) if n > DENSE_ABOVE else 10
        kernel = NUTS(program, init_strategy=init_to_value(values=jax.device_put(start or {})), max_tree_depth=depths)
        mcmc = MCMC(kernel, num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(key, *data)
        return mcmc.get_samples()

    keys = jax.random.split(jax.random.key(seed), chains)
    compiled, compiling = timed(lambda: jax.jit(chain).lower(keys[0], *data).compile())
    runs, seconds = timed(lambda: list(pool.map(lambda key: jax.device_get(compiled(key, *data)), keys)))
    return {site: np.stack([each[site] for each in runs]) for site in runs[0]}, seconds, compiling


def tie_probabilities(draws, sources, targets):
    position, popularity = draws["position"].astype(float), draws["popularity"].astype(float)
    distance = np.linalg.norm(position[:, :, sources] - position[:, :, targets], axis=-1)
    return 1 / (
        1 + np.exp(distance - draws["intercept"][..., None] - popularity[..., sources] - popularity[..., targets])
    )
