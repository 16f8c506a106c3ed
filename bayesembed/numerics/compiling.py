"""Decorators for compiled code.

A `kernel` is called from Python and cached on disk. A `subroutine` is called from compiled code only, and so is an
`inline`, which is small. `borrowing` is an inline that neither makes nor returns arrays, and so need not count
references to those it is given; `uncounted` is such a subroutine. `summing` lets a loop add in any order.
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
    function.__qualname__ += f"_{_digest_of_compiled_sources(function.__module__)}"
    return njit(cache=True, nogil=True, error_model="numpy")(function)


subroutine: Any = njit(**_INTERNAL)
inline: Any = njit(forceinline=True, **_INTERNAL)
borrowing: Any = njit(forceinline=True, **_UNCOUNTED)
uncounted: Any = njit(**_UNCOUNTED)
summing: Any = njit(fastmath={"reassoc", "contract"})


@functools.cache
def _digest_of_compiled_sources(module: str) -> str:
    """Of the module, and of all that it imports from files with compiled code."""
    reached, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in reached and (text := _compiled_source(name)):
            reached[name] = text
            for home, names in _IMPORT.findall(text):
                waiting += [home, *(f"{home}.{each}" for each in re.findall(r"\w+", names))]
    return hashlib.sha256("".join(reached[name] for name in sorted(reached)).encode()).hexdigest()[:8]


@functools.cache
def _compiled_source(module: str) -> str:
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    text = path.read_text(encoding="utf-8") if path.is_file() else ""
    return text if "from numba" in text or __name__ in text else ""
