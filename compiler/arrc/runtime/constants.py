"""Top-level constants, which are computed at the first call that needs them, and then kept.

    def main (i)                          def main (i, table)
      table = call table ()       ->        return table[i]
      return table[i]

A constant is a function of no parameters, so it may have constants in turn. Its value stays where
the back end keeps arrays, for as long as its definition lives, and serves all entry points.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.traverse import map_bodies
from arrc.runtime.executable import Counts, Executable
from arrc.runtime.locks import ProcessLock
from arrc.stack import with_room

if TYPE_CHECKING:
    from arrc.runtime.device import Device


def without_constants(function: ir.Function) -> tuple[ir.Function, list[ir.Function]]:
    """The function with its constants' values as further parameters, and those constants."""
    calls: dict[ir.Statement, ir.Function] = {}

    def without(body: ir.Body) -> ir.Body:
        statements = []
        for statement in body.statements:
            if isinstance(statement.op, ir.Call) and statement.op.function.summary.constant:
                calls[statement] = statement.op.function
            else:
                statements.append(map_bodies(statement, without))
        return ir.Body(body.params, tuple(statements), body.results)

    body = without(function.body)
    if not calls:
        return function, []
    params = (*body.params, *(result for call in calls for result in call.results))
    return replace(function, body=ir.Body(params, body.statements, body.results)), [*calls.values()]


class Constant:
    """A failure is not kept, so each call that needs the value reports it."""

    def __init__(self, executable: Executable, device: Device | None) -> None:
        self._executable, self._device, self._lock = executable, device, ProcessLock()
        self._value: list[Any] | None = None

    def value(self) -> list[Any]:
        with self._lock():
            if self._value is None:
                self._value = [*map(self._kept, with_room(lambda: self._executable([])[0]))]
            return self._value

    def _kept(self, leaf: Any) -> Any:
        if self._device is None or not isinstance(leaf, np.ndarray):
            return leaf
        with self._device.lock, self._device.active():
            return replace(self._device.to_device(leaf), _is_constant=True)


class WithConstants:
    """An `Executable` around one that takes these constants' values after its own arguments."""

    def __init__(self, executable: Executable, constants: Sequence[Constant]) -> None:
        self._executable, self._constants = executable, constants

    def __call__(self, args: Sequence[Any], detailed: bool = False) -> tuple[list[Any], Counts]:
        values = (leaf for constant in self._constants for leaf in constant.value())
        return self._executable([*args, *values], detailed)
