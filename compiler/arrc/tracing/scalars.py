"""NumPy's ufuncs on scalars, in terms of the IR's primitives, and its rules of promotion."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arrc.ir import prims as p
from arrc.ir.types import BOOL, F64, FALSE, I64, TRUE, U64, Atom, Const, Scalar
from arrc.tracing.graph import Graph

Rule: TypeAlias = Callable[..., Atom]


class Operand(NamedTuple):
    """A `weak` one is a Python number, which takes the type of what it is combined with."""

    atom: Atom
    weak: bool = False


def promoted(operands: Sequence[Operand]) -> Scalar:
    kinds = [atom.scalar.wrap(0) if weak else atom.scalar.dtype for atom, weak in operands]
    return Scalar.of(np.result_type(*kinds))


def cast(g: Graph, operand: Operand, type: Scalar) -> Atom:
    """A scalar as `type`. As in NumPy, a Python integer has to fit."""
    atom = operand.atom
    if operand.weak and atom.scalar.is_integer and type.is_integer and type is not atom.scalar:
        if isinstance(atom, Const):
            if not _fits(atom, type):
                g.fail(f"the Python integer {atom.value} does not fit in {type.dtype}")
        else:
            low, high = int(type.lowest), min(int(type.highest), int(I64.highest))
            fits = g.all([g.formula(p.LE, low, atom), g.formula(p.LE, atom, high)])
            atom = g.checked(atom, fits, "the integer ", atom, f" does not fit in {type.dtype}")
    return truth(g, atom) if type is BOOL else g.convert(atom, type)


def _fits(atom: Atom, type: Scalar) -> bool:
    return isinstance(atom, Const) and bool(type.lowest <= atom.value <= type.highest)


def truth(g: Graph, x: Atom) -> Atom:
    return x if x.scalar is BOOL else g.apply(p.NE, x, Const(x.scalar, 0))


def specialise(g: Graph, ufunc: np.ufunc, operands: Sequence[Operand]) -> tuple[Rule, list[Scalar]]:
    """The rule that applies a ufunc to these operands, and the types to cast them to first."""
    name = ufunc.__name__
    if name not in _RULES:
        g.fail(f"the ufunc `{name}` is not available on traced values")
    if name in _COMPARISONS and all(atom.scalar.is_integer for atom, _ in operands):
        common = promoted(operands)  # but NumPy compares integers exactly
        operands = [Operand(atom, weak and _fits(atom, common)) for atom, weak in operands]
    kinds: list[Any] = [type(a.scalar.wrap(0)) if weak else a.scalar.dtype for a, weak in operands]
    if all(weak for _, weak in operands):
        kinds = [atom.scalar.dtype for atom, _ in operands]
    try:
        types = [Scalar.of(dtype) for dtype in ufunc.resolve_dtypes((*kinds, None))]
    except (TypeError, ValueError):
        given = " and ".join(str(atom.scalar.dtype) for atom, _ in operands)
        g.fail(f"`{name}` does not apply to {given}", "`.astype(...)` converts a value.")

    def rule(*atoms: Atom) -> Atom:
        result = _RULES[name](_Maths(g), *atoms)
        if name in _NEUTRALS:
            g.combinations[result] = name, atoms
        return result

    return rule, types[:-1]


def neutral_of(g: Graph, result: Atom, left: Atom, right: Atom) -> Const | None:
    """The neutral element, if `result` combines the two by a known commutative operator."""
    name, operands = g.combinations.get(result, ("", ()))
    if len(operands) != 2 or set(operands) != {left, right}:
        return None
    return Const(result.scalar, _NEUTRALS[name](result.scalar))


_NEUTRALS: dict[str, Callable[[Scalar], Any]] = {
    **dict.fromkeys(("add", "bitwise_or", "bitwise_xor", "logical_or", "logical_xor"), lambda _: 0),
    **dict.fromkeys(("multiply", "logical_and"), lambda _: 1),
    "bitwise_and": lambda _: -1,
    "maximum": lambda type: type.lowest,
    "minimum": lambda type: type.highest,
}


class _Maths:
    """Applies primitives, giving Python numbers the type of the last atom among the operands."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def __call__(self, prim: p.Prim, *args: Atom | float) -> Atom:
        like = [arg for arg in args if not isinstance(arg, int | float)][-1].scalar
        atoms = (Const(like, arg) if isinstance(arg, int | float) else arg for arg in args)
        return self.graph.apply(prim, *atoms)


def _prim(prim: p.Prim) -> Rule:
    return lambda m, *args: m(prim, *args)


def _by_kind(on: p.Prim | Rule, **others: p.Prim | Rule) -> Rule:
    """`on`, unless there is another rule for `floats`, `bools` or `unsigned` integers."""

    def rule(m: _Maths, *args: Atom) -> Atom:
        t = args[0].scalar
        kind = "floats" if t.is_float else "bools" if t is BOOL else "unsigned" * (not t.is_signed)
        chosen = others.get(kind, on)
        return m(chosen, *args) if isinstance(chosen, p.Prim) else chosen(m, *args)

    return rule


def _same(_: _Maths, x: Atom) -> Atom:
    return x


def _extremum(prim: p.Prim) -> Rule:
    """NumPy's `minimum` and `maximum` give NaN for NaN, where the primitives ignore it."""

    def rule(m: _Maths, a: Atom, b: Atom) -> Atom:
        wins = m(p.LT, b, a) if prim is p.MAX else m(p.LT, a, b)
        return m(p.SELECT, m(p.OR, wins, m(p.ISNAN, a)), a, b)

    return _by_kind(prim, floats=rule, bools=p.OR if prim is p.MAX else p.AND)


def _comparison(prim: p.Prim, swapped: bool = False) -> Rule:
    def rule(m: _Maths, *args: Atom) -> Atom:
        a, b = args[::-1] if swapped else args
        if a.scalar is b.scalar:
            return m(prim, a, b)
        # An i64 and a u64: a negative one is the less, and otherwise both are u64.
        signed = a if a.scalar is I64 else b
        if_negative = prim is p.NE or (prim is not p.EQ and signed is a)
        unsigned = m(prim, m.graph.convert(a, U64), m.graph.convert(b, U64))
        return m(p.SELECT, m(p.LT, signed, 0), Const(BOOL, if_negative), unsigned)

    return rule


def _logical(prim: p.Prim) -> Rule:
    return lambda m, *args: m(prim, *(truth(m.graph, arg) for arg in args))


def _overshoots(m: _Maths, rest: Atom, divisor: Atom) -> Atom:
    """Whether a truncating division with this remainder gave one more than the floor."""
    return m(p.AND, m(p.NE, rest, 0), m(p.NE, m(p.LT, rest, 0), m(p.LT, divisor, 0)))


def _float_remainder(m: _Maths, a: Atom, b: Atom) -> Atom:
    rest = m(p.MOD, a, b)
    return m(p.COPYSIGN, m(p.SELECT, _overshoots(m, rest, b), m(p.ADD, rest, b), rest), b)


def _float_floor_divide(m: _Maths, a: Atom, b: Atom) -> Atom:
    rest = m(p.MOD, a, b)
    whole = m(p.ROUND, m(p.DIV, m(p.SUB, a, rest), b))
    floor = m(p.SELECT, _overshoots(m, rest, b), m(p.SUB, whole, 1), whole)
    return m(p.SELECT, m(p.EQ, b, 0), m(p.DIV, a, b), floor)


def _power(m: _Maths, x: Atom, exponent: Atom) -> Atom:
    if exponent == Const(x.scalar, 2):
        return m(p.MUL, x, x)
    if x.scalar.is_float and exponent == Const(x.scalar, 0.5):
        return m(p.SQRT, x)
    return m(p.POW, x, exponent)


def _sign(m: _Maths, x: Atom) -> Atom:
    rest = m(p.SELECT, m(p.NE, x, x), x, 0) if x.scalar.is_float else x
    return m(p.SELECT, m(p.LT, 0, x), 1, m(p.SELECT, m(p.LT, x, 0), -1, rest))


def _fabs(m: _Maths, x: Atom) -> Atom:
    """Unlike `ABS` it has a slope at zero, as in JAX, so a smooth formula keeps its derivative."""
    return m(p.COPYSIGN, x, 1)


def _expit(m: _Maths, x: Atom) -> Atom:
    """The exponential cannot overflow, which would make the derivative NaN."""
    left = m(p.LT, x, 0)
    small = m(p.EXP, m(p.SELECT, left, x, m(p.NEG, x)))
    return m(p.DIV, m(p.SELECT, left, small, 1), m(p.ADD, 1, small))


def _expm1(m: _Maths, x: Atom) -> Atom:
    t = m(p.TANH, m(p.MUL, x, 0.5))  # near 0, exp(x) - 1 would cancel
    small = m(p.DIV, m(p.MUL, t, 2), m(p.SUB, 1, t))
    return m(p.SELECT, m(p.LT, m(p.ABS, x), 0.5), small, m(p.SUB, m(p.EXP, x), 1))


def _logaddexp(m: _Maths, a: Atom, b: Atom) -> Atom:
    """One test orders the operands, so that the formula is smooth where they are equal."""
    first = m(p.LT, b, a)
    high, low = m(p.SELECT, first, a, b), m(p.SELECT, first, b, a)
    gap = m(p.SELECT, m(p.AND, m(p.EQ, a, b), m(p.ISINF, a)), 0, m(p.SUB, low, high))
    return m(p.ADD, high, m(p.LOG1P, m(p.EXP, gap)))


def _scaled(factor: float) -> Rule:
    return lambda m, x: m(p.MUL, x, factor)


_COMPARISONS = {
    "equal": _comparison(p.EQ),
    "not_equal": _comparison(p.NE),
    "less": _comparison(p.LT),
    "less_equal": _comparison(p.LE),
    "greater": _comparison(p.LT, swapped=True),
    "greater_equal": _comparison(p.LE, swapped=True),
}
_LIKE_NAMED = (
    "sqrt cbrt exp log log2 log10 log1p sin cos tan sinh cosh tanh hypot copysign nextafter"
)
_INVERSES = "sin cos tan sinh cosh tanh tan2"

_RULES: dict[str, Rule] = {
    **_COMPARISONS,
    **{name: _prim(p.named(name)) for name in _LIKE_NAMED.split()},
    **{f"arc{name}": _prim(p.named(f"a{name}")) for name in _INVERSES.split()},
    **{name: _by_kind(_same, floats=p.named(name)) for name in ("floor", "ceil", "trunc")},
    "rint": _prim(p.ROUND),
    "add": _by_kind(p.ADD, bools=p.OR),
    "subtract": _prim(p.SUB),
    "multiply": _by_kind(p.MUL, bools=p.AND),
    "divide": _prim(p.DIV),
    "floor_divide": _by_kind(p.DIV, floats=_float_floor_divide),
    "remainder": _by_kind(p.MOD, floats=_float_remainder),
    "fmod": _by_kind(p.REM, floats=p.MOD),
    "power": _power,
    "float_power": _power,
    "square": lambda m, x: m(p.MUL, x, x),
    "reciprocal": _by_kind(lambda m, x: m(p.QUOT, 1, x), floats=lambda m, x: m(p.DIV, 1, x)),
    "negative": _prim(p.NEG),
    "positive": _same,
    "conjugate": _same,
    "absolute": _by_kind(p.ABS, floats=_fabs, bools=_same),
    "fabs": _fabs,
    "sign": _sign,
    "signbit": lambda m, x: m(p.LT, m(p.COPYSIGN, 1, x), 0),
    "minimum": _extremum(p.MIN),
    "maximum": _extremum(p.MAX),
    "fmin": _by_kind(p.MIN, bools=p.AND),
    "fmax": _by_kind(p.MAX, bools=p.OR),
    "exp2": lambda m, x: m(p.POW, 2, x),
    "expm1": _expm1,
    "logaddexp": _logaddexp,
    **dict.fromkeys(("deg2rad", "radians"), _scaled(math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _scaled(180 / math.pi)),
    "isnan": _by_kind(lambda *_: FALSE, floats=p.ISNAN),
    "isinf": _by_kind(lambda *_: FALSE, floats=p.ISINF),
    "isfinite": _by_kind(lambda *_: TRUE, floats=lambda m, x: m(p.LT, m(p.ABS, x), F64.highest)),
    "logical_and": _logical(p.AND),
    "logical_or": _logical(p.OR),
    "logical_xor": _logical(p.XOR),
    "logical_not": _logical(p.NOT),
    "bitwise_and": _prim(p.AND),
    "bitwise_or": _prim(p.OR),
    "bitwise_xor": _prim(p.XOR),
    "invert": _prim(p.NOT),
    "left_shift": _prim(p.SHL),
    "right_shift": _by_kind(p.ASHR, unsigned=p.LSHR),
    # From scipy.special
    "erf": _prim(p.ERF),
    "erfc": _prim(p.ERFC),
    "gamma": _prim(p.GAMMA),
    "gammaln": _prim(p.LGAMMA),
    "expit": _expit,
    "ndtr": lambda m, x: m(p.MUL, 0.5, m(p.ERFC, m(p.MUL, x, -math.sqrt(0.5)))),
}
