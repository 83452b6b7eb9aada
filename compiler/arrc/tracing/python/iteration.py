"""What a `for` loop can run over without being unrolled: ranges, arrays, and zips of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir.prims import ADD, DIV, MAX, MIN, MUL, NE, NEG, SUB
from arrc.ir.types import I64, ONE, ZERO, Atom, Const
from arrc.tracing import arrays, bounds, holds_traced, integers
from arrc.tracing.graph import current
from arrc.tracing.python.lists import TracedList
from arrc.tracing.values import Array, Proxy, Traced, known, position, size_value, traced

# A longer list of floats is a table that a loop reads.
_MANY = 100
# The count of `itertools.count`, which no loop reaches
ENDLESS = Const(I64, 1 << 47)


@dataclass(frozen=True, slots=True)
class Items:
    """`item(k)` for each `k` below `count`, which may be negative. They come from these `lists`."""

    count: Atom
    item: Callable[[Atom], Any]
    is_traced: bool
    lists: tuple[TracedList, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        return (self.item(Const(I64, k)) for k in range(known(size_value(self.count))))


def items_of(value: Any) -> Items | None:
    if isinstance(value, TracedList):
        return Items(position(value.length), lambda k: value[size_value(k)], True, (value,))
    if isinstance(value, Proxy):
        return items_of(value.resolved())
    if type(value) in (list, tuple) and len(value) > _MANY and set(map(type, value)) == {float}:
        table = np.array(value)

        def number(k: Atom) -> Any:
            if isinstance(k, Const):
                return value[k.value]
            return Traced(traced(table)[size_value(k)]._atom, weak=True)

        return Items(Const(I64, len(value)), number, False)
    if isinstance(value, range) and max(abs(value.start), abs(value.stop)) < 2**62:
        return _range(value.start, value.stop, value.step)
    if isinstance(value, Array) or (type(value) is np.ndarray and value.dtype.kind in "biufc"):
        if not value.ndim:
            current().fail("a loop cannot run over a scalar")

        def item(k: Atom) -> Any:
            return value[k.value] if isinstance(k, Const) else traced(value)[size_value(k)]

        return Items(position(value.shape[0]), item, isinstance(value, Array))
    return value if isinstance(value, Items) else None


def _range(*args: Any) -> Items:
    g, given = current(), [position(arg, "a range's bound") for arg in args]
    start, stop, step = [*(given if len(given) > 1 else [ZERO, *given]), ONE][:3]
    step = g.checked(step, g.formula(NE, step, ZERO), "a range's step cannot be zero")
    gap = bounds.affine(g, stop) - bounds.affine(g, start)
    if isinstance(step, Const) and abs(step.value) == 1:
        count = bounds.atom_of(g, gap * step.value)
    else:  # rounded up
        count = g.formula(NEG, g.apply(DIV, bounds.atom_of(g, gap * -1), step))

    def item(k: Atom) -> Any:
        value = g.plus(start, k if step == ONE else g.formula(MUL, k, step))
        g.magnitudes[value] = max(integers.magnitude(g, end) for end in (start, stop))
        return size_value(value)

    return Items(count, item, holds_traced(args))


def _enumerate(items: Items, start: Any = 0) -> Items:
    return Items(items.count, lambda k: (start + size_value(k), items.item(k)), items.is_traced)


def _reversed(items: Items) -> Items:
    g = current()
    last = g.formula(SUB, items.count, ONE)
    return Items(items.count, lambda k: items.item(g.minus(last, k)), items.is_traced)


def _zip(*parts: Items, strict: bool = False) -> Items:
    g = current()

    def shorter(a: Atom, b: Atom) -> Atom:
        same = g.equal(a, b)
        if strict:
            return g.checked(a, same, "the arguments of `zip` have the lengths ", a, " and ", b)
        return g.select(same, a, g.formula(MIN, a, b))

    count = reduce(shorter, (part.count for part in parts))
    return Items(count, lambda k: tuple(p.item(k) for p in parts), any(p.is_traced for p in parts))


def _product(*parts: Items) -> Items:
    g = current()
    shape = tuple(g.formula(MAX, part.count, ZERO) for part in parts)

    def item(k: Atom) -> Any:
        return tuple(part.item(i) for part, i in zip(parts, arrays.unravelled(g, k, shape)))

    return Items(g.product(shape), item, any(part.is_traced for part in parts))


def _pairs(items: Items) -> Items:
    """`itertools.combinations(items, 2)`. Counted from the end, they fill a triangle."""
    g = current()
    n = g.formula(MAX, items.count, ZERO)
    count = g.formula(DIV, g.formula(MUL, n, g.formula(SUB, n, ONE)), 2)

    def item(k: Atom) -> Any:
        back, last = (np.int64(1) * size_value(x) for x in (g.minus(count, k), n))
        row = ((np.sqrt(8 * back - 7) - 1) / 2).astype(int)
        ends = last - 2 - row, last - back + row * (row + 1) // 2
        return tuple(items.item(position(end)) for end in ends)

    return Items(count, item, items.is_traced)


_COMBINATORS: dict[Any, Callable[..., Items]] = {
    enumerate: _enumerate,
    reversed: _reversed,
    zip: _zip,
    itertools.product: _product,
    itertools.pairwise: lambda items: _zip(items, shifted(items)),
    itertools.combinations: lambda items, _: _pairs(items),
}


def combined(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Items | None:
    """`function(*args, **kwargs)` as `Items`, if it is one of the functions that give such."""
    if function is range and holds_traced(args) and not kwargs:
        return _range(*args)
    if function is np.ndindex and args:
        sizes = args[0] if isinstance(args[0], tuple) else args
        return _product(*map(_range, sizes))
    if function is np.ndenumerate and holds_traced(args):
        indices = _product(*map(_range, args[0].shape))
        return Items(indices.count, lambda k: (at := indices.item(k), args[0][at]), True)
    if function is itertools.product and "repeat" in kwargs:
        args, kwargs = args * known(kwargs["repeat"]), {}
    if function is itertools.count and not kwargs and [type(arg) for arg in args] in ([], [int]):
        return _range(start := sum(args), start + ENDLESS.value)
    if function is itertools.combinations and (len(args) != 2 or known(args[1]) != 2):
        return None
    if not (isinstance(function, Hashable) and function in _COMBINATORS and args):
        return None
    count = 1 if function in (enumerate, itertools.combinations) else len(args)
    parts = [part for part in map(items_of, args[:count]) if part]
    if len(parts) < count:
        return None
    items = _COMBINATORS[function](*parts, *args[count:], **kwargs)
    return replace(items, lists=tuple(each for part in parts for each in part.lists))


def shifted(items: Items) -> Items:
    """All but the first."""
    g = current()
    rest = g.formula(SUB, items.count, ONE)
    return Items(rest, lambda k: items.item(g.formula(ADD, k, ONE)), items.is_traced)
