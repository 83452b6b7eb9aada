"""Where sharing recovery and floating put each operation."""

import sys
from collections import Counter
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, walk
from arrc.ir.types import Const
from arrkernel import CompileError, RunError, jit, ops

XS = np.array([3, -1, 4, 0, 5])


def traced_code(f):
    return f._latest.staged.function.body


def places(f, name):
    """For each statement that applies a primitive or is a reduction, the blocks around it."""

    def search(block, path):
        for statement in block.statements:
            op = statement.op
            applies = isinstance(op, ir.Apply) and op.prim.name == name
            reduces = isinstance(op, ir.Parallel) and isinstance(op.outputs[0], ir.Reduce)
            if applies or (reduces and name == "fold"):
                yield "/".join(path)
            for inner in bodies_of(op):
                branch = isinstance(op, ir.If) and ("then" if inner is op.then else "else")
                yield from search(inner, [*path, branch or "lambda"])

    return list(search(traced_code(f), []))


def run(f, *args, **options):
    compiled = jit(f, backend="interp", **options)
    return compiled, compiled(*args)


def test_a_shared_value_is_bound_at_the_lowest_point_that_covers_its_uses():
    def f(x):
        both, one, deep = np.sin(x), np.cos(x), np.exp(x)
        return ops.cond(x > 0, both + one * ops.cond(x > 1, deep * deep, one), both)

    compiled, _ = run(f, 2.0)
    assert [places(compiled, name) for name in ("sin", "cos", "exp")] == [
        [""],
        ["then"],
        ["then/then"],
    ]


def test_array_work_stays_in_its_branch(compiled_backend):
    f = jit(lambda p, xs: ops.cond(p, ops.fold(add, 0, xs * xs), 0), backend=compiled_backend)
    assert (f(False, XS), f.stats.kernels) == (0, 0)
    assert f(True, XS) == 51 and f.stats.kernels > 0


def test_work_does_not_sink_into_a_lambda():
    def f(xs, k):
        scale, shuffled = np.exp(k), xs[xs % 2]
        return ops.generate(5, lambda i: ops.cond(i > 0, scale * shuffled[i - 1], 0))

    compiled, _ = run(f, XS, 1.0, floating=False)
    assert places(compiled, "exp") == [""] and places(compiled, "%") == ["lambda"]


def test_what_can_fail_is_repeated_under_its_guards(backend):
    def f(xs, d):
        outside = 100 // d

        def element(i):
            risky = xs[i] * 2
            guarded = ops.cond(i < xs.size, risky, 0) + ops.cond(i >= xs.size, 1, risky + 1)
            return guarded + ops.cond(d != 0, outside, 0)

        return ops.generate(xs.size + 2, element)

    compiled = jit(f, backend=backend)
    assert compiled(XS, 0).tolist() == [*(4 * XS + 1), 1, 1]
    assert compiled(XS[:0], 50).tolist() == [3, 3]
    assert places(compiled, "*") == ["lambda/then", "lambda/else"]


def test_what_is_needed_anyway_is_not_repeated():
    def f(xs, i):
        x, y = xs[i], xs[i + 1] // 2
        shared = np.sin(x)
        return x + ops.cond(i > 0, shared, 0) + ops.cond(i > 1, shared * y, y)

    compiled, _ = run(f, XS, 1)
    assert places(compiled, "sin") == places(compiled, "/") == [""]


def test_invariant_array_work_floats_out_of_lambdas():
    def f(m):
        def element(i, j):
            return ops.cond(j > 0, m[i, j] - ops.fold1(np.maximum, m.ravel()), 0) + (m[0] * i).sum()

        return ops.generate(m.shape, element)

    m = np.arange(6).reshape(2, 3)
    (on, result), (off, same) = run(f, m), run(f, m, floating=False)
    np.testing.assert_array_equal(result, same)
    assert result.tolist() == [[0, -4, -3], [3, 2, 3]]
    assert sorted(place.count("lambda") for place in places(on, "fold")) == [0, 1]
    assert all(place.startswith("lambda/lambda") for place in places(off, "fold"))


def test_floated_work_that_can_fail_keeps_its_conditions(backend):
    def f(xs, ys, d):
        def element(x):
            gathered = ys[xs]
            return gathered[0] + ops.cond(d != 0, (ys // d).sum(), 0) + x - ops.fold1(add, xs)

        return ops.map(element, xs)

    compiled = jit(f, backend=backend)
    assert compiled(XS[:0], XS[:0], 1).tolist() == []
    assert compiled(np.array([2, 0]), XS, 0).tolist() == [4, 2]
    assert compiled(np.array([2, 0]), XS, 1).tolist() == [15, 13]
    assert not any("lambda" in place for place in places(compiled, "fold"))
    with pytest.raises(RunError, match="out of bounds"):
        compiled(np.array([9]), XS, 1)


def test_array_work_from_outside_keeps_a_guard_that_does_not_vary(backend):
    def f(xs, d):
        total = (xs // d).sum()
        return ops.map(lambda x: ops.cond(d != 0, ops.cond(x > 0, total, 1), x), xs)

    compiled = jit(f, backend=backend)
    assert compiled(XS, 0).tolist() == XS.tolist()
    assert compiled(XS, 1).tolist() == [11, 1, 11, 1, 11]
    assert "lambda" not in "".join(places(compiled, "fold"))


def test_a_size_that_can_fail_is_not_computed_for_an_empty_map(backend):
    f = jit(lambda xs, d: ops.map(lambda x: (xs[: 6 // d] * x).sum(), xs), backend=backend)
    assert f(XS[:0], 0).tolist() == []
    assert f(XS, 3).tolist() == (2 * XS).tolist()


def test_work_that_can_fail_stays_under_a_guard_that_varies():
    _, result = run(lambda xs, d: ops.map(lambda x: ops.cond(x > 9, (xs // d).sum(), x), xs), XS, 0)
    np.testing.assert_array_equal(result, XS)


def doubled(x, times):
    for _ in [None] * times:  # a loop over a list is unrolled
        x = x + x
    return x


def test_sharing_can_be_switched_off(monkeypatch):
    def f(xs):
        return ops.map(lambda x: doubled(x, 4), doubled(xs, 3))

    def additions(**options):
        compiled, result = run(f, XS, **options)
        np.testing.assert_array_equal(result, XS * 2**7)
        return len(places(compiled, "+"))

    assert additions() == 4 + 3
    assert additions(scalar_sharing=False) == 15 + 3
    assert additions(array_sharing=False) == 4 + 7
    monkeypatch.setattr("arrc.tracing.sharing.MAX_COPIES", 1000)
    with pytest.raises(CompileError, match="more than 1,000 copies"):
        run(lambda x: doubled(x, 60), 1, scalar_sharing=False)


def python_calls(work):
    """A measure of time that does not depend on the machine."""
    calls = Counter()
    sys.setprofile(lambda frame, event, arg: calls.update((event,)))
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls.total()


@pytest.mark.parametrize("x", [np.uint8(1), np.ones(1, "u1")], ids=["scalar", "array"])
def test_the_work_is_linear_in_the_length_of_a_chain(x):
    def work(times):
        return python_calls(lambda: jit(lambda x: doubled(x, times), backend="cpu")(x))

    work(1)
    short, middle, long = work(20), work(40), work(80)
    assert long - middle < 2.2 * (middle - short)


def test_a_long_chain_needs_no_recursion():
    def f(xs):
        return ops.map(lambda x: doubled(x, 10_000), xs)

    compiled = jit(f, backend="cpu")
    assert compiled(np.array([0.0, -1.0])).tolist() == [0, -np.inf]
    assert len(places(compiled, "+")) == 10_000


def test_a_long_chain_of_conds_is_not_nested_deeply():
    def lookup(k, last):
        for n in list(range(500)):
            last = ops.cond(k == n, n * n, last)
        return last

    f = jit(lookup, backend="cpu")
    assert [f(k, -1) for k in (0, 321, 499, 500)] == [0, 321**2, 499**2, -1]
    with pytest.raises(CompileError, match="nested more than 64 deep"):
        run(lambda k: lookup(k, 1 // k), 1)


def test_the_picture_shows_shared_nodes_where_they_are_bound():
    def f(xs):
        def element(x):
            square = x * x
            return ops.cond(x > 0, square + square, xs.sum())

        return ops.map(element, xs)

    view = run(f, XS)[0].show("sharing")
    assert "    square: i64 = x * x  -- shared by 2 uses" in view and "-- floated" in view
    assert str(view).startswith(f"-- f: {view.operations} operations, 2 shared")
    pytest.importorskip("graphviz")
    assert "cluster" in view.dot and "shared&#160;by&#160;2&#160;uses" in view.dot


# Random graphs. Node k has the constant MARK + k in it, by which its statements are counted.

MARK = 1000
PARTIAL = ("index", "divide")
NODES = st.tuples(
    st.sampled_from(("add", "subtract", "cond", "cond", "fold", *PARTIAL)),
    *[st.integers(1, 6)] * 3,
)


def operands_of(k, node):
    return [max(k - distance, -1) for distance in node[1:]]


def build(nodes, xs, x):
    values = {-1: x}
    for k, node in enumerate(nodes):
        a, b, c = (values[j] for j in operands_of(k, node))
        match node[0]:
            case "add" | "subtract":
                value = getattr(np, node[0])(a, b)
            case "cond":
                value = ops.cond((a & 1) == 0, b, c)
            case "fold":
                value = ops.fold(add, 0, ops.map(lambda y, a=a: y * a, xs))
            case "index":
                value = xs[a & 7]
            case "divide":
                value = a // (b & 3)
        values[k] = value ^ (MARK + k)
    return values[len(nodes) - 1]


def evaluate(nodes, xs, x):
    """Lazily, so it raises only if something that fails is needed."""
    known = {-1: x}

    def value(k):
        if k not in known:
            a, b, c = operands_of(k, nodes[k])
            known[k] = (MARK + k) ^ {
                "add": lambda: value(a) + value(b),
                "subtract": lambda: value(a) - value(b),
                "cond": lambda: value(c if value(a) & 1 else b),
                "fold": lambda: sum(xs) * value(a),
                "index": lambda: xs[value(a) & 7],
                "divide": lambda: value(a) // (value(b) & 3),
            }[nodes[k][0]]()
        return known[k]

    return value(len(nodes) - 1)


def may_be_repeated(nodes):
    """The nodes that can fail, or use one that can, except where every run needs that one."""
    used = {"cond": 3, "fold": 1, "index": 1}
    inputs = [operands_of(k, node)[: used.get(node[0], 2)] for k, node in enumerate(nodes)]
    always = {len(nodes) - 1}
    for k in reversed(range(len(nodes))):
        if k in always:
            always.update(inputs[k][:1] if nodes[k][0] == "cond" else inputs[k])
    guarded = set()
    for k, node in enumerate(nodes):
        if k not in always and (node[0] in PARTIAL or guarded.intersection(inputs[k])):
            guarded.add(k)
    for k in sorted(guarded, reverse=True):  # a repeated `cond` takes its branches along
        if nodes[k][0] == "cond":
            guarded.update(set(range(k)) - always)
    return guarded


@settings(max_examples=100, deadline=None)
@given(st.lists(NODES, min_size=1, max_size=14), st.booleans())
def test_random_graphs_evaluate_lazily_and_emit_each_node_once(nodes, in_a_lambda):
    def f(xs, x):
        return (
            ops.map(lambda y: build(nodes, xs, y), x[None])[0]
            if in_a_lambda
            else build(nodes, xs, x)
        )

    compiled = jit(f, backend="interp")
    for x in range(4):
        try:
            expected = evaluate(nodes, XS.tolist(), x)
        except (IndexError, ZeroDivisionError):
            with pytest.raises(RunError):
                compiled(XS, np.int64(x))
        else:
            assert compiled(XS, np.int64(x)) == expected
    applied = (s.op for s in walk(traced_code(compiled)) if isinstance(s.op, ir.Apply))
    marks = Counter(op.args[1] for op in applied if op.prim.name == "^")
    repeated = {mark.value - MARK for mark, n in marks.items() if n > 1 and isinstance(mark, Const)}
    assert repeated <= may_be_repeated(nodes)
