"""Markov moves for nodes, made in many draws of a fit at once.

Each draw has its own chain. The chains tune their steps together, and lend each other jumps between modes. They are so
many that no chain has a say worth counting in its own proposals.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from bayesembed.inference.engine import Generator
from bayesembed.models.networks.latent_space.newcomers.conditional import Likelihood, Prior, Space
from bayesembed.numerics.alignment import find_turns
from bayesembed.numerics.arrays import Floats, Singles

_ROUGH, _FINE = 8, 100  # pairs in a sketch for each tie. Where nodes are fewer, all pairs are used
_CANDIDATES, _LEAPS, _ACCEPTANCE = 16, 3, 0.75


class Frame(NamedTuple):
    """Each draw's origin and turn, under which all draws show much the same map."""

    origin: Singles  # axis, draw
    turn: Singles  # draw, own axis, common axis

    @classmethod
    def of(cls, space: Space, landmarks: NDArray[np.int64]) -> "Frame":
        positions = space.points[: space.structure.dim].take(landmarks, axis=2)
        origin = positions.mean(axis=2) * (not space.structure.inner)
        return cls(origin, find_turns(np.moveaxis(positions - origin[..., None], 0, 2)))

    def difference(self, point: Singles, rng: Generator) -> Singles:
        """For each draw, the way from the node's place in a second draw to its place in a third."""
        common, dim = point.copy(), len(self.origin)
        common[:dim] = np.einsum("ad,dab->bd", point[:dim] - self.origin, self.turn)
        step = rng.permutation(common, axis=1) - rng.permutation(common, axis=1)
        step[:dim] = np.einsum("bd,dab->ad", step[:dim], self.turn)
        return step


@dataclass
class Walker:
    """Moves one node."""

    space: Space
    node: int
    frame: Frame
    rng: Generator
    bar: tqdm
    step: float = 0.9

    def start(self) -> None:
        """Choose by likelihood among draws from the prior, half of which are moved to one of the node's partners."""
        prior, whole = self.space.prior(self.node), self.space.likelihood(self.node)
        dim, draws = self.space.structure.dim, np.arange(self.space.points.shape[1])
        candidates = np.array([prior.sample(self.rng) for _ in range(_CANDIDATES)])
        for candidate in candidates[::2] if len(whole.partners) else ():
            candidate[:dim] = whole.others[:dim, draws, self.rng.choice(whole.partners, len(draws))]
        sketch = whole.sketch(candidates[0], _ROUGH, self.rng)
        heights = np.array([sketch.log_density(candidate) for candidate in candidates])
        best = (heights + self.rng.gumbel(size=heights.shape)).argmax(axis=0)
        self.space.points[:, :, self.node] = candidates[best, :, draws].T

    def move(self) -> Singles:
        """A rough sketch leads the way. Its steps read the same backwards, so one test corrects them (Liu, 2001)."""
        prior, start = self.space.prior(self.node), self.space.points[:, :, self.node].copy()
        fine = self.space.likelihood(self.node).sketch(start, _FINE, self.rng)
        rough = fine.sketch(start, _ROUGH, self.rng)
        information = rough.information(start).mean(axis=1, keepdims=True)
        width = (prior.precision + information) ** -0.5
        point, height = start, rough.log_density(start) + prior.log_density(start)
        first_height = height
        for glides in (False, True, False, True, False):
            if glides:
                proposal, gain = self._glide(point, width, prior, rough)
            else:
                proposal, gain = self._jump(point, information * width**2, prior, rough)
            proposed = rough.log_density(proposal) + prior.log_density(proposal)
            accepted = _accepts(proposed - height + gain, self.rng)
            point, height = np.where(accepted, proposal, point), np.where(accepted, proposed, height)
            self.step *= np.exp(glides * (accepted.mean() - _ACCEPTANCE) / 2)
        if rough is not fine:
            before, after = (fine.log_density(x) + prior.log_density(x) for x in (start, point))
            point = np.where(_accepts(after - before - (height - first_height), self.rng), point, start)
        self.space.points[:, :, self.node] = point
        self.bar.update()
        return point

    def _glide(self, point: Singles, width: Floats, prior: Prior, likelihood: Likelihood) -> tuple[Singles, Floats]:
        """A Hamiltonian trajectory's end, and the kinetic energy that it has lost."""
        step = self.step * width * self.rng.uniform(0.2, 1.5, point.shape[1])
        momentum = self.rng.normal(size=point.shape)
        energy = (momentum**2).sum(axis=0) / 2
        for _ in range(_LEAPS):
            point = (point + step * momentum / 2).astype(np.float32)
            momentum += step * (likelihood.gradient(point) + prior.gradient(point))
            point = (point + step * momentum / 2).astype(np.float32)
        return point, energy - (momentum**2).sum(axis=0) / 2

    def _jump(self, point: Singles, room: Floats, prior: Prior, likelihood: Likelihood) -> tuple[Singles, Floats]:
        """Towards another mode: as other draws differ, anywhere in the prior, or to the far side of two partners.

        `room` is small along axes that a draw's prior all but closes. The second result corrects for asymmetry.
        """
        dim, draws = self.space.structure.dim, np.arange(point.shape[1])
        proposals = [prior.sample(self.rng), point + room * self.frame.difference(point, self.rng)]
        if len(likelihood.partners):
            pair = likelihood.others[:dim, draws, self.rng.choice(likelihood.partners, (2, len(draws)))]
            proposals.append(np.vstack([pair.sum(axis=1) - point[:dim], point[dim:]]))
        kind = self.rng.integers(len(proposals), size=len(draws))
        proposal = np.choose(kind, np.array(proposals)).astype(np.float32)
        return proposal, (kind == 0) * (prior.log_density(point) - prior.log_density(proposal))


def move_together(space: Space, group: list[int], rng: Generator) -> None:
    """Mirror or shift a group as one body, which changes no pair within it. One by one, its members would creep."""
    dim, points = space.structure.dim, space.points[:, :, group]
    parts = [
        (space.prior(node), space.likelihood(node, group).sketch(space.points[:, :, node], _FINE, rng))
        for node in group
    ]

    def height_of(points: Singles) -> Floats:
        return np.sum([part.log_density(points[..., at]) for at, both in enumerate(parts) for part in both], axis=0)

    height, reach = height_of(points), parts[0][0].precision[:dim] ** -0.5
    for mirrors in (True, False, False) if not space.structure.inner else (True,):
        proposal, way = points.copy(), rng.normal(size=reach.shape)
        if mirrors:
            way /= np.linalg.norm(way, axis=0)
            proposal[:dim] -= 2 * way[..., None] * np.einsum("ad,adn->dn", way, points[:dim])
        else:
            proposal[:dim] += (way * reach * rng.uniform(0.1, 1.2, len(height)) ** 2)[..., None]
        proposed = height_of(proposal)
        accepted = _accepts(proposed - height, rng)
        points, height = np.where(accepted[:, None], proposal, points), np.where(accepted, proposed, height)
    space.points[:, :, group] = points


def _accepts(log_ratio: Floats, rng: Generator) -> NDArray[np.bool_]:
    return log_ratio > -rng.exponential(size=len(log_ratio))
