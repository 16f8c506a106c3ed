"""New data from a program, in the form of its arguments.

A site's distribution may depend on other observations through the arguments, as in an autoregression. So the program
is run again and again with the same random numbers, each time on the values drawn the time before. Every round settles
the entries whose causes have settled, and what is left when nothing changes is a draw from the joint distribution.
"""

from typing import Any, NoReturn

import jax
import numpy as np
from numpy.typing import NDArray

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.inference.traced import Call, precompile
from bayesembed.models.program import sites
from bayesembed.models.program.arguments import Arguments
from bayesembed.models.program.sources import Source, find_sources, with_leaves

MOST_ROUNDS = 10_000  # the longest chain of observations that each depend on the one before
Leaves = dict[int, NDArray[Any]]


@jax.jit
def _round(call: Call, latent: Arrays, seeds: Any) -> dict[str, Any]:
    trace, key = sites.run_whole(call, latent, seeds[0]), jax.random.key(seeds[1])
    observed = {name: site for name, site in trace.items() if sites.is_observation(site)}
    keys = jax.random.split(key, len(observed))
    return {
        "drawn": {name: sites.draw_again(site, key) for (name, site), key in zip(observed.items(), keys, strict=True)},
        "seen": {name: (site["value"], sites.counted_entries(site)) for name, site in observed.items()},
        "factors": {name: sites.log_terms(site) for name, site in trace.items() if sites.is_factor(site)},
        "recorded": {name: site["value"] for name, site in trace.items() if sites.is_recorded(site)},
    }


def _mirrors(leaf: NDArray[Any], number: int, sources: dict[str, Source]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A symmetric matrix with one entry observed for each pair stays symmetric, or half of it would be the old data."""
    places = np.concatenate([source.places for source in sources.values() if source.leaf == number])
    if leaf.ndim == 2 and np.array_equal(leaf, leaf.T, equal_nan=True):
        mirrors = np.ravel_multi_index(np.unravel_index(places, leaf.shape)[::-1], leaf.shape)
        if not np.isin(mirrors[mirrors != places], places).any():
            return places, mirrors
    return places[:0], places[:0]


class Simulator:
    def __init__(self, call: Call, arguments: Arguments) -> None:
        self.call, self.outline, self.sources = call, arguments.outline, find_sources(call, arguments)
        self._leaves, self._tree = jax.tree.leaves(arguments.values), call.constants[0]
        self._given = {source.leaf: np.asarray(self._leaves[source.leaf]) for source in self.sources.values()}
        for name, source in self.sources.items():  # integer placeholders must not round what is drawn
            site, leaf = self.outline.sites[name], self._given[source.leaf]
            needed = bool if site.is_boolean else int if site.is_discrete else float
            self._given[source.leaf] = leaf.astype(
                np.result_type(leaf, needed if source.keeps_whole_numbers else float)
            )
        self._mirrors = {number: _mirrors(leaf, number, self.sources) for number, leaf in self._given.items()}
        self._compiled: dict[bool, Any] = {}

    def from_prior(self, rng: Generator) -> tuple[dict[str, Any], Arrays]:
        """New arguments, and the values of the sites behind them."""
        for name, site in self.outline.sites.items():
            if site.kind == "factor" or site.is_weighted:
                raise sites.CannotSimulate(
                    f"The program cannot be simulated from its prior, as site {name!r} is a factor, is scaled, or is "
                    "an unknown under a mask. Write it as a distribution."
                )
        try:
            values, recorded = self._simulate({}, rng)
        except NotImplementedError:
            raise sites.CannotSimulate(
                "The program has an improper prior, or one with no `sample`. Give it another."
            ) from None
        return values, {name: recorded[name] for name in self.outline.named("latent", "deterministic")}

    def from_draw(self, draw: Arrays, rng: Generator) -> dict[str, Any]:
        """New arguments, given a stack of one draw."""
        return self._simulate({name: np.asarray(draw[name][0]) for name in self.outline.named("latent")}, rng)[0]

    def _simulate(self, latent: Arrays, rng: Generator) -> tuple[dict[str, Any], Arrays]:
        seeds, leaves = rng.integers(2**32, size=2, dtype=np.uint32), self._given
        first = outcome = self._run(leaves, latent, seeds)
        last_change = np.zeros(sum(len(source.places) for source in self.sources.values()), int)
        for number in range(1, MOST_ROUNDS):
            leaves, changed = self._write(leaves, outcome["drawn"])
            if not changed.any():
                break
            # Unless causes run in a circle, each round makes the last change to at least one entry.
            if changed.sum() > len(changed) - number + 1:
                self._refuse_circle()
            last_change[changed] = number
            outcome = self._run(leaves, latent, seeds)
        if changed.any() or len(np.unique(last_change[last_change > 0])) < number - 1:
            self._refuse_circle()
        self._require_faithful(first, outcome)
        return self._tree.unflatten([leaves.get(n, leaf) for n, leaf in enumerate(self._leaves)]), outcome["recorded"]

    def _run(self, leaves: Leaves, latent: Arrays, seeds: NDArray[np.uint32]) -> dict[str, Any]:
        arguments = with_leaves(self.call, leaves), latent, seeds
        if bool(latent) not in self._compiled:
            self._compiled[bool(latent)] = precompile(_round, *arguments)
        return self._compiled[bool(latent)](*arguments)

    def _write(self, leaves: Leaves, drawn: Arrays) -> tuple[Leaves, NDArray[np.bool_]]:
        written, changed = {number: leaf.copy() for number, leaf in leaves.items()}, []
        for name, (number, counted, places, undo) in self.sources.items():
            with np.errstate(over="ignore"):
                written[number].flat[places] = undo(drawn[name][counted])
            old, new = leaves[number].flat[places], written[number].flat[places]
            changed.append(~np.isclose(old, new, rtol=0, atol=0, equal_nan=True))
        for number, (places, mirrors) in self._mirrors.items():
            written[number].flat[mirrors] = written[number].flat[places]
        return written, np.concatenate(changed)

    def _require_faithful(self, first: dict[str, Any], last: dict[str, Any]) -> None:
        """Given the new arguments, the program must observe just what was drawn, in the same way."""
        for name, source in self.sources.items():
            (value, counted), drawn = last["seen"][name], last["drawn"][name]
            if not np.array_equal(counted, source.counted):
                raise sites.CannotSimulate(
                    f"Site {name!r} cannot be simulated, as its mask depends on values that are drawn."
                )
            if not np.isfinite(drawn[counted]).all():
                raise sites.CannotSimulate(f"Simulating site {name!r} gave NaN or infinity. Use narrower priors.")
            if not np.allclose(np.broadcast_to(value, drawn.shape)[counted], drawn[counted], rtol=1e-5, atol=1e-6):
                raise sites.CannotSimulate(
                    f"Site {name!r} cannot be simulated: the program alters its argument before observing it, or the "
                    "values overflow. Pass the values as they are observed."
                )
        for name, terms in last["factors"].items():
            if not np.allclose(terms, first["factors"][name], equal_nan=True):
                raise sites.CannotSimulate(
                    f"The data cannot be simulated, as the factor {name!r} is part of their likelihood."
                )

    def _refuse_circle(self) -> NoReturn:
        raise sites.CannotSimulate(
            "The data cannot be simulated, as their distribution depends on themselves, or on a chain of over "
            f"{MOST_ROUNDS:,} earlier values. Pass anything that is computed from them, such as a prior's scale, as "
            "an argument of its own."
        )
