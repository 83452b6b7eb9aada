"""Footprint analysis: the box of each array that a tile of a kernel's space reads.

    parallel (i < n, j < m)                    a tile of 32 by 64 points from (i0, j0) reads
      for a < k, b < k:
        image[i + a, j + b] * mask[a, b]       image[i0 : i0 + 31 + k, j0 : j0 + 63 + k], and mask

A subscript must be affine in the kernel's indices, the counters of inner loops whose lengths the
host knows, and the host's scalars. One that is clamped or wrapped, as at a stencil's edge, is taken
for the affine part of it, and its read is marked as inexact.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from arrc.codegen.emitter import Held
from arrc.codegen.gpu.access_patterns import fastest_dimension, is_read
from arrc.ir import nodes as ir
from arrc.ir import prims
from arrc.ir.analysis.linear import Linear
from arrc.ir.traverse import bodies_of, free_vars
from arrc.ir.types import I32, I64, Atom, Const, Var

LARGEST_STEP = 1 << 10  # Of a coefficient, and between reads. It keeps sizes from overflowing.


@dataclass(frozen=True, slots=True)
class Read:
    """`loops` are the counters of the inner loops around it, with their lengths."""

    result: Var
    subscripts: tuple[Linear, ...]
    loops: dict[Var, Atom | None]
    is_exact: bool

    def uses(self, index: Var) -> bool:
        return any(index in subscript.terms for subscript in self.subscripts)


@dataclass(slots=True)
class Footprint:
    """Reads of one array that move together from point to point; with no reads, an output.

    For each dimension, `steps` has the coefficient of each of the kernel's axes, and `start` what
    the host adds to them. `order` lists the dimensions, with the consecutive one last.
    """

    array: Var
    steps: tuple[tuple[int, ...], ...]
    start: tuple[Linear, ...]
    order: list[int]
    reads: list[Read] = field(default_factory=list)

    @property
    def is_written(self) -> bool:
        return not self.reads

    def moves_along(self, axis: int) -> bool:
        return any(steps[axis] for steps in self.steps)

    def loops_in(self, dimension: int) -> bool:
        """Whether an inner loop goes through this dimension."""
        return any(not r.loops.keys().isdisjoint(r.subscripts[dimension].terms) for r in self.reads)

    @property
    def has_loop(self) -> bool:
        return any(map(self.loops_in, self.order))


def footprints(op: ir.Parallel, held: Mapping[Var, Held]) -> list[Footprint]:
    """Of the reads that move at all. `held` is what the host has."""
    analysis = _Analysis(op, held)
    analysis.visit(op.body, {})
    return analysis.found


def transposed_outputs(op: ir.Parallel, held: Mapping[Var, Held]) -> list[Footprint]:
    """Of the maps and scans whose arrays are not consecutive along the last axis."""
    axes = range(len(op.space))
    steps = tuple(tuple(int(axis == dimension) for axis in axes) for dimension in axes)
    arrays = (a for o in op.outputs if isinstance(o, (ir.Map, ir.Scan)) for a in o.into)
    return [
        Footprint(array, steps, (Linear({}),) * len(axes), _order(array, held))
        for array in arrays
        if array not in free_vars(op.body) and fastest_dimension(array, held) != axes[-1]
    ]


def _order(array: Var, held: Mapping[Var, Held]) -> list[int]:
    fastest = fastest_dimension(array, held)
    return sorted(range(len(array.shape)), key=lambda dimension: dimension == fastest)


class _Analysis:
    def __init__(self, op: ir.Parallel, held: Mapping[Var, Held]) -> None:
        self.axes, self.held, self.outer = op.body.params, held, free_vars(op.body)
        scalars = (var for var in self.outer if var.type is I64)
        self.forms = {var: Linear({var: 1}) for var in (*self.axes, *scalars)}
        self.inexact: set[Atom] = set()
        self.found: list[Footprint] = []

    def form(self, atom: Atom) -> Linear | None:
        return Linear({}, atom.value) if isinstance(atom, Const) else self.forms.get(atom)

    def is_fixed(self, form: Linear | None) -> bool:
        return form is not None and all(var in self.outer for var in form.terms)

    def visit(self, body: ir.Body, loops: dict[Var, Atom | None]) -> None:
        for statement in body.statements:
            op = statement.op
            if isinstance(op, ir.Apply) and op.type is I64:
                self.apply(statement.results[0], op)
            elif is_read(op) and op.array in self.outer:
                self.read(statement.results[0], op, loops)
            elif isinstance(op, ir.Parallel):
                self.visit(op.body, loops | self.counters(dict(zip(op.body.params, op.space))))
            elif isinstance(op, ir.Loop):
                self.visit(op.body, loops | self.counters({op.counter: op.count}))
            elif isinstance(op, ir.If):
                for branch in bodies_of(op):
                    self.visit(branch, loops)

    def counters(self, lengths: dict[Var, Atom | None]) -> dict[Var, Atom | None]:
        """The lengths that the host knows, and None for the others."""
        for counter, length in lengths.items():
            if counter.type in (I32, I64) and (isinstance(length, Const) or length in self.outer):
                self.forms[counter] = Linear({counter: 1})
            else:
                lengths[counter] = None
        return lengths

    def apply(self, result: Var, op: ir.Apply) -> None:
        if not all(arg.scalar.is_signed for arg in op.args[-2:]):
            return
        first, second = self.form(op.args[-2:][0]), self.form(op.args[-1])
        if first is None or second is None:
            return
        if op.prim in (prims.ADD, prims.SUB):
            form = first + second if op.prim is prims.ADD else first - second
        elif op.prim is prims.MUL and not (first.terms and second.terms):
            form = first * second.constant if first.terms else second * first.constant
        elif op.prim is prims.CONVERT:
            form = first
        elif op.prim in (prims.MOD, prims.REM) and self.is_fixed(second):
            terms = {var: k for var, k in first.terms.items() if var is not op.args[1]}
            form = Linear(terms, first.constant)
            self.inexact.add(result)
        elif op.prim in (prims.MIN, prims.MAX, prims.SELECT) and (
            self.is_fixed(first) or self.is_fixed(second)
        ):
            form = second if self.is_fixed(first) else first
            self.inexact.add(result)
        else:
            return
        self.forms[result] = form
        if not self.inexact.isdisjoint(op.args):
            self.inexact.add(result)

    def read(self, result: Var, op: ir.Index, loops: dict[Var, Atom | None]) -> None:
        positions = [ir.position(s) for s in op.subscripts if not isinstance(s, ir.Slice)]
        forms = tuple(form for form in map(self.form, positions) if form is not None)
        moving = [k for form in forms for var, k in form.terms.items() if var not in self.outer]
        if len(forms) < len(positions) or not 0 < max(map(abs, moving), default=0) <= LARGEST_STEP:
            return
        steps = tuple(tuple(form.terms.get(axis, 0) for axis in self.axes) for form in forms)
        start = tuple(
            Linear({var: k for var, k in form.terms.items() if var in self.outer}, form.constant)
            for form in forms
        )
        for footprint in self.found:
            if (footprint.array, footprint.steps) == (op.array, steps):
                gaps = [own - other for own, other in zip(start, footprint.start)]
                if not any(gap.terms or abs(gap.constant) > LARGEST_STEP for gap in gaps):
                    break
        else:
            footprint = Footprint(op.array, steps, start, _order(op.array, self.held))
            self.found.append(footprint)
        footprint.reads.append(Read(result, forms, loops, self.inexact.isdisjoint(positions)))
