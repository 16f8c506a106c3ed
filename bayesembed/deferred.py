"""Libraries that are slow to import and that many verbs never need. Each is imported when a name in it is first read.

A module that takes one from here must not read it on import: in a decorator, a base class or an unquoted annotation.
"""

import importlib
import sys
import threading
from typing import TYPE_CHECKING, Any

__all__ = ["dist", "hierarchy", "jax", "jnp", "jspecial", "numpyro", "nx", "optimize", "stats", "vq"]

_IMPORTING = threading.RLock()  # two threads that enter a library by different modules could see it half made


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `inspect` and `pickle` are looking around
            raise AttributeError(name)
        with _IMPORTING:
            return getattr(importlib.import_module(self._module), name)


def is_instance(value: object, module: str, kind: str) -> bool:
    """Nothing can be of a class whose module was never imported."""
    return module in sys.modules and isinstance(value, getattr(_Deferred(module), kind))


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import jax.scipy.special as jspecial
    import networkx as nx
    import numpyro
    import numpyro.distributions as dist
    from scipy import optimize, stats
    from scipy.cluster import hierarchy, vq
else:
    jax, jnp, jspecial = _Deferred("jax"), _Deferred("jax.numpy"), _Deferred("jax.scipy.special")
    numpyro, dist = _Deferred("numpyro"), _Deferred("numpyro.distributions")
    nx = _Deferred("networkx")
    optimize, stats = _Deferred("scipy.optimize"), _Deferred("scipy.stats")
    hierarchy, vq = _Deferred("scipy.cluster.hierarchy"), _Deferred("scipy.cluster.vq")
