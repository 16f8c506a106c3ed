"""TPME as a NumPyro program. The compiled sampler is tested against its log density."""

from typing import Any

import numpy as np

from bayesembed.data.messages import Messages
from bayesembed.deferred import dist, jax, jnp, numpyro
from bayesembed.models.text.topics import program as lda
from bayesembed.models.text.topics.tokens import Texts
from bayesembed.models.text.tpme.features import WordFeatures
from bayesembed.models.text.tpme.layout import SMOOTHING, block_sizes


def effects(model: Any, n_people: int, n_words: int) -> dict[str, Any]:
    """Sample everything that the recipients depend on, but for the topics."""
    sizes, priors = block_sizes(model, n_people, n_words), model.scalar_priors()
    drawn = {"level": numpyro.sample("level", priors["level"])}

    def normal(kind: str, *shape: int) -> Any:
        scale = drawn[f"{kind}_scale"] = numpyro.sample(f"{kind}_scale", priors[f"{kind}_scale"])
        return scale * numpyro.sample(f"{kind}_standard", dist.Normal().expand(shape).to_event(len(shape)))

    named = {"intercept": normal("intercept", model.topics)}
    named["position"] = normal("position", model.topics, n_people, model.dim)
    if sizes["receiver"]:
        named["receiver"] = normal("receiver", model.topics, n_people)
    if sizes["dyad"]:
        bond = jnp.triu(normal("bond", n_people, n_people), 1)
        traits = normal("sender", n_people)[:, None] + normal("popularity", n_people)
        named["pair"] = traits + bond + bond.T + normal("dyad", n_people, n_people)
    if sizes["word"]:
        drawn |= {site: numpyro.sample(site, priors[site]) for site in ("used_word_effect", "owned_word_effect")}
        named["word_effect"] = normal("word", sizes["word"], n_people)
    return drawn | {site: numpyro.deterministic(site, value) for site, value in named.items()}


def affinities(drawn: dict[str, Any], messages: Messages, features: WordFeatures) -> Any:
    """The log odds by message, topic and recipient."""
    gaps = drawn["position"][:, :, None] - drawn["position"][:, None]
    by_sender = drawn["level"] + drawn["intercept"][:, None, None] - jnp.sqrt((gaps**2).sum(-1) + SMOOTHING)
    by_sender += drawn.get("pair", 0) + (drawn["receiver"][:, None] if "receiver" in drawn else 0)
    values = by_sender.swapaxes(0, 1)[messages.senders]
    if "word_effect" not in drawn:
        return values
    weights, own = features.fitted, drawn["word_effect"]
    direct = weights[:, : len(own)].toarray() @ own
    for column, (kind, echo) in enumerate([("used", features.ownership > 0), ("owned", features.ownership)]):
        direct += drawn[f"{kind}_word_effect"] * (weights @ echo - features.fitted_echoes[:, [column]])
    return values + direct[:, None]


def program(texts: Texts, model: Any, messages: Messages, features: WordFeatures, topics: Any = None) -> None:
    """Given each token's topic, the recipients' likelihood is exact. Without `topics` it takes the smooth form.

    In that form each recipient has exactly its chance given the words, but recipients that follow the same token are
    taken to be independent. Where a message has a single token, they are summed over exactly.
    """
    beliefs = lda.program(texts, model)
    logits = affinities(effects(model, messages.n_people, texts.n_words), messages, features)
    others = np.arange(messages.n_people) != messages.senders[:, None]
    by_topic = jax.nn.log_sigmoid(np.where(messages.recipients.toarray(), 1, -1)[:, None] * logits)

    lengths, chances = np.diff(texts.starts), jnp.exp(beliefs) if topics is None else np.eye(model.topics)[topics]
    shares = jax.ops.segment_sum(chances, lda.text_of_token(texts), len(lengths)) / lengths[:, None]
    log_shares = jnp.log(shares + 1e-300)
    apart = (others * jax.nn.logsumexp(log_shares[..., None] + by_topic, axis=1)).sum(axis=1)
    together = jax.nn.logsumexp(log_shares + (others[:, None] * by_topic).sum(axis=2), axis=1)
    numpyro.factor("recipients", jnp.where(lengths == 1, together, apart).sum())
