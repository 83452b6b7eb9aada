"""Explicit allocation: each new array is built in its destination, or else gets a buffer.

    ys = parallel (i < n) map ...      ->      b = alloc [n]f32
                                               ys0 = place b
                                               ys = parallel (i < n) map ... into ys0

From here on, order matters and nothing may be simplified: see "Memory" in `ir/nodes.py`.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.layout import strided_arrays
from arrc.ir.builder import Builder
from arrc.ir.calls import with_promised_results
from arrc.ir.traverse import Substitution
from arrc.ir.types import Var, as_var
from arrc.passes.expand import expand, expand_function, with_body
from arrc.passes.kernels.arrays import fill
from arrc.passes.memory.destinations import Destinations
from arrc.passes.memory.schedule import lift_allocations
from arrc.passes.memory.short_circuit import needs_dense, short_circuit
from arrc.passes.remarks import remark


def allocate(function: ir.Function) -> ir.Function:
    destinations = Destinations()
    function = expand_function(_densify(with_promised_results(function)), destinations)
    return lift_allocations(_place(short_circuit(function, destinations.joins)))


def _densify(function: ir.Function) -> ir.Function:
    """Copies the strided arrays that are returned, passed on, or reshaped to another rank."""
    strided = strided_arrays(function)
    if not strided:
        return function

    def reshape(builder: Builder, statement: ir.Statement) -> None:
        op = statement.op
        if isinstance(op, ir.Reshape) and needs_dense(statement, strided):
            dense = builder.emit(ir.Copy(op.array), op.array.name)
            builder.add(statement.results, ir.Reshape(dense, op.shape))
            strided.discard(statement.results[0])
        elif isinstance(op, ir.Call):
            args = (builder.emit(ir.Copy(as_var(a))) if a in strided else a for a in op.args)
            builder.add(statement.results, ir.Call(op.function, tuple(args)))
        else:
            builder.statements.append(statement)

    function = expand_function(function, reshape)
    strided, body, builder = strided_arrays(function), function.body, Builder(function.span)
    results = tuple(
        builder.emit(ir.Copy(r), r.name) if isinstance(r, Var) and r in strided else r
        for r in body.results
    )
    return with_body(
        function, ir.Body(body.params, (*body.statements, *builder.statements), results)
    )


def _place(function: ir.Function) -> ir.Function:
    """Turns each `Blank` into a buffer, and each remaining copy into a kernel.

    Constants move to the top.
    """
    constants: list[ir.Statement] = []
    synonyms: dict[Var, Var] = {}

    def place(builder: Builder, statement: ir.Statement) -> None:
        match statement.op:
            case ir.Constant():
                constants.append(statement)
            case ir.Blank(element, shape):
                remark("new buffer", statement.span)
                memory = builder.emit(ir.Alloc((ir.Extent(element, shape),)), "buffer")
                builder.add(statement.results, ir.Place(memory, element, shape))
            case ir.Update(array, subscripts, Var(is_array=True) as value):
                part = builder.index(array, *subscripts) if subscripts else array
                fill(builder, Var(part.type), lambda *i: builder.index(value, *i), (part,))
                synonyms[statement.results[0]] = synonyms.get(array, array)
            case ir.Same(Var(is_array=True) as array):
                synonyms[statement.results[0]] = synonyms.get(array, array)
            case _:
                builder.statements.append(statement)

    body = expand(function.body, place)
    body = Substitution(synonyms).body(body) if synonyms else body
    return with_body(function, ir.Body(body.params, (*constants, *body.statements), body.results))
