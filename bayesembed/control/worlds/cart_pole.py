"""A pole hinged on a cart that runs between two stops."""

import numpy as np
from numpy.typing import ArrayLike

from bayesembed.control.world import Vector, World
from bayesembed.control.worlds.drawing import draw_line, pointing

DT = 0.08
GRAVITY, CART_MASS, POLE_MASS, LENGTH = 9.8, 1.0, 0.1, 1.5
STOP = 1.6  # metres from the middle
MIDDLE, PIXELS_PER_METRE = 40 + 55j, 20
HOLD = 20  # the last steps, for which it must stay balanced in the middle


class CartPole(World):
    """Catch a tilted pole and bring the cart to the middle. An action is a force on the cart."""

    state_names = ("position", "angle", "speed", "spin")
    goal_state = (0.0, 0.0, 0.0, 0.0)
    image_shape = (2, 80, 80)
    dt = DT
    action_size, strength, action_weight = 1, 10.0, 0.01
    steps, horizon = 60, 25
    planner = "aico"

    @staticmethod
    def move(state: Vector, action: Vector) -> Vector:
        xp = state.__array_namespace__()
        position, angle, speed, spin = state
        sin, cos = xp.sin(angle), xp.cos(angle)
        force = action[0] + POLE_MASS * sin * (LENGTH / 2 * spin**2 - 0.75 * GRAVITY * cos)
        free_speed = speed + DT * force / (CART_MASS + POLE_MASS * (1 - 0.75 * cos**2))
        new_speed = xp.clip(free_speed, (-STOP - position) / DT, (STOP - position) / DT)
        # The pole answers the cart's real change of speed, so it feels the jolt of a stop.
        spin = spin + 1.5 / LENGTH * (DT * GRAVITY * sin - (new_speed - speed) * cos)
        return xp.asarray([position + DT * new_speed, angle + DT * spin, new_speed, spin])

    @staticmethod
    def goal_miss(state: Vector) -> Vector:
        return state * np.sqrt([1, 10, 0.1, 0.1])

    def ended(self, state: np.ndarray) -> bool:
        return bool(abs(state[1]) > np.pi / 2)

    def draw(self, position: np.ndarray) -> np.ndarray:
        hinge = MIDDLE + PIXELS_PER_METRE * position[0]
        image = draw_line(np.zeros(self.image_shape[1:], np.uint8), [hinge - 4, hinge + 4], 8)
        return draw_line(image, [hinge, hinge + PIXELS_PER_METRE * LENGTH * pointing(position[1])], 4)

    def anywhere(self, rng: np.random.Generator) -> np.ndarray:
        position, angle, speed, spin = rng.uniform(-1, 1, 4) * (1.2, 0.35, 2.0, 1.0)
        return np.array([position, angle, speed, spin - 2 * angle])  # a pole that leans far is mostly on its way back

    def start(self, rng: np.random.Generator) -> np.ndarray:
        return np.array([rng.uniform(-0.5, 0.5), rng.uniform(-0.3, 0.3), 0.0, 0.0])

    def succeeded(self, states: ArrayLike) -> bool:
        last = np.asarray(states)[-HOLD:, :2]
        return len(last) == HOLD and bool((np.abs(last) <= (0.4, 0.15)).all())
