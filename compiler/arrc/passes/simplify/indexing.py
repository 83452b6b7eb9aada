"""Index simplification: reads an element where it comes from, so that its array need not be made.

    (iota n)[i]  ->  i         (replicate n x)[i]  ->  x         xs[a:][i]  ->  xs[a + i]

Views of views are joined, and needless copies go.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import is_checked
from arrc.ir.prims import EQ, SELECT, SUB
from arrc.ir.types import I64, Atom, Const, Var
from arrc.passes.checks import assert_in_bounds
from arrc.passes.index_maps import compose, reshaped, whole
from arrc.passes.simplify.context import Context, Rewrite, Rules

RULES = rule = Rules()

MAX_SELECTED = 4
MAX_JOINED = 16


def _is_position(op: ir.Index) -> bool:
    """Whether the first subscript picks one row or element."""
    return bool(op.subscripts) and not isinstance(op.subscripts[0], ir.Slice)


def _element(op: ir.Index) -> list[Atom] | None:
    """The positions of the element that `op` reads, unless it is a view or is checked."""
    positions = [s for s in op.subscripts if isinstance(s, (Var, Const))]
    return positions if len(positions) == len(op.array.shape) else None


def _may_read(source: Atom, ctx: Context) -> bool:
    """Whether the statement may take from `source` what was copied from there earlier."""
    return ctx.is_stable(source, *ctx.statement.results)


def _part(source: Atom, subscripts: tuple[ir.Subscript, ...]) -> Rewrite:
    return ir.Index(source, subscripts) if isinstance(source, Var) and subscripts else source


@rule(ir.Index)
def drop_whole_slice(op: ir.Index, ctx: Context) -> Rewrite:
    """`xs[i, :]` is `xs[i]`, and `xs[:]` is `xs`."""
    last = op.subscripts[-1] if op.subscripts else None
    if isinstance(last, ir.Slice) and last == whole(op.array.shape[len(op.subscripts) - 1]):
        return _part(op.array, op.subscripts[:-1])
    return None


@rule(ir.Index)
def index_view(op: ir.Index, ctx: Context) -> Rewrite:
    """`xs[i][j]` is `xs[i, j]`, and `xs[a:][i]` is `xs[a + i]`. Checks stay where they are."""
    view = ctx.definition(op.array)
    if not isinstance(view, ir.Index) or is_checked(view) or is_checked(op):
        return None
    return ir.Index(view.array, compose(ctx, view.subscripts, op.subscripts))


@rule(ir.Index)
def index_transpose(op: ir.Index, ctx: Context) -> Rewrite:
    """`(transpose xs)[i]` is `xs[:, i]`, if the dimensions that remain keep their order."""
    view = ctx.definition(op.array)
    if not isinstance(view, ir.Transpose) or is_checked(op):
        return None
    padded = (*op.subscripts, *map(whole, op.array.shape[len(op.subscripts) :]))
    remaining = [dim for dim, s in zip(view.order, padded) if isinstance(s, ir.Slice)]
    if remaining != sorted(remaining):
        return None
    return ir.Index(view.array, tuple(padded[view.order.index(k)] for k in range(len(padded))))


@rule(ir.Index)
def index_reshape(op: ir.Index, ctx: Context) -> Rewrite:
    """Positions are recomputed only where that saves making the array."""
    view = ctx.definition(op.array)
    if not isinstance(view, ir.Reshape):
        return None
    if len(view.shape) == len(view.array.shape):
        return None if is_checked(op) else ir.Index(view.array, op.subscripts)
    positions = _element(op)
    if positions and isinstance(ctx.definition(view.array), (ir.Iota, ir.Replicate)):
        return ir.Index(view.array, tuple(reshaped(ctx, positions, view.shape, view.array.shape)))
    return None


@rule(ir.Index)
def index_iota(op: ir.Index, ctx: Context) -> Rewrite:
    """`(iota n)[i]` is `i`."""
    if isinstance(ctx.definition(op.array), ir.Iota) and _is_position(op):
        (position,) = assert_in_bounds(ctx, op)
        assert isinstance(position, (Var, Const))
        return position
    return None


@rule(ir.Index)
def index_replicate(op: ir.Index, ctx: Context) -> Rewrite:
    """`(replicate n x)[i]` is `x`."""
    made = ctx.definition(op.array)
    if isinstance(made, ir.Replicate) and _is_position(op) and _may_read(made.value, ctx):
        return _part(made.value, assert_in_bounds(ctx, op)[1:])
    return None


@rule(ir.Index)
def index_copy(op: ir.Index, ctx: Context) -> Rewrite:
    """An element of a copy is read from the original, unless the copy has a better layout."""
    made = ctx.definition(op.array)
    if not isinstance(made, ir.Copy) or ctx.statement.results[0].is_array:
        return None
    readable = ctx.is_stable(made.array) and not _is_transposed(made.array, ctx)
    return ir.Index(made.array, op.subscripts) if readable else None


@rule(ir.Index)
def index_literal(op: ir.Index, ctx: Context) -> Rewrite:
    """`[a, b][0]` is `a`, and `[a, b][i]` is a choice between them."""
    made = ctx.definition(op.array)
    if not isinstance(made, ir.Literal) or not _is_position(op) or is_checked(op):
        return None
    at, items = op.subscripts[0], made.elements
    if isinstance(at, Const):
        if 0 <= at.value < len(items) and _may_read(items[at.value], ctx):
            return _part(items[at.value], op.subscripts[1:])
    elif isinstance(at, Var) and len(items) <= MAX_SELECTED and not items[0].is_array:
        chosen = items[-1]
        for k in reversed(range(len(items) - 1)):
            chosen = ctx.apply(SELECT, ctx.apply(EQ, at, Const(I64, k)), items[k], chosen)
        return chosen
    return None


@rule(ir.Index)
def index_constant(op: ir.Index, ctx: Context) -> Rewrite:
    made = ctx.definition(op.array)
    if not isinstance(made, ir.Constant):
        return None
    key = tuple(s.value for s in op.subscripts if isinstance(s, Const))
    if len(key) == made.data.ndim and all(0 <= k < n for k, n in zip(key, made.data.shape)):
        return Const(op.array.scalar, made.data[key])
    return None


@rule(ir.Index)
def index_concat(op: ir.Index, ctx: Context) -> Rewrite:
    """`(xs ++ ys)[i]` is read from the one of them that it provably lies in."""
    made = ctx.definition(op.array)
    if not isinstance(made, ir.Concat) or not _is_position(op) or is_checked(op):
        return None
    at, facts = op.subscripts[0], ctx.facts
    assert isinstance(at, (Var, Const))
    offset = facts.form(at)
    for k, part in enumerate(made.arrays):
        beyond = offset - facts.form(part.shape[0])
        if k == len(made.arrays) - 1 or facts.holds(beyond * -1 - 1):
            if not _may_read(part, ctx):
                return None
            for earlier in made.arrays[:k]:
                at = ctx.apply(SUB, at, earlier.shape[0])
            return ir.Index(part, (at, *op.subscripts[1:]))
        if not facts.holds(beyond):
            return None
        offset = beyond
    return None


@rule(ir.Index)
def read_what_was_written(op: ir.Index, ctx: Context) -> Rewrite:
    made = ctx.definition(op.array)
    if isinstance(made, ir.Update) and _element(op) and made.subscripts == op.subscripts:
        return None if made.combine else made.value
    return None


def _is_transposed(array: Var, ctx: Context) -> bool:
    return isinstance(ctx.definition(array), ir.Transpose)


@rule(ir.Copy)
def needless_copy(op: ir.Copy, ctx: Context) -> Rewrite:
    """If neither is overwritten, the original will do. A copied transpose asks for a layout."""
    return op.array if _may_read(op.array, ctx) and not _is_transposed(op.array, ctx) else None


@rule(ir.Copy)
def make_again(op: ir.Copy, ctx: Context) -> Rewrite:
    """A copy of an `iota` or a `replicate` is a second one."""
    made = ctx.definition(op.array)
    if isinstance(made, ir.Iota) or (isinstance(made, ir.Replicate) and ctx.is_stable(made.value)):
        return made
    return None


@rule(ir.Transpose)
def join_transposes(op: ir.Transpose, ctx: Context) -> Rewrite:
    if op.order == tuple(range(len(op.order))):
        return op.array
    inner = ctx.definition(op.array)
    if isinstance(inner, ir.Transpose):
        return ir.Transpose(inner.array, tuple(inner.order[k] for k in op.order))
    return None


@rule(ir.Reshape)
def join_reshapes(op: ir.Reshape, ctx: Context) -> Rewrite:
    if op.shape == op.array.shape:
        return op.array
    inner = ctx.definition(op.array)
    if not isinstance(inner, ir.Reshape):
        return None
    # Between equal ranks a reshape may only rename sizes, so [3][4] -> [12] -> [2][6] stays.
    first, rank = inner.array.shape, len(op.shape)
    regroups = 1 < rank == len(first) != len(inner.shape) and first != op.shape
    return None if regroups else ir.Reshape(inner.array, op.shape)


@rule(ir.Concat)
def join_concats(op: ir.Concat, ctx: Context) -> Rewrite:
    """`(xs ++ ys) ++ zs` copies each element once."""
    parts: list[Var] = []
    for array in op.arrays:
        inner = ctx.definition(array)
        nested = isinstance(inner, ir.Concat) and ctx.is_stable(*inner.arrays)
        parts += inner.arrays if nested and isinstance(inner, ir.Concat) else [array]
    return ir.Concat(tuple(parts), op.count) if len(op.arrays) < len(parts) <= MAX_JOINED else None
