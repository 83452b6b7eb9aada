"""Stages a library function that is marked `#[foreign(name)]` as a call that NumPy can take over.

    sort xs    ->    call sort (n, xs), where `sort.foreign` names the routine

The function keeps its body, which is what the call means. Its signature is the one that the routine
needs: complex numbers have NumPy's layout, every result is an array, and the caller gives their
sizes. `passes/foreign/` decides which of the two runs.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from arrc.check import core
from arrc.check.types import nodes as t
from arrc.ir import nodes as ir
from arrc.ir.calls import complete
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, as_var
from arrc.stage import complex
from arrc.stage.frames import Frame
from arrc.stage.outline import Callee, Evaluation, Signature
from arrc.stage.patterns import bind
from arrc.stage.signature import ComplexOf, Data, RecordOf, leaf_data
from arrc.stage.typed import data_of, make_value
from arrc.stage.values import Value, leaves, rebuild, tuple_of
from arrc.weak import WeakKeys

_functions: WeakKeys[core.Defined, dict[Hashable, ir.Function]] = WeakKeys()


def routine_of(origin: core.Defined) -> str | None:
    """Only the library can name a routine, since nothing checks that it fits the function."""
    marks = origin.attributes if origin.body.span.source.library else ()
    return next((mark.args[0].name for mark in marks if mark.name == "foreign" and mark.args), None)


def call_foreign(evaluator: Evaluation, callee: Callee, routine: str, *args: Value) -> Value:
    e, frame, type, params = evaluator.e, Frame(callee.frame), callee.symbol.type, []
    for pattern, arg in zip(callee.term.params, args):
        assert isinstance(type, t.Arrow)
        bind(pattern, arg, frame)
        params.append(data_of(type.param, frame))
        type = type.result
    takes = RecordOf(tuple((str(k), data) for k, data in enumerate(params)))
    gives, shapes = data_of(type, frame), list[tuple[Atom, ...]]()

    def note(_: object, shape: tuple[Atom | None, ...]) -> Atom:
        shapes.append(tuple(e.checked_size(size or ZERO) for size in shape))
        return ZERO

    like = make_value(type, frame, evaluator.size, note)
    operands = complex.pack(e, leaves(*args), takes)
    packed = list(_packed(shapes, gives))
    signature = Signature([*operands, *(size for shape in packed for size in shape)], exact=True)

    def stage() -> Value:
        own = iter(signature.leaves)
        e.assume_sizes([size for param in signature.params for size in param.shape])
        parts = complex.unpack(e, [next(own) for _ in operands], takes)
        run = evaluator.closure(callee.term, callee.frame).run
        results = complex.pack(e, leaves(run(*(rebuild(arg, parts) for arg in args))), gives)
        arrays = [as_var(r) if r.is_array else e.emit(ir.Literal((r,))) for r in results]
        return tuple_of(e.emit(ir.Reshape(a, tuple(next(own) for _ in a.shape))) for a in arrays)

    assert callee.origin
    known = _functions.setdefault(callee.origin, {})
    if (key := (takes, signature.key, e.attributes)) not in known:
        with e.in_function(callee.symbol.span):
            body, _ = e.capture(stage, *signature.params)
        places = tuple(map(signature.params.index, signature.leaves[: len(operands)]))
        foreign = ir.Routine(routine, places, (*_complexes(takes), *_complexes(gives)))
        complete(
            [new := ir.Function(callee.symbol.name, body, callee.symbol.span, foreign=foreign)]
        )
        known[key] = new
    called = zip(e.call(known[key], signature.args), packed, leaf_data(gives))
    results = [
        e.emit(ir.Reshape(array, shape))
        if rank or isinstance(element, ComplexOf)
        else e.index(array, ZERO)
        for array, shape, (element, rank) in called
    ]
    return rebuild(like, complex.unpack(e, results, gives))


def _complexes(data: Data) -> list[bool]:
    return [isinstance(element, ComplexOf) for element, _ in leaf_data(data)]


def _packed(shapes: Sequence[tuple[Atom, ...]], data: Data) -> Iterator[tuple[Atom, ...]]:
    """The shapes of the function's results, from those of the staged value's leaves."""
    rest = iter(shapes)
    for is_complex in _complexes(data):
        shape = next(rest)
        yield (*next(rest), Const(I64, 2)) if is_complex else shape or (ONE,)
