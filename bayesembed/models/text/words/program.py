"""The predictive models as one NumPyro program, with noise words and the reach of windows averaged out."""

import numpy as np

from bayesembed.deferred import dist, jax, jnp, numpyro
from bayesembed.models.text.words import gauge
from bayesembed.models.text.words.training.layout import Layout
from bayesembed.numerics.arrays import Floats

_WEIGHT_SD = 10.0  # all but flat


def cells(layout: Layout) -> int:
    """The size of the table of scores."""
    words, places = layout.corpus.n_words, 2 * layout.window
    return words * (layout.corpus.n_tokens * layout.window if layout.pooled else words * places)


def program(layout: Layout, temper: float = 1) -> None:
    """The log likelihood is multiplied by `temper`. Subsampling is done once, with a fixed seed."""
    corpus, dim, outputs = layout.corpus, layout.dim, layout.outputs

    def table(name: str, variances: Floats) -> "jax.Array":
        """A row is a vector and a bias."""
        spread = np.sqrt(variances)[:, None] * np.append(np.full(dim, layout.scale), 1)
        return numpyro.sample(name, dist.Normal(0, spread).to_event(2))

    rows = layout.mixing.toarray() @ table("inputs", layout.sharers)
    numpyro.deterministic("vectors", rows[:, :dim] - gauge.word_weights(corpus.uses) @ rows[:, :dim])
    if layout.has_texts:
        rows = jnp.concatenate([rows, table("texts", np.ones(corpus.n_texts))])
    if layout.positional:
        weights = numpyro.sample("weights", dist.Normal(np.ones((2 * layout.window, dim)), _WEIGHT_SD).to_event(2))
        rows = jnp.concatenate(jnp.pad(weights, ((0, 0), (0, 1)), constant_values=1)[:, None] * rows)
    shares, predicted = _examples(layout)
    hidden, answering = rows if shares is None else shares @ rows, table("outputs", np.ones(len(outputs.noise)))
    scores = hidden[:, :dim] @ answering[:, :dim].T + answering[:, dim] + layout.offsets
    scores += layout.has_input_bias * hidden[:, dim:]
    yes, no = outputs.answers(predicted)
    numpyro.factor("words", temper * (yes * scores - (yes + no) * jax.nn.softplus(scores)).sum())


def _examples(layout: Layout) -> tuple[Floats | None, Floats]:
    """For each hidden vector, its shares of the word vectors if it is pooled, and how often it predicts each word."""
    corpus, window = layout.corpus, layout.window
    kept = np.random.default_rng(0).random(corpus.n_tokens) < layout.kept[corpus.tokens]
    words, texts = corpus.tokens[kept], np.repeat(np.arange(corpus.n_texts), np.diff(corpus.starts))[kept]
    offsets = np.delete(np.arange(-window, window + 1), window)
    near = np.arange(len(words))[:, None] + offsets
    inside = (near == near.clip(0, len(words) - 1)) & (texts.take(near, mode="clip") == texts[:, None])
    sources = words.take(near, mode="clip") + layout.positional * corpus.n_words * np.arange(2 * window)
    n_sources = corpus.n_words * (2 * window if layout.positional else 1)
    if layout.has_texts:
        sources, inside = np.c_[sources, n_sources + texts], np.c_[inside, texts >= 0]
        offsets, n_sources = np.append(offsets, 0), n_sources + corpus.n_texts
    reaches = np.arange(1, window + 1) if layout.shrinks else np.array([window])
    reach, token, place = np.nonzero(inside & (np.abs(offsets) <= reaches[:, None, None]))
    if not layout.pooled:
        predicted = np.zeros((n_sources, corpus.n_words))
        np.add.at(predicted, (sources[token, place], words[token]), 1 / len(reaches))
        return None, predicted
    windows, example, sizes = np.unique(reach * len(words) + token, return_inverse=True, return_counts=True)
    shares = np.zeros((len(windows), n_sources))
    np.add.at(shares, (example, sources[token, place]), 1 / sizes[example])
    return shares, np.eye(corpus.n_words)[words[windows % len(words)]] / len(reaches)
