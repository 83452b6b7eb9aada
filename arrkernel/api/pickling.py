"""Pickles a checked definition together with everything that it refers to.

The copy then runs in a process that has none of the files or cells that defined it.
"""

from __future__ import annotations

import functools
import io
import pickle
from typing import Any

from arrc.check.core import Annotation, Foreign
from arrc.check.types.nodes import PRIMS, Prim, SizeVar, Symbol, TypeName, TypeVar

# Release 0.1.0 pickled these fields under other names.
for _class, _old, _new in [
    *((each, "born", "level") for each in (SizeVar, TypeName, TypeVar)),
    (SizeVar, "absorbs", "lifted"),
    (Annotation, "stars", "unique"),
]:
    setattr(_class, _old, getattr(_class, _new))

# The fields that release 0.1.0 pickled under other names. Its `arrc.check.types` has moved too.
_RENAMED_FIELDS = {
    "Annotation": {"stars": "unique"},
    "SizeVar": {"born": "level", "absorbs": "lifted"},
    "TypeName": {"born": "level"},
    "TypeVar": {"born": "level"},
}


def pack(roots: list[Symbol]) -> tuple[bytes, list[object]]:
    """The pickled symbols, and the Python values that they hold.

    The values are left to the caller's pickler, which may be cloudpickle. Symbols are written from
    a worklist, so a long chain of definitions needs no deep recursion.
    """
    symbols: list[Symbol] = []
    numbers: dict[Symbol, int] = {}
    values: list[object] = []

    class Packer(pickle.Pickler):
        def persistent_id(self, part: Any) -> Any:
            if type(part) is Symbol:
                if numbers.setdefault(part, len(symbols)) == len(symbols):
                    symbols.append(part)
                return "symbol", numbers[part]
            if type(part) is Foreign:
                values.append(part.value)
                return "foreign", len(values) - 1, part.type
            return ("prim", part.scalar) if type(part) is Prim else None

    packer = Packer(code := io.BytesIO())
    packer.dump(roots)
    for symbol in symbols:  # `persistent_id` appends to it
        packer.dump([getattr(symbol, name) for name in Symbol.__slots__])
    return code.getvalue(), values


def unpack(code: bytes, values: list[object]) -> list[Symbol]:
    """The inverse of `pack`."""
    symbols: list[Symbol] = []

    class Unpacker(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            module = Symbol.__module__ if module == "arrc.check.types" else module
            found = super().find_class(module, name)
            return _with_old_fields(found) if name in _RENAMED_FIELDS else found

        def persistent_load(self, reference: Any) -> Any:
            kind, key, *rest = reference
            if kind == "symbol":
                if key == len(symbols):
                    symbols.append(object.__new__(Symbol))
                return symbols[key]
            return PRIMS[key] if kind == "prim" else Foreign(values[key], *rest)

    unpacker = Unpacker(io.BytesIO(code))
    roots: list[Symbol] = unpacker.load()
    for symbol in symbols:
        for name, value in zip(Symbol.__slots__, unpacker.load()):
            setattr(symbol, name, value)
    return roots


@functools.cache
def _with_old_fields(node: type) -> type:
    """A stand-in for the class that accepts either name of a field, and then becomes the class."""

    def set_state(self: Any, state: tuple[None, dict[str, Any]]) -> None:
        self.__class__ = node
        for name, value in state[1].items():
            setattr(self, _RENAMED_FIELDS[node.__name__].get(name, name), value)

    return type(node.__name__, (node,), {"__slots__": (), "__setstate__": set_state})
