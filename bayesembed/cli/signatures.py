"""Makes options of the parameters of a model, a container or a method, with help from its docstring."""

import dataclasses
import inspect
import re
from argparse import SUPPRESS, ArgumentError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Hashable
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from bayesembed.cli import values
from bayesembed.cli.remedies import Remedies, flag

Parameter = inspect.Parameter


def settings_of(function: Any) -> list[Parameter]:
    return [
        p for p in inspect.signature(function).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def options_of(container: Any) -> list[Parameter]:
    return [p for p in settings_of(container) if p.kind is p.KEYWORD_ONLY]


def files_of(container: Any) -> list[Parameter]:
    return [p for p in settings_of(container) if p.kind is not p.KEYWORD_ONLY]


def names_of(kind: Any) -> set[str]:
    """The settings of a model, and the options of its container."""
    container = getattr(kind, "container", None)
    return {p.name for p in (*settings_of(kind), *(options_of(container) if container else ()))}


def summary_of(function: Any) -> str:
    return " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())


def add_options(group: Any, owner: str, function: Any, parameters: list[Parameter]) -> None:
    """An option that is left out is not passed, so the defaults are Python's. `chosen` gives the rest."""
    remedies = Remedies({p.name for p in parameters})
    for parameter in parameters:
        name, default = parameter.name, _default(function, parameter)
        about = remedies.as_typed(_documented(function, name))
        if default is not None and default is not parameter.empty:
            about += f" [{_shown(default)}]"
        details = {"dest": f"{owner}.{name}", "default": SUPPRESS, "required": default is parameter.empty}
        details |= {"help": about.replace("%", "%%"), **_reading(parameter)}
        try:
            group.add_argument(flag(name), **details)
        except ArgumentError:  # the name is taken, as a model's own `seed` would be
            group.add_argument(flag(f"{owner}_{name}"), **details)


def chosen(given: Namespace, owner: str) -> dict[str, Any]:
    return {key.partition(".")[2]: value for key, value in vars(given).items() if key.startswith(f"{owner}.")}


def _reading(parameter: Parameter) -> dict[str, Any]:
    annotation = parameter.annotation
    allowed = set(get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation])
    takes_none, allowed = NoneType in allowed or parameter.default is None, allowed - {NoneType}

    def reader(read: Callable[[str], Any], metavar: str) -> dict[str, Any]:
        return {"type": lambda text: None if takes_none and text.lower() == "none" else read(text), "metavar": metavar}

    if allowed == {bool}:
        return {"action": BooleanOptionalAction}
    if allowed <= {int, float}:
        return reader(values.number, "N")
    if allowed <= {str, Hashable}:
        return reader(str, "TEXT")
    is_prior = all(getattr(kind, "__name__", "") in ("Prior", "Distribution") for kind in allowed)
    return reader(values.setting, "PRIOR" if is_prior else "VALUE")


def _default(function: Any, parameter: Parameter) -> Any:
    factory = getattr(getattr(function, "__dataclass_fields__", {}).get(parameter.name), "default_factory", None)
    return parameter.default if factory in (None, dataclasses.MISSING) else factory()


def _shown(default: Any) -> str:
    from bayesembed.posterior.settings import describe_setting

    if isinstance(default, bool):
        return "yes" if default else "no"
    return default if isinstance(default, str) else describe_setting(default)


def _documented(function: Any, name: str) -> str:
    """A parameter's entry in a docstring of Google's style or of NumPy's. Several may share one."""
    names = rf"(?:\w+, )*{name}(?:, \w+)*"
    entry = rf"^    {names}: (.*(?:\n        .*)*)|^{names}\n((?:    .*\n?)+)"
    found = re.search(entry, inspect.getdoc(function) or "", re.MULTILINE)
    return " ".join((found[1] or found[2]).split()) if found else ""
