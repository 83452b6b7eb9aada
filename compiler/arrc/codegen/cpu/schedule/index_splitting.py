"""Index-set splitting: cuts a row into intervals in which tests on the index are constant.

    for j < m:                                  for j in 0..1:  y = xs[0] + xs[1]
      y = xs[max (j - 1) 0] + xs[j + 1]   ->    for j in 1..m:  y = xs[j - 1] + xs[j + 1]

Within an interval, `j == 0` is uniform, `xs[j + 1]` needs no check, and `max (j - 1) 0` and
`(j + 1) % m` are affine. So the interior of a stencil runs as vectors, without tests. The
intervals are found at run time, one after the other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from arrc.codegen.cpu.schedule.uniformity import Kind, Uniformity, is_long_period, start_of
from arrc.codegen.cpu.simd.lanes import LaneValue, Ramp
from arrc.codegen.emitter import Emitter
from arrc.codegen.llvm import BIT, WORD, Value
from arrc.ir import nodes as ir
from arrc.ir import prims
from arrc.ir.analysis.effects import can_refuse, is_total
from arrc.ir.traverse import bodies_of, free_vars, walk
from arrc.ir.types import Atom, Const, Scalar, Var

_ORDERS = (prims.LT, prims.LE)
_EQUALITIES = (prims.EQ, prims.NE)
_QUOTIENTS = (prims.DIV, prims.QUOT)
_REMAINDERS = (prims.MOD, prims.REM)


@dataclass(frozen=True, slots=True)
class Facts:
    """What holds for one gang of points in an interval."""

    values: dict[Var, LaneValue] = field(default_factory=dict)
    within_bounds: set[ir.Statement] = field(default_factory=set)

    def determine(self, statement: ir.Statement) -> bool:
        """Whether they give all that a statement would, but for a primitive's refusal."""
        known = statement.results and all(result in self.values for result in statement.results)
        return bool(known) and (isinstance(statement.op, ir.Apply) or is_total(statement.op))


class Affine(NamedTuple):
    """A value at the interval's first point, and what is added at each further one: -1, 0 or 1."""

    first: Value
    step: int


class Interval:
    """The interval from `start`, whose outer indices are bound.

    The values that it finds are right at `start`. If it `holds`, they are right for `further` more
    points, and no check that it has looked at fails at any of them. Unless it `is_conditional`,
    it holds for the whole row.
    """

    def __init__(self, emitter: Emitter, body: ir.Body, start: Value) -> None:
        self.emitter, self.code, self.start = emitter, emitter.code, start
        self.holds, self.further = self.code.constant(BIT, 1), self.code.word(-1)
        self._outer = {*free_vars(body), *body.params[:-1]}
        self._lines: dict[Var, Affine] = {body.params[-1]: Affine(start, 1)}
        self._subscripts = _feeding_subscripts(body)
        self._found: list[Var] = []
        self.is_conditional = False
        self._within_bounds: set[ir.Statement] = set()
        self._body(body, self.holds)

    def facts(self, position: Value, is_gang: bool) -> Facts:
        """For a gang from `position` on, or for that one point, which keeps its checks."""
        code, values = self.code, dict[Var, LaneValue]()
        for var in self._found:
            value, step = self._lines[var]
            if step:
                value += code.resize(position - self.start, value.type) * step
            values[var] = Ramp(value, value.coerce(step)) if step and is_gang else value
        return Facts(values, self._within_bounds if is_gang else set())

    def _line(self, atom: Atom) -> Affine | None:
        if isinstance(atom, Const) or (atom in self._outer and isinstance(atom.type, Scalar)):
            return Affine(self.emitter.value(atom), 0)
        return self._lines.get(atom)

    def _body(self, body: ir.Body, reached: Value) -> None:
        for statement in body.statements:
            results = statement.results
            match statement.op:
                case ir.Same(value) if line := self._line(value):
                    self._lines[results[0]] = line
                case ir.Apply() as op if not op.type.is_float:
                    lines = [line for line in map(self._line, op.args) if line]
                    if len(lines) == len(op.args):
                        self._apply(results[0], op, lines, reached)
                case ir.Index(array, subscripts) | ir.Update(array, subscripts):
                    self._index(statement, array, subscripts, reached)
                case ir.If() as op:
                    self._branch(results, op, reached)
                case ir.Loop(body=body) | ir.Parallel(body=body):
                    self._body(body, reached)

    def _branch(self, results: Sequence[Var], op: ir.If, reached: Value) -> None:
        condition = self._line(op.condition)
        self._body(op.then, reached & condition.first if condition else reached)
        self._body(op.otherwise, reached & ~condition.first if condition else reached)
        for result, *sides in zip(results, op.then.results, op.otherwise.results):
            left, right = map(self._line, sides)
            if condition and left and right and left.step == right.step:
                first = self.code.select(condition.first, left.first, right.first)
                self._lines[result] = Affine(first, left.step)
                self._found.append(result)

    def _apply(self, result: Var, op: ir.Apply, lines: list[Affine], reached: Value) -> None:
        t, scalars = op.prim.overload([arg.scalar for arg in op.args]), self.emitter.scalars
        step = _plain_step(op, [line.step for line in lines])
        if step is None:
            step = self._guessed_step(result, op, t, lines, reached)
            if step is None:
                return
        if can_refuse(op):
            self._require(~scalars.refused(op.prim, t, lines[1].first), reached)
        self._found.append(result)
        self._lines[result] = line = Affine(
            scalars.apply(op.prim, t, op.type, [x.first for x in lines]), step
        )
        if op.prim in _QUOTIENTS + _REMAINDERS and (moving := lines[0]).step:
            period = lines[1].first
            phase = line.first if op.prim in _REMAINDERS else moving.first - line.first * period
            self._stop_at(
                Affine(phase, moving.step), period if moving.step > 0 else period.coerce(0)
            )

    def _guessed_step(
        self, result: Var, op: ir.Apply, t: Scalar, lines: list[Affine], reached: Value
    ) -> int | None:
        """The result's step, if the interval can be shortened so that it has one."""
        if op.prim is prims.CONVERT and op.type.is_integer and lines[0].step:
            self._stop_at(lines[0], lines[0].first.coerce(t.lowest))
            return lines[0].step
        if len(lines) != 2 or bool(lines[0].step) == bool(lines[1].step):
            return None
        on_left = bool(lines[0].step)
        moving, (fixed, _) = lines if on_left else lines[::-1]
        if op.prim in _EQUALITIES:
            self._stop_at(moving, fixed)
            self._stop_at(moving, fixed + 1)
            return 0
        if op.prim in _ORDERS:
            self._stop_at(moving, fixed if on_left == (op.prim is prims.LT) else fixed + 1)
            self._stop_at(moving, fixed.coerce(t.lowest))
            return 0
        if result not in self._subscripts:
            return None
        less = self.emitter.scalars.less
        if op.prim in (prims.MIN, prims.MAX):
            is_min = op.prim is prims.MIN
            pair = (fixed, moving.first) if is_min else (moving.first, fixed)
            self._require(~less(t, *pair), reached)
            self._stop_at(moving, fixed + int(is_min))
            self._stop_at(moving, fixed.coerce(t.lowest))
            return moving.step
        if op.prim in _QUOTIENTS + _REMAINDERS and on_left and is_long_period(op.args[1]):
            self._require((fixed > 0) & (moving.first >= 0), reached)
            self._stop_at(moving, fixed.coerce(1 << t.bits - 1))
            return moving.step if op.prim in _REMAINDERS else 0
        return None

    def _index(
        self,
        statement: ir.Statement,
        array: Var,
        subscripts: Sequence[ir.Subscript],
        reached: Value,
    ) -> None:
        checked = [pair for pair in zip(subscripts, array.shape) if isinstance(pair[0], ir.Checked)]
        lines = [(self._line(start_of(subscript)), self._line(size)) for subscript, size in checked]
        known = [(at, size.first) for at, size in lines if at and size and not size.step]
        if not known or len(known) < len(checked):
            return
        for position, size in known:
            self._require(position.first.below(size), reached)
            if position.step:
                self._stop_at(position, size if position.step > 0 else size.coerce(0))
        self._within_bounds.add(statement)

    def _require(self, condition: Value, reached: Value) -> None:
        self.is_conditional = True
        self.holds &= condition if reached.known else condition | ~reached

    def _stop_at(self, line: Affine, boundary: Value) -> None:
        """Ends the interval before `line` steps between `boundary - 1` and `boundary`."""
        self.is_conditional = True
        distance = boundary - line.first - 1 if line.step > 0 else line.first - boundary
        distance = self.code.resize(distance, WORD)
        self.further = self.code.select(distance.below(self.further), distance, self.further)


def tests_its_index(body: ir.Body, uniformity: Uniformity) -> bool:
    """Whether a body tests, clamps or wraps its index."""
    kinds = (*_ORDERS, *_EQUALITIES, *_QUOTIENTS, *_REMAINDERS, prims.MIN, prims.MAX)
    tests = (s.op for s in walk(body) if isinstance(s.op, ir.Apply) and s.op.prim in kinds)
    return any(Kind.CONSECUTIVE in map(uniformity.kind, test.args) for test in tests)


def _plain_step(op: ir.Apply, steps: list[int]) -> int | None:
    """The result's step, if it has one in any interval."""
    match op.prim, steps:
        case _ if not any(steps):
            return None if op.prim.library else 0
        case prims.ADD, [a, b] if abs(a + b) <= 1:
            return a + b
        case prims.SUB, [a, b] if abs(a - b) <= 1:
            return a - b
        case prims.NEG, [a]:
            return -a
        case prims.SELECT, [0, a, b] if a == b:
            return a
        case prims.CONVERT, [a] if op.type.is_integer and op.type.bits <= op.args[0].scalar.bits:
            return a
    return None


def _feeding_subscripts(body: ir.Body, found: set[Atom] | None = None) -> set[Atom]:
    """The variables that subscripts are computed from."""
    found = set() if found is None else found
    for statement in reversed(body.statements):
        op, wanted = statement.op, not found.isdisjoint(statement.results)
        if isinstance(op, (ir.Index, ir.Update)):
            found.update(map(start_of, op.subscripts))
        elif wanted and isinstance(op, (ir.Apply, ir.Same)):
            found.update(free_vars(statement))
        for inner in bodies_of(op):
            found.update(inner.results if wanted else ())
            _feeding_subscripts(inner, found)
    return found
