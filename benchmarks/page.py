"""Writes the measured parts of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(rows):
    """Markdown for a list of dicts."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def figure(number):
    """Two or three significant digits, which is all that a timing has."""
    if number >= 1e6:
        return f"{number / 1e6:.3g} million"
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 10 else f"{number:.2g}"


def write(name, markdown):
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""
    page = DOCS / "performance.md"
    block = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    text, found = block.subn(lambda _: f"\n{markdown}\n\n", page.read_text(encoding="utf-8"), count=1)
    if not found:
        raise LookupError(f"{page} has no block named {name}.")
    page.write_text(text, encoding="utf-8")
