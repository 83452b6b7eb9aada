"""Remembers recent compilations, for cells that are run again and functions that are unpickled."""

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

REMEMBERED = 64


@dataclass(frozen=True, slots=True)
class _Code:
    """A function that equals any other of the same structure."""

    structure: Hashable
    function: Function = field(compare=False)


def build_or_reuse(function: Function, backend: str, disable: tuple[str, ...]) -> Executable:
    """As `driver.build`."""
    return _build(_Code(_structure(function, {}), function), backend, disable)


@functools.lru_cache(REMEMBERED)
def _build(code: _Code, backend: str, disable: tuple[str, ...]) -> Executable:
    return driver.build(code.function, backend, disable)


def _structure(part: Any, numbers: dict[Var | Function, int]) -> Any:
    """All of the IR, spans included, with variables and functions numbered as they are met."""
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
