"""What sites and axes a program has, found without computing anything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
from numpyro.distributions import constraints
from numpyro.infer import init_to_feasible

from bayesembed.data.wording import listed
from bayesembed.inference import placement
from bayesembed.inference.traced import TRACING, Call, entry_support, is_latent
from bayesembed.models.program import sites
from bayesembed.posterior.labelled import variable_name

Kind = Literal["latent", "observed", "deterministic", "factor"]


@dataclass(frozen=True)
class SiteOutline:
    kind: Kind
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    batch_ndim: int  # of its leading axes, along which it has a term of the log density for each entry
    is_discrete: bool
    is_boolean: bool
    is_weighted: bool  # by a scale, or if it is latent by a mask, so that its terms are not those of a distribution
    argument: str | None  # that is its value, just as it was passed


@dataclass(frozen=True)
class Outline:
    sites: dict[str, SiteOutline]
    sizes: dict[str, int]  # of the axes

    def named(self, *kinds: Kind) -> list[str]:
        return [name for name, site in self.sites.items() if site.kind in kinds]


def outline_of(call: Call, dims: Mapping[str, Sequence[str]]) -> Outline:
    """An axis is named by `dims`, or else by its plate, or else by its site and number."""
    found: dict[str, SiteOutline] = {}
    sizes: dict[str, int] = {}

    def look(call: Call) -> None:
        trace = sites.run_whole(call, init_to_feasible)
        arguments = call.constants[0].unflatten(call.arrays)
        for name, site in trace.items():
            if kind := _kind(site):
                is_sampled = site["type"] == "sample"
                shape = sites.full_shape(site) if is_sampled else np.shape(site["value"])
                found[name] = SiteOutline(
                    kind,
                    shape,
                    _name_axes(name, shape, dims.get(name), _plates(site, shape, trace), sizes),
                    len(sites.batch_shape(site) if is_sampled else shape),
                    is_sampled and site["fn"].support.is_discrete,
                    is_sampled and entry_support(site["fn"]) is constraints.boolean,
                    is_sampled and (site["scale"] is not None or (is_latent(site) and bool(sites.masks_of(site)))),
                    next((argument for argument, x in arguments.items() if x is site["value"]), None),
                )

    with TRACING, placement.on(double=True):
        jax.eval_shape(look, call)
    if unknown := [name for name in dims if name not in found]:
        raise ValueError(f"`dims` names {unknown[0]!r}, but the program's sites are {listed(found, 20)}.")
    if clashes := [axis for axes in dims.values() for axis in axes if axis in (*found, "chain", "draw")]:
        raise ValueError(f"An axis cannot be called {clashes[0]!r}, which is taken by a site or by the draws.")
    return Outline(found, sizes)


def _kind(site: sites.Site) -> Kind | None:
    if site["type"] != "sample":
        return "deterministic" if site["type"] == "deterministic" else None
    return "latent" if is_latent(site) else "factor" if sites.is_factor(site) else "observed"


def _plates(site: sites.Site, shape: tuple[int, ...], trace: dict[str, Any]) -> dict[int, str]:
    """The names of the plates that the site's axes run along."""
    frames = [frame for frame in site.get("cond_indep_stack", []) if frame.name not in ("chain", "draw")]
    plates = {frame: trace.get(frame.name, {"type": "plate"}) for frame in frames}
    if site["type"] == "sample":
        end = len(sites.batch_shape(site))
    else:  # which does not say how many of its axes are its own, and of which a subsample is recorded in part
        end = max((-frame.dim for frame in frames), default=0)
        plates = {frame: plate for frame, plate in plates.items() if plate.get("batch", frame.size) == frame.size}
    return {
        end + frame.dim: variable_name(frame.name)
        for frame, plate in plates.items()
        if plate["type"] == "plate" and 0 <= end + frame.dim < len(shape) and shape[end + frame.dim] == frame.size
    }


def _name_axes(
    site: str, shape: tuple[int, ...], given: Sequence[str] | None, plates: dict[int, str], sizes: dict[str, int]
) -> tuple[str, ...]:
    """Also notes their sizes in `sizes`."""
    if given is not None and not len(set(given)) == len(given) == len(shape):
        raise ValueError(
            f"Site {site!r} has shape {shape}, so its `dims` need {len(shape)} different names, not {given}."
        )
    axes = []
    for number, size in enumerate(shape):
        numbered = f"{variable_name(site)}_dim_{number}"
        axis = given[number] if given else plates.get(number, numbered)
        if sizes.setdefault(axis, size) != size:
            if given:
                raise ValueError(f"Axis {axis!r} has {sizes[axis]:,} entries, but {size:,} in site {site!r}.")
            axis, sizes[numbered] = numbered, size
        axes.append(axis)
    return tuple(axes)
