"""The intrinsics of `stdlib/generic.fut`: operations on a number of whichever type a use gives."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from arrc.ir import prims as p
from arrc.ir.types import F64, Const, Scalar
from arrc.stage import complex, scalars
from arrc.stage.emitter import Emitter
from arrc.stage.signature import ComplexOf
from arrc.stage.values import Function, Value, atom, leaves, tuple_of

Number = Scalar | ComplexOf


def member(e: Emitter, t: Number, name: str) -> Value:
    """The value `name` of the module `num`, whose first type parameter is `t`."""
    if name in _OWN:
        arity, function = _OWN[name]
        return Function(arity, partial(function, e, t))
    assert isinstance(t, Scalar), name
    return scalars.member(e, t, name)


def constant(t: Number, value: float) -> Value:
    if isinstance(t, Scalar):
        return Const(t, value)
    return tuple_of([Const(t.part, value), Const(t.part, 0)])


def _cast(e: Emitter, t: Number, *parts: Value) -> Value:
    """A missing imaginary part is zero, and one that `t` has no room for is dropped."""
    real, imaginary, *_ = *leaves(*parts), Const(F64, 0)
    if isinstance(t, Scalar):
        return e.convert(real, t)
    return tuple_of([e.convert(real, t.part), e.convert(imaginary, t.part)])


def _imaginary(e: Emitter, t: Number, value: Value) -> Value:
    return _cast(e, t, [*leaves(value), Const(F64, 0)][1])


def _magnitude(e: Emitter, t: Number, value: Value) -> Value:
    parts = [atom(_cast(e, t, part)) for part in leaves(value)]
    return e.apply(p.HYPOT if len(parts) == 2 else p.ABS, *parts)


def _precision(e: Emitter, t: Number, _: Value) -> Value:
    return _cast(e, F64, scalars.member(e, t if isinstance(t, Scalar) else t.part, "epsilon"))


_OWN: dict[str, tuple[int, Callable[..., Value]]] = {
    "cast": (1, _cast),
    "from_parts": (2, _cast),
    "imag": (1, _imaginary),
    "conj": (1, lambda e, _, value: complex.conjugate(e, value)),
    "magnitude": (1, _magnitude),
    "precision": (1, _precision),
}
