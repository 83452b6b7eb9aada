"""Python's operators: NumPy's ufuncs, unless all operands are Python's own numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from arrc.ir.prims import LT, NOT
from arrc.ir.types import F64, I64, ZERO, Const
from arrc.stage import trees
from arrc.tracing import bounds, integers
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import is_weak
from arrc.tracing.numpy.ufuncs import call
from arrc.tracing.registry import FUNCTIONS, implements
from arrc.tracing.values import Array, Traced, known, traced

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


def _operator(python: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        for mine, other in (args, args[::-1]) if len(args) == 2 else ():
            repeats = python is operator.mul and isinstance(other, list | tuple)
            if isinstance(other, str | None) or (repeats and not mine.ndim):
                return NotImplemented
        given = list(map(traced, args))
        if all(map(is_weak, given)):
            return _on_numbers(python, ufunc, args, given)
        return call(ufunc, *given)

    return apply


def _on_numbers(python: Any, ufunc: np.ufunc, args: tuple[Any, ...], given: list[Any]) -> Any:
    g = current()
    if ufunc not in _LOGICAL:
        given = [Traced(g.convert(x._atom, I64), True) if x.dtype == bool else x for x in given]
    whole = all(type(arg) is int or x.dtype.kind == "i" for arg, x in zip(args, given))
    if whole and any(x.dtype != I64.dtype for x in given):
        return python(*map(known, args))
    if ufunc is np.power and isinstance(given[0], Traced) and isinstance(given[1], Traced):
        given, whole = _power_operands(*given)
    result = call(ufunc, *given)
    if whole and result.dtype == I64.dtype:
        first, last = given[0]._atom, given[-1]._atom
        if (atom := integers.exactly(g, ufunc, first, last, result._atom)) is None:
            return python(*map(known, args))
        result = Traced(atom)
    if isinstance(result, Traced) and isinstance(result._atom, Const):
        return result._atom.value
    return trees.map_leaves(lambda part: Traced(part._atom, weak=True), result)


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
        if trees.leaves(target)[0]._view is None:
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
