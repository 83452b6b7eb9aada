"""The IR as text. Names are numbered per printing, so the output is repeatable."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import assert_never

from arrc.ir import nodes as ir
from arrc.ir.prims import BITCAST, CONVERT
from arrc.ir.traverse import bodies_of, callees
from arrc.ir.types import BOOL, I64, ONE, Array, Atom, Const, Memory, Type, Var


def show(function: ir.Function) -> str:
    printer = Printer()
    return "\n\n".join("\n".join(printer.function(f)) for f in (*callees(function), function))


def _indent(lines: Iterable[str]) -> Iterator[str]:
    return ("  " + line for line in lines)


class Printer:
    """Gives each variable a distinct name, based on the user's."""

    def __init__(self) -> None:
        self.names: dict[Var | ir.Function, str] = {}
        self.uses: Counter[str] = Counter()

    def name(self, named: Var | ir.Function) -> str:
        if named not in self.names:
            number = self.uses[named.name]
            self.uses[named.name] += 1
            plain = named.name and not number
            self.names[named] = named.name if plain else f"{named.name}%{number}"
        return self.names[named]

    def atom(self, atom: Atom) -> str:
        if not isinstance(atom, Const):
            return self.name(atom)
        if atom.type in (BOOL, I64):
            return str(atom.value).lower()
        return f"{atom.type.dtype.type(atom.value)!s}{atom.type}"

    def atoms(self, atoms: Iterable[Atom]) -> str:
        return ", ".join(map(self.atom, atoms))

    def type(self, type: Type) -> str:
        if isinstance(type, Array):
            dims = "".join(f"[{self.atom(dim)}]" for dim in type.shape)
            return f"{dims or 'device '}{type.element}"
        return "memory" if isinstance(type, Memory) else str(type)

    def binders(self, binders: Iterable[Var]) -> str:
        return ", ".join(f"{self.name(var)}: {self.type(var.type)}" for var in binders)

    def function(self, function: ir.Function) -> Iterator[str]:
        head = f"def {self.name(function)} ({self.binders(function.body.params)})"
        yield f"{head} consumes {self.atoms(function.consumed)}" if function.consumed else head
        yield from self.body(function.body, "return")

    def body(self, body: ir.Body, word: str = "yield") -> Iterator[str]:
        for statement in body.statements:
            yield from _indent(self.statement(statement))
        yield f"  {word} {self.atoms(body.results)}".rstrip()

    def statement(self, statement: ir.Statement) -> Iterator[str]:
        op = statement.op
        binders = f"{self.binders(statement.results)} = " if statement.results else ""
        yield binders + self.head(op)
        if isinstance(op, ir.Parallel) and op.tile:
            yield f"  tile ({self.atoms(op.tile.body.params)})"
            yield from _indent(list(self.body(op.tile.body))[:-1])
            return
        if isinstance(op, ir.Parallel):
            yield from list(self.body(op.body))[:-1]
            for channel in op.channels(statement.results):
                yield from _indent(self.channel(channel))
            return
        for k, body in enumerate(bodies_of(op)):
            yield from ["else"] * (k > 0)
            yield from self.body(body)

    def channel(self, channel: ir.Channel) -> Iterator[str]:
        output = channel.output
        line = f"{output_name(output)} {self.atoms(channel.values)}"
        if output.into:
            line += f" into {self.atoms(output.into)}"
        if isinstance(output, (ir.Reduce, ir.Scan, ir.Hist)):
            operands = self.atoms(output.operator.params)
            yield f"{line} from {self.atoms(output.neutral)} by \\{operands}"
            yield from self.body(output.operator)
        else:
            yield line

    def subscripts(self, subscripts: Iterable[ir.Subscript]) -> str:
        def one(subscript: ir.Subscript) -> str:
            match subscript:
                case ir.Checked(position):
                    return f"{self.atom(position)}?"
                case ir.Slice(start, count, step):
                    stride = "" if step == ONE else f" by {self.atom(step)}"
                    return f"{self.atom(count)} from {self.atom(start)}{stride}"
                case _:
                    return self.atom(subscript)

        return f"[{', '.join(map(one, subscripts))}]"

    def head(self, op: ir.Op) -> str:
        """An operation without the bodies in it. A checked position is marked with `?`."""
        match op:
            case ir.Same(value):
                return self.atom(value)
            case ir.Apply(prim, (left, right)) if not prim.name[0].isalpha():
                return f"{self.atom(left)} {prim.name} {self.atom(right)}"
            case ir.Apply(prim, args, type):
                target = f" to {type}" if prim in (CONVERT, BITCAST) else ""
                return f"{prim.name} {self.atoms(args)}{target}"
            case ir.Call(function, args):
                return f"call {self.name(function)} ({self.atoms(args)})"
            case ir.Assert(condition, message):
                words = (json.dumps(p) if isinstance(p, str) else self.atom(p) for p in message)
                return f"assert {self.atom(condition)} else {' '.join(words)}"
            case ir.Trace(label, value):
                return f"trace {json.dumps(label)} {self.atom(value)}"
            case ir.Index(array, subscripts):
                return self.name(array) + self.subscripts(subscripts)
            case ir.Update(array, subscripts, value, combine):
                change = f"{combine.name if combine else ''}= {self.atom(value)}"
                return f"{self.name(array)} with {self.subscripts(subscripts)} {change}"
            case ir.Transpose(array, order):
                return f"transpose {self.name(array)} to {order}"
            case ir.Reshape(array):
                return f"reshape {self.name(array)}"
            case ir.Iota(count):
                return f"iota {self.atom(count)}"
            case ir.Replicate(count, value):
                return f"replicate {self.atoms((count, value))}"
            case ir.Concat(arrays):
                return f"concat {self.atoms(arrays)}"
            case ir.Copy(array):
                return f"copy {self.name(array)}"
            case ir.Literal(elements):
                return f"[{self.atoms(elements)}]"
            case ir.Constant(data):
                items = [str(item) for item in data.flat[:8]] + ["..."] * (data.size > 8)
                return f"constant [{', '.join(items)}]"
            case ir.Blank():
                return "blank"
            case ir.Alloc(extents):
                return "alloc " + " or ".join(self.type(Array(e.element, e.shape)) for e in extents)
            case ir.Place(memory):
                return f"place in {self.name(memory)}"
            case ir.If(condition):
                return f"if {self.atom(condition)}"
            case ir.Loop():
                return self._loop_head(op)
            case ir.Parallel(space, body):
                axes = (f"{self.name(i)} < {self.atom(n)}" for i, n in zip(body.params, space))
                kind = "sequential" if op.sequential else "simd" if op.simd else "parallel"
                return f"{kind} ({', '.join(axes)})"
            case ir.Derivative(body, point, seeds, reverse):
                at = f"({self.binders(body.params)}) at {self.atoms(point)}"
                return f"{'vjp' if reverse else 'jvp'} {at} of {self.atoms(seeds)}"
            case ir.CustomAdjoint(values, inputs, rule):
                adjoints = f"with_vjp to {self.atoms(inputs)} by \\{self.atoms(rule.params)}"
                return f"{self.atoms(values)} {adjoints}"
            case _:
                assert_never(op)

    def _loop_head(self, op: ir.Loop) -> str:
        state = ", ".join(f"{self.name(v)} = {self.atom(a)}" for v, a in zip(op.state, op.initial))
        if op.count is not None:
            return f"loop ({state}) for {self.name(op.counter)} < {self.atom(op.count)}"
        assert op.condition is not None
        return f"loop ({state}) while {self.name(op.state[op.condition])}"


def output_name(output: ir.Output) -> str:
    if isinstance(output, ir.Reduce) and output.commutative:
        return "reduce_comm"
    return "in_place" if isinstance(output, ir.InPlace) else type(output).__name__.lower()
