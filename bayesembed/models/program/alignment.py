"""Holds a program to the symmetries that it declares, and takes them out of its draws."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesembed.data.wording import listed
from bayesembed.inference.engine import Arrays, Target
from bayesembed.inference.traced import Call, TracedDensity
from bayesembed.models.program import sites
from bayesembed.models.program.outline import Outline
from bayesembed.models.program.over_draws import over_draws
from bayesembed.models.program.symmetries import Relabelling, Rotation, SignFlip, Symmetry, Translation

_TRIALS = 8
_ROUNDING = 1e-9  # of the log density, as a share of its terms


def position_site(symmetries: Sequence[Symmetry], outline: Outline) -> str | None:
    """The site that serves as the embedding."""
    leads = (each.sites[0] for kind in (Rotation, Translation, SignFlip) for each in symmetries if type(each) is kind)
    return next((site for site in leads if site in outline.sites and outline.sites[site].shape), None)


def require_symmetries(symmetries: Sequence[Symmetry], target: Target, outline: Outline) -> None:
    """Try each at a few random points."""
    density, rng = TracedDensity(target, discrete=True), np.random.default_rng(0)
    points = density.sites_at([density.find_start(rng) for _ in range(_TRIALS)])
    points = {name: points[name] for name in outline.named("latent")}
    before = over_draws(_log_densities, density.call, points, cells=1)
    for symmetry in symmetries:
        _require_sites(symmetry, outline)
        values = _named(symmetry, points)
        try:
            moved = symmetry.apply(values, symmetry.trials(values, rng))
            after = over_draws(_log_densities, density.call, points | moved, cells=1)
        except (IndexError, TypeError, ValueError) as error:
            shapes = ", ".join(f"{name!r} {x.shape[1:]}" for name, x in values.items())
            raise ValueError(f"{symmetry!r} does not suit the shapes of its sites: {shapes}.") from error
        judged = [name for name in before if symmetry.binds_prior or name not in points]
        with np.errstate(invalid="ignore"):
            changes = np.nan_to_num([after[name] - before[name] for name in judged], nan=np.inf, neginf=np.inf)
        if np.any(abs(changes.clip(max=1e300).sum(axis=0)) > _ROUNDING * sum(1 + abs(before[name]) for name in judged)):
            raise ValueError(
                f"{symmetry!r} is not a symmetry of the program: it changes the log density of site "
                f"{judged[abs(changes).max(axis=1).argmax()]!r}. Name every sampled site that must change with it, "
                "and give them priors that treat all directions or components alike."
            )


def align(
    symmetries: Sequence[Symmetry], draws: Arrays, outline: Outline, call: Call, separately: bool = False
) -> Arrays:
    """The draws made to match each other, or else each put `separately` into a form that the symmetries cannot change.

    Deterministic sites are computed again, so they follow whatever they are made of.
    """
    latent = {name: draws[name] for name in outline.named("latent")}
    count = len(next(iter(latent.values())))
    for symmetry in _in_order(symmetries):
        values = _named(symmetry, latent)
        groups = [{name: x[[n]] for name, x in values.items()} for n in range(count)] if separately else [values]
        moved = [symmetry.apply(group, symmetry.aligning(group)) for group in groups]
        latent |= {name: np.concatenate([each[name] for each in moved]) for name in values}
    if derived := outline.named("deterministic"):
        latent |= over_draws(_deterministic, call, latent, sum(math.prod(outline.sites[x].shape) for x in derived))
    return draws | latent


def _in_order(symmetries: Sequence[Symmetry]) -> list[Symmetry]:
    """Points are centred before they are turned, and turned before components are told apart by them."""
    return [
        each for kind in (Translation, Rotation, SignFlip, Relabelling) for each in symmetries if type(each) is kind
    ]


def _named(symmetry: Symmetry, latent: Arrays) -> Arrays:
    return {name: latent[name] for name in symmetry.names if name in latent}


def _require_sites(symmetry: Symmetry, outline: Outline) -> None:
    latent = outline.named("latent")
    if unknown := [name for name in symmetry.names if name not in outline.named("latent", "deterministic")]:
        raise ValueError(f"{symmetry!r} names {unknown[0]!r}, but the sampled sites are {listed(latent, 20)}.")
    if not set(symmetry.names) & set(latent):
        raise ValueError(f"{symmetry!r} must also name the sampled sites behind it, from {listed(latent, 20)}.")
    for name in symmetry.labels if isinstance(symmetry, Relabelling) else ():
        if name in latent and not outline.sites[name].is_discrete:
            raise ValueError(f"The labels of {symmetry!r} must be discrete sites, and {name!r} is not.")


def _log_densities(call: Call, latent: Arrays) -> dict[str, Any]:
    trace = sites.run_whole(call, latent)
    return {name: sites.log_terms(site).sum() for name, site in trace.items() if site["type"] == "sample"}


def _deterministic(call: Call, latent: Arrays) -> dict[str, Any]:
    trace = sites.run_as_fitted(call, latent)
    return {name: site["value"] for name, site in trace.items() if site["type"] == "deterministic"}
