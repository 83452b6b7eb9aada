"""An in-memory LRU cache of executables, keyed by the IR up to renaming (alpha-equivalence).

A cell that is run again, or a function that is unpickled again, skips the whole compiler.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arrc import driver
from arrc.ir.nodes import Body, Function, Node, Statement
from arrc.ir.types import Array, Var
from arrc.runtime.executable import Executable

CACHE_SIZE = 64


@dataclass(frozen=True, slots=True)
class _Key:
    """Compares and hashes by `structure` alone."""

    structure: Hashable
    function: Function = field(compare=False)


def build_or_reuse(function: Function, backend: str, disable: tuple[str, ...]) -> Executable:
    """`driver.build`, through the cache."""
    return _build(_Key(_structure(function, {}), function), backend, disable)


@functools.lru_cache(CACHE_SIZE)
def _build(key: _Key, backend: str, disable: tuple[str, ...]) -> Executable:
    return driver.build(key.function, backend, disable)


def _structure(part: Any, numbers: dict[Var | Function, int]) -> Any:
    """The IR as nested tuples, spans included. Variables are numbered in order of appearance."""
    if isinstance(part, Var | Function):
        if part in numbers:
            return numbers[part]
        numbers[part] = len(numbers)
    if isinstance(part, Var | Function | Array | Body | Statement | Node):
        part = (type(part), *[getattr(part, name) for name in part.__match_args__])
    if isinstance(part, tuple):
        return tuple([_structure(item, numbers) for item in part])
    if isinstance(part, np.ndarray):
        return part.dtype, part.shape, hashlib.sha256(part.tobytes()).digest()
    return part
