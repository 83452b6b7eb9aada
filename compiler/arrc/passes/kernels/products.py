"""Finds the matrix products inside a nest, which tiling can serve once they are distributed.

parallel (i < n)
  scores = parallel (j < m)
    s = parallel (k < d) reduce qs[i, k] * ks[j, k]        rows n, columns m, depth d
    map exp s
"""

from __future__ import annotations

from typing import NamedTuple

from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import data_steps
from arrc.ir.analysis.dependence import dependents
from arrc.ir.analysis.effects import may_stop
from arrc.ir.types import Atom, Var


class Product(NamedTuple):
    """`space` has the results: any batch's sizes, then the rows and the columns."""

    space: tuple[Atom, ...]
    depth: Atom


def product_of(op: ir.Parallel) -> Product | None:
    """The operation as a product, if it is one."""
    if len(op.space) < 3 or not _is_product(op.body, op, *op.body.params[-3:]):
        return None
    return Product(op.space[:-1], op.space[-1])


def has_inner_product(op: ir.Parallel) -> bool:
    for inner in _operations(op):
        axes = op.body.params + inner.body.params
        if len(axes) >= 3 and _is_product(op.body, inner, *axes[-3:]):
            return True
    return False


def hides_product(op: ir.Parallel) -> bool:
    """Whether a product lies under a reduction, or beside other work on a row.

    One whose terms take several steps, as distances do, is bound by arithmetic wherever it lies.
    """
    reduces = not all(isinstance(output, ir.Map) for output in op.outputs)
    nests = [(op, inner) for inner in _operations(op) if reduces]
    deeper = [(op, middle, inner) for middle in _operations(op) for inner in _operations(middle)]
    for nest in (*nests, *deeper):
        axes, inner = [axis for each in nest for axis in each.body.params], nest[-1]
        if len(axes) >= 3 and _is_product(op.body, inner, *axes[-3:]):
            return data_steps(inner.body) <= 1
    return False


def _operations(op: ir.Parallel) -> list[ir.Parallel]:
    return [s.op for s in op.body.statements if isinstance(s.op, ir.Parallel)]


def _is_product(kernel: ir.Body, op: ir.Parallel, row: Var, column: Var, depth: Var) -> bool:
    """Whether all columns share one read along the depth, and all rows another."""
    statements = op.body.statements
    if not all(isinstance(o, ir.Reduce) for o in op.outputs) or any(map(may_stop, statements)):
        return False
    reads = (s for s in statements if isinstance(s.op, ir.Index) and depth in s.op.subscripts)
    of_row, of_column = dependents(kernel, {row}), dependents(kernel, {column})
    kinds = {(read.results[0] in of_row, read.results[0] in of_column) for read in reads}
    return {(True, False), (False, True)} <= kinds
