"""An in-memory LRU cache of executables, keyed by the IR up to renaming (alpha-equivalence).

A cell that is run again, or a function that is unpickled again, skips the whole compiler.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field

from arrc import driver
from arrc.ir.fingerprint import fingerprint
from arrc.ir.nodes import Function
from arrc.runtime.executable import Executable

CACHE_SIZE = 64


@dataclass(frozen=True, slots=True)
class _Key:
    """Compares and hashes by `structure` alone."""

    structure: Hashable
    function: Function = field(compare=False)


def build_or_reuse(function: Function, backend: str, disable: tuple[str, ...]) -> Executable:
    """`driver.build`, through the cache."""
    found, params = fingerprint(function), (*function.sizes, *function.body.params)
    names = (param.name for param in params)
    # Equal callees are one object (`stage/outline.py`), unless they would report other places.
    structure = found.digest, *names, *found.spans, *found.callees[1:]
    return _build(_Key(structure, function), backend, disable)


@functools.lru_cache(CACHE_SIZE)
def _build(key: _Key, backend: str, disable: tuple[str, ...]) -> Executable:
    return driver.build(key.function, backend, disable)
