"""The table of primitive operations: their names, types and meaning.

Every primitive is total, and means the same on every back end, except that integer division by
zero and negative integer powers fail. Shifts by the width or more shift everything out.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arrc.ir.types import BOOL, F16, F32, F64, I32, U16, U32, U64, Const, Number, Scalar

ALL = tuple(Scalar)
INTEGERS = tuple(t for t in Scalar if t.is_integer)
FLOATS = (F16, F32, F64)
NUMBERS = INTEGERS + FLOATS
BITS = (BOOL, *INTEGERS)
BITS_OF_FLOAT = {F16: U16, F32: U32, F64: U64}


class DomainError(ArithmeticError):
    """A primitive was applied to a value that it refuses."""


@dataclass(frozen=True, slots=True, eq=False)
class Prim:
    """An operation on scalars, overloaded on one type `t` from `domain`.

    In `params` and `result`, None stands for `t`. `meaning` takes `t` and the operands; what it
    returns is then wrapped or rounded to the result type. `library` is the function's name in C's
    and CUDA's maths libraries. `refusal` is the message with which integer operands can fail.
    `cost` is the work, in additions.
    """

    name: str
    domain: tuple[Scalar, ...] = field(repr=False)
    params: tuple[Scalar | None, ...] = field(repr=False)
    meaning: Callable[..., Any] = field(repr=False)
    result: Scalar | None = field(default=None, repr=False)
    commutative: bool = field(default=False, repr=False)
    library: str | None = field(default=None, repr=False)
    refusal: str | None = field(default=None, repr=False)
    cost: int = field(default=1, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)

    def overload(self, types: Sequence[Scalar]) -> Scalar:
        """The `t` that operands of these types select."""
        return types[self.params.index(None)]

    def evaluate(self, t: Scalar, result: Scalar, *operands: Any) -> Number:
        if self is CONVERT:
            return _convert(operands[0], result)
        if self is BITCAST:
            return result.wrap(t.dtype.type(operands[0]).view(result.dtype))
        if self.refusal and t.is_integer and self.refuses(operands[1]):
            raise DomainError(self.refusal)
        return result.wrap(self.meaning(t, *operands))

    def refuses(self, right: int) -> bool:
        """Whether a primitive with a `refusal` fails on this right operand."""
        return right < 0 if self is POW else right == 0

    def fold(self, result: Scalar, operands: Sequence[Const]) -> Const:
        t = self.overload([operand.type for operand in operands])
        return Const(result, self.evaluate(t, result, *(operand.value for operand in operands)))


PRIMS: dict[str, Prim] = {}


def named(name: str) -> Prim:
    return PRIMS[name]


def _prim(
    name: str,
    domain: tuple[Scalar, ...],
    params: int | tuple[Scalar | None, ...],
    meaning: Callable[..., Any],
    **traits: Any,
) -> Prim:
    types = (None,) * params if isinstance(params, int) else params
    PRIMS[name] = Prim(name, domain, types, meaning, **traits)
    return PRIMS[name]


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *operands: function(*operands)


def _ieee(function: Callable[..., Any]) -> Callable[..., Any]:
    """A NumPy function, which gives infinity or NaN where Python's would raise."""

    def meaning(_: Scalar, *operands: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*operands)

    return meaning


def _by_kind(on_integers: Callable[..., Any], on_floats: Callable[..., Any]) -> Callable[..., Any]:
    floats = _ieee(on_floats)
    return lambda t, a, b: floats(t, a, b) if t.is_float else on_integers(a, b)


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _unsigned(t: Scalar, a: int) -> int:
    return a % (1 << t.bits)


def _signed(t: Scalar, a: int) -> int:
    return _unsigned(t, a + (1 << t.bits - 1)) - (1 << t.bits - 1)


def _distance(t: Scalar, b: int) -> int:
    return min(_unsigned(t, b), t.bits)


def conversion_range(target: Scalar) -> tuple[int, int]:
    """A finite float is truncated, clamped to `range(low, high)`, and wrapped to `target`."""
    if target.bits < 32 or target is I32:
        return -(2**31), 2**31
    return -(2**63), 2**64 if target is U64 else 2**63


def _convert(value: Any, target: Scalar) -> Number:
    if isinstance(value, float) and target.is_integer:
        low, high = conversion_range(target)
        return target.wrap(min(max(int(value), low), high - 1) if math.isfinite(value) else 0)
    return target.wrap(value)


def _gamma(_: Scalar, x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:
        return math.copysign(math.inf, x) if x == 0 else math.nan


def _log_gamma(_: Scalar, x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


def _fused_multiply_add(t: Scalar, a: float, b: float, c: float) -> float:
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    (an, ad), (bn, bd), (cn, cd) = (x.as_integer_ratio() for x in (a, b, c))
    top, bottom = an * bn * cd + cn * ad * bd, ad * bd * cd
    if t is not F64 and (excess := top.bit_length() - 50) > 0:
        # Cut off with a sticky last bit, the result is still rounded only once.
        top = (top >> excess | (top % (1 << excess) > 0)) << excess
    try:
        return top / bottom if top else a * b + c
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def _next_after(t: Scalar, a: float, b: float) -> Any:
    with np.errstate(all="ignore"):
        return b if a == b else np.nextafter(t.dtype.type(a), t.dtype.type(b))


def _trailing_zeros(t: Scalar, a: int) -> int:
    return (a & -a).bit_length() - 1 if a else t.bits


def _maths(name: str, function: Callable[..., Any], arity: int = 1, cost: int = 20) -> Prim:
    return _prim(name, FLOATS, arity, _ieee(function), library=name, cost=cost)


def _comparison(name: str, function: Callable[..., Any]) -> Prim:
    return _prim(name, ALL, 2, _plain(function), result=BOOL, commutative=name in ("==", "!="))


def _division(name: str, domain: tuple[Scalar, ...], meaning: Callable[..., Any]) -> Prim:
    return _prim(name, domain, 2, meaning, refusal="division by zero", cost=8)


ADD = _prim("+", NUMBERS, 2, _plain(operator.add), commutative=True)
SUB = _prim("-", NUMBERS, 2, _plain(operator.sub))
MUL = _prim("*", NUMBERS, 2, _plain(operator.mul), commutative=True)
DIV = _division("/", NUMBERS, _by_kind(operator.floordiv, np.divide))
MOD = _division("%", NUMBERS, _by_kind(operator.mod, np.fmod))
QUOT = _division("//", INTEGERS, _plain(_quotient))
REM = _division("%%", INTEGERS, lambda _, a, b: a - b * _quotient(a, b))
POW = _prim(
    "**",
    NUMBERS,
    2,
    _by_kind(lambda a, b: pow(a, b, 2**64), np.float_power),
    library="pow",
    refusal="an integer is raised to a negative power",
    cost=40,
)
NEG = _prim("neg", NUMBERS, 1, _plain(operator.neg))
ABS = _prim("abs", NUMBERS, 1, _plain(abs))
MIN = _prim("min", NUMBERS, 2, _by_kind(min, np.fmin), commutative=True)
MAX = _prim("max", NUMBERS, 2, _by_kind(max, np.fmax), commutative=True)

EQ = _comparison("==", operator.eq)
NE = _comparison("!=", operator.ne)
LT = _comparison("<", operator.lt)
LE = _comparison("<=", operator.le)

# On bool these are the logical operations, which evaluate both operands.
AND = _prim("&", BITS, 2, _plain(operator.and_), commutative=True)
OR = _prim("|", BITS, 2, _plain(operator.or_), commutative=True)
XOR = _prim("^", BITS, 2, _plain(operator.xor), commutative=True)
NOT = _prim("not", BITS, 1, lambda t, a: not a if t is BOOL else ~a)

SHL = _prim("<<", INTEGERS, 2, lambda t, a, b: a << _distance(t, b))
ASHR = _prim(">>", INTEGERS, 2, lambda t, a, b: _signed(t, a) >> _distance(t, b))
LSHR = _prim(">>>", INTEGERS, 2, lambda t, a, b: _unsigned(t, a) >> _distance(t, b))
MUL_HI = _prim("mul_hi", INTEGERS, 2, lambda t, a, b: a * b >> t.bits, commutative=True, cost=4)
POPC = _prim("popc", INTEGERS, 1, lambda t, a: _unsigned(t, a).bit_count(), result=I32)
CLZ = _prim("clz", INTEGERS, 1, lambda t, a: t.bits - _unsigned(t, a).bit_length(), result=I32)
CTZ = _prim("ctz", INTEGERS, 1, _trailing_zeros, result=I32)

SELECT = _prim("select", ALL, (BOOL, None, None), lambda _, c, a, b: a if c else b)

# The statement that applies one of these two names the result type.
CONVERT = _prim("convert", ALL, 1, _plain(lambda a: a))
BITCAST = _prim("bitcast", NUMBERS, 1, _plain(lambda a: a))

SQRT = _maths("sqrt", np.sqrt, cost=8)
CBRT = _maths("cbrt", np.cbrt)
EXP = _maths("exp", np.exp)
LOG = _maths("log", np.log)
LOG2 = _maths("log2", np.log2)
LOG10 = _maths("log10", np.log10)
LOG1P = _maths("log1p", np.log1p)
SIN = _maths("sin", np.sin)
COS = _maths("cos", np.cos)
TAN = _maths("tan", np.tan)
ASIN = _maths("asin", np.arcsin)
ACOS = _maths("acos", np.arccos)
ATAN = _maths("atan", np.arctan)
SINH = _maths("sinh", np.sinh)
COSH = _maths("cosh", np.cosh)
TANH = _maths("tanh", np.tanh)
ASINH = _maths("asinh", np.arcsinh)
ACOSH = _maths("acosh", np.arccosh)
ATANH = _maths("atanh", np.arctanh)
ATAN2 = _maths("atan2", np.arctan2, 2)
HYPOT = _maths("hypot", np.hypot, 2)
ERF = _maths("erf", math.erf)
ERFC = _maths("erfc", math.erfc)
GAMMA = _prim("gamma", FLOATS, 1, _gamma, library="tgamma", cost=40)
LGAMMA = _prim("lgamma", FLOATS, 1, _log_gamma, library="lgamma", cost=40)
CEIL = _maths("ceil", np.ceil, cost=1)
FLOOR = _maths("floor", np.floor, cost=1)
TRUNC = _maths("trunc", np.trunc, cost=1)
ROUND = _prim("round", FLOATS, 1, _ieee(np.rint), library="rint")
COPYSIGN = _maths("copysign", math.copysign, 2, cost=1)
FMA = _prim("fma", FLOATS, 3, _fused_multiply_add, library="fma")
LDEXP = _prim("ldexp", FLOATS, (None, I32), _ieee(np.ldexp), library="ldexp", cost=8)
NEXTAFTER = _prim("nextafter", FLOATS, 2, _next_after, library="nextafter", cost=8)
ISNAN = _prim("isnan", FLOATS, 1, _plain(math.isnan), result=BOOL)
ISINF = _prim("isinf", FLOATS, 1, _plain(math.isinf), result=BOOL)
