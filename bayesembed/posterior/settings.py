"""A model's settings as text: for people, and as typed JSON in which a prior is its name and parameters."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesembed.data import typed_json
from bayesembed.data.errors import DataError
from bayesembed.deferred import dist, is_instance
from bayesembed.inference.priors import DefaultPrior, Prior, is_prior


def _parameters(prior: Prior) -> dict[str, Any]:
    """The arguments that would build the prior again, as far as it has kept them."""
    names = inspect.signature(type(prior).__init__).parameters
    return {
        name: getattr(prior, name) for name in names if name not in ("self", "validate_args") and hasattr(prior, name)
    }


def describe_setting(value: Any) -> str:
    if is_prior(value):
        return f"{type(value).__name__}({', '.join(map(describe_setting, _parameters(value).values()))})"
    if isinstance(value, np.ndarray) or is_instance(value, "jax", "Array"):
        return str(value)
    if isinstance(value, list):
        return f"[{', '.join(map(describe_setting, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {describe_setting(item)}" for key, item in value.items()) + "}"
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))


def encode_settings(settings: dict[str, Any]) -> str | None:
    """None if a setting holds code, such as the user's own function or distribution."""
    try:
        return typed_json.dumps({name: _encode(value) for name, value in settings.items()})
    except DataError:
        return None


def decode_settings(text: str, kind: type | None = None) -> dict[str, Any]:
    """Priors that are the defaults of the model `kind` are left to it."""
    settings = typed_json.loads(text).items()
    return {name: _decode(value) for name, value in settings if not _is_default(value, getattr(kind, name, None))}


def _is_default(encoded: Any, default: Any) -> bool:
    if not (isinstance(default, DefaultPrior) and isinstance(encoded, dict) and encoded.get("prior") == default.kind):
        return False
    return tuple(np.asarray(x).tolist() for x in encoded["parameters"].values()) == default.parameters


def _encode(value: Any) -> Any:
    if is_prior(value) and getattr(dist, type(value).__name__, None) is type(value):
        return {"prior": type(value).__name__, "parameters": {k: _encode(v) for k, v in _parameters(value).items()}}
    return np.asarray(value) if is_instance(value, "jax", "Array") else _within(value, _encode)


def _within(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    return list(map(convert, value)) if isinstance(value, list) else value


def _decode(value: Any) -> Any:
    if not (isinstance(value, dict) and isinstance(value.get("prior"), str)):
        return _within(value, _decode)
    kind = getattr(dist, value["prior"], None)
    if not (isinstance(kind, type) and issubclass(kind, dist.Distribution)):
        raise DataError(f"The saved prior {value['prior']!r} is not a distribution of the installed NumPyro.")
    parameters = {name: _decode(parameter) for name, parameter in value["parameters"].items()}
    if "rate_matrix" in parameters:  # Wishart keeps its scale in three forms, and accepts only one
        parameters = {name: x for name, x in parameters.items() if not name.endswith("_matrix")}
    return kind(**parameters)
