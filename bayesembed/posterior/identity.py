"""What tells one run from another, so that a checkpoint is never taken for that of a different fit."""

import hashlib
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesembed.data.spool import pieces_of
from bayesembed.posterior.settings import describe_setting, encode_settings
from bayesembed.version import __version__

if TYPE_CHECKING:
    import xarray as xr


def identity(model: Any, data: "xr.Dataset", **arguments: Any) -> dict[str, str]:
    # The repr of a large array is abridged, and a setting that holds code has no encoding, so both are needed.
    settings = [encode_settings({name: value}) for name, value in model.settings().items()]
    variables = [part for name, x in data.variables.items() for part in (name, x.to_numpy(), *x.attrs.values())]
    return {
        "version of bayesembed": __version__,
        "model": _digest([repr(model), *settings]),
        "data": _digest([*data.attrs.values(), *variables]),
        **{name: describe_setting(value) for name, value in arguments.items()},
    }


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, parts):
        digest.update(f"{array.dtype}{array.shape}".encode())
        if array.dtype == object:
            digest.update(repr(array.tolist()).encode())
        else:  # the tokens of a corpus may exceed memory
            for _, piece in pieces_of(array.reshape(-1)):
                digest.update(piece.tobytes())
    return digest.hexdigest()
