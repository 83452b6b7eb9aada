"""Kernel extraction: shapes parallel operations into the kernels that code generation runs.

    parallel (i < n) map (parallel (j < m) reduce e)    ->    parallel (i < n, j < m) reduce e

Afterwards every operator works on scalars (`rows`), and a perfect nest is one operation with
several axes (`collapse`). On a GPU, an imperfect nest gets a second version (`versions`), and a
reduction's result stays on the device until an `Index` reads it. On a CPU, a nest that hides a
matrix product gets one.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.traverse import host_statements, map_bodies
from arrc.ir.types import Array, Var
from arrc.passes.expand import expand, with_body, with_statements
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.collapse import emit_joined
from arrc.passes.kernels.distribute import CpuDistribution, Distribution
from arrc.passes.kernels.flatten import Flattening
from arrc.passes.kernels.products import hides_product
from arrc.passes.kernels.rows import takes_rows, without_rows
from arrc.passes.kernels.versions import emit_after_tests, emit_versions
from arrc.passes.kernels.windows import Windows
from arrc.passes.remarks import remark


def kernels(function: ir.Function, gpu: bool, in_kernel: bool = False) -> ir.Function:
    fills, outer = Fills(), {s.results for s in host_statements(function.body) if not in_kernel}
    windows = Windows(function)
    # A scan in rounds multiplies the work, which only pays where it saves launches.
    in_rounds = (ir.Reduce, ir.Scan) if gpu else (ir.Reduce,)

    def shape(builder: Builder, statement: ir.Statement) -> None:
        op = statement.op
        fills.note(statement)
        if isinstance(op, ir.Replicate) and op.value.is_array:
            fills.spell_out(builder, statement)
        elif not isinstance(op, ir.Parallel):
            builder.statements.append(statement)
        elif any(map(takes_rows, op.channels(statement.results))):
            remark("operators on rows become scalar", statement.span)
            without_rows(builder, statement, fills, in_rounds if statement.results in outer else ())
        elif statement.results in outer or not windows.emit_nest(builder, statement, op):
            emit_joined(builder, statement, fills)

    body = expand(function.body, shape)
    if not in_kernel:
        body = _launches(body, fills, set()) if gpu else _with_products_apart(body, fills)
    return with_body(function, body)


def _with_products_apart(body: ir.Body, fills: Fills) -> ir.Body:
    builder = Builder()
    for statement in body.statements:
        builder.span, op = statement.span, statement.op
        if not isinstance(op, ir.Parallel):
            builder.statements.append(
                map_bodies(statement, lambda inner: _with_products_apart(inner, fills))
            )
        elif hides_product(op):
            emit_versions(builder, statement, op, fills, (CpuDistribution,))
        else:
            builder.statements.append(statement)
    return with_statements(body, builder.statements)


def _launches(body: ir.Body, fills: Fills, tests: set[ir.Statement]) -> ir.Body:
    """Prepares the kernels that the host starts on a GPU. `tests` gains what chooses versions."""
    builder = Builder()
    for statement in body.statements:
        builder.span, op = statement.span, statement.op
        if not isinstance(op, ir.Parallel):
            statement = map_bodies(statement, lambda inner: _launches(inner, fills, tests))
            if isinstance(statement.op, ir.Loop):
                emit_after_tests(builder, statement, statement.op, tests)
            else:
                builder.statements.append(statement)
            continue
        on_device = {
            result: Var(Array(result.scalar, ()), result.name)
            for channel in op.channels(statement.results)
            if isinstance(channel.output, ir.Reduce)
            for result in channel.results
            if not result.is_array
        }
        results = tuple(on_device.get(result, result) for result in statement.results)
        kernel = ir.Statement(results, op, statement.span)
        tests.update(emit_versions(builder, kernel, op, fills, (Distribution, Flattening)))
        for result, array in on_device.items():
            remark("a reduction's result stays on the device", statement.span)
            builder.add([result], ir.Index(array, ()))
    return with_statements(body, builder.statements)
