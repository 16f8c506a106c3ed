"""Planners, and simulated worlds in which to try them.

Names are imported when first used, so that only the worlds need Gymnasium.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "Arm": "worlds.arm",
    "CartPole": "worlds.cart_pole",
    "Pendulum": "worlds.pendulum",
    "Plane": "worlds.plane",
    "World": "world",
}
__all__ = [*_HOMES]

if TYPE_CHECKING:
    from bayesembed.control.world import World as World
    from bayesembed.control.worlds.arm import Arm as Arm
    from bayesembed.control.worlds.cart_pole import CartPole as CartPole
    from bayesembed.control.worlds.pendulum import Pendulum as Pendulum
    from bayesembed.control.worlds.plane import Plane as Plane


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
