"""The latent tree as a NumPyro program, with the states summed out and the missing cells integrated out."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.nn import logsumexp
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import gammaln

from bayesembed.models.dirichlet import log_dirichlet
from bayesembed.models.kernels.latent_tree.conditionals import LEAST_FREEDOM, SPARE_FREEDOM
from bayesembed.models.kernels.latent_tree.messages import LEAST_CHANCE, Singles
from bayesembed.models.kernels.latent_tree.structure import Tree
from bayesembed.models.kernels.latent_tree.sweep import blank_parameters


def program(model: Any, tree: Tree, states: int, precision: np.ndarray, codes: Singles, batch: int | None) -> None:
    draw = {site: jnp.asarray(x, float) for site, x in blank_parameters(tree, states)._asdict().items()}
    rows = numpyro.plate("rows", len(codes), batch)
    with rows as chosen:
        chosen = chosen if batch else np.arange(len(codes))

    def record(site: str, index: Any, value: Any) -> None:
        draw[site] = draw[site].at[index].set(value)

    beliefs = []
    for node, (members, levels) in enumerate(zip(tree.groups, tree.levels, strict=True)):
        size, cells = len(members), codes[:, members]
        transition = _log_chances(f"transition_{node}", model, states if node else 1, states)
        record("transition", np.s_[node, : len(transition)], jnp.exp(transition))
        if levels:
            chances = _log_chances(f"level_chances_{node}", model, states, levels)
            record("level_chances", np.s_[node, :, :levels], jnp.exp(chances))
            level_or_missing = jnp.asarray(np.nan_to_num(cells[:, 0], nan=levels).astype(int))
            beliefs.append(jnp.pad(chances.T, ((0, 1), (0, 0)))[level_or_missing[chosen]])
            continue
        freedom = LEAST_FREEDOM + numpyro.sample(f"tails_{node}", model.tails)
        width = numpyro.sample(f"width_{node}", model.width.expand([size]).to_event())
        with numpyro.plate(f"states_{node}", states):
            spread = np.linalg.cholesky(np.linalg.inv(precision[node, :size, :size]))
            location = numpyro.sample(f"location_{node}", dist.MultivariateNormal(scale_tril=spread))
            scatter = jnp.diag(np.sqrt(2) * width)
            root = numpyro.sample(f"root_{node}", dist.InverseWishartCholesky(size + SPARE_FREEDOM, scale_tril=scatter))
        record("freedom", node, freedom)
        record("location", members, location.T)
        record("root", np.s_[members, :size], root.transpose(1, 2, 0))
        beliefs.append(_log_t_density(cells, chosen, location, root, freedom))

    def message(node: int) -> Any:
        top = logsumexp(beliefs[node], axis=1, keepdims=True)
        return top + jnp.log(jnp.exp(beliefs[node] - top) @ jnp.maximum(draw["transition"][node], LEAST_CHANCE).T)

    for node in range(len(beliefs) - 1, 0, -1):
        beliefs[tree.parents[node]] += message(node)
    with rows:
        numpyro.factor("cells", message(0)[:, 0])
    for site, value in draw.items():
        numpyro.deterministic(site, value.astype(jnp.float32))


def _log_chances(name: str, model: Any, rows: int, outcomes: int) -> Any:
    """Rows that scatter around common shares."""
    if outcomes == 1:
        return jnp.zeros((rows, 1))
    concentration = numpyro.sample(f"{name}_concentration", model.concentration)
    shares = numpyro.sample(f"{name}_shares", dist.Dirichlet(jnp.ones(outcomes)))
    return log_dirichlet(name, concentration * shares, (rows, outcomes))


def _log_t_density(cells: Singles, chosen: Any, location: Any, root: Any, freedom: Any) -> Any:
    """By row and state. In each pattern of gaps, a missing cell is given variance 1 and a residual of 0."""
    seen, patterns = np.unique(~np.isnan(cells), axis=0, return_inverse=True)
    identity, pattern = np.eye(cells.shape[1]), jnp.asarray(patterns)[chosen] if len(seen) > 1 else np.zeros(1, int)
    roots = root[None]
    if not seen.all():
        roots = jnp.linalg.cholesky(jnp.where((seen[:, :, None] & seen[:, None])[:, None], root @ root.mT, identity))
    whiteners = solve_triangular(roots, jnp.broadcast_to(identity, roots.shape), lower=True)[pattern]
    log_volume = jnp.log(roots.diagonal(axis1=2, axis2=3)).sum(axis=2)[pattern]
    present, count = jnp.asarray(seen)[pattern], jnp.asarray(seen.sum(axis=1, keepdims=True))[pattern]
    residuals = (jnp.asarray(np.nan_to_num(cells))[chosen, None] - location) * present[:, None]
    distances = ((whiteners * residuals[:, :, None]).sum(axis=3) ** 2).sum(axis=2)
    constant = gammaln((freedom + count) / 2) - gammaln(freedom / 2) - count / 2 * jnp.log(freedom * np.pi)
    return constant - log_volume - (freedom + count) / 2 * jnp.log1p(distances / freedom)
