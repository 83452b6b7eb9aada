"""Foreign calls: large sorts, transforms and factorisations in the CPU's host code go to NumPy.

    ys = call sort (n, xs)                 ys = call numpy.sort (n, xs)
    loop                          ->       loop
      zs = call sort (m, ws)                 zs = if 256 <= m then call numpy.sort (m, ws)
                                                  else <the body of sort>

Outside a loop the overhead of a call into Python is paid once, so the body is not even compiled.
Kernels cannot call Python, and a GPU's arrays are not NumPy's; both run the body. A map of
transforms becomes one call (`batches`), and a map of other calls a loop, if its rows are long.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir.builder import FoldingBuilder
from arrc.ir.calls import inline_call, inline_calls
from arrc.ir.prims import LE
from arrc.ir.traverse import Substitution, callees, free_vars, map_bodies, renamed, walk
from arrc.ir.types import FALSE, I64, TRUE, Atom, Const
from arrc.passes.differentiate import differentiate
from arrc.passes.expand import with_body, with_statements
from arrc.passes.foreign.batches import batched
from arrc.passes.foreign.stubs import stub
from arrc.passes.kernels.sequential import to_loop
from arrc.passes.kernels.versions import emit_choice
from arrc.passes.remarks import remark
from arrc.stack import with_room

# With this many elements, our own code takes about as long as a call into Python.
WORTH_A_CALL = Const(I64, 256)
# From this many elements on, NumPy on one core beats our own code on several.
LONG_ROW = Const(I64, 1 << 14)


def foreign_calls(function: ir.Function) -> ir.Function:
    if not _reaches_routine(function):
        return function
    # What has been inlined is as it was staged, with its derivatives still to be taken.
    function = differentiate(with_body(function, _with_routines_exposed(function.body)))
    return differentiate(with_body(function, _host(function.body, function.summary.recursive)))


def _reaches_routine(function: ir.Function) -> bool:
    if _reaches_routine not in function.cache:
        if function.summary.recursive:
            found = any(each.foreign for each in callees(function))
        else:  # Only its own calls, so that a cell does not go through all those before it.
            called = [s.op.function for s in walk(function.body) if isinstance(s.op, ir.Call)]
            found = with_room(lambda: any(f.foreign or _reaches_routine(f) for f in called))
        function.cache[_reaches_routine] = found
    return bool(function.cache[_reaches_routine])


def _inlined(body: ir.Body) -> ir.Body:
    return inline_calls(body, lambda c: bool(c.function.foreign) or _reaches_routine(c.function))


def _wraps_routine(call: ir.Call) -> bool:
    return not call.function.foreign and _reaches_routine(call.function)


def _with_routines_exposed(body: ir.Body) -> ir.Body:
    """Inlines what stands between a parallel operation and a routine."""

    def exposed(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement.op, ir.Parallel):
            return map_bodies(statement, lambda inner: inline_calls(inner, _wraps_routine))
        return map_bodies(statement, _with_routines_exposed)

    return with_statements(body, map(exposed, body.statements))


def _host(body: ir.Body, repeats: bool) -> ir.Body:
    if repeats:  # A callee would not know that it is in a loop.
        body = inline_calls(body, _wraps_routine)
    builder = FoldingBuilder()
    for statement in body.statements:
        op, builder.span = statement.op, statement.span
        if isinstance(op, ir.Call) and op.function.foreign:
            _choose(builder, statement, op, repeats)
        elif isinstance(op, ir.Parallel):
            _choose_for_map(builder, statement, op)
        else:
            inner = repeats or isinstance(op, ir.Loop)
            builder.statements.append(map_bodies(statement, lambda b: _host(b, inner)))  # noqa: B023
    return with_statements(body, builder.statements)


def _choose(builder: FoldingBuilder, statement: ir.Statement, call: ir.Call, repeats: bool) -> None:
    is_large = builder.apply(LE, WORTH_A_CALL, builder.product(_operand(call).shape))
    if is_large == FALSE:
        inline_call(builder, statement.results, _inlined(call.function.body), call.args)
        return
    remark("foreign call", statement.span)
    vendor = ir.Call(stub(call.function), call.args)
    if is_large == TRUE or not repeats:
        builder.add(statement.results, vendor)
        return
    theirs, ours = (Substitution(renaming=True).binders(statement.results) for _ in range(2))
    with builder.nested() as statements:
        inline_call(builder, ours, _inlined(call.function.body), call.args)
    then = ir.Body((), (ir.Statement(theirs, vendor, statement.span),), theirs)
    builder.add(statement.results, ir.If(is_large, then, ir.Body((), tuple(statements), ours)))


def _operand(call: ir.Call) -> Atom:
    return next(arg for arg in call.args if arg.is_array)


def _choose_for_map(builder: FoldingBuilder, statement: ir.Statement, op: ir.Parallel) -> None:
    if split := batched(statement):
        remark("one foreign call for all rows", statement.span)
        builder.statements += [map_bodies(each, _inlined) for each in split]
        return
    own, outer = map_bodies(statement, _inlined), free_vars(statement)
    calls = (s.op for s in walk(op.body) if isinstance(s.op, ir.Call) and s.op.function.foreign)
    shapes = dict.fromkeys(_operand(call).shape for call in calls)
    known = [shape for shape in shapes if all(isinstance(n, Const) or n in outer for n in shape)]
    is_long = [builder.apply(LE, LONG_ROW, builder.product(shape)) for shape in known]
    if len(op.space) != 1 or set(is_long) <= {FALSE}:
        builder.statements.append(own)
        return
    remark("foreign calls for long rows, as a second version", statement.span)
    loop = FoldingBuilder(statement.span)
    to_loop(loop, statement, replace(op, body=_host(op.body, repeats=False)))
    second = renamed(ir.Body((), tuple(loop.statements), statement.results))
    emit_choice(builder, own, reduce(builder.either, is_long), second)
