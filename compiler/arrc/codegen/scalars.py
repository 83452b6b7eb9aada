"""The primitives of `ir.prims` in LLVM, on scalars and on vectors alike.

In registers a bool is an i1 and an f16 is a float that has been rounded; in memory they are an i8
and an i16. Nothing here traps: what a primitive refuses is tested beforehand, by `refused`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from arrc.codegen.llvm import BIT, BYTE, DOUBLE, FLOAT, INT, Code, Value, mangled, split
from arrc.ir import prims
from arrc.ir.prims import Prim
from arrc.ir.types import BOOL, F16, F32, F64, Const, Scalar

# Library functions that are single instructions, or nearly.
_INTRINSICS = {name: name for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "fma")}
_INTRINSICS |= {"copysign": "copysign", "fmin": "minnum", "fmax": "maxnum"}

# Never `nnan` or `ninf`: they make poison, which could reach a bounds check.
_FAST_MATH = "reassoc arcp nsz afn contract"
_RELAXED = {prims.ADD: "fadd", prims.SUB: "fsub", prims.MUL: "fmul", prims.DIV: "fdiv"}


def register_type(t: Scalar) -> str:
    if t.is_float:
        return DOUBLE if t is F64 else FLOAT
    return BIT if t is BOOL else f"i{t.bits}"


def memory_type(t: Scalar) -> str:
    return f"i{t.bits}" if t in (BOOL, F16) else register_type(t)


class Scalars:
    """Emits primitives into `code`. Targets override `library` and the two f16 conversions.

    `fast_math` relaxes the program's own arithmetic. The code that implements a primitive, such as
    a polynomial or a division of integers by way of floats, relies on rounding and stays strict.
    """

    fast_math = False

    def __init__(self, code: Code) -> None:
        self.code = code

    def library(self, name: str, *args: Value) -> Value:
        """The C function `name` at the precision of its first argument, on each lane."""
        code, type = self.code, args[0].type
        if name in _INTRINSICS:
            return code.call(f"llvm.{_INTRINSICS[name]}.{mangled(type)}", type, *args)
        element, lanes = split(type)
        symbol = name + "f" * (element == FLOAT)
        calls = ([code.extract(arg, lane) for arg in args] for lane in range(lanes))
        pure = "nounwind willreturn memory(none)"
        return code.pack([code.call(symbol, element, *each, attributes=pure) for each in calls])

    def from_half(self, raw: Value) -> Value:
        half = self.code.cast("bitcast", raw, raw.like("half"))
        return self.code.cast("fpext", half, raw.like(FLOAT))

    def to_half(self, value: Value) -> Value:
        half = self.code.cast("fptrunc", value, value.like("half"))
        return self.code.cast("bitcast", half, value.like("i16"))

    def constant(self, constant: Const) -> Value:
        return self.code.constant(register_type(constant.type), constant.value)

    def from_memory(self, raw: Value, t: Scalar) -> Value:
        return raw.ne(0) if t is BOOL else self.from_half(raw) if t is F16 else raw

    def to_memory(self, value: Value, t: Scalar) -> Value:
        if t is BOOL:
            return self.code.resize(value, BYTE)
        return self.to_half(value) if t is F16 else value

    def load(self, t: Scalar, pointer: Value, volatile: bool = False) -> Value:
        return self.from_memory(self.code.load(memory_type(t), pointer, volatile=volatile), t)

    def store(self, value: Value, t: Scalar, pointer: Value, volatile: bool = False) -> None:
        self.code.store(self.to_memory(value, t), pointer, volatile=volatile)

    def refused(self, prim: Prim, t: Scalar, right: Value) -> Value:
        """Whether an integer primitive with a `refusal` fails on this right operand."""
        return self.less(t, right, right.coerce(0)) if prim is prims.POW else right.eq(0)

    def less(self, t: Scalar, a: Value, b: Value) -> Value:
        return a < b if t.is_signed or t.is_float else a.below(b)

    def apply(self, prim: Prim, t: Scalar, result: Scalar, args: Sequence[Value]) -> Value:
        """`prim` at the overload `t`, on operands that all have the same number of lanes."""
        a, b = args[0], args[min(1, len(args) - 1)]
        if self.fast_math and t in (F32, F64) and (prim in _RELAXED or prim is prims.SQRT):
            return self.relaxed(prim, *args)
        match prim:
            case prims.SELECT:
                return self.code.select(*args)
            case prims.CONVERT:
                return self.convert(a, t, result)
            case prims.BITCAST:
                raw = self.code.cast("bitcast", self.to_memory(a, t), a.like(memory_type(result)))
                return self.from_memory(raw, result)
            case prims.EQ:
                return a.eq(b)
            case prims.NE:
                return a.ne(b)
            case prims.LT:
                return self.less(t, a, b)
            case prims.LE:
                return a <= b if t.is_float else ~self.less(t, b, a)
            case prims.ADD | prims.SUB | prims.MUL | prims.NEG:
                return self.rounded(_arithmetic(prim, a, b), result)
        if t.is_float:
            return self.rounded(self._on_floats(prim, t, args), result)
        return self._on_integers(prim, t, a, b)

    def relaxed(self, prim: Prim, a: Value, *others: Value) -> Value:
        if prim is prims.SQRT:
            return self.code.call(f"llvm.sqrt.{mangled(a.type)}", a.type, a, flags=_FAST_MATH)
        return self.code.binary(f"{_RELAXED[prim]} {_FAST_MATH}", a, *others)

    def rounded(self, value: Value, t: Scalar) -> Value:
        return self.from_half(self.to_half(value)) if t is F16 else value

    def convert(self, value: Value, source: Scalar, target: Scalar) -> Value:
        code, type = self.code, value.like(register_type(target))
        if target is BOOL:
            return value.ne(0)
        if target is F16 and source is F64:
            return self.rounded(self._rounded_to_odd(value), F16)
        if target.is_float:  # An integer that an f32 does not hold is beyond f16's range anyway.
            instruction = "sitofp" if source.is_signed else "uitofp"
            if source.is_float:
                instruction = "fpext" if target is F64 else "fptrunc"
            return self.rounded(code.cast(instruction, value, type), target)
        if not source.is_float:
            return code.resize(value, register_type(target), source.is_signed)
        low, high = prims.conversion_range(target)
        wide = value.like(f"i{(-low).bit_length()}")
        whole = code.cast("fptosi", code.max(value, low), wide)
        if high > -low:
            whole = code.select(value < -low, whole, code.cast("fptoui", value, wide))
        whole = code.select(value < high, whole, high - 1)
        finite = self.library("fabs", value) < math.inf
        return code.resize(code.select(finite, whole, 0), register_type(target))

    def _rounded_to_odd(self, wide: Value) -> Value:
        """A double cut off to a float, whose last bit is set if anything was lost.

        Rounding that again to f16 gives what rounding once would (Boldo and Melquiond).
        """
        code, fabs = self.code, partial(self.library, "fabs")
        nearest = code.cast("fptrunc", wide, wide.like(FLOAT))
        back = code.cast("fpext", nearest, wide.type)
        raw = code.cast("bitcast", nearest, wide.like(INT))
        cut = code.select(fabs(back) > fabs(wide), raw - 1, raw)
        return code.cast("bitcast", code.select(back.ne(wide), cut | 1, raw), nearest.type)

    def _on_floats(self, prim: Prim, t: Scalar, args: Sequence[Value]) -> Value:
        a = args[0]
        match prim:
            case prims.DIV:
                return a / args[1]
            case prims.ISNAN:
                return a.ne(a)
            case prims.ISINF:
                return self.library("fabs", a).eq(math.inf)
            case prims.NEXTAFTER if t is F16:
                return self._next_half(a, args[1])
            case prims.MOD | prims.ABS | prims.MIN | prims.MAX:
                return self.library("fmod" if prim is prims.MOD else "f" + prim.name, *args)
        assert prim.library, prim
        return self.library(prim.library, *args)

    def _next_half(self, a: Value, b: Value) -> Value:
        code, raw = self.code, self.to_half(a)
        stepped = code.select((a < b).eq(a > 0), raw + 1, raw - 1)
        smallest = self.library("copysign", a.coerce(2.0**-24), b)
        moved = code.select(a.eq(0), smallest, self.from_half(stepped))
        return code.select(a.eq(b), b, code.select(a.ne(a) | b.ne(b), a + b, moved))

    def _on_integers(self, prim: Prim, t: Scalar, a: Value, b: Value) -> Value:
        code = self.code
        match prim:
            case prims.AND:
                return a & b
            case prims.OR:
                return a | b
            case prims.XOR:
                return a ^ b
            case prims.NOT:
                return ~a
            case prims.ABS:
                return code.select(a < 0, -a, a) if t.is_signed else a
            case prims.MIN:
                return code.select(self.less(t, a, b), a, b)
            case prims.MAX:
                return code.select(self.less(t, a, b), b, a)
            case prims.DIV | prims.MOD | prims.QUOT | prims.REM:
                return self._divide(prim, t, a, b)
            case prims.POW:
                return self._power(a, b)
            case prims.SHL | prims.LSHR:
                shifted = code.binary("shl" if prim is prims.SHL else "lshr", a, b)
                return code.select(b.below(t.bits), shifted, 0)
            case prims.ASHR:
                return code.binary("ashr", a, code.select(b.below(t.bits), b, t.bits - 1))
            case prims.MUL_HI:
                x, y = (code.resize(v, f"i{2 * t.bits}", t.is_signed) for v in (a, b))
                return code.resize(x * y >> t.bits, register_type(t))
        name = {prims.POPC: "ctpop", prims.CLZ: "ctlz", prims.CTZ: "cttz"}[prim]
        flags = [] if prim is prims.POPC else [code.constant(BIT, 0)]
        return code.resize(code.call(f"llvm.{name}.{mangled(a.type)}", a.type, a, *flags), INT)

    def _divide(self, prim: Prim, t: Scalar, a: Value, b: Value) -> Value:
        code, wants_quotient = self.code, prim in (prims.DIV, prims.QUOT)
        if not t.is_signed:
            return code.binary("udiv" if wants_quotient else "urem", a, code.select(b.eq(0), 1, b))
        floors = prim in (prims.DIV, prims.MOD)
        if floors and b.known is not None and b.known > 0 and b.known.bit_count() == 1:
            return code.binary("ashr", a, b.known.bit_length() - 1) if wants_quotient else a & b - 1
        # The hardware traps on the lowest integer over -1, as it does on zero.
        divisor = code.select((b + 1).below(2), 1, b)
        quotient = code.binary("sdiv", a, divisor)
        remainder = a - quotient * divisor
        quotient = code.select(b.eq(-1), -a, quotient)
        if not floors:
            return quotient if wants_quotient else remainder
        overshot = remainder.ne(0) & ((remainder ^ b) < 0)
        if wants_quotient:
            return code.select(overshot, quotient - 1, quotient)
        return code.select(overshot, remainder + b, remainder)

    def _power(self, base: Value, exponent: Value) -> Value:
        code = self.code
        product, square, rest = code.slot(base.coerce(1)), code.slot(base), code.slot(exponent)
        with code.forever() as done:
            left, factor = rest.get(), square.get()
            code.jump_if(~code.any(left.ne(0)), done)
            product.set(product.get() * code.select((left & 1).ne(0), factor, 1))
            square.set(factor * factor)
            rest.set(left >> 1)
        return product.get()


def _arithmetic(prim: Prim, a: Value, b: Value) -> Value:
    if prim is prims.NEG:
        return -a
    return a + b if prim is prims.ADD else a - b if prim is prims.SUB else a * b
