import numpy as np
import pytest

from arrc import driver
from arrc.diagnostics import RunError
from arrc.ir import nodes as ir
from arrc.passes.kernels import thresholds
from arrc.passes.pipeline import optimise
from arrc.passes.remarks import recording
from arrc.runtime.interpreter import Interpreted
from fuzz.nests import eager_versions
from passes.compiled import CUBE, MATRIX, ops, optimised, outline, runner, staged

ON_A_MATRIX = "def main [n] [m] (a: [n][m]i64) = "
SHAPES = [MATRIX, MATRIX[:0], np.zeros((3, 0), np.int64)]


def shaped(expression, gpu=False):
    """The kernels, with dead code removed, after a run on full and empty matrices."""
    for matrix in SHAPES:
        function = optimised(ON_A_MATRIX + expression, matrix, gpu=gpu, after="migrate")
    return function


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("map (map (+ 1)) a", ["map/2"]),
        ("map i64.sum a", ["reduce/2"]),
        ("map (scan (+) 0) a", ["scan/2"]),
        ("tabulate_3d n m 2 (\\i j k -> a[i, j] + i * i + k)", ["map/3"]),
        ("map (\\r -> map (\\c -> i64.sum (map2 (*) r c)) a) a", ["reduce/3"]),
        ("tabulate n (\\i -> replicate m (i * i))", ["map/2"]),
        ("tabulate n (\\i -> replicate 2 (replicate m i))", ["map/3"]),
        ("tabulate n (\\i -> a[i * i % n])", ["map/2"]),
        ("unzip (map (\\r -> (i64.sum r, map (* 2) r)) a)", ["map+reduce/2"]),
    ],
)
def test_a_perfect_nest_is_one_kernel(expression, expected):
    found = outline(shaped(expression))
    assert [sorted(k[:-2].split("+")) for k in found] == [k[:-2].split("+") for k in expected]
    assert [k[-1] for k in found] == [k[-1] for k in expected]


@pytest.mark.parametrize(
    "expression",
    [
        "map (\\r -> i64.sum r * 2) a",
        "map (\\r -> let s = i64.sum r in map (* s) r) a",
        "tabulate n (\\i -> i64.sum (map (\\j -> j * j) (iota i)))",
        "tabulate n (\\i -> let x = loop x = i for _k < m do x * 3 in map (+ x) a[i])",
        "map (\\r -> #[sequential] i64.sum r) a",
    ],
)
def test_an_imperfect_nest_stays_nested(expression):
    outer, *inner = outline(shaped(expression))
    assert outer == "map/1"
    assert inner


def test_an_invariant_check_leaves_the_nest_but_not_an_empty_one():
    source = "def main (n: i64) (k: i64) = tabulate n (\\i -> assert (k != 7) (tabulate 3 (+ i)))"
    function = optimised(source, 0, 7, after="kernels")
    assert outline(function) == ["map/2"]
    with pytest.raises(RunError):
        Interpreted(function)([2, 7])


def test_a_check_on_the_outer_point_is_made_though_the_rows_are_empty():
    source = "def main (m: i64) = tabulate 3 (\\i -> assert (i < 2) (tabulate m (+ i)))"
    with pytest.raises(RunError):
        Interpreted(optimise(staged(source), gpu=False))([0])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("reduce (map2 (+)) (replicate m 0) a", "reduce/2"),
        ("reduce (map2 (+)) (replicate m 0) (map (map (* 2)) a)", "reduce/2"),
        ("scan (map2 i64.max) (replicate m 0) a", "scan/2"),
        ("hist (map2 (+)) (replicate m 0) 2 (map (% 2) (iota n)) a", "hist/2"),
        ("hist (map2 (+)) (opaque (replicate m 0)) 2 (map (% 2) (iota n)) a", "hist/2"),
        ("scatter (replicate 5 (replicate m 0)) (map (* 3) (iota n)) a", "scatter/2"),
        ("reduce (map2 (+)) (replicate m 0) (map (scan (+) 0) a)", "reduce/2"),
        (
            "reduce (\\(x, xs) (y, ys) -> (x + y, map2 (+) xs ys)) (0, replicate m 0)"
            " (zip (iota n) a)",
            "reduce/2",
        ),
    ],
)
def test_an_elementwise_operator_works_on_scalars(expression, expected):
    function = shaped(expression)
    assert expected in outline(function)
    assert not ops(function.body, ir.Loop)


def test_only_the_costly_scalars_of_summed_rows_are_stored():
    rows = "map (\\r -> let e = i64.sum r - 1 in map (* e) r) a"
    function = shaped(f"reduce (map2 (+)) (replicate m 0) ({rows})")
    assert outline(function) == ["map/1", "reduce/1", "reduce/2"]
    assert all(len(r.shape) < 2 for s in function.body.statements for r in s.results)


def test_an_elementwise_operator_on_matrices():
    source = """def main [n] [m] [k] (a: [n][m][k]i64) =
                  reduce (map2 (map2 (+))) (replicate m (replicate k 0)) a"""
    assert outline(optimised(source, CUBE, after="migrate")) == ["reduce/3"]


def test_a_neutral_row_that_is_computed():
    function = shaped("reduce (map2 (+)) (opaque (replicate m 0)) a")
    assert not ops(function.body, ir.Loop)


@pytest.mark.parametrize("combinator", ["reduce", "scan"])
def test_other_operators_on_rows_keep_their_order(combinator, backend):
    source = f"""
    def compose (f: [2]i64) (g: [2]i64) = [f[0] * g[0], f[1] * g[0] + g[1]]
    def main (a: [][2]i64) = {combinator} compose [1, 0] a"""
    run = runner(source, backend)
    for n in (0, 1, 2, 7, 40):
        run(np.arange(2 * n).reshape(n, 2) % 5 + 1)


IMPERFECT = [
    "map (\\r -> let t = i64.maximum r let e = map (\\x -> x - t) r in map (* i64.sum e) e) a",
    "map (\\r -> i64.sum r * 2) a",
    "i64.maximum (map (\\r -> i64.sum r + 1) a)",
    "map (\\r -> hist (+) 0 5 r r) a",
    "map (\\r -> scatter (replicate 11 0) r r) a",
    "unzip (map (\\r -> let s = scan (+) 0 r in (s, i64.maximum (reverse s))) a)",
]


@pytest.mark.parametrize("expression", IMPERFECT)
def test_few_long_rows_are_distributed_on_a_gpu(expression, monkeypatch):
    monkeypatch.setattr(thresholds, "MANY_POINTS", 4)
    function = optimised(ON_A_MATRIX + expression, MATRIX, gpu=True)
    choice = ops(function.body, ir.If)[0]
    assert not any(ops(op.body, ir.Parallel) for op in ops(choice.then, ir.Parallel))
    assert any(len(op.space) == 2 for op in ops(choice.then, ir.Parallel))
    run = Interpreted(function)
    assert run([MATRIX])[1].kernels > run([MATRIX.reshape(4, 3)])[1].kernels
    assert not ops(optimised(ON_A_MATRIX + expression, MATRIX).body, ir.If)


DOTS = "map (\\c -> i64.sum (map2 (*) r c)) a"


@pytest.mark.parametrize(
    "expression",
    [
        f"map (\\r -> i64.maximum ({DOTS})) a",
        f"i64.sum (map (\\r -> i64.sum (map (% 7) ({DOTS}))) a)",
        f"map (\\r -> let ds = {DOTS} in map (\\d -> d - i64.maximum ds) ds) a",
    ],
)
def test_a_deep_product_gets_its_own_kernel_on_a_cpu(expression):
    deep = np.arange(9 * 40).reshape(9, 40) % 11
    run = runner(ON_A_MATRIX + expression, "cpu")
    assert run(deep).kernels > run(deep[:, :5].copy()).kernels


def test_a_product_under_a_plain_map_has_one_version_on_a_cpu():
    assert not ops(shaped(f"map (\\r -> map (% 7) ({DOTS})) a").body, ir.If)


def test_the_choice_of_version_sees_a_size_computed_in_the_body(monkeypatch):
    monkeypatch.setattr(thresholds, "MANY_POINTS", 8)
    source = ON_A_MATRIX + "map (\\r -> i64.sum (tabulate (m + m) (\\j -> j * r[0])) % 3) a"
    run = Interpreted(optimised(source, MATRIX, gpu=True, disable=["simplify"]))
    assert run([MATRIX])[1].kernels > run([MATRIX.reshape(4, 3)])[1].kernels


def test_few_long_rows_on_the_device(gpu_backend):
    run = runner(ON_A_MATRIX + IMPERFECT[0], gpu_backend)
    assert run(MATRIX).kernels == 1
    assert run(np.arange(2 << 14).reshape(2, -1) % 9).kernels > 1


@pytest.mark.parametrize(
    "expression, is_flattened",
    [
        ("tabulate n (\\i -> i64.sum (map (* m) (iota i)) * 2)", True),
        (
            "map (\\r -> let s = scan (+) 0 r[r[0] % m:] in i64.sum (map (^ s[0]) s)) a",
            True,
        ),
        ("(flatmap' (\\r -> r[:r[0] % m]) a).3", True),
        ("map (\\r -> length (filter (> 3) r)) a", False),
        ("tabulate n (\\i -> i64.sum (map (^ m) (iota (i64.sum (map (^ 1) (iota i))))))", False),
    ],
)
def test_an_irregular_nest_of_one_length_is_flattened(expression, is_flattened):
    with eager_versions(), recording() as remarks:
        optimised(ON_A_MATRIX + expression, MATRIX, gpu=True)
    assert any("flattening" in str(rule) for rule, _ in remarks) == is_flattened


@pytest.mark.parametrize(
    "expression, is_exposed",
    [
        ("map (\\p -> map (\\q -> 1 + i64.sum (map2 (*) p q)) a) a", True),
        ("map (\\p -> i64.maximum (map (\\q -> i64.sum (map2 (*) p q)) a)) a", True),
        ("map (\\p -> map (\\x -> 1 + i64.sum (map (^ x) p)) p) a", False),
    ],
)
def test_distribution_exposes_a_product(expression, is_exposed):
    with eager_versions(), recording() as remarks:
        optimised(ON_A_MATRIX + expression, MATRIX, gpu=True)
    assert any("exposes a product" in str(rule) for rule, _ in remarks) == is_exposed


@pytest.mark.parametrize(
    "step, is_interleaved",
    [("x with [i] = x[i / 2] + r[i]", True), ("map (+ x[i]) x", False)],
)
def test_rows_that_a_loop_updates_are_interleaved(step, is_interleaved):
    source = f"{ON_A_MATRIX}map (\\r -> loop x = copy r for i < m do {step}) a"
    with eager_versions(), recording() as remarks:
        optimised(source, MATRIX, gpu=True, after="tile")
    assert any("interleaved" in str(rule) for rule, _ in remarks) == is_interleaved


@pytest.mark.parametrize("window", ["a[i:, 1:]", "a[i:, :]", "(transpose a[:i])", "a[:, m:]"])
def test_a_flattened_window_is_reduced_in_order_where_it_lies(window):
    pairs = "map2 (\\t x -> 2 * (t + x) + x % 2) (indices w) w"
    total = f"reduce (\\p q -> if p & 1 == 0 then p + q else p - q) 0 ({pairs})"
    function = optimised(
        f"{ON_A_MATRIX}tabulate n (\\i -> let w = flatten {window} in {total})", MATRIX
    )
    assert len(ops(function.body, ir.Alloc)) == 1


def test_rows_are_measured_before_a_loop_if_it_runs(gpu_backend):
    source = """entry main [n] (steps: i64) (ends: [n]i64) (data: []i64) =
      loop xs = ends for _outer < 2 do loop xs for _inner < steps do
        map2 (\\x end -> x + i64.sum (map (^ x) data[:end])) xs ends"""
    run, data = runner(source, gpu_backend), np.arange(5000)
    for ends in (np.array([1, 0, 5000]), np.array([1, 0, 5])):
        assert run(3, ends, data).device_reads == run(1, ends, data).device_reads
    run(0, np.array([9999]), data)


def test_a_reduction_stays_on_the_device_until_it_is_read():
    function = optimised(ON_A_MATRIX + "i64.sum (flatten a)", MATRIX, gpu=True, after="kernels")
    *_, reduction, read = function.body.statements
    assert reduction.results[0].is_array
    assert read.op == ir.Index(reduction.results[0], ())


def test_checks_between_the_levels_of_a_nest_get_a_kernel(gpu_backend):
    source = ON_A_MATRIX + "map (\\r -> let x = assert (r[0] != 7) r[1] in map (+ x) r) a"
    run, rows = runner(source, gpu_backend), np.arange(1 << 15).reshape(512, -1)
    assert run(rows).kernels > run(MATRIX[:1]).kernels == 1
    rows[300, 0] = 7
    with pytest.raises(RunError, match="r\\[0\\] != 7"):
        driver.build(staged(source), gpu_backend)([rows])
