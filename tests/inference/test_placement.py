import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

from bayesembed.inference.workload import gains_from_gpu, work_of


def gradient_of(function, *shapes):
    arrays = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes)
    return jax.jit(jax.value_and_grad(function)).trace(*arrays).jaxpr


def regression(slopes, x):
    return jax.nn.softplus(x @ slopes).sum()


def looked_up(skill, games):
    return jax.nn.softplus(skill[games.astype(int)]).sum()


def row_by_row(slopes, x):
    return jax.lax.scan(lambda total, row: (total + regression(slopes, row), None), 0.0, x)[0]


def test_products_are_counted_through_loops_and_calls():
    def repeated(a, b):
        return jax.lax.map(jax.jit(lambda each: each @ b), a)

    assert work_of(jax.make_jaxpr(repeated)(jnp.ones((7, 2, 3)), jnp.ones((3, 5)))).products == 7 * 2 * 3 * 5


@pytest.mark.parametrize(
    ("function", "shapes", "gains"),
    [
        (regression, [(20,), (10**6, 20)], True),
        (regression, [(20,), (1000, 20)], False),
        (row_by_row, [(20,), (10**6, 20)], False),
        (looked_up, [(100,), (10**7,)], False),
    ],
)
def test_only_large_dense_work_gains_from_a_gpu(function, shapes, gains):
    assert gains_from_gpu(gradient_of(function, *shapes)) is gains


TWO_DEVICES = """
import jax, numpy as np, numpyro, numpyro.distributions as dist
import bayesembed as be
from bayesembed.inference import placement

gpu, cpu = jax.devices()  # the first is JAX's default, as a GPU would be
placement._cpu_and_gpu = lambda: (cpu, gpu)

def regression(x, y):
    numpyro.sample("y", dist.Bernoulli(logits=x @ numpyro.sample("slopes", dist.Normal().expand([20]))), obs=y)

def places(rows):
    target = be.Program(regression).bind({"x": np.ones((rows, 20)), "y": np.ones(rows, int)}).target()
    density = be.SVI().sampler(target).density
    return {density.device, *density.call.arrays[0].devices()}

assert places(100) == {cpu}
assert all(x.devices() == {cpu} for x in jax.live_arrays())
assert places(10**6) == {gpu}
for device, rows in (gpu, 100), (cpu, 10**6):
    with jax.default_device(device):
        assert places(rows) == {device}
assert jax.config.jax_default_device is None
jax.config.update("jax_platforms", "cpu")
assert places(100) == {None, gpu}
"""


@pytest.mark.system
def test_a_program_goes_where_it_gains_unless_the_user_names_a_device():
    environment = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": ""}
    subprocess.run([sys.executable, "-c", TWO_DEVICES], env=environment, check=True)
