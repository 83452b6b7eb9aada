"""The names by which users ask for passes.

They stand apart from `pipeline` so that the passes are imported only when something is optimised,
and so not by `%load_ext` or for a function that is in the compile cache.
"""

from __future__ import annotations

from collections.abc import Iterable

NAMES = (
    "differentiate",
    "foreign",
    "simplify",
    "accumulate",
    "fuse",
    "unswitch",
    "amortise",
    "factor",
    "kernels",
    "migrate",
    "allocate",
    "reuse-memory",
    "lower-allocations",
    "double-buffer",
    "tile",
)
_REQUIRED = ("differentiate", "accumulate", "kernels", "allocate")
OPTIONAL = tuple(name for name in NAMES if name not in _REQUIRED)

# Not a pass, but a guarantee: to disable it allows fast math. So every cache key and pickle has it.
STRICT_MATH = "strict-math"


def check_names(disable: Iterable[str] = (), stop_after: str | None = None) -> None:
    """Raises a ValueError unless these passes can be disabled, and that one exists."""
    for name in disable:
        if name not in (*OPTIONAL, STRICT_MATH):
            problem = f"the pass {name!r} is required" if name in NAMES else f"no pass {name!r}"
            raise ValueError(f"{problem}; these can be disabled: {', '.join(OPTIONAL)}")
    if stop_after is not None and stop_after not in NAMES:
        raise ValueError(f"no pass {stop_after!r}; the passes are: {', '.join(NAMES)}")
