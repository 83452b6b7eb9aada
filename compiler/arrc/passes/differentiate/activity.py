"""Activity analysis: which variables need a derivative, and which adjoints may be masked.

A variable is *active* if it depends on an input in a differentiable way, and a result on it. Sizes,
positions, conditions and rounded numbers pass nothing on.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from arrc.diagnostics import CompileError
from arrc.ir import nodes as ir
from arrc.ir.derivatives import row_of
from arrc.ir.prims import BITCAST, CONVERT, SELECT
from arrc.ir.traverse import bodies_of, free_vars, walk
from arrc.ir.types import BOOL, Atom, Var

# A variable, and some that it is computed from.
Edges = Iterator[tuple[Var, Iterable[Atom]]]


def active_variables(body: ir.Body, inputs: Sequence[Var], count: int, reverse: bool) -> set[Atom]:
    """Those between the inputs and the first `count` results.

    If one of these is a float, a float that is made an integer has no derivative from there on.
    Otherwise the derivative is converted along with it, as in Futhark.
    """
    formal = not any(result.scalar.is_float for result in body.results[:count])
    sources: dict[Atom, list[Atom]] = {}
    users: dict[Atom, list[Atom]] = {}
    for statement in walk(body):
        for var, operands in _edges(statement, formal, reverse):
            for operand in operands:
                if isinstance(operand, Var) and BOOL not in (operand.scalar, var.scalar):
                    sources.setdefault(var, []).append(operand)
                    users.setdefault(operand, []).append(var)
    useful = _reached(body.results[:count], sources)
    if not formal:
        _refuse_bits(body, inputs, useful, users)
    return {var for var in _reached(inputs, users) & useful if var.scalar is not BOOL}


def _reached(start: Iterable[Atom], edges: dict[Atom, list[Atom]]) -> set[Atom]:
    found = set(pending := list(start))
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def _refuse_bits(
    body: ir.Body, inputs: Sequence[Var], useful: set[Atom], users: dict[Atom, list[Atom]]
) -> None:
    """A float that is taken apart and put together again would silently lose its derivative."""
    applied = [(s, s.op) for s in walk(body) if isinstance(s.op, ir.Apply)]
    if not (casts := [(s, op) for s, op in applied if op.prim is BITCAST]):
        return
    varied, edges = _reached(inputs, users), {var: list(later) for var, later in users.items()}
    for statement, op in applied:
        for arg in op.args:
            if op.type.is_integer and arg.scalar.is_integer:
                edges.setdefault(arg, []).extend(statement.results)
    bits = _reached((s.results[0] for s, op in casts if op.args[0] in varied), edges)
    for statement, op in casts:
        if op.type.is_float and op.args[0] in bits and statement.results[0] in useful:
            hint = "Compute the number by arithmetic, or give it a derivative with `with_vjp`."
            raise CompileError("a float made from bits has no derivative", statement.span, hint)


def _edges(statement: ir.Statement, formal: bool, reverse: bool) -> Edges:
    results = statement.results
    match op := statement.op:
        case ir.Apply(prim, args, type) if prim in (CONVERT, BITCAST):
            rounds = args[0].scalar.is_float and not type.is_float
            yield results[0], args if formal or not rounds else ()
        case ir.Apply(_, args):
            yield results[0], [arg for arg in args if arg.type is op.type] if row_of(op) else ()
        case ir.Same(source) | ir.Index(source) | ir.Transpose(source) | ir.Reshape(source):
            yield results[0], [source]
        case ir.Copy(source) | ir.Iota(source) | ir.Replicate(_, source):
            yield results[0], [source]
        case ir.Concat(items) | ir.Literal(items):
            yield results[0], items
        case ir.Update(array, _, value):
            yield results[0], [array, value]
        case ir.Call(_, args):
            yield from ((result, args) for result in results)
        case ir.CustomAdjoint(values, inputs, _, forward):
            yield from ((r, inputs if reverse or forward else [v]) for r, v in zip(results, values))
        case ir.If(_, then, otherwise):
            yield from zip(results, zip(then.results, otherwise.results))
        case ir.Loop():
            yield from zip(op.state, zip(op.initial, op.body.results))
            yield from zip(results, zip(op.state))
        case ir.Parallel():
            yield from zip(op.body.params, zip(op.space))
            for channel in op.channels(results):
                yield from _channel_edges(channel)
        case ir.Assert() | ir.Trace() | ir.Constant() | ir.Blank():
            pass
        case ir.Alloc() | ir.Place() | ir.Derivative():
            raise AssertionError(f"{op} cannot be in a body that is differentiated")
        case _:
            assert_never(op)


def _channel_edges(channel: ir.Channel) -> Edges:
    output, values, results = channel.output, channel.values, channel.results
    match output:
        case ir.Map():
            yield results[0], values
        case ir.Filter():
            yield from zip(results[1:], zip(values[1:]))
        case ir.Scatter(into, rank):
            yield results[0], [*into, *values[rank :: rank + 1]]
        case ir.InPlace(into):
            yield results[0], values
            yield into[0], values  # All of an accumulator's updates are active, or none.
        case ir.Reduce() | ir.Scan() | ir.Hist():
            width, operator = len(results), output.operator
            for k, result in enumerate(results):
                operands = values[k - width], output.neutral[k], operator.results[k]
                yield result, [*operands, *output.into[k : k + 1]]
                yield from ((param, [result]) for param in operator.params[k::width])
        case _:
            assert_never(output)


def masked_variables(body: ir.Body, count: int) -> set[Atom]:
    """Those that reach the first `count` results only through a choice, or a loop that may not run.

    Where they are not chosen their adjoint is zero, and they may well be NaN. The operands of a
    reduction do not count, which keeps tests out of the inner loop of a dot product.
    """
    strict: set[Atom] = set(body.results[:count])
    _mark_strict(body, strict)
    return {result for s in walk(body) for result in s.results if result not in strict}


def _mark_strict(body: ir.Body, strict: set[Atom]) -> None:
    for statement in reversed(body.statements):
        op, results = statement.op, statement.results
        if not isinstance(op, (ir.If, ir.Loop, ir.Parallel)):
            is_choice = isinstance(op, ir.Apply) and op.prim is SELECT
            if not (is_choice or strict.isdisjoint(results)):
                strict.update(free_vars(statement))
            continue
        inner: set[Atom] = set()
        if isinstance(op, ir.Parallel):
            for c in op.channels(results):
                if isinstance(c.output, ir.Reduce) or not strict.isdisjoint(c.results):
                    inner.update(c.values)
        elif not strict.isdisjoint(results):
            inner.update(value for each in bodies_of(op) for value in each.results)
            strict.update(op.initial if isinstance(op, ir.Loop) else ())
        for each in bodies_of(op):
            _mark_strict(each, inner)
        outer = free_vars(statement)
        strict.update(v for v in inner if v not in outer or (v.is_array and type(op) is not ir.If))
