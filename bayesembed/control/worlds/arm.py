"""An arm of three links that lies on a table."""

from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from bayesembed.control.world import Vector, World
from bayesembed.control.worlds.drawing import draw_line, pointing

DT = 0.1
LINK_MASS, MOTOR_INERTIA, DAMPING = 0.03, 0.1, 0.4  # the links are uniform rods of length one
LIMIT = 1.75  # of each joint; the hand would meet the shoulder at 2.09
SHOULDER, LENGTH, WIDTH = 64 + 64j, 20, 6  # in pixels
HOLD = 10  # the last steps, for which it must stay stretched

_HEADINGS = np.tri(3)  # turns the angles of the joints into the headings of the links
# Twice the links' kinetic energy is the sum over pairs of this, their rates of turn and the cosine between them.
_COUPLING = LINK_MASS * np.array([[7 / 3, 3 / 2, 1 / 2], [3 / 2, 4 / 3, 1 / 2], [1 / 2, 1 / 2, 1 / 3]])


class Arm(World):
    """Uncurl, and hold the arm straight. An action is a torque at each joint."""

    state_names = ("shoulder", "elbow", "wrist", "shoulder_speed", "elbow_speed", "wrist_speed")
    goal_state = (0.0,) * 6
    image_shape = (2, 128, 128)
    dt = DT
    action_size, strength, action_weight = 3, 1.0, 0.1
    steps, horizon = 40, 20
    planner = "aico"

    @staticmethod
    def move(state: Vector, action: Vector) -> Vector:
        xp = state.__array_namespace__()
        angles, speeds = state[:3], state[3:]
        headings, rates = angles.cumsum(), speeds.cumsum()
        between = headings[:, None] - headings
        inertia = _HEADINGS.T @ (_COUPLING * xp.cos(between)) @ _HEADINGS + MOTOR_INERTIA * np.eye(3)
        torques = action - _HEADINGS.T @ (_COUPLING * xp.sin(between)) @ rates**2
        # Damping acts on the new speeds, which keeps a long step stable.
        speeds = xp.linalg.solve(inertia + DT * DAMPING * np.eye(3), inertia @ speeds + DT * torques)
        speeds = xp.clip(speeds, (-LIMIT - angles) / DT, (LIMIT - angles) / DT)
        return xp.concat([angles + DT * speeds, speeds])

    @staticmethod
    def goal_miss(state: Vector) -> Vector:
        return state * np.sqrt([1, 1, 1, 0.1, 0.1, 0.1])

    def draw(self, position: np.ndarray) -> np.ndarray:
        joints = accumulate((LENGTH * pointing(heading) for heading in position.cumsum()), initial=SHOULDER)
        return draw_line(np.zeros(self.image_shape[1:], np.uint8), list(joints), WIDTH)

    def anywhere(self, rng: np.random.Generator) -> np.ndarray:
        angles = rng.uniform(-LIMIT, LIMIT, 3)
        earlier = (angles - DT * rng.uniform(-2, 2, 3)).clip(-LIMIT, LIMIT)
        return np.concat([angles, (angles - earlier) / DT])

    def start(self, rng: np.random.Generator) -> np.ndarray:
        return np.concat([rng.uniform(0.9, 1.5, 3), np.zeros(3)])

    def succeeded(self, states: ArrayLike) -> bool:
        last = np.asarray(states)[-HOLD:, :3]
        return len(last) == HOLD and bool((np.abs(last) <= 0.2).all())
