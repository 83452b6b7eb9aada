"""Appends in a loop take amortised constant time, unless an earlier version is still needed."""

import numpy as np
import pytest

from arrc.ir import nodes as ir
from arrc.passes.amortise import amortise
from arrc.passes.fuse import fuse
from arrc.passes.simplify import simplify
from passes.compiled import runner
from passes.harness import CALLS, assert_same_meaning, count, staged

LONGER = [*CALLS, (5, 2, 7, 11, 1.0, 2.0, True)]
ROUNDS = "for i < 3 * n + 1 do"

AMORTISED = {
    "append": f"loop zs = [] {ROUNDS} zs ++ [i]",
    "to an argument": f"(loop zs = xs {ROUNDS} zs ++ [i, a], xs)",
    "conditional": f"loop zs = [] {ROUNDS} if i % 3 == 0 then zs ++ [i] else zs",
    "while": "loop zs = [b] while length zs < 9 && last zs < 50 do zs ++ [last zs + 3]",
    "tuples": f"unzip (loop zs = [] {ROUNDS} zs ++ [(i, f32.i64 i)])",
    "rows": f"loop zss = xss {ROUNDS} zss ++ [tabulate m (+ i)]",
    "its own last row": f"loop zss = xss {ROUNDS} zss ++ [last zss]",
    "its own slice": f"loop zs = [1, 2, a] {ROUNDS} zs ++ zs[1:3]",
    "itself": "loop zs = xs for _i < n do zs ++ zs",
    "parts of any length": f"loop zs = [] {ROUNDS} zs ++ filter (< i) xs ++ iota (i % 2)",
    "twice": f"loop zs = [] {ROUNDS} let vs = if i % 2 == 0 then zs ++ [a] else zs in vs ++ [i]",
    "inner loops": f"loop zs = [] {ROUNDS} loop zs for v in xs do if v < i then zs ++ [v] else zs",
    "in a map": "map (\\v -> i64.sum (loop zs = [] for i < v + 5 do zs ++ [i * v])) xs",
    "reading all of it": f"loop zs = [2] {ROUNDS} if all (< i) zs then zs ++ [2 * i] else zs",
    "old versions that are read later": f"""loop (us, vs) = ([a], [b]) {ROUNDS}
        (if i % 2 == 0 then us ++ [last vs] else us, vs ++ [last vs - last us])""",
    "prepend": f"loop zs = xs {ROUNDS} [i] ++ zs",
    "both ends": f"loop zs = xs {ROUNDS} (if i % 3 == 0 then [i, a] ++ zs else zs) ++ [i]",
    "both ends at once": f"loop zs = xs {ROUNDS} [b] ++ zs ++ [i]",
    "a stack": """loop (zs, s) = ([n], 0) while length zs > 0 do
        (if last zs > 1 then init zs ++ [last zs - 1, last zs - 2] else init zs,
         3 * s + last zs)""",
    "a queue": """loop (zs, s) = ([n], 0) while length zs > 0 do
        (if zs[0] > 1 then tail zs ++ [zs[0] - 1, zs[0] - 2] else tail zs, 3 * s + zs[0])""",
    "slices that may be empty": f"loop zs = xs {ROUNDS} zs[a:i64.max a (i / 2)] ++ [i]",
    "an update": f"loop zs = [0] {ROUNDS} (zs ++ [i, i])[1:] with [i / 2] = a",
    "an update that may fail": f"loop zs = [0] {ROUNDS} (zs ++ [i]) with [b] = a",
    "a restart": f"loop zs = [] {ROUNDS} if i % 7 == 5 then filter (> 2) zs else zs ++ [i]",
}

COPIED = {
    "the old version is kept": f"loop (zs, _) = (xs, ys) {ROUNDS} (zs ++ [i], zs)",
    "two extensions": f"""loop zs = xs {ROUNDS}
        let (us, vs) = (zs ++ [i], zs ++ [a]) in if opaque us == opaque vs then us else vs""",
    "both versions together": f"""loop (zs, s) = (xs, 0) {ROUNDS}
        let vs = opaque [i] ++ zs
        in (vs, loop s for k < length zs do s * zs[k] + (opaque vs)[k])""",
    "a new array each time": f"loop zs = xs {ROUNDS} map (+ 1) zs ++ [i]",
    "a reversal": f"loop zs = xs {ROUNDS} reverse zs ++ [i]",
    "another long array": f"loop zs = xs {ROUNDS} if i % 2 == 0 then ys else zs ++ [i]",
    "a fixed size": f"loop zs = [a, b, 1] {ROUNDS} zs[1:] ++ [i] :> [3]i64",
}


@pytest.mark.parametrize("name", AMORTISED | COPIED)
def test_which_loops_change(name):
    original = staged((AMORTISED | COPIED)[name])
    assert_same_meaning(original, amortise(original), LONGER)
    before = fuse(simplify(original))
    after = amortise(before)
    assert_same_meaning(original, simplify(after), LONGER)
    assert count(before, ir.Concat) > 0
    assert count(after, ir.Concat) == (0 if name in AMORTISED else count(before, ir.Concat))


GROWING = """entry main (n: i64) (row: []i64) =
  (loop a = [] for i < n do if i % 4 > 0 then a ++ [i] else a,
   unzip (loop a = [] while length a < n do a ++ [(length a, 0.5f32)]),
   loop a = [row] for i < n / 8 do loop a for j < 8 do a ++ [map (+ i * j) row],
   loop a = [0] for i < n do (if i % 4 == 0 then tail a else a) ++ [i])"""


def test_allocations_are_logarithmic_and_memory_linear(compiled_backend):
    """Elements are copied only into a new buffer, so this bounds the bytes copied too."""
    run, row = runner(GROWING, compiled_backend), np.arange(3)
    few, many = run(64, row), run(256, row)
    assert many.allocations - few.allocations <= 5 * 2  # five arrays double twice
    assert many.peak_bytes <= 3 * 256 * (8 + 12 + 24 + 8)


def test_without_the_pass_each_append_allocates():
    assert runner(GROWING, disable=["amortise"])(256, np.arange(3)).allocations > 4 * 256


def test_loops_inside_a_map(compiled_backend):
    source = """entry main (ns: []i64) = map (\\n ->
      let path = loop a = [n] while last a != 1 do
        a ++ [if last a % 2 == 0 then last a / 2 else 3 * last a + 1]
      let same = loop a = [] for i < length ns do [i * n] ++ a ++ [i]
      in path[length path / 2] + length path + i64.sum (map2 (*) same (indices same))) ns"""
    runner(source, compiled_backend)(np.arange(1, 40))
