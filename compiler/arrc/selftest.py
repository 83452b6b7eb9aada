"""A small program that uses every kernel primitive, to try a GPU before `auto` trusts it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir import prims
from arrc.ir.builder import Builder
from arrc.ir.types import F32, I64, ZERO, Array, Atom, Const, Scalar, Var
from arrc.runtime.executable import Executable

LENGTH, BINS = 20_011, 7


def _function() -> ir.Function:
    code, length = Builder(), Var(I64)

    def addition(t: Scalar) -> ir.Body:
        return code.body([Var(t), Var(t)], lambda a, b: [code.apply(prims.ADD, a, b)])

    def body(xs: Var) -> list[Atom]:
        zero = Const(F32, 0)
        element = code.body([Var(I64)], lambda i: [code.index(xs, i)])
        (sums,) = code.parallel([length], element, [ir.Scan(addition(I64), (ZERO,))])

        def point(i: Var) -> list[Atom]:
            total = code.index(sums, ir.Checked(code.apply(prims.QUOT, i, Const(I64, 2))))
            return [total, code.apply(prims.REM, total, Const(I64, BINS)), Const(F32, 1)]

        bins = code.emit(ir.Replicate(Const(I64, BINS), zero))
        outputs: list[ir.Output] = [
            ir.Reduce(addition(I64), (ZERO,)),
            ir.Hist(addition(F32), (zero,), (bins,)),
        ]
        return [*code.parallel([length], code.body([Var(I64)], point), outputs)]

    return ir.Function("self_test", code.body([Var(Array(I64, (length,)))], body))


def passes_self_test(build: Callable[[ir.Function], Executable]) -> bool:
    xs = np.arange(LENGTH) ** 2 % 1009
    (total, bins), _ = build(_function())([xs])
    expected = np.cumsum(xs)[np.arange(LENGTH) // 2]
    return bool(total == expected.sum()) and np.array_equal(bins, np.bincount(expected % BINS))
