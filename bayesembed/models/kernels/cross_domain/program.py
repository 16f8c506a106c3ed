"""The cross-domain model as a NumPyro program. The scores of both kernels are tested against its log density."""

from collections.abc import Mapping
from typing import Any

from bayesembed.deferred import dist, jax, jnp, numpyro
from bayesembed.inference.priors import Prior

_NEVER = -1e30


def unknowns(priors: Mapping[str, Prior], vectors: tuple[int, ...]) -> dict[str, Any]:
    drawn: dict[str, Any] = {site: numpyro.sample(site, prior) for site, prior in priors.items()}
    if vectors:
        drawn["vector"] = numpyro.sample("vector", dist.Normal().expand(vectors).to_event(2))
    return drawn


def program(
    priors: Mapping[str, Prior], vectors: tuple[int, ...], candidates: Any, places: Any, batch: int | None
) -> None:
    """Each source picks its partner among the targets of its group, and near ones more often.

    `places` holds the choices by group and source, and -1 at an empty place. A step may see only `batch` groups.
    """
    drawn = unknowns(priors, vectors)
    with numpyro.plate("group", len(places), subsample_size=batch, dim=-2) as seen:
        if batch:
            candidates, places = jax.tree.map(lambda by_group: by_group[seen], (candidates, places))
        logits = jnp.where(places[:, None] >= 0, drawn["temperature"] * candidates.closeness(drawn), _NEVER)
        numpyro.sample("partner", dist.Categorical(logits=logits).mask(places >= 0), obs=jnp.maximum(places, 0))
