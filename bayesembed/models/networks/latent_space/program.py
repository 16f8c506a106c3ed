"""The latent space model as a NumPyro program. Every compiled kernel is tested against its log density."""

from typing import Any

import numpy as np

from bayesembed.data.network import Network
from bayesembed.deferred import dist, jax, jnp, numpyro
from bayesembed.models.networks.families import Binary, Family
from bayesembed.models.networks.latent_space.compiled.layout import SMOOTHING
from bayesembed.models.networks.latent_space.structure import Structure
from bayesembed.models.networks.queries import observed_pairs

_OUTCOMES = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])  # of a pair's two directions


def unknowns(network: Network, structure: Structure) -> dict[str, Any]:
    drawn = _shared_unknowns(structure)
    later_scales = drawn.get("axis_scale", jnp.full(structure.dim - 1, drawn["position_scale"]))
    prior = dist.Normal(0, jnp.append(drawn["position_scale"], later_scales) * structure.taper).to_event(1)
    if structure.clusters:
        drawn["cluster_centre"] = numpyro.sample("cluster_centre", prior.expand([structure.clusters]).to_event(1))
        around = dist.Normal(drawn["cluster_centre"], drawn["cluster_scale"][:, None] * structure.taper).to_event(1)
        prior = dist.MixtureSameFamily(dist.Categorical(logits=jnp.log(drawn["cluster_mass"])), around)
    with numpyro.plate("node", network.n_nodes):
        drawn["position"] = numpyro.sample("position", prior)
        for effect in structure.effects:
            if network.bipartite:
                is_source = np.arange(network.n_nodes) < network.n_sources
                scale = jnp.where(is_source, drawn["source_scale"], drawn["target_scale"])
            else:
                scale = drawn[f"{effect}_scale"]
            drawn[effect] = numpyro.sample(effect, dist.Normal(0, scale))
    return drawn


def _shared_unknowns(structure: Structure) -> dict[str, Any]:
    priors = {name: site.prior.expand(site.shape).to_event(len(site.shape)) for name, site in structure.sites.items()}
    drawn: dict[str, Any] = {}
    if structure.covariates:  # the priors are for standardised covariates, and the sites in the user's units
        in_units = dist.TransformedDistribution(
            priors.pop("coefficient"), dist.transforms.AffineTransform(0, 1 / structure.units)
        )
        drawn["coefficient"] = numpyro.sample("coefficient", in_units)
        to_zero = dist.transforms.AffineTransform(-drawn["coefficient"] @ structure.centres, 1)
        priors["intercept"] = dist.TransformedDistribution(priors["intercept"], to_zero)
    return drawn | {name: numpyro.sample(name, prior) for name, prior in priors.items()}


def program(network: Network, family: Family, structure: Structure) -> None:
    drawn, effects = unknowns(network, structure), structure.effects

    def affinity(pairs: Any) -> Any:
        sources, targets = pairs.T
        here, there = drawn["position"][sources], drawn["position"][targets]
        closeness = (here * there).sum(-1) if structure.inner else -jnp.sqrt(((here - there) ** 2).sum(-1) + SMOOTHING)
        value = (
            drawn["intercept"] + closeness + structure.covariates.of_pairs(pairs) @ drawn.get("coefficient", np.ones(0))
        )
        return value + drawn[effects[0]][sources] + drawn[effects[-1]][targets] if effects else value

    if "reciprocity" in drawn:
        pairs = np.column_stack(np.triu_indices(network.n_nodes, 1))
        logits = _OUTCOMES @ jnp.stack([affinity(pairs), affinity(pairs[:, ::-1])])
        logits = logits.at[-1].add(drawn["reciprocity"])
        numpyro.factor(
            "tied", (jax.nn.logsumexp(logits, 0, where=_agreeing(network, pairs)) - jax.nn.logsumexp(logits, 0)).sum()
        )
    elif family.has_zeros:
        pairs = observed_pairs(network)
        tied = (network.adjacency().toarray()[*pairs.T] != 0).astype(np.int8)
        numpyro.sample("tied", dist.Bernoulli(logits=affinity(pairs)).to_event(1), obs=tied)
    if not isinstance(family, Binary):
        location = drawn.get("weight_intercept", 0) + drawn.get("weight_slope", 1) * affinity(network.pairs)
        weights = family.distribution(location, drawn.get("weight_noise", drawn.get("level_gap", np.ones(0))))
        numpyro.sample("weight", weights.to_event(1), obs=family.response(network.weights))


def _agreeing(network: Network, pairs: np.ndarray) -> np.ndarray:
    """By outcome and pair, whether the outcome agrees with all that was observed."""
    tied = (network.adjacency().toarray() != 0).astype(float)
    tied[*network.missing.T] = np.nan
    seen = np.stack([tied[*pairs.T], tied.T[*pairs.T]])
    return ((_OUTCOMES[:, :, None] == seen) | np.isnan(seen)).all(axis=1)
