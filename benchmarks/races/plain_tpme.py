"""TPME as a careful NumPyro user would write it, for NUTS and mean-field SVI in single precision.

Tokens' topics are summed out, and each recipient follows the message's expected shares of the topics given its words.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import deterministic, handlers, sample
from numpyro.infer import SVI, Predictive, Trace_ELBO
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy

DRAWS = 30
SITES = ["topic_concentration", "word_chances", "intercept", "position", "receiver", "pair", "word_effect"]
SITES += ["word_scale", "level", "used_word_effect", "owned_word_effect"]


def log_gammas(site, shape, each):
    """Dirichlet rows. Stick-breaking over thousands of words would be slower, and would underflow."""
    logs = sample(f"{site}_logs", dist.Normal().expand(shape).to_event().mask(False))
    numpyro.factor(f"{site}_prior", (each * logs - jnp.exp(logs) - jax.lax.lgamma(each)).sum())
    return deterministic(site, jax.nn.softmax(logs))


def program(model, messages, features):
    counts, weights, priors = messages.corpus.counts().tocoo(), features.fitted.tocoo(), model.scalar_priors()
    (n_messages, n_words), topics, n = counts.shape, model.topics, messages.n_people
    by_message = partial(jax.ops.segment_sum, num_segments=n_messages, indices_are_sorted=True)

    def normal(kind, *shape):
        scale = sample(f"{kind}_scale", priors[f"{kind}_scale"])
        return scale * sample(f"{kind}_standard", dist.Normal().expand(shape).to_event())

    of_texts, of_words = (sample(site, getattr(model, site)) for site in ("topic_concentration", "word_concentration"))
    mixture = log_gammas("mixture", (n_messages, topics), of_texts / topics)
    joint = mixture[counts.row] * log_gammas("word_chances", (topics, n_words), of_words).T[counts.col] + 1e-30
    numpyro.factor("words", counts.data @ jnp.log(joint.sum(axis=1)))
    lengths = np.diff(messages.corpus.starts)[:, None]
    tallies = by_message(joint * (counts.data / joint.sum(axis=1))[:, None], counts.row)
    shares = jnp.where(lengths > 0, tallies / lengths.clip(1), mixture)

    level, used, owned = (sample(site, priors[site]) for site in ("level", "used_word_effect", "owned_word_effect"))
    position = deterministic("position", normal("position", topics, n, model.dim))
    logits = level - jnp.sqrt(((position[:, :, None] - position[:, None]) ** 2).sum(-1) + 1e-12)
    logits += deterministic("intercept", normal("intercept", topics))[:, None, None]
    logits += deterministic("receiver", normal("receiver", topics, n))[:, None]
    bond = jnp.triu(normal("bond", n, n), 1)
    traits = normal("sender", n, 1) + normal("popularity", n)
    logits += deterministic("pair", traits + bond + bond.T + normal("dyad", n, n))
    by_word = deterministic("word_effect", normal("word", n_words, n))
    by_word += used * (features.ownership > 0) + owned * features.ownership
    direct = by_message(weights.data[:, None] * by_word[weights.col], weights.row)
    direct -= (features.fitted_echoes @ jnp.array([used, owned]))[:, None]
    by_topic = jax.nn.sigmoid(logits.swapaxes(0, 1)[messages.senders] + direct[:, None])
    received = dist.Bernoulli((shares[..., None] * by_topic).sum(axis=1).clip(1e-7, 1 - 1e-6))
    others = np.arange(n) != messages.senders[:, None]
    sample("received", received.mask(others), obs=messages.recipients.toarray().astype(np.float32))


def latent_sites(declared):
    """NumPyro's own search for a start would take longer to compile than a fit takes to run, so these are traced."""
    with handlers.block():
        sites = handlers.trace(handlers.seed(declared, 0)).get_trace()
    return {name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]}


def mean_field(declared):
    """As `AutoNormal`."""
    rng = np.random.default_rng(0)
    for name, site in latent_sites(declared).items():
        shape = jnp.shape(site["value"])
        mean = numpyro.param(f"{name}_mean", rng.uniform(-0.5, 0.5, shape).astype(np.float32))
        spread = numpyro.param(f"{name}_spread", np.full(shape, -2.25, np.float32))
        family = dist.LogNormal if isinstance(site["fn"], dist.LogNormal) else dist.Normal
        sample(name, family(mean, jax.nn.softplus(spread)).to_event())


def compile_svi(declared):
    """The first state, a function that makes steps from a state, and one that draws from it."""
    guide, key = partial(mean_field, declared), jax.random.key(0)
    svi = SVI(declared, guide, numpyro.optim.Adam(lambda step: 0.04 / (1 + step / 300), b2=0.99), Trace_ELBO())

    def advance(state, steps):
        return jax.lax.fori_loop(0, steps, lambda _, state: svi.update(state)[0], state)

    def draw(state):
        params = svi.get_params(state)
        return Predictive(declared, guide=guide, params=params, num_samples=DRAWS, return_sites=SITES)(key)

    return jax.jit(svi.init)(key), jax.jit(advance), jax.jit(draw)


def compile_nuts(declared, chains):
    """Each chain's first state, a function that takes one step from a state, and one that reads its draw.

    Short trajectories and an early mass matrix lower the loss sooner than NumPyro's defaults do.
    """
    begin, step = hmc(partial(potential_energy, declared, (), {}))
    sites = jax.eval_shape(lambda: {name: site["value"] for name, site in latent_sites(declared).items()})

    @jax.jit
    def start(values, key):
        return begin(values, num_warmup=200, step_size=0.01, max_tree_depth=5, rng_key=key)

    def draw(state):
        drawn = constrain_fn(declared, (), {}, state.z, return_deterministic=True)
        return {site: drawn[site] for site in SITES}

    rng = np.random.default_rng(0)
    starts = [{name: rng.uniform(-0.5, 0.5, x.shape) for name, x in sites.items()} for _ in range(chains)]
    return list(map(start, starts, jax.random.split(jax.random.key(0), chains))), jax.jit(step), jax.jit(draw)
