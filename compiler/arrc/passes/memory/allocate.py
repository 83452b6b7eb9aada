"""Gives every new array a block of its own, and spells out the copies that remain."""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.layout import strided_arrays
from arrc.ir.types import Var
from arrc.passes.expand import expand_function
from arrc.passes.kernels.arrays import fill
from arrc.passes.memory.destinations import Destinations, blank


def allocate(function: ir.Function) -> ir.Function:
    destinations = Destinations()
    function = expand_function(function, destinations)
    function = _dense_results(_dense_reshapes(function))
    return _place(function)


def copy_into(builder: Builder, target: Var, source: Var) -> Var:
    """Overwrites `target`, and returns its new name."""
    result = Var(target.type, source.name)
    fill(builder, result, lambda *index: builder.index(source, *index), (target,))
    return result


def _dense_reshapes(function: ir.Function) -> ir.Function:
    strided = strided_arrays(function)

    def densify(builder: Builder, statement: ir.Statement) -> None:
        match statement.op:
            case ir.Reshape(array, shape) if array in strided and len(shape) != len(array.shape):
                dense = copy_into(builder, blank(builder, array), array)
                builder.add(statement.results, ir.Reshape(dense, shape))
            case _:
                builder.statements.append(statement)

    return expand_function(function, densify) if strided else function


def _dense_results(function: ir.Function) -> ir.Function:
    strided, body = strided_arrays(function), function.body
    builder = Builder(function.span)
    results = tuple(
        copy_into(builder, blank(builder, r), r) if isinstance(r, Var) and r in strided else r
        for r in body.results
    )
    body = ir.Block(body.params, (*body.statements, *builder.statements), results)
    return ir.Function(function.name, body, function.span)


def _place(function: ir.Function) -> ir.Function:
    constants: list[ir.Statement] = []

    def place(builder: Builder, statement: ir.Statement) -> None:
        match statement.op:
            case ir.Constant():
                constants.append(statement)
            case ir.Blank(element, shape):
                memory = builder.emit(ir.Alloc((ir.Extent(element, shape),)), "block")
                builder.add(statement.results, ir.Place(memory, element, shape))
            case ir.Update(array, subscripts, Var(is_array=True) as value):
                copy_into(builder, builder.index(array, *subscripts), value)
                builder.add(statement.results, ir.Same(array))
            case _:
                builder.statements.append(statement)

    body = expand_function(function, place).body
    body = ir.Block(body.params, (*constants, *body.statements), body.results)
    return ir.Function(function.name, body, function.span)
