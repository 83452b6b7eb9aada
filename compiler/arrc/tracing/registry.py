"""The table of what NumPy's functions, and Python's, do on traced values.

    @implements(np.ptp, method="ptp")
    def ptp(a, axis=None, *, keepdims=False):
        return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)

An implementation has the parameters of the function that it supports, under NumPy's names. It is
called when an argument is or holds a traced value, and is written with other NumPy functions where
it can be. A TypeError or ValueError that it raises is reported at the user's line. One that has no
parameter `out` gets the keyword for free.

A function that may not be installed, such as one of SciPy's, is registered by its dotted name.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
ATTRIBUTES: dict[str, Callable[..., Any]] = {}
# Ufuncs that are written with others, by name. Each takes scalars of the types that NumPy picks.
COMPOSITE_UFUNCS: dict[str, Callable[..., Any]] = {}


def implements(*functions: Any, method: str = "", attribute: str = "") -> Callable[[F], F]:
    """Registers an implementation of functions, and perhaps of an array's method or attribute."""

    def register(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        METHODS.update(dict.fromkeys(method.split(), implementation))
        ATTRIBUTES.update(dict.fromkeys(attribute.split(), implementation))
        return implementation

    return register


def refuses(*functions: Any, method: str = "", instead: str) -> None:
    """Registers advice for functions that have no implementation."""

    def refusal(*args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"it is not available; {instead}")

    implements(*functions, method=method)(refusal)


def resolve_names() -> None:
    """Finds the functions that are registered by name, in the modules that are imported by now."""
    for path in [key for key in FUNCTIONS if isinstance(key, str)]:
        module, _, name = path.rpartition(".")
        if function := getattr(sys.modules.get(module), name, None):
            FUNCTIONS[function] = FUNCTIONS[path]


def name_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or "builtins"
    path = f"{module}.{getattr(function, '__qualname__', None) or function.__name__}"
    path = re.sub(r"\._\w+(?=\.)", "", path).lstrip("_")  # as users import it
    return path.replace("numpy", "np", 1).removeprefix("builtins.")
