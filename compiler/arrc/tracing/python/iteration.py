"""What a `for` loop can run over without being unrolled: ranges, arrays, and zips of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir.prims import ADD, DIV, MAX, MIN, MUL, NE, NEG, SUB
from arrc.ir.types import I64, ONE, ZERO, Atom, Const
from arrc.tracing import arrays, bounds, holds_traced, integers
from arrc.tracing.graph import current
from arrc.tracing.values import Array, known, position, size_value, traced


@dataclass(frozen=True, slots=True)
class Items:
    """`item(k)` for each `k` below `count`, which may be negative."""

    count: Atom
    item: Callable[[Atom], Any]
    is_traced: bool

    def __iter__(self) -> Iterator[Any]:
        return (self.item(Const(I64, k)) for k in range(known(size_value(self.count))))


def items_of(value: Any) -> Items | None:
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


_COMBINATORS: dict[Any, Callable[..., Items]] = {
    enumerate: _enumerate,
    reversed: _reversed,
    zip: _zip,
    itertools.product: _product,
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
    if function not in _COMBINATORS or not args or "repeat" in kwargs:
        return None
    count = 1 if function is enumerate else len(args)
    parts = list(map(items_of, args[:count]))
    return None if None in parts else _COMBINATORS[function](*parts, *args[count:], **kwargs)


def shifted(items: Items) -> Items:
    """All but the first."""
    g = current()
    rest = g.formula(SUB, items.count, ONE)
    return Items(rest, lambda k: items.item(g.formula(ADD, k, ONE)), items.is_traced)
