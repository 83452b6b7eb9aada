"""Foreign calls: large sorts, transforms and factorisations in the CPU's host code go to NumPy.

    ys = call sort (n, xs)                 ys = call numpy.sort (n, xs)
    loop                          ->       loop
      zs = call sort (m, ws)                 zs = if 256 <= m then call numpy.sort (m, ws)
                                                  else <the body of sort>

Outside a loop the overhead of a call into Python is paid once, so the body is not even compiled.
Kernels cannot call Python, and a GPU's arrays are not NumPy's; both run the body.
"""

from __future__ import annotations

from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.builder import FoldingBuilder
from arrc.ir.calls import complete, inline_call, inline_calls
from arrc.ir.prims import LE
from arrc.ir.traverse import Substitution, callees, map_bodies, walk
from arrc.ir.types import FALSE, I64, TRUE, Const
from arrc.passes.differentiate import differentiate
from arrc.passes.expand import with_body, with_statements
from arrc.passes.remarks import remark
from arrc.stack import with_room

# With this many elements, our own code takes about as long as a call into Python.
WORTH_A_CALL = Const(I64, 256)


def foreign_calls(function: ir.Function) -> ir.Function:
    if not _reaches_routine(function):
        return function
    # What has been inlined is as it was staged, with its derivatives still to be taken.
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


def _host(body: ir.Body, repeats: bool) -> ir.Body:
    if repeats:  # A callee would not know that it is in a loop.
        body = inline_calls(body, lambda c: not c.function.foreign and _reaches_routine(c.function))
    builder = FoldingBuilder()
    for statement in body.statements:
        op, builder.span = statement.op, statement.span
        if isinstance(op, ir.Call) and op.function.foreign:
            _choose(builder, statement, op, repeats)
        elif isinstance(op, ir.Parallel):
            builder.statements.append(map_bodies(statement, _inlined))
        else:
            inner = repeats or isinstance(op, ir.Loop)
            builder.statements.append(map_bodies(statement, lambda b: _host(b, inner)))  # noqa: B023
    return with_statements(body, builder.statements)


def _choose(builder: FoldingBuilder, statement: ir.Statement, call: ir.Call, repeats: bool) -> None:
    largest = next(arg for arg in call.args if arg.is_array)
    is_large = builder.apply(LE, WORTH_A_CALL, builder.product(largest.shape))
    if is_large == FALSE:
        inline_call(builder, statement.results, _inlined(call.function.body), call.args)
        return
    remark("foreign call", statement.span)
    vendor = ir.Call(_stub(call.function), call.args)
    if is_large == TRUE or not repeats:
        builder.add(statement.results, vendor)
        return
    theirs, ours = (Substitution(renaming=True).binders(statement.results) for _ in range(2))
    with builder.nested() as statements:
        inline_call(builder, ours, _inlined(call.function.body), call.args)
    then = ir.Body((), (ir.Statement(theirs, vendor, statement.span),), theirs)
    builder.add(statement.results, ir.If(is_large, then, ir.Body((), tuple(statements), ours)))


def _stub(function: ir.Function) -> ir.Function:
    """A function of the same signature, whose blank results the routine fills."""
    assert function.foreign
    if _stub not in function.cache:
        builder, old = FoldingBuilder(function.span), function.body
        blanks = (ir.Blank(result.scalar, result.shape) for result in old.results)
        body = builder.body(old.params, lambda *_: [builder.emit(blank) for blank in blanks])
        routine = replace(function.foreign, is_stub=True)
        complete(
            [stub := ir.Function(f"numpy.{routine.name}", body, function.span, foreign=routine)]
        )
        function.cache[_stub] = stub
    found: ir.Function = function.cache[_stub]
    return found
