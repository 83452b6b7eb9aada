"""Interleaved layout: each thread runs one sequential row, and the rows' arrays are transposed.

    parallel (i < n)                       bs = transpose (copy (transpose as))
      b = copy as[i]                 ->    parallel (i < n)
      loop for k < m                         loop for k < m
        b[k] = f b[k - 1]                      bs[i, k] = f bs[i, k - 1]

Element `k` of a row then lies beside element `k` of the next row, so a warp's accesses coalesce.
This is Futhark's memory expansion with its coalescing transposes, as a second version for many
rows. It is a GPU's last pass, when the arrays that a row makes and writes are explicit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TypeGuard

from arrc.ir import nodes as ir
from arrc.ir.analysis.views import is_view
from arrc.ir.builder import Builder, FoldingBuilder, binds
from arrc.ir.prims import LE, MAX
from arrc.ir.traverse import Substitution, free_vars, host_statements, map_bodies, walk
from arrc.ir.types import I64, Array, Atom, Const, Var
from arrc.passes.expand import with_body, with_statements
from arrc.passes.kernels import thresholds
from arrc.passes.kernels.arrays import indices
from arrc.passes.kernels.versions import emit_choice
from arrc.passes.remarks import remark


def interleave(function: ir.Function) -> ir.Function:
    return with_body(function, _host(function.body))


def _host(body: ir.Body) -> ir.Body:
    builder = Builder()
    unwritten: set[Var] = set()
    for statement in body.statements:
        builder.span, op = statement.span, statement.op
        if not isinstance(op, ir.Parallel):
            builder.statements.append(map_bodies(statement, _host))
        elif _has_sequential_rows(op):
            _Interleaving(statement, unwritten).emit_into(builder)
        else:
            builder.statements.append(statement)
        unwritten.difference_update(free_vars(statement))
        unwritten.update(statement.results if isinstance(op, ir.Place) else ())
    return with_statements(body, builder.statements)


def _in_loops(op: ir.Parallel) -> list[ir.Op]:
    """The operations inside a point's own loops."""
    loops = [s.op for s in host_statements(op.body) if isinstance(s.op, ir.Loop)]
    return [statement.op for loop in loops for statement in walk(loop.body)]


def _has_sequential_rows(op: ir.Parallel) -> bool:
    """Whether points update or read their rows in a loop, and any layout will do."""
    if not op.space or any(type(output) not in (ir.Map, ir.InPlace) for output in op.outputs):
        return False
    inside = _in_loops(op)
    updates = any(isinstance(each, ir.Update) for each in inside)
    is_plain = not any(isinstance(each, ir.Parallel) for each in inside)
    reads = any(_is_of_row(each, op.body.params) for each in inside)
    return (updates or (reads and is_plain)) and not any(map(_needs_dense, walk(op.body)))


def _is_of_row(op: ir.Op, point: tuple[Var, ...]) -> TypeGuard[ir.Index]:
    return isinstance(op, ir.Index) and op.subscripts[: len(point)] == point


def _needs_dense(statement: ir.Statement) -> bool:
    op = statement.op
    if isinstance(op, ir.Call):
        return any(arg.is_array for arg in op.args)
    return isinstance(op, ir.Reshape) and len(op.shape) != len(op.array.shape)


class _Interleaving(FoldingBuilder):
    """`views` has the interleaved form of each outer array, and of each array that a point makes.

    `sources` has what such an array starts as a copy of. `unwritten` arrays hold nothing yet.
    """

    def __init__(self, statement: ir.Statement, unwritten: set[Var]) -> None:
        super().__init__(statement.span)
        self.original = statement
        self.copy = Substitution(renaming=True).statement(statement)
        assert isinstance(self.copy.op, ir.Parallel)
        self.op, self.point = self.copy.op, self.copy.op.body.params
        self.results = [o.into[0] for o in self.op.outputs if isinstance(o, ir.InPlace)]
        self.rows = {
            s.results[0]: s.op.array
            for s in self.op.body.statements
            if isinstance(s.op, ir.Index) and s.op.subscripts == self.point and is_view(s)
            if s.op.array in free_vars(self.op.body)
        }
        self.made = self._made_arrays()
        self.blank = {*self.made, *(array for array in self.results if array in unwritten)}
        self.sources: dict[Var, Var] = {}
        self.views: dict[Var, Var] = {}

    def _made_arrays(self) -> dict[Var, Var]:
        """The arrays that have one shape at all points, and their buffers."""
        body, local = self.op.body, binds(self.op.body)
        made = {
            s.results[0]: s.op.memory
            for s in body.statements
            if isinstance(s.op, ir.Place) and local.isdisjoint(s.op.shape)
            if s.op.memory in local and not _fits_registers(s.op.shape)
        }
        others = (s for s in body.statements if made.keys().isdisjoint(s.results))
        shared = {var for statement in others for var in free_vars(statement)}
        allocated = {s.results[0] for s in body.statements if isinstance(s.op, ir.Alloc)}
        return {array: memory for array, memory in made.items() if memory in allocated - shared}

    def emit_into(self, builder: Builder) -> None:
        statements = self.without_copies()
        outer = [*dict.fromkeys([*self.results, *self.arrays_with_rows(statements)])]
        shapes = {array: (*self.op.space, *array.shape) for array in self.made}
        shapes |= {array: array.shape for array in outer if self.has_rows(array)}
        if not shapes:
            builder.statements.append(self.original)
            return
        remark("interleaved layout, as a second version", self.span)
        test = self.pays(shapes)
        builder.statements += self.statements
        emit_choice(
            builder, self.original, test, self.body((), lambda: self.run(statements, shapes))
        )

    def has_rows(self, array: Var) -> bool:
        rank = len(self.point)
        return len(array.shape) > rank and array.shape[:rank] == self.op.space

    def pays(self, shapes: dict[Var, tuple[Atom, ...]]) -> Atom:
        def at_least(least: int, size: Atom) -> Atom:
            return self.apply(LE, Const(I64, least), size)

        def at_most(most: int, size: Atom) -> Atom:
            return self.apply(LE, size, Const(I64, most))

        rows, distinct = self.product(self.op.space), dict.fromkeys(shapes.values())
        longest = reduce(
            partial(self.apply, MAX), (self.product(s[len(self.point) :]) for s in distinct)
        )
        tests = [at_least(thresholds.MANY_ROWS, rows)]
        tests += [at_most(thresholds.MOST_STORED, self.product(shape)) for shape in distinct]
        if any(isinstance(each, ir.Parallel) for each in _in_loops(self.op)):
            tests += [
                at_least(thresholds.MANY_PARALLEL_ROWS, rows),
                at_most(thresholds.SMALL_ROW, longest),
            ]
        if shapes.keys().isdisjoint([*self.made, *self.results]):
            tests.append(at_least(thresholds.LONG_READ_ROW, longest))
        return self.all(tests)

    def without_copies(self) -> list[ir.Statement]:
        """The body, less the copies of whole rows that an array starts as, and their sources."""
        kept: list[ir.Statement] = []
        same, touched = Substitution(), set[Var]()
        for statement in map(same.statement, self.op.body.statements):
            if copied := _copied(statement):
                source, array = self.rows.get(copied[0]), self.rows.get(copied[1], copied[1])
                is_new = array in self.blank - touched
                if source and is_new and self.can_start_as(array, source):
                    self.sources[array] = source
                    same.replacements[statement.results[0]] = copied[1]
                    touched.add(array)
                    continue
            if self.rows.keys().isdisjoint(statement.results):
                touched.update(self.rows.get(var, var) for var in free_vars(statement))
            kept.append(statement)
        self.values = same.atoms(self.op.body.results)
        used = {*self.values, *(var for statement in kept for var in free_vars(statement))}
        unused = self.rows.keys() - used
        return [statement for statement in kept if unused.isdisjoint(statement.results)]

    def can_start_as(self, array: Var, source: Var) -> bool:
        is_moved = array in self.made or self.has_rows(array)
        return is_moved and self.has_rows(source) and source not in self.results

    def arrays_with_rows(self, statements: Sequence[ir.Statement]) -> list[Var]:
        """The outer arrays that points read their own rows of."""
        body = ir.Body(self.point, tuple(statements), ())
        own = (s.op.array for s in walk(body) if _is_of_row(s.op, self.point))
        return [array for array in own if array in free_vars(body)]

    def run(
        self, statements: Sequence[ir.Statement], shapes: dict[Var, tuple[Atom, ...]]
    ) -> list[Atom]:
        for array, shape in shapes.items():
            source = self.sources.get(array, None if array in self.blank else array)
            self.views[array] = self.interleaved(array, shape, source)
        with self.nested() as body:
            for statement in statements:
                if statement.results and (array := statement.results[0]) in self.made:
                    self.add([array], ir.Index(self.views[array], self.point))
                elif not any(result in self.made.values() for result in statement.results):
                    body.append(_sequential(statement))
        outer = Substitution({a: view for a, view in self.views.items() if a not in self.made})
        op = replace(self.op, body=ir.Body(self.point, tuple(body), self.values))
        self.statements.append(outer.statement(ir.Statement(self.copy.results, op, self.span)))
        results: list[Atom] = []
        for channel in self.op.channels(self.statements[-1].results):
            (array,), (result,) = channel.output.into, channel.results
            is_moved = array in self.views
            results.append(self.transposed(result, array, 0) if is_moved else result)
        return results

    def interleaved(self, like: Var, shape: tuple[Atom, ...], source: Var | None) -> Var:
        """A view with this shape, of a new array in which the outer dimensions come last."""
        outer, rank = len(self.point), len(shape)
        stored = (*shape[outer:], *shape[:outer])
        memory = self.emit(ir.Alloc((ir.Extent(like.scalar, stored),)), "buffer")
        array = self.emit(ir.Place(memory, like.scalar, stored))
        if source:
            array = self.transposed(source, array, rank - outer)
        order = tuple((k - outer) % rank for k in range(rank))
        return self.emit(ir.Transpose(array, order), like.name)

    def transposed(self, source: Var, target: Var, moved: int) -> Var:
        """Copies an array to one whose first `moved` dimensions are its last."""
        body = self.body(
            indices(target.shape), lambda *i: [self.index(source, *i[moved:], *i[:moved])]
        )
        result = Var(Array(target.scalar, target.shape))
        return self.add([result], ir.Parallel(target.shape, body, (ir.Map((target,)),)))[0]


def _fits_registers(shape: Sequence[Atom]) -> bool:
    most = thresholds.SMALL_ARRAY
    return math.prod(dim.value if isinstance(dim, Const) else most + 1 for dim in shape) <= most


def _copied(statement: ir.Statement) -> tuple[Var, Var] | None:
    """The source and the target, if the statement only copies one array to another."""
    match statement.op:
        case ir.Parallel(space, ir.Body(point, [read], values), [ir.Map([target])]):
            op, is_returned = read.op, read.results == values
            if isinstance(op, ir.Index) and op.subscripts == point and is_returned:
                return (op.array, target) if op.array.shape == space == target.shape else None
    return None


def _sequential(statement: ir.Statement) -> ir.Statement:
    """The statement with its outermost parallel operations left to one thread."""
    if isinstance(statement.op, ir.Parallel):
        op = replace(statement.op, sequential=True)
        return ir.Statement(statement.results, op, statement.span)
    return map_bodies(statement, lambda b: with_statements(b, map(_sequential, b.statements)))
