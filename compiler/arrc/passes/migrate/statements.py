"""What host statements do with device memory, and which can run in a single GPU thread."""

from __future__ import annotations

from collections.abc import Iterator

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect
from arrc.ir.analysis.storage import Storage
from arrc.ir.traverse import bodies_of, host_statements, walk
from arrc.ir.types import Atom, Var


def is_read(statement: ir.Statement) -> bool:
    return isinstance(statement.op, ir.Index) and not statement.results[0].is_array


def is_write(statement: ir.Statement) -> bool:
    return isinstance(statement.op, ir.Update) and not statement.op.value.is_array


def count_reads(function: ir.Function) -> int:
    """The places where the host waits for a scalar; one in a loop counts once."""
    return sum(map(is_read, host_statements(function.body)))


def certain_reads(body: ir.Body) -> int:
    """The reads that are made whichever way the branches go."""
    return sum(
        min(map(certain_reads, bodies_of(s.op))) if isinstance(s.op, ir.If) else is_read(s)
        for s in body.statements
    )


def can_move(statement: ir.Statement) -> bool:
    """Whether a branch, loop or call can move to the device whole.

    It must hold no work for the host, and its arrays must come back without a copy.
    """
    return _fits_a_thread(statement) and overwritten_arrays(statement) is not None


def _fits_a_thread(statement: ir.Statement) -> bool:
    match op := statement.op:
        case ir.Same() | ir.Apply() | ir.Assert() | ir.Index() | ir.Transpose():
            return True
        case ir.Reshape(array, shape):
            return len(shape) == len(array.shape)
        case ir.Call(function):
            unfit = function.summary.effects & (Effect.PRINTS | Effect.RECURSES)
            return not (unfit or function.summary.has_arrays)
        case ir.If() | ir.Loop():
            return all(_fits_a_thread(s) for body in bodies_of(op) for s in body.statements)
        case _:  # Whatever else there is stays on the host.
            return is_write(statement)


def overwritten_arrays(statement: ir.Statement) -> dict[Var, Var] | None:
    """For each array that the statement gives, the one that it has updated in place to get it.

    None if an array comes about in another way, or one is updated and not given back.
    """
    body = ir.Body((), (statement,), ())
    storage = Storage(body)
    written = {storage.whole(s.op.array) for s in walk(body) if isinstance(s.op, ir.Update)}
    found = {result: storage.whole(result) for result in statement.results if result.is_array}
    sizes = {size for array in found for size in array.shape}
    each_once = written == set(found.values()) and len(written) == len(found)
    in_place = each_once and found.keys().isdisjoint(written)
    return found if in_place and sizes.isdisjoint(statement.results) else None


def sizes_within(statement: ir.Statement) -> Iterator[Atom]:
    """The sizes of the spaces and arrays of a kernel, at any depth."""
    for inner in walk(ir.Body((), (statement,), ())):
        if isinstance(inner.op, ir.Parallel):
            yield from inner.op.space
        for result in inner.results:
            yield from result.shape
