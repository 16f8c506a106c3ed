"""Where the smoother begins: afresh from the counts' leading singular vectors, or from an earlier fit."""

import numpy as np
from scipy import sparse

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.dynamics.dcode.filter import PARTS, Iteration
from bayesembed.models.dynamics.dcode.program import FEATURE_SCALE, Design, Observed
from bayesembed.numerics.arrays import Floats

_POWER_STEPS = 6
_FIRST_VARIANCE = 0.01


def fresh_state(iteration: Iteration, rng: Generator) -> Arrays:
    design, observed = iteration.design, iteration.observed
    state = _blank(iteration)
    usage = np.log(np.bincount(observed.cells[:, 2], observed.counts, design.shape[2]) + 0.5)
    state["feature mean"][:] = np.column_stack([_feature_map(design, observed, rng), usage - usage.mean()])
    usual = observed.totals.sum(axis=0) / observed.watched.sum(axis=0).clip(1)
    state["activity mean"][..., 0] = np.log(observed.totals + usual / 10 + 0.5) - design.typical_activity
    logs = iteration.scales.likeliest()
    return state | {"scalars": np.array([logs[site] for site in design.priors]), "seed": rng.integers(2**62, size=1)}


def continued_state(iteration: Iteration, old: Arrays, rng: Generator) -> Arrays:
    """Earlier beliefs, carried on to the new steps."""
    state, n_steps = _blank(iteration), len(old["feature mean"])
    state["feature mean"][..., -1] = old["feature mean"][..., -1].min()
    for name, values in state.items():
        if values.ndim:
            values[:n_steps, : old[name].shape[1]] = old[name]
            if name.endswith(("mean", "cov", "caution")):
                values[n_steps:] = values[n_steps - 1]
    return state | {"first": np.array(n_steps), "scalars": old["scalars"].copy(), "seed": rng.integers(2**62, size=1)}


def _blank(iteration: Iteration) -> Arrays:
    (n_steps, n_entities, n_features), dim = iteration.design.shape, iteration.design.dim
    state = {name: np.array(0) for name in ("first", "settled")}
    state["centres"] = np.zeros((n_steps, n_entities, dim + 1))
    for part, count, size in zip(PARTS, (n_entities, n_features, n_entities), (dim, dim + 1, 1), strict=True):
        state |= {f"{part} {name}": np.zeros((n_steps, count, size)) for name in ("mean", "information", "velocity")}
        state[f"{part} caution"] = np.zeros((n_steps, count, 1))
        state[f"{part} precision"] = np.zeros((n_steps, count, size, size))
        state[f"{part} cov"] = state[f"{part} precision"] + _FIRST_VARIANCE / size * np.eye(size)
    return state


def _feature_map(design: Design, observed: Observed, rng: Generator) -> Floats:
    """From the square roots of the counts, by entity and by entity and step, less what their margins explain."""
    (n_steps, n_entities, n_features), (steps, entities, features), dim = design.shape, observed.cells.T, design.dim
    pooled = sparse.csr_array((observed.counts, (entities, features)), (n_entities, n_features))
    by_step = sparse.csr_array(
        (observed.counts, (steps * n_entities + entities, features)), (n_steps * n_entities, n_features)
    )
    table = sparse.vstack([pooled, by_step], format="csr")
    roots, margin = table.sqrt(), np.sqrt(table.sum(axis=1))
    margin /= np.linalg.norm(margin)
    shares = pooled.sum(axis=0) / pooled.sum()
    vectors = rng.standard_normal((table.shape[1], dim))
    rank = min(dim, table.shape[1])
    for _ in range(_POWER_STEPS):
        rows = roots @ vectors[:, :rank]
        vectors[:, :rank] = np.linalg.qr(roots.T @ (rows - np.outer(margin, margin @ rows)))[0]
    vectors[:, :rank] /= np.sqrt(shares + shares.mean())[:, None]
    return 0.8 * FEATURE_SCALE * vectors / (np.sqrt(np.mean(vectors**2, axis=0)) + 1e-30)
