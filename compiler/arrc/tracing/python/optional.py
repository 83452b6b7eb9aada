"""A variable that is None on some paths, as an option type: a value, and whether it is there.

best = None
for i in range(n):          ->      (best, present) = loop (0, false) for i < n do
    if p(i): best = i                   if p i then (i, true) else (best, present)
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from arrc.tracing.graph import current
from arrc.tracing.values import BINARY_OPERATORS, Array, Proxy, operation, traced


class Optional(Proxy):
    """Whatever is done to it is done to its `value`, and fails if that is not `present`."""

    state = ("value",)

    def __init__(self, value: Any, present: Any) -> None:
        vars(self).update(value=value, present=present)

    @operation
    def resolved(self) -> Any:
        current().insist(traced(self.present)._atom, "this uses a value that is None")
        return self.value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.resolved(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.resolved(), name, value)

    def __getitem__(self, key: Any) -> Any:
        return self.resolved()[key]

    def __setitem__(self, key: Any, item: Any) -> None:
        self.resolved()[key] = item

    def __iter__(self) -> Iterator[Any]:
        yield from self.resolved()

    def __eq__(self, other: object) -> Any:
        return self.present ^ True if other is None else self._compared(other)

    def __ne__(self, other: object) -> Any:
        return self.present if other is None else self._compared(other) ^ True

    def _compared(self, other: Any) -> Any:
        if isinstance(other, Optional) or not isinstance(self.value, Array | int | float):
            return self.resolved() == other
        return (self.value == other) & self.present


_OTHERS = "lt gt le ge neg pos abs invert round bool index int float len format hash contains"
for _name in (*(form + n for n in BINARY_OPERATORS for form in ("", "r", "i")), *_OTHERS.split()):
    setattr(Optional, f"__{_name}__", getattr(Array, f"__{_name}__"))
