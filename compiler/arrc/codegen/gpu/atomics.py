"""Atomic updates of a histogram's bin, `bin = op(bin, value)`, by the cheapest means that serves.

    (+) on i32            one atomic instruction
    (*) on f32            a compare-and-swap loop
    argmax on (f32, i64)  a spin lock

The three cases are those of Futhark's generalised histograms.
"""

from __future__ import annotations

from collections.abc import Sequence

from arrc.codegen.gpu.machine import Machine
from arrc.codegen.gpu.monoid import Attempt, Values
from arrc.codegen.llvm import INT, WORD, Value, bits
from arrc.codegen.records import LOCK_COUNT
from arrc.codegen.scalars import memory_type
from arrc.ir import nodes as ir
from arrc.ir import prims
from arrc.ir.types import Atom, Scalar

_INSTRUCTIONS = {prims.ADD: "add", prims.AND: "and", prims.OR: "or", prims.XOR: "xor"}
_INSTRUCTIONS |= {prims.MIN: "min", prims.MAX: "max"}


def instructions(operator: ir.Body) -> list[str] | None:
    """The atomic instruction for each component, if the hardware has one for all."""
    width, found = len(operator.results), []
    definitions: dict[Atom, ir.Op] = {r: s.op for s in operator.statements for r in s.results}
    if len(operator.statements) != width:
        return None
    for k, result in enumerate(operator.results):
        op, t = definitions.get(result), result.scalar
        if not isinstance(op, ir.Apply) or set(op.args) != set(operator.params[k::width]):
            return None
        name = _INSTRUCTIONS.get(op.prim)
        if name is None or t.bits < 32 or (t.is_float and name != "add"):
            return None
        found.append("u" + name if name in ("min", "max") and not t.is_signed else name)
    return found


def needs_lock(output: ir.Hist) -> bool:
    return len(output.into) > 1 and instructions(output.operator) is None


class Atomics:
    """Uses an instruction if there is one, else compare-and-swap, and for tuples a lock."""

    def __init__(self, machine: Machine, attempt: Attempt, locks: Value) -> None:
        self.machine, self.code, self.scalars = machine, machine.code, machine.scalars(machine.code)
        self._attempt, self._locks = attempt, locks

    def combine(
        self, output: ir.Hist, cells: Values, values: Values, lock: Value | None = None
    ) -> None:
        """`cells` are the bin's addresses. Without a `lock` of its own it shares the device's."""
        types = [array.scalar for array in output.into]
        if names := instructions(output.operator):
            for name, cell, value in zip(names, cells, values):
                if value.is_float:
                    self.machine.add_float(cell, value)
                else:
                    self.code.atomic(name, cell, value)
        elif not needs_lock(output):
            self._swap(output.operator, types[0], cells[0], values[0])
        else:
            if lock is None:
                number = self.code.cast("ptrtoint", cells[0], WORD) // types[0].size
                lock = self.code.offset(self._locks, number & LOCK_COUNT - 1, INT)
            self._locked(output.operator, types, cells, values, lock)

    def _swap(self, operator: ir.Body, t: Scalar, cell: Value, value: Value) -> None:
        """A compare-and-swap loop. A value under 32 bits is swapped with the word that holds it."""
        code, raw_type, word_type = self.code, f"i{t.bits}", f"i{max(32, t.bits)}"
        before = code.cast("ptrtoint", cell, WORD) & 3 if t.bits < 32 else code.word(0)
        address, shift = code.offset(cell, -before), code.resize(before * 8, word_type)
        seen = code.slot(code.load(word_type, address, volatile=True))
        with code.forever() as done:
            word = seen.get()
            old = code.resize(word >> shift, raw_type)
            current = self.scalars.from_memory(code.cast("bitcast", old, memory_type(t)), t)
            new = self.scalars.to_memory(self._attempt(operator, [current, value])[0], t)
            change = code.cast("bitcast", new, f"i{bits(new.type)}") ^ old
            code.jump_if(change.eq(0), done)
            seen.set(code.swap_if(address, word, word ^ code.resize(change, word_type) << shift))
            code.jump_if(seen.get().eq(word), done)

    def _locked(
        self, operator: ir.Body, types: Sequence[Scalar], cells: Values, new: Values, lock: Value
    ) -> None:
        code, free = self.code, self.code.constant(INT, 0)
        with code.forever() as done:
            # The lock is released inside the loop, so that its holder never waits for its warp.
            mine = code.swap_if(lock, free, free + 1).eq(0)
            with code.when(mine):
                self.machine.fence()
                old = [self.scalars.load(t, cell, volatile=True) for t, cell in zip(types, cells)]
                for t, cell, value in zip(types, cells, self._attempt(operator, [*old, *new])):
                    self.scalars.store(value, t, cell, volatile=True)
                self.machine.fence()
                code.atomic("xchg", lock, free)
            code.jump_if(mine, done)
            self.machine.pause()
