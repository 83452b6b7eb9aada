"""Python's built-in functions and the `math` module, on traced values."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir import prims as p
from arrc.ir.types import F64, I64, Const
from arrc.stage import trees
from arrc.tracing import holds_traced, integers
from arrc.tracing.graph import current
from arrc.tracing.python.branches import choose, truth
from arrc.tracing.python.hooks import callee
from arrc.tracing.python.lists import TracedList
from arrc.tracing.python.optional import Optional
from arrc.tracing.registry import FUNCTIONS, F, implements
from arrc.tracing.values import Array, Complex, ListArray, Traced, known, operand, traced

_MISSING: Any = object()


def _scalar(value: Any) -> Any:
    value = traced(value)
    return value.reshape(())[()] if value.ndim else value


def _takes_proxies(implementation: F) -> F:
    implementation.takes_proxies = True  # type: ignore[attr-defined]
    return implementation


def _as_item(values: Any, value: Any) -> Any:
    return values.as_item(value) if isinstance(values, ListArray) else value


@implements(len)
@_takes_proxies
def length(value: Any) -> Any:
    if isinstance(value, TracedList):
        return value.length
    if id(value) in current().memo.get("tables", ()):
        value = trees.leaves(value)[0]
    value = value.resolved() if isinstance(value, Optional) else value
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


@implements(float)
def to_float(value: Any) -> Any:
    return Traced(current().convert(operand(_scalar(value)).atom, F64), weak=True)


@implements(int, math.trunc)
def to_int(value: Any) -> Any:
    g, atom = current(), operand(_scalar(value)).atom
    if atom.scalar.is_float or atom.scalar.highest > I64.highest:
        fits = g.apply(p.LT, g.apply(p.ABS, g.convert(atom, F64)), Const(F64, 2.0**63))
        if g.assumptions.specialise(fits) is None:
            atom = g.checked(atom, fits, "this number is NaN, or too large for a 64-bit integer")
        elif not known(Traced(fits)):
            return int(known(Traced(atom)))
    result = g.convert(atom, I64)
    if not atom.scalar.is_float and atom.scalar.bits < 64:
        g.magnitudes[result] = atom.scalar.bits
    return Traced(result, weak=True)


implements(bool)(_takes_proxies(lambda value: truth(value)))


@implements(list)
@_takes_proxies
def to_list_of(values: Any) -> Any:
    is_array = isinstance(values, Array) and values.ndim
    if isinstance(values, TracedList) or (is_array and not _has_known_length(values)):
        return TracedList().__iadd__(values)
    return list(values)


def _has_known_length(a: Any) -> bool:
    return current().assumptions.example(a.real._shape[0]) is not None


@implements(complex)
def to_complex(real: Any, imag: Any = 0.0) -> Any:
    real, imag = traced(real), traced(imag)
    if isinstance(real, Complex) or isinstance(imag, Complex):
        z = real + 1j * imag
        real, imag = z.real, z.imag
    return Complex(to_float(real), to_float(imag))


@implements(round)
def rounded(value: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_int(np.rint(value) if value.dtype.kind == "f" else value)
    if not value._weak:
        return np.round(value, ndigits)
    if current().assumptions.specialise(value._atom) or value.dtype.kind != "f":
        return round(known(value), known(ndigits))
    return _in_decimal(value, known(ndigits))


def _in_decimal(x: Any, digits: int) -> Any:
    """Python rounds the exact product, so Dekker's method finds what its float has lost."""
    if not 0 <= digits <= 11:  # the scale then has 26 bits, as each half of `x` does
        raise ValueError("it needs from 0 to 11 digits here; use `np.round`")
    scale, spread = 10.0**digits, x * (2.0**27 + 1)
    high, scaled = spread - (spread - x), x * scale
    lost = (high * scale - scaled) + (x - high) * scale
    tie = (scaled - np.floor(scaled) == 0.5) & (lost != 0)
    whole = np.where(tie, np.floor(scaled) + (lost > 0), np.rint(scaled))
    return to_float(np.where(abs(scaled) < 2.0**52, np.copysign(whole / scale, x), x))


@implements(method="item")
def item(a: Any, *index: Any) -> Any:
    value = _scalar(a[index] if len(index) > 1 else a.ravel()[index] if index else a)
    kinds: dict[str, Any] = {"b": truth, "f": to_float, "c": to_complex}
    return kinds.get(value.dtype.kind, to_int)(value)


implements(method="is_integer")(lambda x: truth(np.isfinite(x) & (np.trunc(x) == x)))


@implements(method="tolist")
def to_list(a: Any) -> Any:
    if a.ndim == 1 and a.dtype.char in "?ld" and not _has_known_length(a):
        return TracedList(Traced(a._atom, weak=True))
    return [to_list(row) for row in a] if a.ndim else item(a)


def _extremum(wins: Callable[[Any, Any], Any], prim: p.Prim) -> Callable[..., Any]:
    """As in Python, the first of several is kept, and so is a NaN that comes first."""

    def pick(best: Any, new: Any) -> Any:
        pair = [traced(x) for x in (best, new) if isinstance(x, Traced | int)]
        if [(x.dtype, x._weak) for x in pair] == [(I64.dtype, True)] * 2:
            g, atoms = current(), [x._atom for x in pair]
            result = g.formula(prim, *atoms)
            g.magnitudes[result] = max(integers.magnitude(g, atom) for atom in atoms)
            return result.value if isinstance(result, Const) else Traced(result, weak=True)
        return choose(wins(new, best), lambda: new, lambda: best)

    def pick_by_key(best: Any, new: Any) -> Any:
        return choose(wins(new[0], best[0]), lambda: new, lambda: best)

    def extremum(*args: Any, key: Any = None, default: Any = _MISSING) -> Any:
        values = args[0] if len(args) == 1 else args
        if isinstance(values, Traced) and values.ndim == 1 and key is None and default is _MISSING:
            best = (np.fmax if prim is p.MAX else np.fmin).reduce(values)
            return _as_item(values, np.where(np.isnan(values[0]), values[0], best)[()])
        if isinstance(values, Traced) and values.ndim == 1 and key is None:
            return choose(values.shape[0] > 0, lambda: extremum(values), lambda: default)
        values = list(values)
        if not values and default is _MISSING:
            raise ValueError("the sequence is empty")
        if values and key is not None:
            return reduce(pick_by_key, zip(map(callee(key), values), values))[1]
        return reduce(pick, values) if values else default

    return extremum


def _always(function: Any, implementation: Callable[..., Any]) -> None:
    """A generator does not show whether it holds traced values."""

    def call(*args: Any, **kwargs: Any) -> Any:
        args = tuple(arg.resolved() if isinstance(arg, Optional) else arg for arg in args)
        if len(args) == 1 and isinstance(args[0], TracedList) and isinstance(args[0].rows, Traced):
            args = (args[0].resolved(),)
        if len(args) == 1 and not isinstance(args[0], Array | np.ndarray):
            args = (list(args[0]),)
        plain = not holds_traced(args) and kwargs.get("key") is None
        return (function if plain else implementation)(*args, **kwargs)

    call.always = True  # type: ignore[attr-defined]
    implements(function)(_takes_proxies(call))


_always(max, _extremum(operator.gt, p.MAX))
_always(min, _extremum(operator.lt, p.MIN))


def _quantifier(function: Any, decisive: bool) -> None:
    def call(values: Any) -> Any:
        if isinstance(values, Array) and values.ndim == 1:
            return truth(values.any() if decisive else values.all())
        result: Any = not decisive
        for value in values:
            if (holds := truth(value)) is decisive:
                return decisive
            result = result | holds if decisive else result & holds
        return result

    call.always = True  # type: ignore[attr-defined]
    implements(function)(call)


_quantifier(any, True)
_quantifier(all, False)


@implements(sum)
def total(values: Any, start: Any = 0) -> Any:
    if isinstance(values, Array) and values.ndim:
        dtype = (start + np.zeros((), values.dtype)).dtype
        return start + _as_item(values, np.sum(values, axis=0, dtype=dtype))
    return sum(values, start)


def _stand_in(value: Any) -> Any:
    """A value of the type that a traced one has under NumPy."""
    if isinstance(value, TracedList):
        return []
    if isinstance(value, Optional):
        return _stand_in(value.resolved())
    if not isinstance(value, Array):
        return value
    real, zero = value.real, np.zeros((), value.dtype)
    return zero if real._view else zero.item() if real._weak else zero[()]


implements(isinstance)(_takes_proxies(lambda value, kinds: isinstance(_stand_in(value), kinds)))
implements(type)(_takes_proxies(lambda value: type(_stand_in(value))))
implements(np.isscalar)(lambda element: isinstance(_stand_in(element), numbers.Number | np.generic))
implements(hasattr)(lambda value, name: hasattr(_stand_in(value), name))


def _real_function(name: str, ufunc: Callable[..., Any]) -> Callable[..., Any]:
    """Python raises where NumPy would make a NaN or an infinity."""

    def call(*args: Any) -> Any:
        given = list(map(to_float, args))
        atom = operand(result := ufunc(*given)).atom
        if name not in _TOTAL:
            if name == "sqrt":
                allowed = np.logical_not(given[0] < 0)
            else:
                excused = (np.isnan(x) | (np.isinf(x) & np.isinf(result)) for x in given)
                allowed = reduce(operator.or_, excused, np.isfinite(result))
            message = f"`math.{name}` is undefined here, or too large"
            atom = current().checked(atom, operand(allowed).atom, message)
        return Traced(atom, weak=True)

    return call


def _primitive(prim: p.Prim) -> Callable[..., Any]:
    return lambda x: Traced(current().apply(prim, operand(x).atom))


_SAME_NAMES = """sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh fabs fmod
copysign nextafter degrees radians isnan isinf isfinite"""
# Those that cannot fail on a finite number
_TOTAL = """cbrt sin cos tan tanh atan atan2 asinh erf erfc fabs hypot copysign nextafter degrees
radians isnan isinf isfinite""".split()  # noqa: SIM905
_MATH: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAMES.split()},
    **{
        f"a{n}": getattr(np, f"arc{n}")
        for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    **{prim.name: _primitive(prim) for prim in (p.ERF, p.ERFC, p.GAMMA, p.LGAMMA)},
    "pow": np.power,
    "hypot": lambda *xs: reduce(np.hypot, xs, 0.0),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
}
FUNCTIONS.update({getattr(math, name): _real_function(name, f) for name, f in _MATH.items()})
implements(math.floor)(lambda x: to_int(np.floor(x) if x.dtype.kind == "f" else x))
implements(math.ceil)(lambda x: to_int(np.ceil(x) if x.dtype.kind == "f" else x))
