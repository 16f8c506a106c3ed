import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bayesembed.numerics.one_kernel import as_one_kernel

STEPS = {
    "a layer": lambda w, x: jnp.tanh(x @ w),
    "two uses of a matrix": lambda w, x: jnp.tanh(x @ w) + jnp.cos(jnp.sin(x) @ w),
    "an input that is simplified away": lambda w, x: jnp.sin(x) + w[:0].sum(),
    "a large sum": lambda w, x: (w * x).sum(axis=1),
    "a product of matrices": lambda w, x: (w @ (w * x))[0],
    "a scatter": lambda w, x: x.at[np.array([0, 2])].add(w[0, :2]),
    "a call to LAPACK": lambda w, x: jnp.linalg.solve(w + 2 * np.eye(len(x)), x),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_any_loop_gives_its_usual_result(step):
    def loop(w, x):
        return jax.lax.scan(lambda x, _: (step(w, x), None), x, length=3)[0]

    w = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32) / 8
    fused, usual = jax.jit(lambda w, x: (as_one_kernel(lambda: loop(w, x)), loop(w, x)))(w, w[0])
    assert np.allclose(fused, usual, atol=1e-5)
