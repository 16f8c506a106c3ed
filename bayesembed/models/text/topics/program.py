"""LDA as a NumPyro program, with each token's topic summed out."""

from typing import Any

import numpy as np

from bayesembed.deferred import jax, jnp, numpyro
from bayesembed.models.dirichlet import log_dirichlet
from bayesembed.models.text.topics.tokens import NO_WORD, Texts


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
