"""Finds the rows in memory that each lane goes along in an inner operation, element by element.

    simd (i < n)
      parallel (j < m)
        x = a[i, j]            `a[i]` is read
        map f x into b[i]      `b[i]` is written

Such an access is a gather or a scatter, unless it goes through a buffer (`simd/row_buffers.py`).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.plan import contains
from arrc.codegen.cpu.schedule.uniformity import Kind, Uniformity, start_of
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import may_stop
from arrc.ir.traverse import bodies_of, free_vars, walk
from arrc.ir.types import Atom, Const, Var


class Row(NamedTuple):
    """`array[*prefix]`, whose elements have `parts` numbers each, as complex numbers have two."""

    array: Var
    prefix: tuple[Atom, ...]
    parts: int
    is_written: bool


def rows_of(op: ir.Parallel, uniformity: Uniformity) -> list[Row]:
    """Rows that may be read early or written late: every point is sure to touch its element."""
    body = op.body
    if len(op.space) != 1 or op.sequential or contains(body, ir.Loop, ir.Parallel):
        return []
    if isinstance(size := op.space[0], Const) and size.value < tuning.SHORTEST_BUFFERED_ROW:
        return []
    if any(map(may_stop, body.statements)):
        return []
    written = list(_written(op))
    updates = sum(isinstance(statement.op, ir.Update) for statement in walk(body))
    if updates != sum(row.parts for row in written if len(row.array.shape) == 2):
        return []
    return [
        row
        for row in (*_read(op, uniformity), *written)
        if row.array.scalar.bits >= 32 and row.array not in uniformity.private
    ]


def _users(op: ir.Parallel, array: Var) -> list[ir.Statement]:
    return [statement for statement in op.body.statements if array in free_vars(statement)]


def _parts(shape: Sequence[Atom]) -> int:
    """The numbers in an element of this shape; 0 if they are not few."""
    match shape:
        case []:
            return 1
        case [Const() as size] if size.value <= tuning.MOST_BUFFERED_PARTS:
            return int(size.value)
    return 0


def _read(op: ir.Parallel, uniformity: Uniformity) -> Iterator[Row]:
    (index,), outer = op.body.params, free_vars(op.body)
    elsewhere = {array for output in op.outputs for array in output.into}
    elsewhere.update(v for body in bodies_of(op) if body is not op.body for v in free_vars(body))

    def row_of(load: ir.Statement) -> Row | None:
        if not isinstance(access := load.op, ir.Index) or load.results[0].is_array:
            return None
        if uniformity.accesses[load] is not Kind.VARYING or index not in access.subscripts:
            return None
        axis = access.subscripts.index(index)
        prefix = tuple(map(start_of, access.subscripts[:axis]))
        is_fixed = all(isinstance(atom, Const) or atom in outer for atom in prefix)
        parts = _parts(access.array.shape[axis + 1 :])
        if not is_fixed or not all(isinstance(s, Const) for s in access.subscripts[axis + 1 :]):
            return None
        return Row(access.array, prefix, parts, is_written=False) if parts else None

    for array in outer:
        if array.is_array and array not in elsewhere:
            rows = set(map(row_of, _users(op, array)))
            if len(rows) == 1 and (row := rows.pop()):
                yield row


def _written(op: ir.Parallel) -> Iterator[Row]:
    for output in op.outputs:
        for array in output.into:
            parts, users = _parts(array.shape[1:]), _users(op, array)
            if isinstance(output, (ir.Map, ir.Scan)) and len(array.shape) == 1 and not users:
                yield Row(array, (), 1, is_written=True)
            has_parts = isinstance(output, ir.InPlace) and len(array.shape) == 2 and parts
            if has_parts and _parts_written(op, array) == set(range(parts)):
                yield Row(array, (), parts, is_written=True)


def _parts_written(op: ir.Parallel, array: Var) -> set[object]:
    """The parts of the point's element that the body updates, if it does nothing else with it."""
    match _users(op, array):
        case [ir.Statement((element,), ir.Index(_, subscripts))] if subscripts == op.body.params:
            written = set[object]()
        case _:
            return set()
    while users := _users(op, element):
        match users:
            case [ir.Statement((element,), ir.Update(_, (Const() as part,)))]:
                written.add(part.value)
            case _:
                return set()
    return written
