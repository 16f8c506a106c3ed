"""A pendulum whose motor is too weak to lift it in one swing."""

import numpy as np
from numpy.typing import ArrayLike

from bayesembed.control.world import Vector, World
from bayesembed.control.worlds.drawing import draw_line, pointing

DT = 0.05
TOP_SPEED = 8.0
PIVOT, LENGTH, WIDTH = 24 + 24j, 22, 4  # in pixels
HOLD = 20  # the last steps, for which it must stay up


class Pendulum(World):
    """Swing up from hanging at rest, and balance. An action is a torque. The angle is zero upright, unwrapped."""

    state_names = ("angle", "speed")
    goal_state = (0.0, 0.0)
    image_shape = (2, 48, 48)
    dt = DT
    action_size, strength, action_weight = 1, 2.0, 0.01
    steps, horizon = 100, 60

    @staticmethod
    def move(state: Vector, action: Vector) -> Vector:
        xp = state.__array_namespace__()
        angle, speed = state
        speed = xp.clip(speed + DT * (15 * xp.sin(angle) + 3 * action[0]), -TOP_SPEED, TOP_SPEED)
        return xp.asarray([angle + DT * speed, speed])

    @staticmethod
    def goal_miss(state: Vector) -> Vector:
        xp = state.__array_namespace__()
        angle, speed = state
        return xp.asarray([xp.sin(angle), 1 - xp.cos(angle), 0.1**0.5 * speed])

    def draw(self, position: np.ndarray) -> np.ndarray:
        image = np.zeros(self.image_shape[1:], np.uint8)
        return draw_line(image, [PIVOT, PIVOT + LENGTH * pointing(position[0])], WIDTH)

    def anywhere(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, 2) * (np.pi, TOP_SPEED)

    def start(self, rng: np.random.Generator) -> np.ndarray:
        return np.array([np.pi + rng.uniform(-0.1, 0.1), 0.0])

    def succeeded(self, states: ArrayLike) -> bool:
        angles = np.asarray(states)[-HOLD:, 0]
        return len(angles) == HOLD and bool((np.cos(angles) >= np.cos(np.pi / 6)).all())
