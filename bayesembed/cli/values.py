"""Reads settings that were typed: numbers, words, lists, priors and engines. Nothing is evaluated."""

import ast
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from typing import Any

from bayesembed.cli.outcome import suggestion

_WORDS = {"none": None, "true": True, "false": False}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)")
_DECIMAL = re.compile(r"-?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf)", re.IGNORECASE)
_EXPRESSION = re.compile(r"\s*([\w.]*\(|[\[{'\"])")


def number(text: str) -> int | float:
    value = atom(text.strip())
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ArgumentTypeError(f"{text!r} is not a number")
    return value


def atom(text: str) -> Any:
    """A number, true, false or none. Anything else is text, and so is a code such as 007."""
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else _WORDS.get(text.lower(), text)


def setting(text: str) -> Any:
    """An existing file, an expression, `a,b` for a list, `a=1,b=2` for a dict, or an atom."""
    if isinstance(atom(text), str) and os.path.isfile(text):  # noqa: PTH113 (pathlib raises on long texts)
        return text
    if _EXPRESSION.match(text):
        return expression(text, _prior)
    parts = [part.strip() for part in text.split(",")]
    if all("=" in part for part in parts):
        return {name: atom(value) for name, _, value in (part.partition("=") for part in parts)}
    return [atom(part) for part in parts if part] if len(parts) > 1 else atom(text)


def engine(text: str) -> Any:
    """A bare name stays one, since a model may have settings of its own for that engine."""
    return expression(text, _engine) if "(" in text else text.lower()


def expression(text: str, build: Callable[[str, list[Any], dict[str, Any]], Any]) -> Any:
    """Python's literals, bare words as text, and calls that `build` knows."""

    def value(node: ast.expr | None) -> Any:
        match node:
            case ast.Name() | ast.Attribute():
                return atom(ast.unparse(node))
            case ast.List(items) | ast.Tuple(items):
                return list(map(value, items))
            case ast.Dict(keys, items) if None not in keys:
                return dict(zip(map(value, keys), map(value, items), strict=True))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("be" | "dist"), name), items, keywords):
                return build(name, list(map(value, items)), {str(each.arg): value(each.value) for each in keywords})
            case ast.UnaryOp(ast.USub(), item):
                return -value(item)
            case ast.Constant(constant):
                return constant
        raise ValueError("only numbers, words, lists, priors and engines can be given, and nothing is computed")

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError) as error:
        raise ArgumentTypeError(f"cannot read {text!r}: {getattr(error, 'msg', error)}") from None


def _prior(name: str, items: list[Any], keywords: dict[str, Any]) -> Any:
    import numpy as np
    import numpyro.distributions as dist

    def parameter(value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError(f"{value!r} is not a number")
        return np.array(value, float) if isinstance(value, list) else value

    priors = {each: getattr(dist, each) for each in dist.__all__ if each[0].isupper()}
    return _named(name, priors, "prior")(*map(parameter, items), **{key: parameter(x) for key, x in keywords.items()})


def _engine(name: str, items: list[Any], keywords: dict[str, Any]) -> Any:
    from bayesembed.inference.engines import ENGINES

    return _named(name, {kind.__name__: kind for kind in ENGINES.values()}, "engine")(*items, **keywords)


def _named(name: str, known: Mapping[str, Any], noun: str) -> Any:
    for each, found in known.items():
        if each.casefold() == name.casefold():
            return found
    raise ValueError(f"there is no {noun} {name!r}.{suggestion(name, known)}")
