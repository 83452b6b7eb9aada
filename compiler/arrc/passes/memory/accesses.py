"""Which elements a statement reads, as far as it takes to overwrite an array while reading it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import takewhile

from arrc.ir import nodes as ir
from arrc.ir.prims import ADD, SUB
from arrc.ir.traverse import blocks_of, parts, walk
from arrc.ir.types import Atom, Const, Var
from arrc.passes.memory.homes import Homes, is_view

Path = tuple[Atom, ...]


def leading_positions(subscripts: tuple[ir.Subscript, ...]) -> Path:
    plain = takewhile(lambda subscript: not isinstance(subscript, ir.Slice), subscripts)
    return tuple(ir.position(s) for s in plain if not isinstance(s, ir.Slice))


def paths(
    statement: ir.Statement, array: Var, overlaps: Callable[[Var], bool], homes: Homes
) -> Iterator[Path]:
    """For each access to a variable that `overlaps` `array`, the leading positions known of it."""
    for each in walk(ir.Block((), (statement,), ())):
        op = each.op
        if is_view(each):
            continue
        used = [part for part in parts(op) if isinstance(part, Var)]
        used += [r for block in blocks_of(op) for r in block.results if isinstance(r, Var)]
        for var in used:
            if var.is_array and overlaps(var):
                known = leading_positions(op.subscripts) if isinstance(op, ir.Index) else ()
                yield _path(var, known, homes.whole(array), homes)


def _path(view: Var, known: Path, array: Var, homes: Homes) -> Path:
    while (view := homes.whole(view)) is not array:
        match homes.ops.get(view):
            case ir.Index(source, subscripts):
                outer = leading_positions(subscripts)
                view, known = source, outer + known * (len(outer) == len(subscripts))
            case ir.Transpose(source) | ir.Reshape(source):
                view, known = source, ()
            case _:
                return ()
    return known


def are_apart(left: Path, right: Path, homes: Homes) -> bool:
    """Whether two paths surely lead to different elements."""
    pairs = ((_offset(a, homes), _offset(b, homes)) for a, b in zip(left, right))
    return any(base is other and offset != distance for (base, offset), (other, distance) in pairs)


def _offset(position: Atom, homes: Homes) -> tuple[Var | None, int]:
    if isinstance(position, Const):
        return None, position.value
    match homes.ops.get(position):
        case ir.Apply(prim, (Var() as base, Const(value=distance))) if prim in (ADD, SUB):
            return base, distance if prim is ADD else -distance
    return position, 0


def own_point(statement: ir.Statement, target: Var, homes: Homes) -> Path | None:
    """The point, if the statement is a map that writes `target` there after all that it reads.

    Scans, filters and histograms may evaluate a point twice, and a team of threads shares a point
    that has inner parallelism.
    """
    op = statement.op
    if not isinstance(op, ir.Parallel):
        return None
    written = (o.into[0] for o in op.outputs if isinstance(o, ir.Map))
    plain = (
        homes.whole(target) in map(homes.whole, written)
        and all(isinstance(output, (ir.Map, ir.Reduce)) for output in op.outputs)
        and not any(isinstance(inner.op, ir.Parallel) for inner in walk(op.body))
    )
    return op.body.params if plain else None


def may_overwrite(statement: ir.Statement, old: Var, new: Var, homes: Homes) -> bool:
    """Whether the statement can write `new` over `old`, given that both start at one address."""
    point, home = own_point(statement, new, homes), homes.of(old)
    alike = len(old.shape) == len(new.shape) and old.shape[1:] == new.shape[1:]
    if point is None or not alike or old.scalar.size != new.scalar.size:
        return False
    op = statement.op
    assert isinstance(op, ir.Parallel)
    if any(homes.of(array) is home for output in op.outputs for array in output.into):
        return False
    reads = paths(statement, old, lambda var: homes.of(var) is home, homes)
    return all(path == point for path in reads)
