"""An agent that crosses a plane between six obstacles."""

import numpy as np
from numpy.typing import ArrayLike

from bayesembed.control.world import Vector, World

SIZE = 40
WALLS = (1.5, 38.5)
GOAL = (37.0, 37.0)
CENTRES = np.array([(20.5, 5.5), (20.5, 13.5), (20.5, 27.5), (20.5, 35.5), (10.5, 20.5), (30.5, 20.5)])
DRAWN_RADIUS = 2
SOLID = 1.5  # a move is refused if it ends this near an obstacle's centre on both axes
BERTH = 4.0  # an obstacle costs something within this distance of its centre
OBSTACLE_WEIGHT = 400.0

_PIXELS = np.moveaxis(np.indices((SIZE, SIZE)), 0, -1) + 0.5
_SCENERY = np.uint8(255) * (np.linalg.norm(_PIXELS[:, :, None] - CENTRES, axis=-1).min(axis=-1) <= DRAWN_RADIUS)


class Plane(World):
    """Go from the top edge to the bottom right corner, by one plan made in advance. An action is a move in pixels."""

    state_names = ("row", "column")
    goal_state = GOAL
    image_shape = (1, SIZE, SIZE)
    dt = 1.0
    action_size, strength, action_weight = 2, 3.0, 1.0
    steps = horizon = 40
    open_loop = True

    @staticmethod
    def move(state: Vector, action: Vector) -> Vector:
        return (state + action).clip(*WALLS)

    @staticmethod
    def goal_miss(state: Vector) -> Vector:
        return 0.1**0.5 * (state - np.array(GOAL))

    @classmethod
    def miss(cls, state: Vector) -> Vector:
        xp = state.__array_namespace__()
        distances = xp.sqrt(((state - CENTRES) ** 2).sum(axis=1) + 1e-12)
        return xp.concat([cls.goal_miss(state), OBSTACLE_WEIGHT**0.5 * xp.maximum(1 - distances / BERTH, 0)])

    def allows(self, state: np.ndarray) -> bool:
        return bool(np.abs(state - CENTRES).max(axis=1).min() > SOLID)

    def draw(self, position: np.ndarray) -> np.ndarray:
        row, column = position.clip(*WALLS).round().astype(int)
        image = _SCENERY.copy()
        image[row - 1 : row + 1, column - 1 : column + 1] = 255
        return image

    def observe(self, state: ArrayLike) -> np.ndarray:
        return self.draw(self._checked_state(state))[None]

    @property
    def obstacles(self) -> list[np.ndarray]:
        angles = (np.arange(8) + 0.5) * np.pi / 4  # off the axes, where rounding to pixels would shift the ring
        ring = BERTH * np.column_stack([np.cos(angles), np.sin(angles)])
        return [np.stack([self.observe(point) for point in centre + ring]) for centre in CENTRES]

    def anywhere(self, rng: np.random.Generator) -> np.ndarray:
        while not self.allows(state := rng.uniform(*WALLS, size=2)):
            pass
        return state

    def start(self, rng: np.random.Generator) -> np.ndarray:
        return np.array([3.0, rng.uniform(3, 37)])

    def succeeded(self, states: ArrayLike) -> bool:
        return bool(np.linalg.norm(np.asarray(states)[-1] - GOAL) <= 2)
