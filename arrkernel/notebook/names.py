"""Name resolution across the two languages: a free name means its latest binding, in either.

Python does not say when it assigns a variable. So when a cell binds a name, we record the object
that Python has under that name. If it later has another, Python has rebound the name.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from arrc.check import Scope
from arrc.check.core import Foreign
from arrc.check.types.nodes import Symbol
from arrc.diagnostics import CompileError
from arrc.stage.signature import Data, leaf_types
from arrc.values.arguments import LeafReader, read_value
from arrc.values.describe import describe, looks_like_data
from arrc.values.held import Held, integer_of, type_of
from arrc.values.leaves import is_table, read_leaf
from arrkernel.api.function import Function

_UNBOUND = object()


@dataclass(frozen=True, slots=True)
class _Binding:
    """A cell's binding of a name. `python` is what Python had under the name just afterwards.

    If the cell exported a mutable value, `shared` is its type, and later cells read it back from
    Python to see any writes. If it is a file's constant, `original` is its value: until Python
    changes that, the name means the file's symbol, whose sizes the file's functions may mention.
    """

    python: object
    shared: Data | None = None
    original: Held | None = None


def _is_unchanged(found: Foreign | Symbol, original: Held | None) -> bool:
    held = found.value if isinstance(found, Foreign) else None
    if not (original and isinstance(held, Held) and held.data == original.data):
        return False
    pairs = zip(map(np.asarray, held.leaves), map(np.asarray, original.leaves))
    return all(now.shape == then.shape and now.tobytes() == then.tobytes() for now, then in pairs)


class Names:
    """The names that cells have bound, beside Python's `namespace`."""

    def __init__(self, namespace: MutableMapping[str, Any]) -> None:
        self.namespace = namespace
        self._bindings: dict[str, _Binding] = {}
        self._rebound: set[str] = set()

    def bind(self, name: str, shared: Data | None = None, original: Held | None = None) -> None:
        self._bindings[name] = _Binding(self.namespace.get(name, _UNBOUND), shared, original)

    def binding_of(self, name: str) -> _Binding | None:
        """The binding that a cell made, if it is still the latest."""
        binding = self._bindings.get(name)
        return binding if binding and binding.python is self.namespace.get(name, _UNBOUND) else None

    def drop_rebound(self) -> list[str]:
        """Drops the bindings whose names Python has rebound or deleted, and returns those names."""
        lost = [name for name in self._bindings if self.binding_of(name) is None]
        for name in lost:
            del self._bindings[name]
        self._rebound.update(lost)
        return lost

    def hides_prelude(self, name: str) -> bool:
        """Once a cell has hidden a prelude name, Python's later bindings of it count too."""
        return name in self._rebound and name in self.namespace

    def python_data(self) -> list[str]:
        return [
            name
            for name, value in list(self.namespace.items())
            if name[:1] != "_" and (isinstance(value, Function) or looks_like_data(value))
        ]


class PythonHost:
    """The checker's `Host` for one cell: gives it Python's values. `inputs` are `-i`'s names."""

    def __init__(
        self,
        names: Names,
        scope: Scope | None,
        local_names: Mapping[str, Any] = {},
        inputs: Collection[str] = (),
        leaf_reader: LeafReader = read_leaf,
    ) -> None:
        self._names, self._scope, self._inputs = names, scope, inputs
        self._locals = {} if local_names is names.namespace else local_names
        self._leaf_reader = leaf_reader
        self.hints: dict[str, str] = {}  # shown if an error's line has the key as a word

    def has(self, name: str) -> bool:
        return name in self._locals or name in self._names.namespace

    def lookup(
        self, name: str, hides: Literal["nothing", "prelude", "cell"]
    ) -> Foreign | Symbol | None:
        if not self.has(name):
            return None
        value = (self._locals if name in self._locals else self._names.namespace)[name]
        binding = None if name in self._locals else self._names.binding_of(name)
        if name not in self._inputs:
            if binding and binding.shared is None:
                return None
            if hides == "prelude" and not self._names.hides_prelude(name):
                if looks_like_data(value):
                    self.hints[name] = (
                        f"`{name}` is the prelude's here; for Python's, use `%%arr -i {name}`."
                    )
                return None
        known = binding.shared if binding and isinstance(value, np.ndarray) else None
        try:
            found = self.foreign(name, value, known)
        except (TypeError, ValueError) as error:
            raise CompileError(str(error)) from None
        return None if binding and _is_unchanged(found, binding.original) else found

    def foreign(self, name: str, value: Any, known: Data | None = None) -> Foreign | Symbol:
        if isinstance(value, Function):
            return value._foreign()
        if type(value) in (int, float):
            return Foreign(value)
        what = f"`{name}`"
        if is_table(value):
            value = value[[label for label in value if self._is_usable(value, label, what)]]
        data = known or describe(value, what)
        leaves = [
            np.zeros((0,) * rank, scalar.dtype)[()] if leaf is None else leaf
            for leaf, (scalar, rank) in zip(
                read_value(value, data, what, self._leaf_reader), leaf_types(data)
            )
        ]
        held = Held(data, tuple(leaves))
        try:
            return held.as_origin(type_of(held, self._scope))
        except CompileError:
            raise TypeError(f"{what} has an abstract type that is not in scope here") from None

    def _is_usable(self, table: Any, label: object, what: str) -> bool:
        """A column that does not convert is left out, since the cell may not need it."""
        try:
            describe(table[label], f"The column `{label}` of {what} was left out, since it")
        except (TypeError, ValueError) as error:
            self.hints[str(label)] = str(error)
            return False
        return True

    def integer(self, symbol: Symbol) -> int | None:
        return integer_of(symbol)

    def names(self) -> Iterable[str]:
        return self._names.python_data()
