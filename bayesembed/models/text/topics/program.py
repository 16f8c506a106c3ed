"""LDA as a NumPyro program, with each token's topic summed out."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayesembed.models.text.topics.tokens import NO_WORD, Texts


def log_dirichlet(name: str, concentration: Any, shape: tuple[int, int]) -> Any:
    """The logarithms of rows from a symmetric Dirichlet, as normalised gamma variables.

    The logarithm of a gamma variable of small shape has a long left tail, which `free - exp(-free)` folds up.
    """
    free = numpyro.sample(f"{name}_free", dist.Normal().expand(shape).to_event(2).mask(False))
    logs = free - jnp.exp(-free)
    density = concentration * logs - jnp.exp(logs) - jax.scipy.special.gammaln(concentration)
    numpyro.factor(f"{name}_prior", (density + jax.nn.softplus(-free)).sum())
    return jax.nn.log_softmax(logs)


def text_of_token(texts: Texts) -> np.ndarray:
    return np.repeat(np.arange(len(texts.starts) - 1), np.diff(texts.starts))


def program(texts: Texts, model: Any) -> Any:
    """Returns each token's log chance of each topic, given its word."""
    topic_concentration = numpyro.sample("topic_concentration", model.topic_concentration)
    word_concentration = numpyro.sample("word_concentration", model.word_concentration)
    mixtures = log_dirichlet("mixture", topic_concentration / model.topics, (len(texts.starts) - 1, model.topics))
    topics = log_dirichlet("word_chances", word_concentration, (model.topics, texts.n_words))
    numpyro.deterministic("word_chances", jnp.exp(topics))

    with_no_word = jnp.pad(topics, ((0, 0), (0, -NO_WORD)))
    joint = mixtures[text_of_token(texts)] + with_no_word.T[texts.words]
    evidence = jax.nn.logsumexp(joint, axis=1, keepdims=True)
    numpyro.factor("words", evidence.sum())
    numpyro.deterministic("mixture", jnp.exp(mixtures))
    return joint - evidence
