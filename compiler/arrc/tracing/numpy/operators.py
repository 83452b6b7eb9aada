"""Python's operators: NumPy's ufuncs, unless all operands are Python's own numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir.prims import LT, NE, NOT
from arrc.ir.types import F64, I64, ONE, ZERO, Const
from arrc.stage import trees
from arrc.tracing import bounds, integers
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import converted, is_weak, required
from arrc.tracing.numpy.ufuncs import call
from arrc.tracing.registry import FUNCTIONS, implements
from arrc.tracing.values import Array, EitherInteger, ListArray, Traced, known, traced

_UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_ON_LISTS = (operator.add, operator.eq, operator.ne)
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)


def _operator(python: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        for mine, other in (args, args[::-1]) if len(args) == 2 else ():
            repeats = python is operator.mul and isinstance(other, list | tuple)
            if isinstance(other, str | None) or (repeats and not mine.ndim):
                return NotImplemented
            if python in _ON_LISTS and isinstance(mine, ListArray) and isinstance(other, list):
                mine.as_list()
        given = list(map(traced, args))
        if all(map(is_weak, given)):
            return _on_numbers(python, ufunc, args, given)
        result = call(ufunc, *given)
        if all(isinstance(x, EitherInteger) or is_weak(x) for x in given):
            return _unwrapped(ufunc, given, result)
        return result

    return apply


def _unwrapped(ufunc: np.ufunc, given: list[Any], result: Any) -> Any:
    """Where all operands stand for Python's integers, the result must not wrap as NumPy's would."""
    if result.dtype.kind not in "iu":
        return result
    python = reduce(np.logical_and, (x._python for x in given if isinstance(x, EitherInteger)))
    exact = call(ufunc, *(converted(x, np.int64) for x in given)) == result
    message = (
        f"this is a Python integer on the path taken, but {result.dtype} on another, and the result"
        " does not fit in that; convert it with `int(...)` on both"
    )
    return EitherInteger(required(result, exact | np.logical_not(python), message), python)


def _on_numbers(python: Any, ufunc: np.ufunc, args: tuple[Any, ...], given: list[Any]) -> Any:
    g = current()
    if ufunc not in _LOGICAL:
        given = [Traced(g.convert(x._atom, I64), True) if x.dtype == bool else x for x in given]
    whole = all(type(arg) is int or x.dtype.kind == "i" for arg, x in zip(args, given))
    if whole and any(x.dtype != I64.dtype for x in given):
        if any(isinstance(x, Traced) and not g.assumptions.specialise(x._atom) for x in args):
            g.fail("this Python integer needs more than 63 bits", "Use `np.uint64`, which wraps.")
        return python(*map(known, args))
    if ufunc is np.power and isinstance(given[0], Traced) and isinstance(given[1], Traced):
        given, whole = _power_operands(*given)
    if ufunc in _DIVISIONS and g.depth == 1 and g.scope.from_end:  # the user's own
        given[1] = _not_zero(given[1])
    if whole and (low := integers.modular(g, ufunc, [x._atom for x in given])):
        return Traced(low, weak=True)
    result = call(ufunc, *given)
    if whole and result.dtype == I64.dtype:
        first, last = given[0]._atom, given[-1]._atom
        if (atom := integers.exactly(g, ufunc, first, last, result._atom)) is None:
            return python(*map(known, args))
        if ufunc in integers.RING:
            bits = [Traced(g.low_bits.get(x._atom, x._atom)) for x in given]
            if atom is not result._atom or any(x._atom in g.low_bits for x in given):
                g.low_bits[atom] = call(ufunc, *bits)._atom
        result = Traced(atom)
    if isinstance(result, Traced) and isinstance(result._atom, Const):
        return result._atom.value
    return trees.map_leaves(lambda part: Traced(part._atom, weak=True), result)


def _not_zero(divisor: Any) -> Any:
    g = current()
    if not isinstance(divisor, Traced):
        return divisor
    atom = divisor._atom
    if atom.scalar is I64 and bounds.at_most(g, ONE, atom):
        return divisor
    allowed = g.apply(NE, atom, Const(atom.scalar, 0))
    return Traced(g.checked(atom, allowed, "division by zero"), weak=True)


def _power_operands(x: Traced, y: Traced) -> tuple[list[Traced], bool]:
    """A negative power of an integer is a float; a fractional one of a negative number, complex."""
    g, base, exponent = current(), x._atom, y._atom
    if exponent.scalar.is_float:
        if isinstance(exponent, Const) and exponent.value % 1:
            real = g.apply(NOT, g.apply(LT, base, Const(base.scalar, 0)))
            message = "Python's power of this negative number is complex; write `complex(x) ** y`"
            x = Traced(g.checked(base, real, message), weak=True)
        return [x, y], False
    if base.scalar.is_float or bounds.at_most(g, ZERO, exponent):
        return [x, y], not base.scalar.is_float
    if bounds.at_most(g, exponent, Const(I64, -1)):
        return [Traced(g.convert(base, F64), weak=True), y], False
    if integers.follows_from_counters(g, exponent):
        g.fail("this power may be an integer or a float", "Write its base as a float.")
    return [x, y], True


def _in_place(plain: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    def apply(target: Any, value: Any) -> Any:
        listed = isinstance(target, ListArray) and isinstance(value, list) and ufunc is np.add
        if listed or trees.leaves(target)[0]._view is None:
            return plain(target, value)
        return ufunc(target, value, out=target)

    return apply


def _register() -> None:
    for name, ufunc in _UFUNCS.items():
        python = getattr(operator, f"__{name}__")
        FUNCTIONS[python] = _operator(python, ufunc)
        if in_place := getattr(operator, f"__i{name}__", None):
            FUNCTIONS[in_place] = _in_place(FUNCTIONS[python], ufunc)


_register()
implements(operator.matmul)(lambda a, b: np.matmul(a, b))
implements(operator.imatmul)(lambda a, b: np.matmul(a, b, out=a))
implements(divmod)(lambda a, b: (a // b, a % b))
implements(operator.contains)(lambda a, b: np.any(a == b) if isinstance(a, Array) else b in a)
