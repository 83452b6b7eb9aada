"""Uniformity analysis: how each value differs between the lanes of a gang.

    parallel (i < n)      i: consecutive
      k = i + 1           consecutive, so `xs[k]` is one vector load
      c = ys[0]           uniform, so it stays a scalar
      z = zs[xs[k]]       varying, so it is a gather

Also called divergence analysis. The terms are those of ISPC (Pharr and Mark, 2012).
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import assert_never

from arrc.codegen.cpu import tuning
from arrc.ir import nodes as ir
from arrc.ir import prims
from arrc.ir.traverse import free_vars, walk
from arrc.ir.types import Atom, Const, Scalar, Var


class Kind(IntEnum):
    """Of an array, it describes the addresses. Only `UNIFORM` is a promise; the rest is a guess."""

    UNIFORM = 0
    CONSECUTIVE = 1
    VARYING = 2


class Layouts:
    """Knows which axis of each array runs along memory."""

    def __init__(self) -> None:
        self._unusual: dict[Var, int | None] = {}

    def fastest(self, array: Var) -> int | None:
        return self._unusual.get(array, len(array.shape) - 1)

    def note(self, body: ir.Body) -> None:
        for statement in walk(body):
            self._note(statement)

    def _note(self, statement: ir.Statement) -> None:
        match statement.op:
            case ir.Transpose(array, order):
                axis = self.fastest(array)
                self._unusual[statement.results[0]] = order.index(axis) if axis in order else None
            case ir.Index(array, subscripts) if statement.results[0].shape:
                axes = [k for k, s in enumerate(subscripts) if isinstance(s, ir.Slice)]
                axes += range(len(subscripts), len(array.shape))
                axis = self.fastest(array)
                self._unusual[statement.results[0]] = axes.index(axis) if axis in axes else None
            case ir.Same(Var() as array) | ir.Update(array) | ir.Reshape(array):
                if array in self._unusual and len(array.shape) == len(statement.results[0].shape):
                    self._unusual[statement.results[0]] = self._unusual[array]


class Uniformity:
    """The kinds of a body's variables, given those of its parameters.

    It is `feasible` unless lanes would disagree on a size, or on which array a variable is.
    """

    def __init__(self, layouts: Layouts, body: ir.Body, params: Mapping[Var, Kind]) -> None:
        self.layouts, self.feasible = layouts, True
        self.kinds: dict[Var, Kind] = dict(params)
        self.accesses: dict[ir.Statement, Kind] = {}
        self.private: set[Var] = set()  # Whole arrays that the lanes have made.
        self.in_place: dict[Var, Atom] = {}  # What a branch or a loop can only update in place.
        self.used: set[Atom] = set()
        self._origins: dict[Var, Atom] = {}
        self._body(body)

    def kind(self, atom: Atom) -> Kind:
        return self.kinds.get(atom, Kind.UNIFORM) if isinstance(atom, Var) else Kind.UNIFORM

    def varies(self, *atoms: Atom) -> bool:
        return any(atom in self.kinds for atom in atoms)

    def origin(self, atom: Atom) -> Atom:
        """The first name of an array that has only been updated in place since."""
        return self._origins.get(atom, atom) if isinstance(atom, Var) else atom

    def diverges(self, op: ir.Loop) -> bool:
        return self.varies(op.state[op.condition or 0] if op.count is None else op.count)

    def _widen(self, var: Var, kind: Kind) -> bool:
        grows = kind > self.kind(var)
        if grows:
            self.kinds[var] = kind
        return grows

    def _require_uniform(self, sizes: Iterable[Atom]) -> None:
        self.feasible &= not self.varies(*sizes)

    def _alias(self, result: Var, source: Atom) -> None:
        self._widen(result, self.kind(source))
        if not isinstance(result.type, Scalar):
            self._origins[result] = self.origin(source)
            if source in self.private:
                self.private.add(result)

    def _body(self, body: ir.Body) -> None:
        for statement in body.statements:
            self.used.update(free_vars(statement))
            self._statement(statement)
            for result in statement.results:
                self._require_uniform(result.shape)
        self.used.update(body.results)

    def _statement(self, statement: ir.Statement) -> None:
        results = statement.results
        match statement.op:
            case ir.Apply() as op:
                self._widen(results[0], self._applied(op))
            case ir.Same(source):
                self._alias(results[0], source)
            case ir.Reshape(array, shape) if len(shape) == len(array.shape):
                self._alias(results[0], array)
            case ir.Index(array, subscripts):
                kind = self.accesses[statement] = self._addressed(array, subscripts)
                self._widen(results[0], Kind.VARYING if kind and not results[0].is_array else kind)
            case ir.Update(array, subscripts, value):
                kind = self.accesses[statement] = self._addressed(array, subscripts)
                self.feasible &= bool(kind) or not self.varies(value)
                self._alias(results[0], array)
            case ir.Transpose(array):
                self._widen(results[0], self.kind(array))
            case ir.Reshape(array) | ir.Place(array):
                self._widen(results[0], self.kind(array))
                if array in self.private:
                    self.private.add(results[0])
            case ir.Alloc(extents):
                self._require_uniform(size for extent in extents for size in extent.shape)
                self._widen(results[0], Kind.CONSECUTIVE)
                self.private.add(results[0])
            case ir.Call(args=args) if any(atom.is_array for atom in (*args, *results)):
                self.feasible = False
            case ir.Call(args=args) if self.varies(*args):
                self.kinds.update(dict.fromkeys(results, Kind.VARYING))
            case ir.If() as op:
                self._branch(results, op)
            case ir.Loop() as op:
                self._loop(results, op)
            case ir.Parallel() as op:
                self._parallel(results, op)
            case ir.Call() | ir.Assert() | ir.Trace() | ir.Constant():
                pass
            case ir.Iota() | ir.Replicate() | ir.Concat() | ir.Copy() | ir.Literal() | ir.Blank():
                raise AssertionError("`allocate` should have lowered this")
            case ir.Derivative() | ir.CustomAdjoint():
                raise AssertionError("`differentiate` should have removed this")
            case unknown:
                assert_never(unknown)

    def _applied(self, op: ir.Apply) -> Kind:
        kinds = [self.kind(arg) for arg in op.args]
        if not any(kinds):
            return Kind.UNIFORM
        if not op.type.is_integer:
            return Kind.VARYING
        match op.prim:
            case prims.ADD | prims.SUB | prims.MIN | prims.MAX | prims.NEG | prims.CONVERT:
                keeps = sum(kinds) == Kind.CONSECUTIVE
            case prims.SELECT:
                keeps = max(kinds[1:]) == Kind.CONSECUTIVE
            case prims.MOD | prims.REM:
                keeps = kinds == [Kind.CONSECUTIVE, Kind.UNIFORM] and is_long_period(op.args[1])
            case _:
                keeps = False
        return Kind.CONSECUTIVE if keeps else Kind.VARYING

    def _addressed(self, array: Var, subscripts: Sequence[ir.Subscript]) -> Kind:
        total = int(self.kind(array))
        for axis, subscript in enumerate(subscripts):
            if isinstance(subscript, ir.Slice):
                self._require_uniform([subscript.step])
            if kind := self.kind(start_of(subscript)):
                total += kind if axis == self.layouts.fastest(array) else Kind.VARYING
        return Kind(min(total, Kind.VARYING))

    def _branch(self, results: Sequence[Var], op: ir.If) -> None:
        self._body(op.then)
        self._body(op.otherwise)
        diverges = self.varies(op.condition)
        for result, left, right in zip(results, op.then.results, op.otherwise.results):
            if isinstance(result.type, Scalar):
                kind = max(self.kind(left), self.kind(right))
                self._widen(result, kind or (Kind.VARYING if diverges else kind))
            else:
                self._join(result, left, right, diverges)

    def _join(self, result: Var, left: Atom, right: Atom, diverges: bool) -> None:
        if self.origin(left) is self.origin(right):
            self._alias(result, left)
            self.in_place[result] = self.origin(left)
        elif left in self.private and right in self.private and not diverges:
            self._widen(result, Kind.CONSECUTIVE)
            self.private.add(result)
        else:
            self.feasible &= not (diverges or self.varies(left, right))

    def _loop(self, results: Sequence[Var], op: ir.Loop) -> None:
        for param, first in zip(op.state, op.initial):
            self._widen(param, self.kind(first))
            if first in self.private:
                self.private.add(param)
        self._fixed_point(op.body, op.state)
        diverges = self.diverges(op)
        for result, param, first, new in zip(results, op.state, op.initial, op.body.results):
            if isinstance(result.type, Scalar):
                self._widen(result, Kind.VARYING if diverges else self.kind(param))
            elif self.origin(new) is param:
                self._alias(result, first)
                self.in_place[param] = first
            else:
                self._join(result, param, new, diverges)

    def _fixed_point(self, body: ir.Body, carried: Sequence[Var]) -> None:
        """Visits a body whose results come back as the parameters `carried`."""
        grown = True
        while grown and self.feasible:
            self._body(body)
            pairs = zip(carried, body.results)
            grown = any([self._widen(param, self.kind(new)) for param, new in pairs])  # noqa: C419

    def _parallel(self, results: tuple[Var, ...], op: ir.Parallel) -> None:
        self._require_uniform(op.space)
        self._body(op.body)
        for channel in op.channels(results):
            output, values = channel.output, channel.values
            if isinstance(output, (ir.Filter, ir.Scatter, ir.Hist)):
                self.feasible = False
                return
            if isinstance(output, (ir.Reduce, ir.Scan)):
                values = totals = output.operator.params[: output.takes]
                for param, source in zip(output.operator.params, output.neutral + channel.values):
                    self._widen(param, self.kind(source))
                self._fixed_point(output.operator, totals)
            for k, (result, value) in enumerate(zip(channel.results, values)):
                if output.into:
                    self.feasible &= self.varies(output.into[k]) or isinstance(output, ir.InPlace)
                    self._alias(result, output.into[k])
                elif self.varies(value):
                    self._widen(result, Kind.VARYING)


def start_of(subscript: ir.Subscript) -> Atom:
    return subscript.start if isinstance(subscript, ir.Slice) else ir.position(subscript)


def is_long_period(divisor: Atom) -> bool:
    return not isinstance(divisor, Const) or divisor.value >= tuning.SHORTEST_PERIOD
