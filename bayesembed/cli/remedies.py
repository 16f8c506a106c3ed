"""Rewrites the Python in the library's messages as what one would type in a shell."""

import ast
import re
import shlex
from dataclasses import dataclass, field

from bayesembed.cli.catalogue import MODEL_NAMES

_PIECES = re.compile(
    r"""(?<!\w)('[^']*'|"[^"]*"|\w+\((?:[^()]|\([^()]*\))*\))"""  # the user's own words and settings stay as they are
    r"|`(?P<code>[^`]+)`"
    r"|(?<![\w/.=-])(?P<name>[a-z_]+)=(?P<value>'[^']*'|\[[^]]*\]|\{[^}]*\}|\w*)"
)


def flag(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


@dataclass
class Remedies:
    options: set[str] = field(default_factory=set)  # the Python names that are options here
    fit: str = "FIT"  # the path of the fit in question

    def as_typed(self, message: str) -> str:
        return _PIECES.sub(self._piece, message)

    def _piece(self, found: re.Match[str]) -> str:
        if found["name"]:
            return self._settings(f"{found['name']}={found['value']}") or found[0]
        if not (code := found["code"]):
            return found[0]
        if typed := flag(code) if code in self.options else self._call(code) or self._settings(code):
            return f"`{typed}`"
        return found[0] + " in Python" * code.startswith(("be.", "fit.", "pd.", "table."))

    def _call(self, code: str) -> str | None:
        if extend := re.fullmatch(r"fit\.extend(?:\((?:(\d+)|\w+)\))?", code):
            return f"bayesembed extend {shlex.quote(self.fit)} --draws {extend[1] or 'N'} --out NEW.nc"
        if code == "rank_rows":
            return "bayesembed rank --rows"
        if not (call := re.fullmatch(r"(?:be\.)?([A-Z]\w+)\(([^()]*(?:\([^()]*\))?)\)", code)):
            return None
        if call[1] in MODEL_NAMES:
            return " ".join(["bayesembed fit", call[1], *map(_option, _keywords(call[2]))])
        return self._settings(call[2])

    def _settings(self, code: str) -> str | None:
        keywords = _keywords(f"{code}..." if code.endswith("=") else code)
        return " ".join(map(_option, keywords)) if all(each.arg in self.options for each in keywords) else None


def _keywords(arguments: str) -> list[ast.keyword]:
    try:
        return getattr(ast.parse(f"f({arguments})", mode="eval").body, "keywords", [])
    except (SyntaxError, ValueError):
        return []


def _option(keyword: ast.keyword) -> str:
    name, code = str(keyword.arg), ast.unparse(keyword.value).removeprefix("be.")
    if code in ("True", "...", "False"):
        return flag(f"no_{name}" if code == "False" else name)
    value = keyword.value.value if isinstance(keyword.value, ast.Constant) else code
    return f"{flag(name)} {'none' if value is None else shlex.quote(str(value))}"
