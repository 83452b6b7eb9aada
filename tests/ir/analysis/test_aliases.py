"""The alias analysis, and the check that nothing is used after it is overwritten."""

import numpy as np
import pytest

from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import Aliases, check_consumption
from arrc.ir.builder import Builder
from arrc.ir.types import BOOL, I64, ONE, ZERO, Array, Const, Var
from arrc.ir.verify import MalformedIR, verify

FOUR = Const(I64, 4)


def function(body):
    b = Builder()
    params = [Var(Array(I64, (FOUR,)), "xs"), Var(BOOL, "c")]
    made = ir.Function("main", b.body(params, lambda xs, c: body(b, xs, c)))
    verify(made)
    return made


def fresh(b):
    return b.emit(ir.Iota(FOUR))


def write(b, array):
    return b.emit(ir.Update(array, (ZERO,), ONE))


def choose(b, c, then, otherwise):
    return b.branch(c, b.body((), then), b.body((), otherwise))


def written_in_one_branch(b, xs, c):
    a = fresh(b)
    (either,) = choose(b, c, lambda: [write(b, a)], lambda: [a])
    return [write(b, either)]


def swapped_buffers(b, xs, c):
    p, q = b.loop([fresh(b), fresh(b)], lambda _, p, q: [q, write(b, p)], FOUR)
    return [write(b, p), q]


def element_outlives_array(b, xs, c):
    a = fresh(b)
    first = b.index(a, ZERO)
    return [write(b, a), first]


def view_outlives_array(b, xs, c):
    a = fresh(b)
    view = b.index(a, ir.Slice(ZERO, ONE, ONE))
    return [write(b, a), view]


def parameter_through_branch(b, xs, c):
    return [write(b, *choose(b, c, lambda: [fresh(b)], lambda: [xs]))]


def constant(b, xs, c):
    return [write(b, b.emit(ir.Constant(np.arange(4))))]


def twins_from_branch(b, xs, c):
    a = fresh(b)
    p, q = choose(b, c, lambda: [write(b, a), fresh(b)], lambda: [a, a])
    return [write(b, p), q]


def initial_value_of_a_later_round(b, xs, c):
    a = fresh(b)
    return [*b.loop([fresh(b), a], lambda _, p, q: [q, write(b, p)], FOUR), a]


def outer_array_in_loop(b, xs, c):
    a = fresh(b)
    return b.loop([ZERO], lambda _, s: [b.index(write(b, a), s)], FOUR)


def outer_array_in_map(b, xs, c):
    a = fresh(b)
    return b.tabulate([FOUR], lambda i: [b.index(write(b, a), i)])


def scatter_reads_its_target(b, xs, c):
    a = fresh(b)
    body = b.body([Var(I64)], lambda i: [i, b.index(a, ZERO)])
    return b.parallel([FOUR], body, [ir.Scatter((a,))])


@pytest.mark.parametrize("body", [written_in_one_branch, swapped_buffers, element_outlives_array])
def test_safe_overwrites_pass(body):
    safe = function(body)
    check_consumption(safe)
    assert Aliases(safe.body).consumed


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (view_outlives_array, "used after consumption"),
        (parameter_through_branch, "read-only"),
        (constant, "read-only"),
        (twins_from_branch, "used after consumption"),
        (initial_value_of_a_later_round, "used after consumption"),
        (outer_array_in_loop, "outer array"),
        (outer_array_in_map, "outer array"),
        (scatter_reads_its_target, "being written"),
    ],
)
def test_unsafe_overwrites_are_found(body, complaint):
    with pytest.raises(MalformedIR, match=complaint):
        check_consumption(function(body))


@pytest.mark.parametrize(("count", "may"), [(ZERO, True), (FOUR, False)])
def test_a_loop_returns_its_initial_value_only_if_it_may_not_run(count, may):
    main = function(lambda b, xs, c: b.loop([xs], lambda _, p: [fresh(b)], count))
    assert (main.body.params[0] in Aliases(main.body).origins(main.body.results[0])) == may


def test_a_loop_may_hand_on_another_initial_value():
    main = function(lambda b, xs, c: b.loop([fresh(b), xs], lambda _, p, q: [q, fresh(b)], FOUR))
    assert main.body.params[0] in Aliases(main.body).origins(main.body.results[0])
