"""The latent tree as a NumPyro program, with the states summed out and the missing cells integrated out.

A scale matrix has an inverse Wishart prior. Here it is written as the regression of each column on the earlier ones of
its group, whose precisions are then gamma variables and whose slopes are normal ones.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesembed.deferred import dist, jax, jnp, jspecial, numpyro
from bayesembed.inference.engine import Arrays
from bayesembed.models.dirichlet import log_dirichlet
from bayesembed.models.kernels.latent_tree.conditionals import LEAST_FREEDOM, SPARE_FREEDOM
from bayesembed.models.kernels.latent_tree.messages import LEAST_CHANCE, Parameters
from bayesembed.models.kernels.latent_tree.sweep import TreeSweep, blank_parameters
from bayesembed.numerics.arrays import Singles


class TreeProgram:
    """Called as the program. Its continuous sites run over the continuous columns, in the order of the tree."""

    def __init__(self, model: Any, sweep: TreeSweep, batch: int | None) -> None:
        tree, precision = sweep.tree, sweep.priors.precision
        self.model, self.tree, self.states, self.codes, self.batch = model, tree, sweep.n_states, sweep.codes, batch
        self.nodes, self.places = np.nonzero((tree.members >= 0) & (tree.levels == 0)[:, None])
        self.columns = tree.members[self.nodes, self.places]
        same_node = self.nodes[:, None] == self.nodes
        self.later, self.earlier = np.nonzero(np.tril(same_node, -1))
        blocks = precision[self.nodes[:, None], self.places[:, None], self.places] * same_node
        self.spread = np.linalg.cholesky(np.linalg.inv(blocks))
        self._follow = jax.jit(partial(TreeProgram._follow_from, self))

    def __call__(self) -> None:
        from bayesembed.inference.traced import as_one_step

        model, states, nodes = self.model, self.states, len(self.tree.parents)
        drawn = {"transition": self._log_chances("states", np.r_[0, np.arange(1, nodes).repeat(states)], states)}
        for node in np.flatnonzero(self.tree.levels):
            drawn[f"levels_{node}"] = self._log_chances(f"levels_{node}", np.zeros(states, int), self.tree.levels[node])
        if count := len(self.columns):
            drawn["tails"] = numpyro.sample("tails", model.tails.expand([np.sum(self.tree.levels == 0)]))
            width = numpyro.sample("width", model.width.expand([count]))
            drawn["standard"] = numpyro.sample("standard", dist.Normal().expand([states, count]))
            gamma = dist.Gamma((SPARE_FREEDOM + 1 + self.places) / 2, width**2)
            drawn["precision"] = numpyro.sample("precision", gamma.expand([states, count]))
            if len(self.later):
                scale = (2 * drawn["precision"][:, self.later] * width[self.earlier] ** 2) ** -0.5
                drawn["slope"] = numpyro.sample("slope", dist.Normal(0.0, scale))
        with numpyro.plate("rows", len(self.codes), self.batch) as rows:
            parameters, log_density = as_one_step(self._follow, drawn, rows if self.batch else None)
            numpyro.factor("cells", log_density)
        for site, value in parameters.items():
            numpyro.deterministic(site, value)

    def sites_of(self, state: Arrays) -> Arrays:
        """The emissions of a sweep's state, as this program's sites."""
        if not len(self.columns):
            return {}
        root = np.zeros((self.states, len(self.columns), len(self.columns)))
        rows, columns = np.nonzero(self.nodes[:, None] == self.nodes)
        root[:, rows, columns] = state["root"][self.columns[rows], self.places[columns]].T
        whitener = np.linalg.inv(root)
        diagonal = whitener.diagonal(axis1=1, axis2=2)
        sites = {
            "width": state["width"][self.columns],
            "standard": np.linalg.solve(self.spread, state["location"][self.columns]).T,
            "precision": diagonal**2,
            "slope": whitener[:, self.later, self.earlier] / diagonal[:, self.later],
        }
        return {site: x for site, x in sites.items() if x.size}

    def _log_chances(self, name: str, owners: NDArray[np.intp], outcomes: int) -> Any:
        """Rows of chances, which scatter around the shares of the node that owns them."""
        if outcomes == 1:
            return jnp.zeros((len(owners), 1))
        concentration = numpyro.sample(f"{name}_concentration", self.model.concentration.expand([owners[-1] + 1, 1]))
        shares = numpyro.sample(f"{name}_shares", dist.Gamma(np.ones((owners[-1] + 1, outcomes))))
        shapes = concentration * shares / shares.sum(axis=1, keepdims=True)
        return log_dirichlet(name, shapes[owners], (len(owners), outcomes))

    def _follow_from(self, drawn: dict[str, Any], rows: Any) -> tuple[dict[str, Any], Any]:
        """The parameters as the sweep has them, and the log density of the rows."""
        tree, states, chosen = self.tree, self.states, slice(None) if rows is None else rows
        transition, level_chances, location, root, freedom = map(jnp.asarray, blank_parameters(tree, states))
        chances = jnp.exp(jnp.pad(drawn["transition"], ((states - 1, 0), (0, 0)), "edge")).reshape(transition.shape)
        beliefs = []
        for node, (members, levels) in enumerate(zip(tree.groups, tree.levels, strict=True)):
            cells, size = self.codes[:, members], len(members)
            if levels:
                logs = drawn[f"levels_{node}"]
                level_chances = level_chances.at[node, :, :levels].set(jnp.exp(logs).astype(np.float32))
                beliefs.append(jnp.asarray(cells == np.arange(levels), float)[chosen] @ logs.T)
                continue
            centre, whitener, nu = self._emission(drawn, node)
            lower = jax.scipy.linalg.solve_triangular(
                whitener, jnp.broadcast_to(np.eye(size), whitener.shape), lower=True
            )
            location = location.at[members].set(centre.T.astype(np.float32))
            root = root.at[members, :size].set(lower.transpose(1, 2, 0).astype(np.float32))
            freedom = freedom.at[node].set(nu.astype(np.float32))
            beliefs.append(_log_t_density(cells, chosen, centre, whitener, lower, nu))

        def message(node: int) -> Any:
            top = jax.lax.stop_gradient(beliefs[node].max(axis=1, keepdims=True))
            return top + jnp.log(jnp.exp(beliefs[node] - top) @ jnp.maximum(chances[node], LEAST_CHANCE).T)

        for node in range(len(beliefs) - 1, 0, -1):
            beliefs[tree.parents[node]] += message(node)
        parameters = Parameters(chances.astype(np.float32), level_chances, location, root, freedom)  # type: ignore[arg-type]
        return parameters._asdict(), message(0)[:, 0]

    def _emission(self, drawn: dict[str, Any], node: int) -> tuple[Any, Any, Any]:
        """A node's locations and the inverses of its Cholesky factors, by state, and its degrees of freedom."""
        own, pairs = np.flatnonzero(self.nodes == node), np.flatnonzero(self.nodes[self.later] == node)
        regression = jnp.broadcast_to(np.eye(len(own)), (self.states, len(own), len(own)))
        if len(pairs):
            regression = regression.at[:, *np.tril_indices(len(own), -1)].set(drawn["slope"][:, pairs])
        whitener = jnp.sqrt(drawn["precision"][:, own, None]) * regression
        tails = drawn["tails"][np.sum(self.tree.levels[:node] == 0)]
        return drawn["standard"] @ self.spread[own].T, whitener, LEAST_FREEDOM + tails


def _log_t_density(cells: Singles, chosen: Any, location: Any, whitener: Any, root: Any, freedom: Any) -> Any:
    """By row and state. In each pattern of gaps, a missing cell is given variance 1 and a residual of 0."""
    seen, patterns = np.unique(~np.isnan(cells), axis=0, return_inverse=True)
    identity, pattern = np.eye(cells.shape[1]), jnp.asarray(patterns)[chosen] if len(seen) > 1 else np.zeros(1, int)
    whiteners = whitener[None]
    if not seen.all():
        roots = jnp.linalg.cholesky(jnp.where((seen[:, :, None] & seen[:, None])[:, None], root @ root.mT, identity))
        whiteners = jax.scipy.linalg.solve_triangular(roots, jnp.broadcast_to(identity, roots.shape), lower=True)
    count = seen.sum(axis=1, keepdims=True)
    constant = (
        jspecial.gammaln((freedom + count) / 2) - jspecial.gammaln(freedom / 2) - count / 2 * jnp.log(freedom * np.pi)
    )
    log_norm = constant + jnp.log(whiteners.diagonal(axis1=2, axis2=3)).sum(axis=2)
    residuals = (jnp.asarray(np.nan_to_num(cells))[chosen, None] - location) * jnp.asarray(seen)[pattern, None]
    distances = ((whiteners[pattern] * residuals[:, :, None]).sum(axis=3) ** 2).sum(axis=2)
    return log_norm[pattern] - ((freedom + count) / 2)[pattern] * jnp.log1p(distances / freedom)
