"""Planners, and simulated worlds in which to try them.

Names are imported when first used, so that only the worlds need Gymnasium.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "AICO": "planners",
    "Arm": "worlds.arm",
    "CartPole": "worlds.cart_pole",
    "Controller": "controller",
    "Episode": "evaluation",
    "ILQR": "planners",
    "Misses": "task",
    "Pendulum": "worlds.pendulum",
    "Plane": "worlds.plane",
    "Solution": "controller",
    "Task": "task",
    "World": "world",
    "evaluate": "evaluation",
    "run": "evaluation",
}
__all__ = [*_HOMES]

if TYPE_CHECKING:
    from bayesembed.control.controller import Controller as Controller
    from bayesembed.control.controller import Solution as Solution
    from bayesembed.control.evaluation import Episode as Episode
    from bayesembed.control.evaluation import evaluate as evaluate
    from bayesembed.control.evaluation import run as run
    from bayesembed.control.planners import AICO as AICO
    from bayesembed.control.planners import ILQR as ILQR
    from bayesembed.control.task import Misses as Misses
    from bayesembed.control.task import Task as Task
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
