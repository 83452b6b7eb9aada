"""The built-in operators and the members of the numeric modules, from the table of primitives."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from arrc.ir import prims as p
from arrc.ir.types import F64, FALSE, I32, I64, TRUE, Atom, Const, Scalar, Var
from arrc.stage import complex, soacs
from arrc.stage.emitter import Emitter
from arrc.stage.values import Function, Record, Sum, Value, atom, length, tuple_of

_MIRRORED = {">": p.LT, ">=": p.LE}
_STRICT = {"&&": p.AND, "||": p.OR}


def operate(e: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """A built-in operator, on operands that have both been evaluated."""
    if symbol in ("==", "!=") and not (isinstance(left, (Var, Const)) and not left.is_array):
        same = equal(e, left, right)
        return same if symbol == "==" else e.apply(p.NOT, same)
    if isinstance(left, Record):
        return complex.operate(e, symbol, left, right)
    a, b = atom(left), atom(right)
    if symbol in _MIRRORED:
        return e.apply(_MIRRORED[symbol], b, a)
    if symbol == ">>" and not a.scalar.is_signed:
        return e.apply(p.LSHR, a, b)
    return e.apply(_STRICT.get(symbol) or p.PRIMS[symbol], a, b)


def equal(e: Emitter, a: Value, b: Value) -> Atom:
    if isinstance(a, Record) and isinstance(b, Record):
        return e.all(equal(e, item, b.fields[name]) for name, item in a.fields.items())
    if isinstance(a, Sum) and isinstance(b, Sum) and not a.tag.is_array:
        same = [e.equal(a.tag, b.tag)]
        for name, payload in a.payloads.items():
            if payload:
                compare = partial(equal, e, tuple_of(payload), tuple_of(b.payloads[name]))
                chosen = e.all([same[0], e.equal(a.tag, a.tag_of(name))])
                same.append(atom(e.choose(chosen, compare, lambda: TRUE)))
        return e.all(same)
    if isinstance(a, (Var, Const)) and not a.is_array:
        return e.apply(p.EQ, a, atom(b))

    def all_rows() -> Value:
        def row(i: Var) -> Value:
            return equal(e, soacs.row(e, a, i), soacs.row(e, b, i))

        conjunction = Function(2, partial(operate, e, "&&"))
        return soacs.reduce(e, conjunction, TRUE, soacs.tabulate(e, length(a), row), True)

    return atom(e.choose(e.equal(length(a), length(b)), all_rows, lambda: FALSE))


def member(e: Emitter, t: Scalar, name: str) -> Value:
    """The value `name` of the module for `t`."""
    if name in _CONVERSIONS:
        return Function(1, partial(_convert, e, _CONVERSIONS[name] or t))
    if name in _CONSTANTS:
        return _CONSTANTS[name](t)
    if name in _REDUCTIONS:
        operator, neutral = _REDUCTIONS[name]
        combine = Function(2, partial(e.apply, operator))
        return Function(1, lambda xs: soacs.reduce(e, combine, Const(t, neutral(t)), xs, True))
    if name in _MIRRORED:
        return Function(2, partial(operate, e, name))
    if name in p.PRIMS:
        return Function(len(p.PRIMS[name].params), partial(e.apply, p.PRIMS[name]))
    arity, derived = _DERIVED[name]
    return Function(arity, partial(derived, e, t))


# The target of each conversion; None is the module's own type.
_CONVERSIONS: dict[str, Scalar | None] = {t.value: None for t in Scalar}
_CONVERSIONS |= {"to_i64": I64, "to_f64": F64}

_CONSTANTS: dict[str, Callable[[Scalar], Const]] = {
    "lowest": lambda t: Const(t, t.lowest),
    "highest": lambda t: Const(t, t.highest),
    "num_bits": lambda t: Const(I32, t.bits),
    "inf": lambda t: Const(t, math.inf),
    "nan": lambda t: Const(t, math.nan),
    "pi": lambda t: Const(t, math.pi),
    "e": lambda t: Const(t, math.e),
    "epsilon": lambda t: Const(t, np.finfo(t.dtype).eps),
}

_REDUCTIONS: dict[str, tuple[p.Prim, Callable[[Scalar], float]]] = {
    "sum": (p.ADD, lambda _: 0),
    "product": (p.MUL, lambda _: 1),
    "minimum": (p.MIN, lambda t: t.highest),
    "maximum": (p.MAX, lambda t: t.lowest),
}


def _convert(e: Emitter, target: Scalar, x: Atom) -> Atom:
    """A signed integer is widened to an unsigned type with zeros: `u16.i8 (-1)` is 255."""
    if x.scalar.is_signed and target.is_integer and not target.is_signed:
        x = e.convert(x, Scalar(f"u{min(x.scalar.bits, target.bits)}"))
    return e.convert(x, target)


def _sign(e: Emitter, t: Scalar, x: Atom) -> Atom:
    zero = Const(t, 0)
    sign = e.select(e.apply(p.LT, zero, x), Const(t, 1), x)
    return e.select(e.apply(p.LT, x, zero), Const(t, -1), sign)


def _reciprocal(e: Emitter, t: Scalar, x: Atom) -> Atom:
    return e.apply(p.DIV, Const(t, 1), x)


def _interpolate(e: Emitter, _: Scalar, a: Atom, b: Atom, weight: Atom) -> Atom:
    return e.apply(p.ADD, a, e.apply(p.MUL, e.apply(p.SUB, b, a), weight))


def _to_bits(e: Emitter, t: Scalar, x: Atom) -> Atom:
    return e.apply(p.BITCAST, x, type=p.BITS_OF_FLOAT[t]) if t.is_float else x


def _from_bits(e: Emitter, t: Scalar, bits: Atom) -> Atom:
    return e.apply(p.BITCAST, bits, type=t) if t.is_float else bits


def _get_bit(e: Emitter, t: Scalar, k: Atom, x: Atom) -> Atom:
    bits = _to_bits(e, t, x)
    shifted = e.apply(p.LSHR, bits, e.convert(k, bits.scalar))
    return e.apply(p.AND, e.convert(shifted, I32), Const(I32, 1))


def _set_bit(e: Emitter, t: Scalar, k: Atom, x: Atom, bit: Atom) -> Atom:
    bits = _to_bits(e, t, x)
    k, bit = e.convert(k, bits.scalar), e.convert(bit, bits.scalar)
    others = e.apply(p.NOT, e.apply(p.SHL, Const(bits.scalar, 1), k))
    return _from_bits(e, t, e.apply(p.OR, e.apply(p.AND, bits, others), e.apply(p.SHL, bit, k)))


def _of_half_turns(prim: p.Prim, e: Emitter, t: Scalar, x: Atom) -> Atom:
    """Whole turns are removed first, exactly, so that a large `x` loses no precision."""
    turns = e.apply(p.ROUND, e.apply(p.MUL, x, Const(t, 0.5)))
    rest = e.apply(p.SUB, x, e.apply(p.ADD, turns, turns))
    return e.apply(prim, e.apply(p.MUL, rest, Const(t, math.pi)))


def _in_half_turns(prim: p.Prim, e: Emitter, t: Scalar, *args: Atom) -> Atom:
    return e.apply(p.DIV, e.apply(prim, *args), Const(t, math.pi))


def _multiply_add(prim: p.Prim, e: Emitter, _: Scalar, a: Atom, b: Atom, c: Atom) -> Atom:
    return e.apply(p.ADD, e.apply(prim, a, b), c)


_DERIVED: dict[str, tuple[int, Callable[..., Atom]]] = {
    "sgn": (1, _sign),
    "recip": (1, _reciprocal),
    "rsqrt": (1, lambda e, t, x: _reciprocal(e, t, e.apply(p.SQRT, x))),
    "from_fraction": (2, lambda e, t, a, b: e.apply(p.DIV, e.convert(a, t), e.convert(b, t))),
    "lerp": (3, _interpolate),
    "mad": (3, partial(_multiply_add, p.MUL)),
    "mad_hi": (3, partial(_multiply_add, p.MUL_HI)),
    "to_bits": (1, _to_bits),
    "from_bits": (1, _from_bits),
    "get_bit": (2, _get_bit),
    "set_bit": (3, _set_bit),
    **{f"{f.name}pi": (1, partial(_of_half_turns, f)) for f in (p.SIN, p.COS, p.TAN)},
    **{
        f"{f.name}pi": (len(f.params), partial(_in_half_turns, f))
        for f in (p.ASIN, p.ACOS, p.ATAN, p.ATAN2)
    },
}
