"""The block model as NumPyro programs. The compiled sweep is tested against the one with hard labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesembed.deferred import dist, jax, jnp, jspecial, numpyro
from bayesembed.inference.priors import Prior
from bayesembed.models.dirichlet import log_dirichlet
from bayesembed.models.networks.blocks.layout import OCTAVE_PRIOR


class Observed(NamedTuple):
    roles: NDArray[np.bool_]  # by role and node
    ties: NDArray[np.int64]
    missing: NDArray[np.int64]
    bounds: NDArray[np.float64]  # of each tie's standardised weight; empty in a binary network
    emphasis: NDArray[np.float64]  # how much each tie counts: 1, unless the bootstrap reweights them


class Design(NamedTuple):
    """All that the programs know of a model and its network, but for the observations."""

    blocks: int | NDArray[np.float64]  # their number, or the log prior of 1, 2, 3, ...
    priors: Mapping[str, Prior]  # of the scalars that are learned
    fixed: Mapping[str, float]  # the values of the others
    degree_corrected: bool
    assortative: bool
    mixed: bool
    bipartite: bool
    has_zeros: bool
    rounded: bool  # whether weights are known only to lie between their bounds


def program(design: Design, observed: Observed) -> None:
    drawn = unknowns(design, observed.roles)
    members = drawn["membership"] if design.mixed else jax.nn.one_hot(drawn["block"], drawn["width"])
    if design.has_zeros:
        numpyro.factor("ties", _log_chance_of_ties(drawn, members, observed))
    if len(observed.bounds):
        numpyro.factor("weights", _log_density_of_weights(drawn, members, observed, design.rounded))


def unknowns(design: Design, roles: NDArray[np.bool_]) -> dict[str, Any]:
    drawn = dict(design.fixed) | {site: numpyro.sample(site, prior) for site, prior in design.priors.items()}
    width, n = design.blocks, roles.shape[1]
    if not isinstance(width, int):
        width = 1 + int(numpyro.sample("more_blocks", dist.Categorical(logits=width)))
    drawn |= (_mixed_members if design.mixed else _hard_members)(design, drawn, width, roles) | {"width": width}

    rows, columns = cells(width, len(roles))

    def by_cell(within: Any, between: Any) -> Any:
        return jnp.where(rows == columns, within, between)

    def as_matrix(site: str, values: Any) -> None:
        matrix = jnp.zeros((width, width)).at[columns, rows].set(values).at[rows, columns].set(values)
        drawn[site] = numpyro.deterministic(site, matrix)

    if design.has_zeros:
        rates = by_cell(drawn["within_ties"] + design.assortative * drawn["between_ties"], drawn["between_ties"]) / n
        if not design.assortative:
            shapes = by_cell(drawn["within_shape"], drawn["between_shape"])
            rates = numpyro.sample("rate_free", dist.Gamma(shapes, shapes / rates).to_event(1))
        as_matrix("rate", rates)
    if "weight_noise" in design.priors:
        means = by_cell(drawn["within_weight"], drawn["between_weight"])
        if not design.assortative:
            means = numpyro.sample("weight_mean_free", dist.Normal(means, drawn["weight_spread"]).to_event(1))
        as_matrix("weight_mean", means)
        if design.degree_corrected:
            strengths = drawn["strength_scale"] * _standard_normal("strength", roles) * roles
            drawn["strength"] = numpyro.deterministic("strength", strengths)
    return drawn


def cells(width: int, n_roles: int) -> tuple[NDArray[np.intp], ...]:
    """The rows and columns of the pairs of blocks. An undirected network needs each pair once."""
    return np.tril_indices(width) if n_roles == 1 else tuple(np.indices((width, width)).reshape(2, -1))


def _standard_normal(site: str, like: Any) -> Any:
    return numpyro.sample(f"{site}_standard", dist.Normal().expand(like.shape).to_event(2))


def evenness_by_role(drawn: Mapping[str, Any], n_roles: int) -> Any:
    return jnp.stack([drawn[site] for site in ("evenness", "target_evenness")[:n_roles]])[:, None]


def _hard_members(design: Design, drawn: dict[str, Any], width: int, roles: NDArray[np.bool_]) -> dict[str, Any]:
    shares = numpyro.sample("block_shares", dist.Dirichlet(jnp.ones((1 + design.bipartite, width))).to_event(1))
    modes = roles[-1].astype(int) * design.bipartite
    block = numpyro.sample("block", dist.Categorical(shares[modes]).to_event(1))
    if not (design.degree_corrected and design.has_zeros):
        return {"block": block}
    beyond = numpyro.sample(
        "octave_passes", dist.Beta(*OCTAVE_PRIOR.T).expand((len(roles), len(OCTAVE_PRIOR))).to_event(2)
    )
    crowds = -jnp.diff(beyond.cumprod(axis=1), prepend=1.0, append=0.0)
    octaves = numpyro.sample("octave", dist.Categorical(crowds[:, None]).expand(roles.shape).to_event(2))
    octaves -= numpyro.sample("octave_offset", dist.Uniform().expand(roles.shape).to_event(2))
    shapes = evenness_by_role(drawn, len(roles)) * 2 ** jnp.maximum(octaves, 0)
    activity = numpyro.sample("activity_free", dist.Gamma(shapes).to_event(2)) * roles
    members = jax.nn.one_hot(block, width)
    block_means = (activity @ members + 1e-30) / (roles @ members + 1e-30)
    return {"block": block, "activity": numpyro.deterministic("activity", activity / block_means[:, block])}


def _mixed_members(design: Design, drawn: dict[str, Any], width: int, roles: NDArray[np.bool_]) -> dict[str, Any]:
    logs = log_dirichlet("membership", drawn["mixing"], (roles.shape[1], width))
    members = {"membership": jnp.exp(logs), "block": logs.argmax(axis=1).astype(jnp.int16)}
    if design.degree_corrected and design.has_zeros:
        members["activity"] = (
            jnp.exp(_standard_normal("activity", roles) / jnp.sqrt(evenness_by_role(drawn, len(roles)))) * roles
        )
    return {site: numpyro.deterministic(site, value) for site, value in members.items()}


def _log_chance_of_ties(drawn: dict[str, Any], members: Any, observed: Observed) -> Any:
    """An untied pair adds minus its rate, and the rates of all pairs sum by blocks. So only links are visited."""
    activity = drawn.get("activity", observed.roles)[:, :, None]
    sent, received = activity[0] * members @ drawn["rate"], activity[-1] * members
    every_pair = (sent.sum(axis=0) @ received.sum(axis=0) - (sent * received).sum()) * len(activity) / 2
    tied, missing = (jnp.vecdot(sent[ends[:, 0]], received[ends[:, 1]]) for ends in (observed.ties, observed.missing))
    return (tied + observed.emphasis * jnp.log(-jnp.expm1(-tied))).sum() + missing.sum() - every_pair


def _log_density_of_weights(drawn: dict[str, Any], members: Any, observed: Observed, rounded: bool) -> Any:
    sources, targets = observed.ties.T
    means = jnp.vecdot((members @ drawn["weight_mean"])[sources], members[targets])
    if "strength" in drawn:
        means += drawn["strength"][0, sources] + drawn["strength"][-1, targets]
    if not rounded:
        return dist.Normal(means, drawn["weight_noise"]).log_prob(observed.bounds[:, 0]) @ observed.emphasis
    low, high = (observed.bounds.T - means) / drawn["weight_noise"]
    low, high = jnp.where(low > 0, -high, low), jnp.where(low > 0, -low, high)  # the left tail keeps its digits
    return (
        jspecial.log_ndtr(high) + jnp.log(-jnp.expm1(jspecial.log_ndtr(low) - jspecial.log_ndtr(high)))
    ) @ observed.emphasis
