"""Snapshots of what Python code can reach and change: variables, containers, attributes, arrays.

Comparing one with the present shows what a branch or a loop has assigned, in its own function or
in any that it calls, and whether what a compiled function has captured is still the same.
"""

from __future__ import annotations

import collections
import copy
import functools
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.tracing import Symbolic
from arrc.tracing.graph import owner_of
from arrc.tracing.python.source import HOOKS

UNBOUND: Any = type("Unbound", (), {"__repr__": lambda _: "nothing"})()

_LIBRARIES = {"arrc", "arrkernel", "numpy", "scipy", "pandas", "IPython"}
_PYTHON = os.path.dirname(os.__file__)
_ATOMS = {bool, int, float, complex, str, bytes, type(None)}
# Longer containers are compared as a whole.
_MAX_ITEMS = 256


@functools.cache
def is_users(module: str | None) -> bool:
    """Whether a module's code is traced through, rather than just run."""
    top = (module or "").partition(".")[0]
    if top in sys.stdlib_module_names and top != "__main__":
        return not (getattr(sys.modules.get(top), "__file__", None) or _PYTHON).startswith(_PYTHON)
    return top not in _LIBRARIES


def installed_package(module: str | None) -> str | None:
    """The package that a module is in, if that has been installed rather than is being written."""
    top = (module or "").partition(".")[0]
    path = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return top if "site-packages" in path or "dist-packages" in path else None


def is_record(value: object) -> bool:
    """Whether an object is a user's own, whose attributes are its state."""
    plain = not isinstance(value, type | tuple | list | dict | np.ndarray)
    return type(value) is SimpleNamespace or (plain and is_users(type(value).__module__))


def attributes_of(value: object) -> list[str]:
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    own = vars(value) if type(value).__dictoffset__ else ()  # `__getattr__` may answer any name.
    return [*own, *(n for n in slots if not n.startswith("__"))]


def entries_of(value: Any) -> dict[Any, Any] | None:
    """The items or the attributes of a container or an object."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if is_record(value):
        found = {name: getattr(value, name, UNBOUND) for name in attributes_of(value)}
        return {name: part for name, part in found.items() if part is not UNBOUND}
    return None


def put(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, dict | list):
        container[key] = value
    else:
        object.__setattr__(container, key, value)


def with_entries(like: Any, entries: dict[Any, Any]) -> Any:
    if isinstance(like, tuple):
        return type(like)(*entries.values()) if hasattr(like, "_fields") else (*entries.values(),)
    result = copy.copy(like)
    for key, value in entries.items():
        put(result, key, value)
    return result


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def unchanged(old: Any, new: Any) -> bool:
    alike = type(old) is type(new) and (type(old) in _ATOMS or isinstance(old, np.generic))
    return old is new or (alike and repr(old) == repr(new))


@dataclass(frozen=True, slots=True)
class Slot:
    """A place that holds a value: an attribute, which a closure's variable is too, or an item."""

    owner: Any = field(compare=False)
    key: Any
    is_item: bool
    name: str = field(compare=False)
    address: int

    @staticmethod
    def of(owner: Any, key: Any, is_item: bool, name: str) -> Slot:
        return Slot(owner, key, is_item, name, id(owner))

    @staticmethod
    def variable(cell: CellType, name: str) -> Slot:
        return Slot.of(cell, "cell_contents", False, name)

    def get(self) -> Any:
        try:
            return self.owner[self.key] if self.is_item else getattr(self.owner, self.key)
        except (ValueError, LookupError, AttributeError):
            return UNBOUND

    def set(self, value: Any) -> None:
        if value is not UNBOUND:
            (operator.setitem if self.is_item else setattr)(self.owner, self.key, value)
        elif self.get() is not UNBOUND:
            (operator.delitem if self.is_item else delattr)(self.owner, self.key)


def variables_of(function: Any) -> dict[str, Slot]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return {name: Slot.variable(cell, name) for name, cell in cells if name != HOOKS}


class Heap:
    """What can be reached from `roots`. It is `traced` if a traced value can.

    Of NumPy's arrays it keeps those that it `watches`. With `names`, it also follows globals, and
    keeps to the attributes of those names; `mentioned` has the names that the code it met uses.
    An installed package's functions lead almost everywhere, so it follows only those of `packages`,
    to which it adds the packages of the objects that it meets.
    """

    def __init__(
        self,
        roots: Iterable[Any],
        watches: Callable[[NDArray[Any]], bool],
        names: set[str] | None = None,
        packages: Iterable[str | None] = (),
    ) -> None:
        self.packages = {None, *packages}
        self.slots: dict[Slot, Any] = {}
        self.containers: list[tuple[Any, Any]] = []
        self.arrays: list[tuple[NDArray[Any], bytes]] = []
        self.tables: list[tuple[Any, Any]] = []
        self.records: list[Any] = []
        self.codes: list[CodeType] = []
        self.traced = False
        self._watches, self._names = watches, names
        self._seen: dict[int, Any] = {}
        self._pending = [(root, "") for root in roots]
        while self._pending:
            value, name = self._pending.pop()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value, name)

    @property
    def mentioned(self) -> set[str]:
        return {name for code in self.codes for name in code.co_names}

    @property
    def objects(self) -> Iterable[Any]:
        return self._seen.values()

    def reaches(self, value: Any) -> bool:
        return id(value) in self._seen

    def holds_memory(self, owner: NDArray[Any]) -> bool:
        return any(owner_of(array) is owner for array, _ in self.arrays)

    def _add(self, slot: Slot) -> None:
        self.slots[slot] = value = slot.get()
        self._pending.append((value, slot.name))

    def _follow(self, values: Iterable[Any], name: str) -> None:
        self._pending += [(value, name) for value in values if type(value) not in _ATOMS]

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, Symbolic):
            self.traced = True
            for attribute in value.state:
                self._add(Slot.of(value, attribute, False, name))
        elif isinstance(value, np.ndarray):
            if self._watches(value):
                self.arrays.append((value, value.tobytes()))
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(
            value, MethodType | functools.partial | property | staticmethod | classmethod
        ):
            parts = ("__self__", "__func__", "func", "args", "keywords", "fget", "fset")
            self._follow((getattr(value, part, None) for part in parts), name)
        elif isinstance(value, tuple | frozenset):
            self._follow(value, name)
        elif isinstance(value, list | dict | set | collections.deque):
            self.containers.append((value, value.copy()))
            if isinstance(value, list | dict) and len(value) <= _MAX_ITEMS:
                for key in value if isinstance(value, dict) else range(len(value)):
                    self._add(Slot.of(value, key, True, f"{name}[{key!r}]"))
            else:
                self._follow(value.values() if isinstance(value, dict) else value, name)
        elif isinstance(value, type | ModuleType):
            module = value.__module__ if isinstance(value, type) else value.__name__
            if self._names is not None and is_users(module):
                self._follow(getattr(value, "__bases__", ()), name)
                self._visit_attributes(value, vars(value), name or value.__name__)
        elif is_record(value):
            self.records.append((value, name))
            self.packages.add(installed_package(type(value).__module__))
            self._follow([type(value)], name)
            self._visit_attributes(value, attributes_of(value), name)
        elif type(value).__module__.startswith("pandas.") and hasattr(value, "equals"):
            self.tables += [] if self._names is None else [(value, value.copy())]
        else:  # a `jit` function, or a built-in method such as `xs.append`
            self._follow((getattr(value, n, None) for n in ("__wrapped__", "__self__")), name)

    def _visit_attributes(self, owner: Any, keys: Iterable[str], name: str) -> None:
        every = self._names is None or not self._names.isdisjoint(("getattr", "vars", "__dict__"))
        for key in list(keys):
            if isinstance(owner, type) and not isinstance(vars(owner)[key], (*_ATOMS, np.ndarray)):
                # A descriptor gives a new object at each look-up.
                if key in (self._names or ()) or key.startswith("__"):
                    self._follow(
                        [vars(owner)[key]] * (not isinstance(vars(owner)[key], dict)), name
                    )
            elif every or key in (self._names or ()):
                self._add(Slot.of(owner, key, False, f"{name}.{key}"))

    def _visit_function(self, function: FunctionType) -> None:
        package = installed_package(function.__globals__.get("__name__"))
        if self._names is not None and is_users(package) and package not in self.packages:
            return
        for slot in variables_of(function).values():
            self._add(slot)
        self._follow([function.__defaults__, *(function.__kwdefaults__ or {}).values()], "")
        if self._names is not None and is_users(function.__module__):
            self.codes += (codes := list(codes_in(function.__code__)))
            for key in {name for code in codes for name in code.co_names}:
                if key in function.__globals__:
                    self._add(Slot.of(function.__globals__, key, True, key))

    # What has happened since

    def is_current(self) -> bool:
        for slot, old in self.slots.items():
            if (new := slot.get()) is not old and not unchanged(old, new):
                return False
        if not (self.containers or self.arrays or self.tables):
            return True
        same = all(table.equals(old) for table, old in self.tables)
        return same and not (self.resized() or self.overwritten())

    def assigned(self) -> dict[Slot, Any]:
        """The slots that have other values now, with those."""
        for owner, name in self.records if self._names is None else ():
            for key in attributes_of(owner):
                self.slots.setdefault(Slot.of(owner, key, False, f"{name}.{key}"), UNBOUND)
        now = {slot: slot.get() for slot in self.slots}
        return {slot: new for slot, new in now.items() if not unchanged(self.slots[slot], new)}

    def resized(self) -> list[tuple[Any, Any]]:
        """The containers that have changed in a way that no slot shows, and their old contents."""
        return [(now, old) for now, old in self.containers if not _alike(now, old)]

    def overwritten(self) -> list[tuple[NDArray[Any], bytes]]:
        return [(array, old) for array, old in self.arrays if array.tobytes() != old]

    def restore(self) -> None:
        for container, old in self.resized():
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(old)
        for array, raw in self.overwritten():
            array[...] = np.frombuffer(raw, array.dtype).reshape(array.shape)
        for slot in self.assigned():
            slot.set(self.slots[slot])


def _alike(now: Any, old: Any) -> bool:
    if isinstance(now, set):
        return bool(now == old)
    if len(now) != len(old) or (isinstance(now, dict) and now.keys() != old.keys()):
        return False
    if isinstance(now, list | dict) and len(now) <= _MAX_ITEMS:
        return True
    pairs = (now.values(), old.values()) if isinstance(now, dict) else (now, old)
    return all(map(operator.is_, *pairs))
