"""The inlining heuristic: inline what is small or would fuse, and call the rest.

Inlining lets operations fuse and constants fold, but multiplies the code to compile. The choice
goes by a static estimate of each definition's size, so it is the same in every run.

| A function is called if it is | since |
|---|---|
| recursive, or marked `#[noinline]` | |
| large, outside kernels, and from a cell or another file | its code can be used again |
| large or parallel, and already inlined here up to a budget | |
| large, in code that is already long | |
| parallel and not small, in a huge program | compiling it would take minutes |
| on top of a tall chain of inlined functions | each link would compile all below it |

Inside a kernel the budget is higher, as a call there ends vectorisation and nested parallelism.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from arrc.check import core
from arrc.check.definitions import is_data
from arrc.check.types import nodes as t
from arrc.stack import with_room
from arrc.weak import WeakKeys

# Sizes count scalar operations. Others weigh what they take to compile, compared with those.
_WEIGHTS = {
    **dict.fromkeys(["map", "tabulate"], 8),
    **dict.fromkeys(["reduce", "reduce_comm"], 30),
    **dict.fromkeys(["scatter", "scatter_2d", "scatter_3d"], 50),
    **dict.fromkeys(["scan", "filter", "partition", "partition2"], 100),
    **dict.fromkeys(["reduce_by_index", "reduce_by_index_2d", "reduce_by_index_3d"], 100),
}
_OPERATIONS = (core.Apply, core.Link, core.Index, core.Change, core.Branch, core.Assert, core.Range)
_PARTS = (core.Node, core.Binding, core.LocalFunction, core.Change, core.Subscript, core.Slice)
_FORMS = (core.For, core.ForIn, core.While)
LOOP, LOOP_OF_KERNELS, CALL = 10, 200, 10

SMALL, LARGE, TALL = 60, 250, 12
# How much of one function is inlined into another: of a large one, a smaller one, and in a kernel.
LARGE_BUDGET, BUDGET, KERNEL_BUDGET = 500, 1000, 2000
# The statements emitted and calls inlined, after which code is long.
LONG = 5000
# The size, with everything inlined, at which a program is huge.
HUGE = 30_000


@dataclass(slots=True)
class Measure:
    """`size` counts a large callee as one call, and `whole` with all that is in it.

    `height` counts the levels of inlined functions. It `loops` if any part of it repeats.
    """

    size: int = 0
    whole: int = 0
    height: int = 0
    parallel: bool = False
    loops: bool = False

    @property
    def is_small(self) -> bool:
        return self.size < SMALL and self.height < TALL

    def add(self, other: Measure, size: int) -> None:
        self.size += size
        self.whole += other.whole + max(size - other.size, 0)
        self.height = max(self.height, other.height % TALL)
        self.parallel |= other.parallel
        self.loops |= other.loops


_measures: WeakKeys[core.Defined, Measure] = WeakKeys()


def measure_of(origin: core.Defined) -> Measure:
    if (found := _measures.get(origin)) is None:
        found = with_room(lambda: measure_term(origin.body, origin))
        found.loops |= bool(origin.recursion)
        found.height += isinstance(origin.body, core.Lambda) and not origin.body.span.source.library
        _measures.setdefault(origin, found)
    return found


def measure_term(term: object, within: core.Defined | None = None) -> Measure:
    total, pending = Measure(), list[Any]([term])
    while pending:
        part = pending.pop()
        if isinstance(part, core.Use):
            _add_use(total, part.symbol, within)
        elif isinstance(part, core.Loop):
            inner = measure_term((part.form, part.body), within)
            total.add(inner, inner.size + (LOOP_OF_KERNELS if inner.parallel else LOOP))
            total.loops = True
            pending.append(part.initial)
        elif isinstance(part, (tuple, dict)):
            pending += part.values() if isinstance(part, dict) else part
        elif isinstance(part, (*_PARTS, *_FORMS)) and not isinstance(part, core.Constants):
            total.size += isinstance(part, _OPERATIONS)
            total.whole += isinstance(part, _OPERATIONS)
            pending += [getattr(part, name) for name in part.__match_args__]
    return total


def _add_use(total: Measure, symbol: t.Symbol, within: core.Defined | None) -> None:
    origin = symbol.origin
    if isinstance(origin, core.Intrinsic) and origin.name in _WEIGHTS:
        total.add(Measure(parallel=True, loops=True), _WEIGHTS[origin.name])
    elif isinstance(origin, core.Defined) and origin is not within and not is_data(symbol):
        used = measure_of(origin)
        # One that takes a function is specialised for each use, so it counts as the user's.
        is_shared = used.size >= LARGE and not _takes_function(symbol.type)
        is_called = is_shared and isinstance(origin.body, core.Lambda)
        total.add(used, CALL if is_called or used.height >= TALL else used.size)


def _takes_function(type: t.Type) -> bool:
    while isinstance(type, t.Arrow):
        if type.param.contents & t.HAS_FUNCTION:
            return True
        type = type.result
    return False


@dataclass(slots=True)
class Caller:
    """The IR function that is being staged. It began when the emitter had done `start` work."""

    start: int = 0
    is_huge: bool = False
    inlined: Counter[t.Symbol] = field(default_factory=Counter)

    def inlines(
        self, symbol: t.Symbol, callee: Measure, work: int, in_kernel: bool, is_shared: bool
    ) -> bool:
        """Decides about one call. `is_shared` if other callers could use the same code."""
        is_large, is_long = callee.size >= LARGE, self.is_huge or work - self.start > LONG
        if callee.height >= TALL or (is_large and (is_long or (is_shared and not in_kernel))):
            return False
        if not is_large and symbol.span and symbol.span.source.library:
            return True
        if self.is_huge and callee.parallel:
            return False
        if is_large:
            budget = KERNEL_BUDGET if in_kernel and callee.parallel else LARGE_BUDGET
        elif is_long or (callee.parallel and not in_kernel):
            budget = BUDGET
        else:
            return True
        self.inlined[symbol] += 1
        return self.inlined[symbol] == 1 or self.inlined[symbol] * callee.size <= budget
