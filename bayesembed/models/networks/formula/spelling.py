"""Names in a formula: those that Python could not parse, and those that are misspelt."""

import ast
import keyword
import re
from collections.abc import Iterable
from difflib import get_close_matches

_RESERVED = sorted(set(keyword.kwlist) - {"True", "False", "and", "or", "not", "in", "if", "else"})
_AWKWARD = re.compile(rf"""'[^']*'|"[^"]*"|`([^`]*)`|\b({"|".join(_RESERVED)})\b""")
_DISGUISED = re.compile(r"_quoted_([0-9a-f]*)_")


def identifier(name: str) -> str:
    """Spell any name so that it parses, in a way that `plain` undoes."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_quoted_{name.encode().hex()}_"


def with_identifiers(formula: str) -> str:
    """Respell the backquoted names, and those such as `class` that Python reserves."""
    return _AWKWARD.sub(lambda found: identifier(found[found.lastindex]) if found.lastindex else found[0], formula)


def plain(text: str) -> str:
    return _DISGUISED.sub(_original, text)


def written(code: ast.AST | str) -> str:
    """Give code back as a user would type it."""
    return _DISGUISED.sub(
        lambda found: name if (name := _original(found)).isidentifier() else f"`{name}`",
        code if isinstance(code, str) else ast.unparse(code),
    )


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that follows another, or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def _original(found: re.Match[str]) -> str:
    return bytes.fromhex(found[1][: len(found[1]) // 2 * 2]).decode(errors="replace")
