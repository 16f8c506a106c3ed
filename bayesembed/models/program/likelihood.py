"""A program's units: the entries of its observed sites that are unmasked data, and their log likelihoods."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from numpyro.infer import init_to_uniform
from numpyro.primitives import Messenger

from bayesembed.data.wording import listed
from bayesembed.inference.engine import Arrays, Target
from bayesembed.inference.traced import Call, is_latent, precompile
from bayesembed.models.program import sites
from bayesembed.models.program.arguments import Arguments
from bayesembed.models.program.carry_over import Places, carried
from bayesembed.models.program.layout import entries
from bayesembed.models.program.outline import Outline
from bayesembed.models.program.over_draws import in_pieces
from bayesembed.models.program.sources import observations
from bayesembed.posterior.ranking import Scorer
from bayesembed.posterior.units import Units

_HELD_CELLS = 2**25


def observed_units(call: Call, arguments: Arguments) -> Units:
    """Their places count through the observed sites' entries, one site after another."""
    outline, seen, (imputed, scales) = arguments.outline, observations(call), precompile(_roles, call)(call)
    labels, outcomes, counted = {}, [], []
    for name, shape in _batch_shapes(outline).items():
        values, mask = (x.reshape(math.prod(shape), -1) for x in seen[name])
        outcomes.append(np.where(mask, values, 0) @ np.sqrt(1 + np.arange(values.shape[1])))  # a hash, for vectors
        counted.append((mask & ~imputed[name].reshape(mask.shape)).any(axis=1))
        labels[name] = entries(arguments.labels, dict(zip(outline.sites[name].axes, shape, strict=False)))
    index = next(iter(labels.values()))
    if len(labels) > 1:
        pairs = [(name, entry) for name, each in labels.items() for entry in each]
        index = pd.MultiIndex.from_tuples(pairs, names=["site", "entry"])
    places = np.flatnonzero(np.concatenate(counted))
    measure = _measure(outline, np.concatenate([scales[name].ravel() for name in labels])[places])
    units = Units("observation", index[places], np.concatenate(outcomes)[places], places, measure)
    return replace(units, leak=_leak(outline), unscored=tuple(outline.named("factor")))


@jax.jit
def _roles(call: Call) -> tuple[dict[str, Any], dict[str, Any]]:
    """By observed site: which of its entries are unknowns that stand in for missing data, and each unit's scale."""
    trace, other = (sites.run_whole(call, init_to_uniform, seed) for seed in (0, 1))
    continuous = [x["value"] for x in trace.values() if is_latent(x) and not x["fn"].support.is_discrete]
    unknowns, imputed, scales = jnp.concatenate([jnp.full(1, jnp.nan), *map(jnp.ravel, continuous)]), {}, {}
    for name, site in trace.items():
        if sites.is_observation(site):
            # A value must also move, as the ones and zeros of a correlation matrix do not.
            found = jnp.isin(value := jnp.asarray(site["value"], float), unknowns, method="binary_search")
            found &= value != other[name]["value"]
            imputed[name] = jnp.broadcast_to(found, sites.full_shape(site))
            scales[name] = jnp.broadcast_to(1 if site["scale"] is None else site["scale"], sites.batch_shape(site))
    return imputed, scales


def _measure(outline: Outline, scales: NDArray[Any]) -> str:
    discrete = sorted(name for name in outline.named("observed") if outline.sites[name].is_discrete)
    measure = "probability" if len(discrete) == len(outline.named("observed")) else "density"
    if discrete and measure == "density":
        measure += f" (but a probability for {listed(discrete)})"
    return measure if (scales == 1).all() else f"{measure} whose log is scaled by {scales.mean():.6g} on average"


def log_likelihoods(call: Call, outline: Outline, draws: Arrays, places: NDArray[Any], moves: Places) -> Scorer:
    """Each pass over the draws computes every unit, so it keeps those that will be asked for next."""
    latent = {name: draws[name] for name in outline.named("latent")}
    seeds = np.arange(len(next(iter(latent.values()))), dtype=np.uint32)
    cells, held, values = (
        sum(map(math.prod, _batch_shapes(outline).values())),
        np.empty(0, int),
        np.empty((len(seeds), 0)),
    )

    def of_rows(rows: NDArray[np.integer]) -> NDArray[np.float64]:
        nonlocal held, values
        if not np.isin(rows, held).all():
            held = np.union1d(rows, np.arange(rows.min(), min(rows.min() + _HELD_CELLS // len(seeds), len(places))))
            pieces = in_pieces(_terms, call, (latent, seeds), moves, cells=cells)
            values = np.concatenate([piece[:, places[held]] for piece in pieces])
        return values[:, held.searchsorted(rows)]

    return of_rows


def hiding(target: Target, outline: Outline, places: NDArray[Any]) -> Target:
    """The target without the terms of some units."""
    shapes = _batch_shapes(outline)
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = np.split(~np.isin(np.arange(ends[-1]), places), ends[:-1])
    kept = {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
    return Target(_keeping, {"function": target.program, "arguments": target.arguments, "kept": kept})


class _Keep(Messenger):
    def __init__(self, kept: Arrays) -> None:
        super().__init__()
        self.kept = kept

    def process_message(self, site: sites.Site) -> None:
        if sites.is_observation(site):
            site["fn"] = site["fn"].mask(self.kept[site["name"]])


def _keeping(function: Callable[..., Any], arguments: dict[str, Any], kept: Arrays) -> None:
    with _Keep(kept), sites.WholePlates():
        function(**arguments)


def _terms(call: Call, draw: tuple[Arrays, Any], moves: Places) -> Any:
    latent, seed = draw
    trace = sites.run_whole(call, lambda site: carried(site, latent, moves), seed)
    observed = filter(sites.is_observation, trace.values())
    return jnp.concatenate([jnp.broadcast_to(sites.log_terms(x), sites.batch_shape(x)).ravel() for x in observed])


def _batch_shapes(outline: Outline) -> dict[str, tuple[int, ...]]:
    return {name: outline.sites[name].shape[: outline.sites[name].batch_ndim] for name in outline.named("observed")}


def _leak(outline: Outline) -> str:
    """Draws that never give a unit another label cannot show how likely its own was, and no weight reveals that."""
    sizes = {size for shape in _batch_shapes(outline).values() for size in shape}
    for name in outline.named("latent"):
        if outline.sites[name].is_discrete and sizes & set(outline.sites[name].shape):
            return f"the discrete site {name!r} has learned from each observation that it would predict"
    return ""
