"""A fit as one netCDF file that holds data only, never code. The format is described in docs/saving.md."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from bayesembed.data import spool, typed_json
from bayesembed.data.atomic import replacing
from bayesembed.data.errors import DataError
from bayesembed.inference.driver import Run
from bayesembed.inference.engine import Arrays, Engine, Target
from bayesembed.inference.engines import ENGINES
from bayesembed.numerics.arrays import stack_padded
from bayesembed.posterior.diagnostics import Diagnostics
from bayesembed.posterior.labelled import as_dataset, variable_name
from bayesembed.posterior.problem import Problem
from bayesembed.posterior.settings import encode_settings
from bayesembed.version import __version__

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
_SEAL = b"bayesembed crc32"  # and four bytes, at the end of the file, where netCDF does not look
_APPENDED = b"bayesembed tokens"  # after tokens that are too many to pass through memory, and where they start


class Saved(NamedTuple):
    model: str
    settings: str | None
    written: str  # the model's repr
    description: list[str]
    identified: Arrays
    posterior: "xr.Dataset"
    data: "xr.Dataset"
    run: Run
    diagnostics: Diagnostics


def write(path: Path, problem: Problem, run: Run, diagnostics: Diagnostics) -> None:
    import xarray as xr

    aligned, axes = problem.align(run.sites), problem.axes()
    identified, settings = problem.identified(run.sites), problem.model and encode_settings(problem.model.settings())
    header = {
        "version": __version__,
        "model": problem.name,
        "settings": settings,
        "written": problem.written,
        "description": problem.describe(),
        "sites": list(run.sites),
        "identified": list(identified),
        "engine": _described(run.engine),
        "run": {name: getattr(run, name) for name in ("streams", "steps", "stride", "warmed", "ending")},
        "diagnostics": asdict(diagnostics),
    }
    states = {name: stack_padded([state[name] for state in run.states]) for name in run.states[0]}
    data = problem.to_dataset()
    tokens = data["tokens"].to_numpy() if data.sizes.get("token", 0) > spool.MOST_HELD and "tokens" in data else None
    groups = {
        "/": xr.Dataset(attrs={"bayesembed_format": FORMAT_VERSION, "bayesembed_fit": typed_json.dumps(header)}),
        "posterior": as_dataset(aligned, *axes),
        "sample_stats": as_dataset(run.stats, *axes),
        # Scores come from the draws as they were made, so that a loaded fit agrees to the last digit.
        "unaligned": as_dataset({site: x for site, x in run.sites.items() if x is not aligned.get(site)}, *axes),
        # A model that holds code is not there to derive these again.
        "derived": as_dataset({k: x for k, x in identified.items() if not settings and x is not aligned.get(k)}, *axes),
        "states": xr.Dataset({name: ([f"{name}_{axis}" for axis in range(x.ndim)], x) for name, x in states.items()}),
        "data": data if tokens is None else data.drop_vars("tokens"),
    }
    # HDF5 does not recover from a write that fails, so it writes to memory.
    content = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    parts: list[bytes | memoryview] = [content]
    if tokens is not None:
        parts += [tokens.astype("<i4", copy=False).data, len(content).to_bytes(8) + _APPENDED]
    with replacing(path) as file:
        file.writelines([*parts, _seal(*parts)])


def _seal(*parts: bytes | memoryview) -> bytes:
    return _SEAL + reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0).to_bytes(4)


def _without_tokens(body: memoryview) -> tuple[memoryview, np.ndarray | None]:
    if body[-len(_APPENDED) :] != _APPENDED:
        return body, None
    end = len(body) - len(_APPENDED) - 8
    start = int.from_bytes(body[end : end + 8])
    return body[:start], np.frombuffer(body[start:end], "<i4")


def _verified_tree(path: Path) -> "xr.DataTree":
    import h5py
    import xarray as xr

    is_large, size = path.stat().st_size > 4 * spool.MOST_HELD, len(_seal())
    whole = np.memmap(path, np.uint8, "r").data if is_large else memoryview(path.read_bytes())
    damaged = DataError(f"{str(path)!r} is not a fit saved by bayesembed, or it is damaged or was changed.")
    is_sealed = bytes(whole[-size:]).startswith(_SEAL)
    if is_sealed and whole[-size:] != _seal(whole[:-size]):
        raise damaged
    try:
        body, tokens = _without_tokens(whole[:-size]) if is_sealed else (whole, None)
        content = bytes(body)
        with h5py.File(io.BytesIO(content)) as file:
            version = file.attrs["bayesembed_format"].item()
        if version == 1 or (version == FORMAT_VERSION and is_sealed):
            # `load_datatree` would leave unread a variable that has the name of a group.
            with xr.open_datatree(io.BytesIO(content), engine="h5netcdf") as tree:
                tree = tree.map_over_datasets(xr.Dataset.compute)
            if tokens is not None:
                tree["data"].dataset = tree["data"].to_dataset().assign(tokens=("token", tokens))
            return tree
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise damaged from error
    if version <= FORMAT_VERSION:
        raise damaged
    raise DataError(
        f"{str(path)!r} has format version {version}, and this bayesembed reads up to version {FORMAT_VERSION}. "
        "Upgrade bayesembed to open it."
    )


def read(path: Path) -> Saved:
    tree = _verified_tree(path)

    def arrays(group: str) -> Arrays:
        return {str(name): variable.to_numpy() for name, variable in tree[group].data_vars.items()}

    header = typed_json.loads(tree.attrs["bayesembed_fit"])
    engine, options = header["engine"]
    with known_to_this_release(path):
        run_by = _OwnEngine(**options) if engine is None else ENGINES[engine](**options)
        diagnostics = Diagnostics(**header["diagnostics"])
    draws, states = arrays("posterior") | arrays("unaligned"), arrays("states")
    run = Run(
        engine=run_by,
        sites={site: draws[variable_name(site)] for site in header["sites"]},
        stats=arrays("sample_stats"),
        states=[
            {name: np.array(x[chain]) for name, x in states.items()} for chain in range(len(header["run"]["streams"]))
        ],
        **header["run"],
    )
    about = {name: header[name] for name in ("model", "settings", "written", "description")}
    shown = arrays("posterior") | (arrays("derived") if "derived" in tree.children else {})
    about["identified"] = {site: shown[name] for site in header["identified"] if (name := variable_name(site)) in shown}
    posterior, data = tree["posterior"].to_dataset(), tree["data"].to_dataset()
    return Saved(**about, posterior=posterior, data=data, run=run, diagnostics=diagnostics)


@contextmanager
def known_to_this_release(path: Path) -> Iterator[None]:
    """A later release can add engines and settings without a change of format."""
    try:
        yield
    except (KeyError, TypeError) as error:
        raise DataError(
            f"{str(path)!r} holds something that bayesembed {__version__} does not know ({error}). "
            "Upgrade bayesembed to open it."
        ) from error


class _OwnEngine(Engine):
    """Stands in for an engine of the user's, whose code is not saved."""

    def __init__(self, **traits: Any) -> None:
        vars(self).update(traits)

    def sampler(self, target: Target) -> NoReturn:
        raise TypeError("This fit was made by an engine of your own, which is not saved, so it cannot go on.")


def _described(engine: Engine) -> tuple[str | None, dict[str, Any]]:
    if type(engine) is ENGINES.get(engine.name):
        return engine.name, vars(engine)
    return None, {trait: getattr(engine, trait) for trait in ("name", "exact", "uncertainty")}
