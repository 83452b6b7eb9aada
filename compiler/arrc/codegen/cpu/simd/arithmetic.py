"""Primitives on vectors, where a processor has no instruction for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrc.codegen.cpu.simd.lanes import Lanes
from arrc.codegen.cpu.simd.maths import FUNCTIONS, LARGEST_ANGLE, Maths
from arrc.codegen.cpu.target import target
from arrc.codegen.llvm import DOUBLE, INT, Value, bits, split
from arrc.codegen.scalars import Scalars, register_type
from arrc.ir import prims
from arrc.ir.prims import Prim
from arrc.ir.types import I32, I64, U64, Scalar

DIVISIONS = (prims.DIV, prims.MOD, prims.QUOT, prims.REM)
_INSTRUCTIONS = (
    "sqrt",
    "fabs",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "fma",
    "copysign",
    "fmin",
    "fmax",
)


def goes_lane_by_lane(prim: Prim, t: Scalar) -> bool:
    """Whether a primitive is a call of the C library for each lane."""
    name = "fmod" if prim is prims.MOD else prim.library
    return t.is_float and name is not None and not _has_vector_form(name)


def _has_vector_form(name: str) -> bool:
    return name in _INSTRUCTIONS or (name in FUNCTIONS and target().has_fma)


class VectorScalars(Scalars):
    """`lanes` says which lanes count at the moment. The others may get any value."""

    def __init__(self, lanes: Lanes) -> None:
        super().__init__(lanes.code)
        self.lanes = lanes

    def library(self, name: str, *args: Value) -> Value:
        x, plain = args[0], super().library
        if x.lanes == 1 or name in _INSTRUCTIONS:
            return plain(name, *args)

        def of_one(*scalars: Value) -> list[Value]:
            return [plain(name, *scalars)]

        if not _has_vector_form(name):
            return self.lanes.one_by_one(of_one, args, [x])[0]
        result = FUNCTIONS[name](Maths(self.code, x), *args)
        if name in ("sin", "cos"):
            return self._with_fallback(
                result, plain("fabs", x) > LARGEST_ANGLE[bits(x.type)], of_one, args
            )
        return result

    def convert(self, value: Value, source: Scalar, target_type: Scalar) -> Value:
        """Without AVX-512, x86 converts only 32-bit integers, which most words fit in."""
        code, plain = self.code, super().convert
        from_word = source in (I64, U64) and target_type.is_float
        to_word = source.is_float and target_type in (I64, U64)
        if value.lanes == 1 or target().converts_words or not (from_word or to_word):
            return plain(value, source, target_type)
        if from_word:
            narrow = code.resize(value, INT)
            too_large = ~(value + (2**31 if source is I64 else 0)).below(
                2**32 if source is I64 else 2**31
            )
            result = plain(narrow, I32, target_type)
        else:
            too_large = ~(self.library("fabs", value) < 2**31)
            narrow = code.select(too_large, 0, code.cast("fptosi", value, value.like(INT)))
            result = code.resize(narrow, register_type(target_type), signed=True)
        return self._with_fallback(
            result, too_large, lambda x: [plain(x, source, target_type)], [value]
        )

    def apply(self, prim: Prim, t: Scalar, result: Scalar, args: Sequence[Value]) -> Value:
        if prim in DIVISIONS and t.is_integer and args[0].lanes > 1:
            a, b = args
            is_power_of_two = b.known is not None and b.known > 0 and b.known.bit_count() == 1
            if not (
                (t.bits <= 32 and b.known is not None)
                or (is_power_of_two and prim in DIVISIONS[:2])
            ):
                return self._divide_small(prim, t, a, b)
        return super().apply(prim, t, result, args)

    def _divide_small(self, prim: Prim, t: Scalar, a: Value, b: Value) -> Value:
        """Doubles divide exactly what is neither negative nor large."""
        code, plain = self.code, super().apply
        unusual = ~(a | b).below(1 << min(t.bits - 1, 31)) | b.eq(0)
        x, y = (code.select(unusual, 1, v) if v.known is None else v for v in (a, b))
        x, y = code.resize(x, INT), code.resize(y, INT)
        ratio = code.cast("sitofp", x, x.like(DOUBLE)) / code.cast("sitofp", y, y.like(DOUBLE))
        quotient = code.cast("fptosi", ratio, x.type)
        small = quotient if prim in (prims.DIV, prims.QUOT) else x - quotient * y
        result = code.resize(small, split(a.type)[0])
        return self._with_fallback(result, unusual, lambda *pair: [plain(prim, t, t, pair)], [a, b])

    def _with_fallback(
        self,
        result: Value,
        wrong: Value,
        function: Callable[..., Sequence[Value]],
        args: Sequence[Value],
    ) -> Value:
        """`result`, with what scalar code gives in the few lanes where it is `wrong`."""
        lanes, final = self.lanes.where(wrong), self.code.slot(result)
        with self.code.when(lanes.any(), rarely=True):
            final.set(lanes.one_by_one(function, args, [result])[0])
        return final.get()
