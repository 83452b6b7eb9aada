"""Buffer reuse inside a kernel: a point keeps its temporaries in the row that it has yet to write.

    parallel (i < n)                           parallel (i < n)
      b = alloc m; es = map exp xs[i] @b  ->     es = map exp xs[i] @out[i]
      map (/ sum es) es @out[i]                  map (/ sum es) es @out[i]

A GPU's threads then need no memory of their own for it.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.layout import strided_arrays
from arrc.ir.analysis.liveness import Liveness
from arrc.ir.builder import Builder
from arrc.ir.traverse import walk
from arrc.ir.types import Var
from arrc.passes.expand import expand_function
from arrc.passes.memory.accesses import Accesses
from arrc.passes.remarks import remark


def use_rows_as_scratch(function: ir.Function, storage: Liveness) -> ir.Function:
    """The same object if nothing changes."""
    kernels = [
        op
        for statement in walk(function.body)
        if isinstance(op := statement.op, ir.Parallel)
        and any(isinstance(output, ir.InPlace) for output in op.outputs)
    ]
    strided = strided_arrays(function) if kernels else set()
    rows: dict[Var, ir.Index] = {}
    for op in kernels:
        for statement in op.body.statements:
            match statement:
                case ir.Statement([row], ir.Index(array, point) as view) if point == op.body.params:
                    if ir.InPlace((array,)) in op.outputs and row not in strided:
                        rows.update(dict.fromkeys(_temporaries(op.body, row, rows, storage), view))

    def move(builder: Builder, statement: ir.Statement) -> None:
        match statement.op:
            case ir.Alloc() if statement.results[0] in rows:
                remark("a row of the result serves as scratch", statement.span)
            case ir.Place(memory) if memory in rows:
                builder.add(statement.results, rows[memory])
            case _:
                builder.statements.append(statement)

    return expand_function(function, move) if rows else function


def _temporaries(
    body: ir.Body, row: Var, taken: dict[Var, ir.Index], storage: Liveness
) -> list[Var]:
    """Buffers of arrays like `row`, each of which is dead before the next, or `row`, is written."""
    live_ranges, found = storage.live_ranges(body), []
    successor, deadline = row, live_ranges.first[storage.root(row)]
    for memory, array in reversed(live_ranges.placed.items()):
        last = live_ranges.last.get(memory, live_ranges.end)
        if array.type != row.type or memory in taken or memory in live_ranges.chosen_by:
            continue
        if last < deadline or (
            last == deadline < live_ranges.end
            and Accesses(body.statements[last], storage).may_overwrite(array, successor)
        ):
            found.append(memory)
            successor, deadline = array, live_ranges.first[memory]
    return found
