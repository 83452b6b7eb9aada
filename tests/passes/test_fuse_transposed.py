"""Nests along the rows and down the columns of one matrix read it once, with the same results."""

import numpy as np
import pytest

import arrkernel
from arrc.ir import nodes as ir
from arrc.passes.fuse import fuse, transposed
from arrc.passes.simplify import simplify
from passes.compiled import ops, optimised, runner
from passes.harness import CALLS, assert_same_meaning, count, staged

PRELUDE = """
def dot [k] (us: [k]i64) (vs: [k]i64) = i64.sum (map2 (*) us vs)
def final (vs: []i64) = reduce (\\u v -> if v % 3 != 0 then v else u) 0 vs
"""
ROWS, COLUMNS = "map (dot (iota m)) xss", "map (dot xs) (transpose xss)"

FUSED = {
    "two products": f"({ROWS}, {COLUMNS})",
    "columns first": f"({COLUMNS}, {ROWS})",
    "a product of a product": f"map (dot ({ROWS})) (transpose xss)",
    "a loss and its gradient": f"""let errors = map2 (-) ({ROWS}) ys
        in (dot errors errors, map (\\column -> 2 * dot errors column + a) (transpose xss))""",
    "an operator that does not commute": "(map final xss, map final (transpose xss))",
    "several reductions": f"({ROWS}, map (\\vs -> i64.sum vs * i64.maximum vs) (transpose xss))",
    "other outputs": f"(filter (> 3) ({ROWS}), scan (+) 0 ({COLUMNS}))",
    "a total that is used afterwards": f"let s = i64.sum ({ROWS}) in map (+ s) ({COLUMNS})",
    "a failure": f"({ROWS}, map (\\vs -> i64.sum (map2 (/) ys vs)) (transpose xss))",
    "in a loop": "loop vs = iota m for _i < 2 do map (dot (map (dot vs) xss)) (transpose xss)",
}

APART = {
    "rows that need the columns": f"map (dot ({COLUMNS})) xss",
    "columns that need other rows": f"map (dot (reverse ({ROWS}))) (transpose xss)",
    "by way of a scan": f"map (dot (scan (+) 0 ({ROWS}))) (transpose xss)",
    "columns that need a total": f"""let s = i64.sum ({ROWS})
        in map (\\vs -> i64.sum (map (^ s) vs)) (transpose xss)""",
    "two matrices": f"(map i64.sum (map (scan (+) 0) (reverse xss) |> opaque), {COLUMNS})",
    "a scan down the columns": f"({ROWS}, map (scan (+) 0) (transpose xss))",
    "costly elements": f"""({ROWS},
        map (\\vs -> i64.sum (map (\\v -> loop v for i < 9 do v * v + i) vs)) (transpose xss))""",
    "inside a kernel": """map (\\v ->
        i64.sum (map (dot (map (+ v) (iota m))) xss)
        * final (map (dot (map (+ v) xs)) (transpose xss))) ys""",
}


@pytest.fixture
def small_matrices(monkeypatch):
    for name, value in {"MATRIX_BYTES": 0, "ROW_BYTES": 0, "BAND": 2, "BANDS": 0}.items():
        monkeypatch.setattr(transposed, f"MIN_{name}", value)


@pytest.mark.parametrize("name", FUSED | APART)
def test_which_nests_join(name, small_matrices):
    original = staged((FUSED | APART)[name], PRELUDE)
    before = simplify(original)
    after = fuse(before, cpu_host=True)
    assert (count(after, ir.If) > count(fuse(before), ir.If)) == (name in FUSED)
    assert_same_meaning(original, after, [*CALLS, (5, 4, 1, 2, 0.0, 0.0, True)])
    assert_same_meaning(original, simplify(after))


BOTH = f"{PRELUDE}entry main A p r = (map (dot r) (transpose A), map (dot p) A)"


def test_each_element_is_read_once():
    matrix = np.arange(6).reshape(2, 3)
    function = optimised(BOTH, matrix, matrix[0], matrix[:, 0].copy(), after="allocate")
    (choice,) = ops(function.body, ir.If)
    reads = [
        sum(read.array is function.body.params[0] for read in ops(version, ir.Index))
        for version in (choice.then, choice.otherwise)
    ]
    assert reads == [1, 2]


def test_a_gpu_and_a_matrix_of_a_small_type_keep_two_nests():
    matrix = np.arange(6).reshape(2, 3)
    arguments = matrix, matrix[0], matrix[:, 0].copy()
    small = BOTH.replace("main A", "main (A: [2][3]i64)")
    assert not ops(optimised(BOTH, *arguments, gpu=True, after="fuse").body, ir.If)
    assert not ops(optimised(small, *arguments, after="fuse").body, ir.If)


def test_compiled_bands(small_matrices):
    random = np.random.default_rng(0)
    run = runner(BOTH)
    for n, m in [(0, 3), (3, 0), (7, 37), (301, 9)]:
        run(*(random.integers(-9, 9, shape) for shape in ((n, m), m, n)))


def test_a_large_matrix_takes_the_banded_version():

    main, random = arrkernel.compile(BOTH, "cpu").main, np.random.default_rng(0)
    for n, m in [(100, 200), (2051, 2053)]:
        matrix, p, r = (random.integers(-9, 9, shape) for shape in ((n, m), m, n))
        down, along = main(matrix, p, r)
        np.testing.assert_array_equal(down, r @ matrix)
        np.testing.assert_array_equal(along, matrix @ p)
        totals = main.stats.peak_bytes - 8 * (n + m)
        assert (totals > 8 * m * 30) == (n > 1000)
