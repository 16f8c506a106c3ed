"""The symmetries that a program can declare. All values here have the draws along their first axis."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.networks.communities.matching import match_blocks
from bayesembed.numerics.alignment import find_turns
from bayesembed.numerics.arrays import spaced

Moves = NDArray[Any]  # one member of the symmetry's group for each draw

_VOTERS, _ROUNDS, _STARTS = 200, 5, 8  # that shape the consensus on components


@dataclass(frozen=True, init=False, repr=False)
class Symmetry(ABC):
    """A change of some sites together that the model cannot see. The first sampled one leads the alignment."""

    sites: tuple[str, ...]
    binds_prior: ClassVar[bool] = True

    def __init__(self, *sites: str, **options: Any) -> None:
        vars(self).update(options, sites=sites)
        if not self.names or not all(isinstance(name, str) for name in self.names):
            raise TypeError(f"Name the sites one by one, as in `be.{type(self).__name__}('first', 'second')`.")

    def __repr__(self) -> str:
        options = [f"{name}={value!r}" for name, value in vars(self).items() if value and name != "sites"]
        return f"{type(self).__name__}({', '.join([*map(repr, self.sites), *options])})"

    @property
    def names(self) -> tuple[str, ...]:
        """Of all the sites that it changes."""
        return self.sites

    @abstractmethod
    def aligning(self, values: Arrays) -> Moves:
        """The moves that bring the draws to match."""

    @abstractmethod
    def trials(self, values: Arrays, rng: Generator) -> Moves:
        """Moves that between them would show that this is no symmetry."""

    @abstractmethod
    def apply(self, values: Arrays, moves: Moves) -> Arrays: ...


class Translation(Symmetry):
    """Adding the same vector to every point. Draws are centred on the first site's mean.

    The last axis holds the coordinates, unless the first site is a vector of numbers. No proper prior is the same
    everywhere, so only the likelihood needs this symmetry.
    """

    binds_prior = False

    def __init__(self, *sites: str) -> None:
        super().__init__(*sites)

    def aligning(self, values: Arrays) -> Moves:
        lead = _lead(values)
        return -(_as_points(lead) if lead.ndim > 2 else lead.reshape(len(lead), -1)).mean(axis=1)

    def trials(self, values: Arrays, rng: Generator) -> Moves:
        return rng.uniform(0.1, 0.5, self.aligning(values).shape)

    def apply(self, values: Arrays, moves: Moves) -> Arrays:
        return {site: x + np.expand_dims(moves, tuple(range(1, 1 + x.ndim - moves.ndim))) for site, x in values.items()}


class Rotation(Symmetry):
    """Rotating or reflecting points about the origin. The last axis of each site holds the coordinates."""

    def __init__(self, *sites: str) -> None:
        super().__init__(*sites)

    def aligning(self, values: Arrays) -> Moves:
        return find_turns(_as_points(_lead(values)))

    def trials(self, values: Arrays, rng: Generator) -> Moves:
        count, _, dim = _as_points(_lead(values)).shape
        turns = np.linalg.qr(rng.normal(size=(count, dim, dim))).Q
        turns[::2, 0] *= -1  # so that some reflect and some do not
        return turns

    def apply(self, values: Arrays, moves: Moves) -> Arrays:
        return {site: (_as_points(x) @ moves).reshape(x.shape) for site, x in values.items()}


class SignFlip(Symmetry):
    """Negating the sites together. With `by_column`, each entry of their last axis has a sign of its own."""

    by_column: bool

    def __init__(self, *sites: str, by_column: bool = False) -> None:
        super().__init__(*sites, by_column=by_column)

    def aligning(self, values: Arrays) -> Moves:
        columns = np.moveaxis(self._columns(_lead(values)), -1, 0)
        return np.concatenate([find_turns(column[..., None].astype(float)) for column in columns], axis=-1)

    def trials(self, values: Arrays, rng: Generator) -> Moves:
        count, _, width = self._columns(_lead(values)).shape
        signs = rng.choice([-1, 1], (count, 1, width))
        signs[0] = -1
        return signs

    def apply(self, values: Arrays, moves: Moves) -> Arrays:
        return {site: (self._columns(x) * moves).reshape(x.shape).astype(x.dtype) for site, x in values.items()}

    def _columns(self, x: NDArray[Any]) -> NDArray[Any]:
        return _as_points(x) if self.by_column else x.reshape(len(x), -1, 1)


class Relabelling(Symmetry):
    """Numbering a mixture's components in another order. They come out sorted by the first site.

    Args:
        sites: those with an entry for each component, along their first axis.
        labels: the discrete sites whose values are numbers of components.
        axes: the axis or axes of components, for the sites in which it is not the first alone.
    """

    labels: tuple[str, ...]
    axes: dict[str, tuple[int, ...]]

    def __init__(
        self, *sites: str, labels: str | Sequence[str] = (), axes: Mapping[str, int | Sequence[int]] | None = None
    ) -> None:
        by_site = {site: tuple(np.atleast_1d(numbers).tolist()) for site, numbers in (axes or {}).items()}
        if strays := [site for site in by_site if site not in sites]:
            raise ValueError(f"`axes` names {strays[0]!r}, which is not among the sites {list(sites)}.")
        super().__init__(*sites, labels=(labels,) if isinstance(labels, str) else tuple(labels), axes=by_site)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.sites, *self.labels)

    def aligning(self, values: Arrays) -> Moves:
        """By draw, the component that takes each place."""
        traits = [self._traits(site, x) for site, x in values.items() if site in self.sites]
        if labels := [x.reshape(len(x), -1) for site, x in values.items() if site in self.labels]:
            orders = match_blocks(np.hstack(labels), self._count(values), [slice(None)]).labels[:, 0].argsort()
        else:
            orders = _match_components(np.concatenate(traits, axis=2))
        if not traits:
            return orders
        return orders[:, np.take_along_axis(traits[0][..., 0], orders, axis=1).mean(axis=0).argsort()]

    def trials(self, values: Arrays, rng: Generator) -> Moves:
        """A cycle and a swap, from which all orders can be made."""
        places = np.arange(self._count(values))
        return np.resize([np.roll(places, 1), [*places[1::-1], *places[2:]]], (len(_lead(values)), len(places)))

    def apply(self, values: Arrays, moves: Moves) -> Arrays:
        moved, draws = {}, np.arange(len(moves))[:, None]
        for site, x in values.items():
            if site in self.labels:
                x = moves.argsort()[draws, x.reshape(len(x), -1)].reshape(x.shape)
            for axis in self._axes(site, x) if site in self.sites else ():
                if x.shape[axis] != moves.shape[1]:
                    raise ValueError(f"Site {site!r} does not have {moves.shape[1]} components")
                x = np.moveaxis(np.moveaxis(x, axis, 1)[draws, moves], 1, axis)
            moved[site] = x
        return moved

    def _axes(self, site: str, x: NDArray[Any]) -> list[int]:
        return [range(1, x.ndim)[axis] for axis in self.axes.get(site, (0,))]

    def _count(self, values: Arrays) -> int:
        site, x = next(iter(values.items()))
        return x.shape[self._axes(site, x)[0]] if site in self.sites else max(int(x.max()) for x in values.values()) + 1

    def _traits(self, site: str, x: NDArray[Any]) -> NDArray[Any]:
        """By draw and component, numbers that describe it whatever the order of the others."""
        first, *others = self._axes(site, x)
        for axis in others:
            x = np.sort(x, axis=axis)
        return np.moveaxis(x, first, 1).reshape(len(x), x.shape[first], -1)


def _lead(values: Arrays) -> NDArray[Any]:
    return next(iter(values.values()))


def _as_points(x: NDArray[Any]) -> NDArray[Any]:
    if x.ndim < 2:
        raise ValueError("A single number has no axis of coordinates")
    return x.reshape(len(x), -1, x.shape[-1])


def _match_components(traits: NDArray[Any]) -> NDArray[np.intp]:
    """Match each draw to a consensus, in which a trait counts by how little it varies within a component."""

    def orders(draws: NDArray[Any], centres: NDArray[Any], variance: NDArray[Any]) -> NDArray[np.intp]:
        weighted = centres / np.where(variance > 0, variance, np.inf)
        return np.array([linear_sum_assignment(weighted @ draw.T, maximize=True)[1] for draw in draws])

    if len(traits) == 1:
        return np.arange(traits.shape[1])[None]
    traits = traits - traits.mean(axis=(0, 1))
    voters = spaced(traits, _VOTERS)
    overall = voters.var(axis=(0, 1))

    def consensus(order: NDArray[np.intp]) -> tuple[NDArray[Any], NDArray[Any]]:
        for _ in range(_ROUNDS):
            matched = np.take_along_axis(voters, order[..., None], axis=1)
            found = matched.mean(axis=0), matched.var(axis=0).mean(axis=0) + 1e-9 * overall
            order = orders(voters, *found)
        return found

    # A start can settle on a trait that is mere noise, such as near-equal weights, so the tightest of several is taken.
    starts = [orders(voters, draw, overall) for draw in spaced(voters, _STARTS)]
    starts += [trait.argsort(axis=1) for trait in spaced(np.moveaxis(voters, 2, 0), _STARTS)]
    best = min(map(consensus, starts), key=lambda found: np.log(found[1][overall > 0]).sum())
    return orders(traits, *best)
