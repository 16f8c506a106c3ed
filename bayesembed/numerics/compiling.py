"""Decorators for compiled code.

A `kernel` is called from Python and cached on disk. A `subroutine` is called from compiled code only, and so is an
`inline`, which is small. `borrowing` is an inline that neither makes nor returns arrays, and so need not count
references to those it is given; `uncounted` is such a subroutine. `summing` lets a loop add in any order, and
`fusing` is a borrowing inline that may multiply and add in one step.
"""

import functools
import hashlib
import re
from pathlib import Path
from typing import Any

from numba import njit

_IMPORT = re.compile(r"^from (bayesembed[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_INTERNAL: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_UNCOUNTED: dict[str, Any] = _INTERNAL | {"_nrt": False}


def kernel(function: Any) -> Any:
    # numba's cache notices a change in a kernel's own file, but not in those it calls into. Its files go by this name.
    function.__qualname__ += f"_{_digest_of_compiled_sources(Path(function.__code__.co_filename))}"
    return njit(cache=True, nogil=True, error_model="numpy")(function)


subroutine: Any = njit(**_INTERNAL)
inline: Any = njit(forceinline=True, **_INTERNAL)
borrowing: Any = njit(forceinline=True, **_UNCOUNTED)
uncounted: Any = njit(**_UNCOUNTED)
fusing: Any = njit(forceinline=True, fastmath={"contract"}, **_UNCOUNTED)
summing: Any = njit(fastmath={"reassoc", "contract"})


@functools.cache
def _digest_of_compiled_sources(first: Path) -> str:
    """Of a file, and of the files with compiled code that its imports lead to."""
    reached, waiting = {}, [first]
    while waiting:
        if (path := waiting.pop()) not in reached and (text := _compiled_source(path)):
            reached[path] = text
            for home, names in _IMPORT.findall(text):
                place = Path(__file__).parents[2].joinpath(*home.split("."))
                waiting += [
                    each.with_suffix(".py") for each in (place, *map(place.joinpath, re.findall(r"\w+", names)))
                ]
    return hashlib.sha256("".join(reached.values()).encode()).hexdigest()[:8]


@functools.cache
def _compiled_source(path: Path) -> str:
    text = path.read_text(encoding="utf-8") if path.is_file() else ""
    return text if "from numba" in text or __name__ in text else ""
