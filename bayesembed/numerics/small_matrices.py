"""Products and solves in JAX for the small matrices inside a loop."""

from typing import Any

import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

# Up to these sizes, plain arithmetic that JAX fuses is several times faster than calls to BLAS and LAPACK.
_SMALL_PRODUCT, _SMALL_SOLVE = 8, 6


def solve(cov: Any, right: Any) -> tuple[Any, Any]:
    """The solution, and the log determinant, of a positive definite matrix."""
    if (size := len(cov)) > _SMALL_SOLVE:
        root = jnp.linalg.cholesky(cov)
        return cho_solve((root, True), right), 2 * jnp.log(root.diagonal()).sum()
    rows, log_determinant = jnp.column_stack([cov, right]), jnp.zeros(())
    for i in range(size):
        log_determinant += jnp.log(rows[i, i])
        pivot = rows[i] / rows[i, i]
        rows = jnp.where(jnp.arange(size)[:, None] == i, pivot, rows - rows[:, i, None] * pivot)
    return rows[:, size:], log_determinant


def times(left: Any, right: Any) -> Any:
    if max(*left.shape, *right.shape) > _SMALL_PRODUCT:
        return left @ right
    return (left * right).sum(axis=1) if right.ndim == 1 else (left[:, :, None] * right).sum(axis=1)


def sandwich(outer: Any, inner: Any) -> Any:
    return times(times(outer, inner), outer.T)
