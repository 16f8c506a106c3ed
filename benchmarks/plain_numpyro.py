"""The default binary latent space model, written and run the plain NumPyro way: the baseline for speed."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS


def model(n, sources, targets, tied):
    intercept = numpyro.sample("intercept", dist.Normal(0, 3))
    position_scale = numpyro.sample("position_scale", dist.Gamma(2, 1))
    popularity_scale = numpyro.sample("popularity_scale", dist.Gamma(2, 2))
    position = numpyro.sample("position", dist.Normal(0, position_scale).expand([n, 2]).to_event())
    popularity = numpyro.sample("popularity", dist.Normal(0, popularity_scale).expand([n]).to_event())
    distance = jnp.sqrt(((position[sources] - position[targets]) ** 2).sum(-1) + 1e-12)
    numpyro.sample(
        "tied", dist.Bernoulli(logits=intercept + popularity[sources] + popularity[targets] - distance), obs=tied
    )


def sample(adjacency, pool, *, warmup=1000, draws=1000, seed=0):
    """Run four chains on a pool of threads. Returns the draws, and the seconds they took once compiled."""
    sources, targets = np.triu_indices(len(adjacency), 1)
    tied = (adjacency[sources, targets] != 0).astype(np.float32)

    def chain(key, *data):
        mcmc = MCMC(NUTS(model), num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(key, len(adjacency), *data)
        return mcmc.get_samples()

    keys = jax.random.split(jax.random.key(seed), 4)
    compiled = jax.jit(chain).lower(keys[0], sources, targets, tied).compile()
    began = time.perf_counter()
    chains = list(pool.map(lambda key: jax.device_get(compiled(key, sources, targets, tied)), keys))
    seconds = time.perf_counter() - began
    return {site: np.stack([each[site] for each in chains]) for site in chains[0]}, seconds


def tie_probabilities(draws, sources, targets):
    position, popularity = draws["position"].astype(float), draws["popularity"].astype(float)
    distance = np.linalg.norm(position[:, :, sources] - position[:, :, targets], axis=-1)
    return 1 / (
        1 + np.exp(distance - draws["intercept"][..., None] - popularity[..., sources] - popularity[..., targets])
    )
