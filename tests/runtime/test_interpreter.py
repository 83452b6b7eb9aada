import numpy as np
import pytest

from arrc.diagnostics import RunError, Source, Span
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, DIV, LT, MUL, SUB
from arrc.ir.types import I32, I64, ONE, ZERO, Array, Const, Var
from arrc.ir.verify import MalformedIR
from arrc.runtime.interpreter import Interpreted

SPAN = Span(Source("test.fut", "here"), 0, 4)


def run(body, *args):
    """Runs `body(builder, *params)` on i64 arguments."""
    args = [np.asarray(arg, np.int64) for arg in args]
    params = [Var(Array(I64, tuple(Var(I64) for _ in a.shape)) if a.ndim else I64) for a in args]
    b = Builder(SPAN)
    function = ir.Function("f", b.body(params, lambda *xs: body(b, *xs)))
    return [result.tolist() for result in Interpreted(function)(args)[0]]


def operator(b, prim):
    return b.body([Var(I64), Var(I64)], lambda x, y: [b.apply(prim, x, y)])


def over(b, xs, body, *outputs):
    block = b.body([Var(I64) for _ in xs.shape], lambda *at: body(b.index(xs, *at), *at))
    return b.parallel(xs.shape, block, outputs)


@pytest.mark.parametrize("shape", [(3,), (0,), (2, 3), (2, 0), (0, 2)])
def test_outputs_combine_in_order_along_the_last_axis(shape):
    def body(b, xs):
        folds = [kind(operator(b, SUB), (ZERO,)) for kind in (ir.Reduce, ir.Scan)]
        return over(b, xs, lambda x, *_: [x, x, x], ir.Map(), *folds)

    xs = np.arange(np.prod(shape)).reshape(shape) + 1
    assert run(body, xs) == [xs.tolist(), (-xs.sum(-1)).tolist(), (-xs.cumsum(-1)).tolist()]


def test_filter_scatter_and_hist():
    def body(b, xs):
        first, second = (b.emit(ir.Replicate(Const(I64, 3), ZERO)) for _ in range(2))
        outputs = ir.Filter(1), ir.Scatter((first,)), ir.Hist(operator(b, ADD), (ZERO,), (second,))
        return over(b, xs, lambda x, i: [b.apply(LT, ZERO, x), x, i, x, x, ONE], *outputs)

    assert run(body, [2, -1, 2, 3]) == [3, [2, 2, 3], [2, -1, 2], [0, 0, 2]]


def test_a_loop_swaps_its_state_at_once():
    def body(b, n):
        return b.loop([ZERO, ONE], lambda _, x, y: [y, b.apply(ADD, x, y)], count=n)

    assert run(body, 10) == [55, 89]


def test_an_update_shows_through_views():
    def body(b, xs):
        ys = b.emit(ir.Copy(xs))
        backwards = b.index(ys, ir.Slice(Const(I64, 2), Const(I64, 3), Const(I64, -1)))
        b.emit(ir.Update(ys, (ZERO,), Const(I64, 9)))
        return [backwards]

    assert run(body, [1, 2, 3]) == [[3, 2, 9]]


def test_arrays_in_one_block_share_its_poisoned_bytes():
    def body(b):
        two = (Const(I64, 2),)
        block = b.emit(ir.Alloc((ir.Extent(I64, two),)))
        b.emit(ir.Update(b.emit(ir.Place(block, I32, two)), (ZERO,), Const(I32, 5)))
        return [b.emit(ir.Place(block, I32, two))]

    assert run(body) == [[5, 0x7B7B7B7B]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda b, xs, k: [b.index(xs, b.apply(SUB, k, ONE))], r"index \[-1\] is out of bounds"),
        (lambda b, xs, k: [b.apply(DIV, ONE, k)], "division by zero"),
        (lambda b, xs, k: b.require(b.apply(LT, ONE, k), "k is ", k) or [], "k is 0"),
        (lambda b, xs, k: [b.emit(ir.Iota(b.apply(ADD, k, Const(I64, 2**62))))], "out of memory"),
    ],
)
def test_failures_are_located(body, message):
    with pytest.raises(RunError, match=message) as caught:
        run(body, [1], 0)
    assert caught.value.span is SPAN


def test_a_type_that_lies_about_a_size_is_a_bug():
    def body(b, xs):
        twice = b.apply(MUL, xs.shape[0], Const(I64, 2))
        return b.add([Var(Array(I64, (twice,)))], ir.Same(xs))

    with pytest.raises(MalformedIR, match="shape"):
        run(body, [1])
