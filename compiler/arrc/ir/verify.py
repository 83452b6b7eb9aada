"""Checks that IR is well formed: scopes, unique binders, arities and types up to sizes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import assert_never

from arrc.ir import nodes as ir
from arrc.ir.builder import result_types
from arrc.ir.printer import Printer, show
from arrc.ir.traverse import bodies_of, parts
from arrc.ir.types import BOOL, I64, Array, Atom, Scalar, Type, Var


class MalformedIR(AssertionError):
    """A pass has a bug."""


def verify(function: ir.Function) -> None:
    """Its callees are checked when they go through the passes themselves."""
    checker = _Checker(function)
    checker.bind(function.sizes)
    checker.body(function.body)


def _outline(type: Type) -> object:
    return (type.element, type.rank) if isinstance(type, Array) else type


def _outlines(atoms: Iterable[Atom]) -> list[object]:
    return [_outline(atom.type) for atom in atoms]


def _shaped(element: Scalar, rank: int) -> object:
    return (element, rank) if rank else element


class _Checker:
    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.ever_bound: set[Var] = set()
        self.scope: set[Var] = set()
        self.current: ir.Statement | None = None

    def require(self, holds: bool, complaint: str) -> None:
        if not holds:
            printer = Printer()
            listing = "\n".join(printer.function(self.function))
            place = next(printer.statement(self.current)) if self.current else show(self.function)
            raise MalformedIR(f"{complaint}, at\n  {place}\nin\n{listing}")

    def agree(self, found: Sequence[object], expected: Sequence[object], what: str) -> None:
        if found != expected:
            self.require(False, f"{what}: found {found}, expected {expected}")

    def use(self, atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            if isinstance(atom, Var) and atom not in self.scope:
                self.require(False, f"a variable is out of scope ({atom.name or 'unnamed'})")

    def bind(self, binders: Sequence[Var]) -> None:
        for binder in binders:
            self.require(binder not in self.ever_bound, "a variable is bound twice")
            self.ever_bound.add(binder)
        self.scope.update(binders)
        for binder in binders:
            self.use(binder.shape)
            self.require(all(dim.type is I64 for dim in binder.shape), "a size is not an i64")

    def body(self, body: ir.Body) -> None:
        self.bind(body.params)
        for statement in body.statements:
            self.current = statement
            self.use(part for part in parts(statement.op) if isinstance(part, Var))
            for inner in bodies_of(statement.op):
                self.body(inner)
                self.current = statement
            self.types(statement)
            self.bind(statement.results)
        self.use(body.results)
        self.scope.difference_update(body.params, *(s.results for s in body.statements))

    def types(self, statement: ir.Statement) -> None:
        op, results = statement.op, _outlines(statement.results)
        match op:
            case ir.If():
                self.agree(_outlines([op.condition]), [BOOL], "condition")
                self.agree(_outlines(op.then.results), results, "first branch")
                self.agree(_outlines(op.otherwise.results), results, "second branch")
            case ir.Loop():
                self.require((op.count is None) != (op.condition is None), "a loop needs one end")
                self.require(op.counter.type is (op.count.type if op.count else I64), "counter")
                self.require(op.condition is None or results[op.condition] is BOOL, "condition")
                for values in (op.initial, op.state, op.body.results):
                    self.agree(_outlines(values), results, "loop state")
            case ir.Parallel():
                self.parallel(op, statement.results)
            case ir.Apply(prim, args):
                self.require(len(args) == len(prim.params), "wrong number of operands")
                t = prim.overload([arg.scalar for arg in args])
                self.require(t in prim.domain, f"{prim.name} does not apply to {t}")
                self.agree(_outlines(args), [param or t for param in prim.params], "operands")
            case ir.Call(function, args):
                self.agree(_outlines(args), _outlines(function.body.params), "arguments")
                self.require(not function.sizes, "a callee takes its sizes as parameters")
            case ir.Assert(condition):
                self.agree(_outlines([condition]), [BOOL], "condition")
            case ir.Index(array, subscripts) | ir.Update(array, subscripts):
                self.require(array.is_array and len(subscripts) <= len(array.shape), "subscripts")
                positions = [ir.position(s) for s in subscripts if not isinstance(s, ir.Slice)]
                self.require(all(p.type is I64 for p in positions), "a position is not an i64")
                if isinstance(op, ir.Update):
                    part = _shaped(array.scalar, len(ir.indexed_shape(array, subscripts)))
                    self.agree(_outlines([op.value]), [part], "written value")
            case ir.Derivative(body, point, seeds, reverse):
                inputs, outputs = _outlines(body.params), _outlines(body.results)
                self.agree(_outlines(point), inputs, "point")
                self.agree(_outlines(seeds), outputs[: len(seeds)] if reverse else inputs, "seeds")
                self.agree(results, outputs + (inputs if reverse else outputs), "results")
            case ir.CustomAdjoint(values, given, rule, forward):
                self.agree(_outlines(rule.params), _outlines(values), "a rule's parameters")
                self.agree(_outlines(rule.results), _outlines(given), "a rule's results")
                if forward:
                    self.agree(_outlines(forward.params), _outlines(given), "a rule's parameters")
                    self.agree(_outlines(forward.results), _outlines(values), "a rule's results")
            case ir.Concat(items) | ir.Literal(items):
                self.agree(_outlines(items), _outlines(items[:1]) * len(items), "items")
            case ir.Same() | ir.Trace() | ir.Transpose() | ir.Reshape() | ir.Iota() | ir.Copy():
                pass
            case ir.Replicate() | ir.Constant() | ir.Blank() | ir.Alloc() | ir.Place():
                pass
            case _:
                assert_never(op)
        if not isinstance(op, (ir.If, ir.Loop, ir.Parallel, ir.Derivative)):
            self.agree(results, [_outline(type) for type in result_types(op)], "results")

    def parallel(self, op: ir.Parallel, results: tuple[Var, ...]) -> None:
        axes = len(op.space)
        self.agree(_outlines((*op.space, *op.body.params)), [I64] * 2 * axes, "space")
        if op.tile:
            self.agree(_outlines(op.tile.body.params), [I64] * 2 * axes, "a tile's box")
        self.require(sum(o.takes for o in op.outputs) == len(op.body.results), "body's arity")
        self.require(sum(o.gives for o in op.outputs) == len(results), "statement's arity")
        for channel in op.channels(results):
            takes, gives = self.channel(channel, axes)
            self.agree(_outlines(channel.values), takes, "values of an output")
            found = _outlines(channel.results)
            if isinstance(channel.output, ir.Reduce):
                found = [_shaped(result.scalar, len(result.shape)) for result in channel.results]
            self.agree(found, gives, "results of an output")

    def channel(self, channel: ir.Channel, axes: int) -> tuple[list[object], list[object]]:
        """What the output should take and give."""
        output, values = channel.output, channel.values
        if isinstance(output, (ir.Reduce, ir.Scan, ir.Hist)):
            operands = _outlines(output.neutral)
            self.agree(_outlines(output.operator.params), operands * 2, "operator's parameters")
            self.agree(_outlines(output.operator.results), operands, "operator's results")
        match output:
            case ir.Map():
                return _outlines(values), [(values[0].scalar, axes + len(values[0].shape))]
            case ir.Reduce():
                return operands, [_shaped(v.scalar, axes - 1 + len(v.shape)) for v in values]
            case ir.Scan():
                return operands, [(v.scalar, axes + len(v.shape)) for v in values]
            case ir.Filter():
                self.require(axes == 1, "a filter has one axis")
                kept = [value.scalar for value in values[1:]]
                return [BOOL, *kept], [I64, *((element, 1) for element in kept)]
            case ir.InPlace():
                return _outlines(values), _outlines(output.into)
            case ir.Scatter() | ir.Hist():
                cells = [_shaped(a.scalar, len(a.shape) - output.rank) for a in output.into]
                writes = output.writes if isinstance(output, ir.Scatter) else 1
                return [*[I64] * output.rank, *cells] * writes, _outlines(output.into)
            case _:
                assert_never(output)
