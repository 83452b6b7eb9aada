"""Migration lowers the blocking reads on the GPU's pipeline, and changes nothing else."""

import numpy as np
import pytest

from arrc import driver
from arrc.passes.migrate import Status, count_reads, migrate, plan
from arrc.passes.pipeline import optimise
from arrc.runtime.interpreter import Interpreted
from passes.harness import CALLS, arguments, outcome, staged

ARGUMENTS = arguments(4, 3, 2, 3, 1.5, 2.0, True)

# An expression, its reads without the pass and with it, and its kernels with it.
EXAMPLES = {
    "a sum of elements": ("xs[0] + xs[1] + xs[2]", (3, 1, 1)),
    "a read that nothing reduces": ("(xs[0] * 2, xs[0] + 1)", (1, 1, 0)),
    "a read through a read": ("xs[xs[xs[a]]]", (3, 1, 1)),
    "neighbours share a kernel": ("(xs[0] + xs[1], ys[0] * ys[1])", (4, 2, 1)),
    "a value that a kernel uses": ("let s = i64.sum xs in map (* (s + 1)) ys", (1, 0, 2)),
    "an element that a kernel uses": ("let v = xs[a] in map (* v) ys", (1, 0, 1)),
    "a value that an operator uses": (
        "let s = i64.sum xs in scan (\\p q -> p + q + 0 ** (s | 1)) 0 ys",
        (1, 0, 2),
    ),
    "a size": ("iota (xs[0] + xs[1])", (2, 1, 2)),
    "a replicated value": ("replicate n (i64.sum xs)", (1, 0, 2)),
    "a literal": ("[xs[0], xs[1] + 1, a]", (2, 0, 1)),
    "an update": ("map (+ 1) xs with [0] = ys[1] with [1] = ys[2]", (2, 0, 2)),
    "an assertion": ("assert (xs[0] < a) (xs[1] + xs[2])", (3, 1, 1)),
    "an assertion about a size": ("iota (xs[0] - a + 1)", (1, 1, 0)),
    "a branch on an element": ("if xs[0] > 0 then ys[a] else xs[b]", (2, 1, 1)),
    "a branch that may not read": ("if a > b then xs[0] else 0", (0, 0, 0)),
    "a branch that stays": ("if c then xs[0] + xs[1] else 0", (2, 1, 1)),
    "a branch with a kernel": ("if xs[0] < ys[0] then scan (+) 0 xs else copy ys", (2, 1, 2)),
    "a branch between arrays": ("(if xs[0] > 0 then xs else ys)[a]", (2, 2, 0)),
    "a branch whose result a kernel uses": (
        "let s = if c then i64.sum xs else a in map (+ s) ys",
        (1, 0, 2),
    ),
    "chasing indices": (
        "(loop (i, k) = (a, 0i32) while xs[i] != 0 && k < 9 do (xs[i], k + 1)).1",
        (19, 1, 1),
    ),
    "a loop of no round": ("loop s = 0 for i < a - b do 2 * s + xs[i]", (0, 0, 1)),
    "a loop with more results than reads": (
        "loop (p, q, r) = (a, b, 1) for i < 2 do (p + xs[i], q * p, r ^ q ^ p)",
        (2, 2, 0),
    ),
    "a loop that updates": (
        "loop zs = copy xs for i < n - 1 do zs with [i + 1] = zs[i] * 2",
        (3, 0, 2),
    ),
    "state that stays on the device": (
        "loop s = 0 for _i < n do s / 2 + i64.sum (map (^ s) xs)",
        (4, 1, 9),
    ),
    "a condition of a loop with kernels": (
        "loop zs = xs while i64.sum zs < i64.sum ys + 15 && n > 0 do map (+ 1) zs",
        (5, 4, 8),
    ),
    "a call": ("twice xs[0] + twice xs[1]", (2, 1, 1)),
}
DEFINITIONS = "#[noinline] def twice (v: i64) = assert (v >= 0) (2 * v)"


def before_migration(expression):
    function = staged(expression, DEFINITIONS)
    return optimise(function, gpu=True, disable=["migrate"], stop_after="migrate")


@pytest.mark.parametrize("name", EXAMPLES)
def test_results_and_failures_stay(name):
    function = staged(EXAMPLES[name][0], DEFINITIONS)
    before, after = Interpreted(function), Interpreted(optimise(function, gpu=True))
    for call in CALLS[:4]:
        assert outcome(after, arguments(*call)) == outcome(before, arguments(*call))


@pytest.mark.parametrize("name", EXAMPLES)
def test_reads_and_launches(name, gpu_backend):
    expression, expected = EXAMPLES[name]
    function = staged(expression, DEFINITIONS)
    plain, without = driver.build(function, gpu_backend, ["migrate"])(ARGUMENTS)
    results, counts = driver.build(function, gpu_backend)(ARGUMENTS)
    assert all(map(np.array_equal, results, plain))
    assert (without.device_reads, counts.device_reads, counts.kernels) == expected


def test_a_moved_assertion_fails_with_its_message(gpu_backend):
    function = staged("assert (xs[0] > a) (xs[1] + xs[2])")
    message = outcome(Interpreted(function), ARGUMENTS)
    assert "xs[0] > a" in message
    assert outcome(driver.build(function, gpu_backend), ARGUMENTS) == message


def test_conjugate_gradient_takes_no_read_and_three_launches_a_step(gpu_backend):
    def counts(steps):
        function = staged(f"""
          let dot u v = f32.sum (map2 (*) u v)
          let axpy k u v = map2 (\\p q -> k * p + q) u v
          let r = map f32.i64 xs
          let (solution, _, _, _) =
            loop (z, r, p, rr) = (replicate n 0, r, r, dot r r) for _step < {steps}i32 do
              let q = tabulate n (\\i -> 3 * p[i] - p[(i + 1) % n] - p[(i - 1) % n])
              let step = rr / dot p q
              let r = axpy (-step) q r
              let next = dot r r
              in (axpy step p z, r, axpy (next / rr) p r, next)
          in solution""")
        return driver.build(function, gpu_backend)(ARGUMENTS)[1]

    few, more = counts(2), counts(3)
    assert (more.device_reads, more.kernels - few.kernels) == (0, 3)


def test_a_read_in_a_loop_is_not_traded_for_reads_outside():
    function = before_migration("""
      let (p, q) = (xs[0], xs[1])
      in loop s = ys for i < n do let k = p * i + q in map (+ s[k]) s[:1] ++ s[1:] :> [n]i64""")
    assert plan(function).cut == []
    function = before_migration("""
      let (p, q) = (xs[0], xs[1])
      in loop s = xs for i < n do map (+ i) s[:p * i + q]""")
    assert [var.name for var in plan(function).cut] == ["p", "q"]


def test_the_plan_as_data():
    function = before_migration(
        "let p = xs[0] let q = xs[1] let total = p + q let size = total * 2 in iota size"
    )
    migration = plan(function)
    statuses = {var.name: status for var, status in migration.statuses.items() if var.name}
    assert statuses == {
        "p": Status.MOVED,
        "q": Status.MOVED,
        "total": Status.READ,
        "size": Status.HOST,
    }
    assert [var.name for var in migration.sources] == ["p", "q"]
    assert {var.name: why for var, why in migration.sinks.items() if var.name} == {"size": "size"}
    assert ("total", "size") in [(a.name, b.name) for a, b in migration.edges]
    assert (count_reads(function), count_reads(migrate(function))) == (2, 1)
