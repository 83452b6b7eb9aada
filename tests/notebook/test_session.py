"""What cells mean, one after another, beside Python's variables."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import arrkernel
from arrkernel import CompileError, RunError, Variant
from arrkernel.notebook.flags import FlagError, parse_flags
from arrkernel.notebook.session import Session


class Notebook(dict):
    """Python's namespace. Calling it runs a cell and gives its value."""

    def __init__(self, backend):
        self.session, self.backend = Session(self), backend

    def outcome(self, code, flags=""):
        return self.session.run(code, parse_flags(flags, self.backend))

    def __call__(self, code, flags=""):
        value = self.outcome(code, flags).value
        return value.tolist() if isinstance(value, np.ndarray) else value


@pytest.fixture
def nb():
    return Notebook("interp")


def test_data_in_and_definitions_out(backend):
    nb = Notebook(backend)
    nb["xs"] = np.float32([3, 0, 4, 0])
    outcome = nb.outcome("""
def norm [n] (v: [n]f32) = f32.sqrt (f32.sum (map (\\x -> x * x) v))
let unit = map (/ norm xs) xs
unit[:3]""")
    np.testing.assert_allclose(outcome.value, [0.6, 0, 0.8], rtol=1e-6)
    assert outcome.echo == ["norm [n] : (v: [n]f32) -> f32", "unit : [4]f32"]
    assert nb["norm"](nb["unit"]) == nb("norm unit") == pytest.approx(1)
    assert nb["norm"].backend == backend


def test_what_is_exported(nb):
    nb("let a = 1\nlet _b = 2\nlet (c, d) = (3, [4])\nmodule m = { def e = 5 }\nopen f32")
    assert sorted(nb) == ["a", "c", "d"]
    nb("let f = 6\nlet g = 7", "-o g")
    assert "f" not in nb and nb["g"] == 7
    assert nb("[a, _b, c, d[0], m.e, f, g]") == [1, 2, 3, 4, 5, 6, 7]
    with pytest.raises(FlagError, match="-o h"):
        nb("let i = 1", "-o h")


def test_a_name_means_its_latest_binding(nb):
    nb["x"] = 1
    assert nb("let x = x + 1\nx") == 2
    nb["x"] = 10
    assert nb("x") == 10
    nb("let x = 20\nlet y = 0", "-o y")
    assert (nb("x"), nb["x"]) == (20, 10)
    nb["x"] = 30
    assert nb("x") == 30
    del nb["y"]
    with pytest.raises(CompileError, match="`y`"):
        nb("y")


def test_python_can_rename_and_lend_functions(nb):
    nb("def inc (x: i64) = x + 1")
    nb["next"], nb["inc"] = nb["inc"], 5
    nb["half"] = arrkernel.compile("def half (x: i64) = x / 2", "interp").half
    assert nb("half (next inc)") == 3


def test_the_prelude_is_hidden_only_on_request(nb):
    nb["length"] = 3
    assert nb("length [0, 0]") == 2
    assert nb("iota length", "-i length") == [0, 1, 2]
    with pytest.raises(CompileError, match="-i length"):
        nb("iota length")
    with pytest.raises(FlagError, match="-i width"):
        nb("1", "-i width")


def test_functions_keep_what_they_saw(nb):
    nb.update(xs=np.array([1, 2]), k=10)
    nb("let table = map (* 2) xs\ndef g (i: i64) = k\ndef f (i: i64) = xs[i] + table[i] + g i")
    nb("def later (i: i64) = table[i]")
    nb["xs"][:], nb["table"][:], nb["k"] = 0, -1, 0
    nb("def g (i: i64) = 1000i64")
    assert nb["f"](1) == nb("f 1") == pickle.loads(pickle.dumps(nb["f"]))(1) == 16
    assert nb["later"](1) == 4
    assert nb("(table[0], xs[0], g 0)") == (-1, 0, 1000)


def test_equal_sizes_unify(nb):
    nb.update(xs=np.arange(3), ys=np.ones(3, "i8"), zs=np.ones(4, "i8"), n=3)
    nb("let kept = filter (> 0) zs\nlet _hidden = filter (> 0) ys\nlet m = 4i64")
    assert nb("map2 (+) xs ys") == [1, 2, 3]
    assert nb("map2 (+) xs (iota n)") == [0, 2, 4]
    assert nb("map2 (+) xs [1, 1, 1]") == nb("map2 (+) xs _hidden") == [1, 2, 3]
    assert nb("map3 (\\a b c -> a + b + c) kept zs (iota m)") == [2, 3, 4, 5]
    with pytest.raises(CompileError, match=r"(?s)3.*4|4.*3"):
        nb("map2 (+) xs zs")


def test_new_data_of_the_same_types_compiles_nothing(builds):
    nb = Notebook("cpu")
    for n in (3, 50, 7):
        nb.update(xs=np.ones(n), n=n, k=n / 2)
        nb("def scaled x = k * x\nlet ys = map2 (\\x i -> scaled x + f64.i64 i) xs (iota n)")
        assert nb["ys"][-1] == nb["scaled"](1) + n - 1 == 1.5 * n - 1
    assert builds == ["cell", "scaled"]


def test_python_numbers_take_the_type_that_their_use_needs(nb):
    nb.update(i=3, x=0.5, big=300, yes=True)
    found = nb("(i, x, i + 1u8, x + 1f32, i + 1f32, yes)")
    assert [value.dtype for value in found] == ["i8", "f8", "u1", "f4", "f4", "?"]
    for code in ("big + 1u8", "x + 1i32"):
        with pytest.raises(CompileError):
            nb(code)


def test_consuming_a_top_level_array_consumes_a_copy(backend):
    nb = Notebook(backend)
    nb["xs"] = np.arange(3)
    assert nb("let ys = xs with [0] = 9\nlet same = ys\nlet zs = ys with [1] = 8\nys") == [9, 1, 2]
    assert nb("xs ++ zs") == [0, 1, 2, 9, 8, 2]
    assert not np.shares_memory(nb["ys"], nb["same"])


def test_names_for_one_array_do_not_share_it(backend):
    nb = Notebook(backend)
    final = nb.outcome("let (a, _b) = let x = iota 2 in (x, x)\nlet c = a\ndef f i = c[i]\na").value
    nb["a"][:], nb["c"][:], final[:] = 7, 8, 9
    assert nb("[a[1], _b[1], c[1], f 1]") == [7, 1, 8, 1]


def test_structured_values_cross_cells(nb):
    nb("""module m : { type t val make : i32 -> t val get : t -> i32 } =
  { type t = i32 def make x : t = x def get (x: t) = x }
def make = m.make
let hidden = m.make 1
let choice : #some ([2]i32) | #none = #some [2, 2]
let points = map (\\x -> {f0 = x, f1 = x}) [3]
let settings = {steps = 4}""")
    assert nb["choice"].payload[0].tolist() == [2, 2]
    nb["choice"].payload[0][:] = 0
    nb["settings"]["steps"] = np.int32(5)
    nb["made"] = nb["make"](6)
    code = "[m.get hidden, match choice case #some a -> a[0] case #none -> 0, points[0].f1,"
    assert nb(code + " settings.steps, m.get made]") == [1, 2, 3, 5, 6]


@pytest.mark.parametrize(
    ("value", "advice"),
    [(np.ma.array([1]), "filled"), ([[1], []], "ragged"), (np, "module"), (Variant("a"), "tags")],
)
def test_unusable_data_is_reported_where_it_is_used(nb, value, advice):
    nb["odd"] = value
    assert nb("1") == 1
    with pytest.raises(CompileError, match=f"cell:1:9: `odd`.*{advice}"):
        nb("let x = odd")


def test_a_table_is_an_array_of_records_of_its_numeric_columns(nb):
    pd = pytest.importorskip("pandas")
    nb["sales"] = pd.DataFrame({"shop": ["a", "b"], "price": [1.5, 2], "sold": [2, 3]})
    assert nb("map (\\row -> row.price * f64.i64 row.sold) sales") == [3, 6]
    with pytest.raises(CompileError, match="column `shop` of `sales` was left out"):
        nb("map (.shop) sales")


@pytest.mark.parametrize("last", ["let c = [1][a]", "let c = true + 1", "let c = ("])
def test_a_failed_cell_changes_nothing(nb, last):
    nb("let a = 1")
    with pytest.raises((CompileError, RunError)):
        nb(f"let a = 2\ndef b x = x\n{last}")
    assert nb == {"a": 1} and nb("a") == 1
    with pytest.raises(CompileError):
        nb("b 1")


def test_a_rerun_sees_a_changed_file(nb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for k in (1, 2):
        (tmp_path / "lib.fut").write_text(f"def step (x: i32) = x + {k}")
        assert nb(f'import "lib"\ndef f{k} x = step x\nstep 0') == k
    assert nb["f1"](0) == 1


@pytest.fixture
def lib(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lib.fut").write_text("""
def w = [10, 20, 30i32]
def k = 5i32
def f (x: i32) = x + w[0]
module m = { def v = 7i32 }
def kept = filter (> 10) w
def with_kept xs = map2 (+) kept xs
def abs (x: i32) = x""")


@pytest.mark.parametrize("importing", ['import "lib"', 'open import "lib"'])
@pytest.mark.parametrize("earlier", ["cell", "python", "same cell"])
def test_an_import_is_the_latest_binding(nb, lib, earlier, importing):
    old = "def w = [1, 2, 3i32]\ndef k = 0i32\ndef f (x: i32) = x\n"
    if earlier == "cell":
        nb(old)
    elif earlier == "python":
        nb.update(w=np.int32([1, 2, 3]), k=0, f=3, m=4)
    assert nb(old * (earlier == "same cell") + f"{importing}\ni32.sum w") == 60
    assert nb("[i32.sum w, k, f 1, m.v]") == [60, 5, 11, 7]
    assert (nb["w"].tolist(), nb["k"], nb["f"](1)) == ([10, 20, 30], 5, 11)


def test_python_can_change_an_imported_constant_but_not_the_file(backend, lib):
    nb = Notebook(backend)
    assert nb.outcome('import "lib"').echo == ["imported w, k, f, kept, with_kept, abs"]
    assert "abs" not in nb
    assert nb("with_kept kept") == [40, 60]
    nb["w"][0], nb["k"] = 0, 1
    assert nb("[w[0], k, f 0]") == [0, 1, 10]
    assert nb('import "lib"\nw[0]') == nb("w[0]") == nb["w"][0] == 10


def test_an_imported_constant_that_fails_leaves_the_file_usable(nb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "draft.fut").write_text("def a = 1i32\ndef later : i32 = ???\ndef b = [a]")
    outcome = nb.outcome('import "draft"', "--stats")
    assert (nb["a"], nb["b"].tolist()) == (1, [1]) and "nothing ran" in outcome.reports[0]
    assert len(outcome.warnings) == 1 and "`later`" in outcome.warnings[0]


def test_an_opened_modules_constants_reach_python_as_values(nb):
    nb["xs"] = np.arange(3)
    nb("module m : { val ys : [3]i64 } = { def ys = sized 3 (map (+ 1) xs) }\nopen m")
    nb["xs"][:], nb["ys"][0] = 9, 7
    assert (nb("m.ys"), nb("ys")) == ([1, 2, 3], [7, 2, 3])


def test_a_local_definition_is_the_latest_binding(nb):
    nb("def w = [1i32]")
    nb("local def w = [2i32]")
    assert nb("w") == [2]


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("mpa (+ 1) [1]", "mean `map`"),
        ("fitler", "mean `filter`"),
        ("df.key", "`map (.key) df`"),
        ('df["key"]', "`map (.key) df`"),
        ("2**-1", "`** -`"),
        ("f32.t 1", "is a type"),
    ],
)
def test_hints(nb, code, hint):
    nb["df"] = np.zeros(2, [("key", "i4")])
    with pytest.raises(CompileError) as caught:
        nb(code)
    assert hint in str(caught.value)


def test_the_line_that_fixed_a_size_has_its_cell_s_number(nb):
    nb('def greet (name: []u8) = if null name then "you" else name')
    nb.session.number_cells(4)
    with pytest.raises(CompileError, match=r"has to be 3, because of In\[4\]:1:"):
        nb('greet "Emmy"')


def test_an_error_shows_the_call_that_failed(backend):
    nb = Notebook(backend)
    nb.update(xs=np.arange(3), n=3)
    nb("def at (i: i64) = xs[i]\ndef twice (f: i64 -> i64) x = f (f x)")
    nb.session.number_cells(1)
    with pytest.raises(RunError) as caught:
        nb("let a = at (n - 1)\nlet b = map (\\i -> twice at i) (iota (n + 1))")
    places = [caught.value.span, *caught.value.span.callers()]
    assert list(map(str, places)) == ["In[1]:1:19", "In[1]:2:34", "cell:2:20"]


def test_a_long_chain_of_calls_is_cut_short(nb):
    chain = "".join(f"def f{k + 1} x = f{k} x\n" for k in range(15))
    with pytest.raises(RunError) as caught:
        nb(f"def f0 (x: i32) = 1 / x\n{chain}f15 0")
    text = str(caught.value)
    assert text.count("called from") == 7 and "9 more calls" in text and "17 | f15 0" in text


def test_stats_say_when_nothing_ran(nb):
    assert "nothing ran" in nb.outcome("def f (x: i32) = x", "--stats").reports[0]


@pytest.mark.parametrize(
    ("code", "finding"),
    [
        ("reduce (-) 1 (take 0 ints)", "was not tested"),
        ("if ints[0] > 5 then reduce (-) 1 ints else 0", "was not tested"),
        ("(i64.sum ints, loop a = 0 for i < ints[0] do reduce (-) a ints)", "tested; no fault"),
        ("map (\\k -> if k == 3 then reduce (+) 1 ints else 0) ints", "not neutral"),
        ("loop a = 0 for k < 7 do if k == 6 then i64.sum ints else a", "1 operator tested; all"),
        ("def f xs = reduce (-) 1i64 xs\nints[0]", "nothing was tested"),
    ],
)
def test_check_counts_only_operators_that_it_applied(nb, code, finding):
    nb["ints"] = np.arange(5)
    (report,) = nb.outcome(code, "--check").reports
    assert finding in report
    assert ("all is well" in report) == finding.endswith("all")


def test_data_is_freed_once_python_lets_go(nb):
    nb["xs"] = np.ones(10)
    nb("let ys = map (+ 1) xs\nlet _zs = map (+ 1) xs\ndef f (x: i32) = x")
    references = [weakref.ref(nb.pop(name)) for name in ("xs", "ys")]
    nb.session.forget_rebound()
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert len(nb("_zs")) == 10


def test_redefinitions_and_calls_leave_memory_flat(nb):
    nb["state"] = np.zeros(3)

    def objects_after(rounds):
        for k in rounds:
            nb(f"def step (x: f64) = x + {k}\nlet state = map step state")
            nb["step"](1)
        gc.collect()
        return len(gc.get_objects())

    before, after = objects_after(range(100, 150)), objects_after(range(150, 250))
    assert after - before < 50


def test_show_draws_the_cell_and_the_functions_that_it_does_not_use(nb):
    code = "def helper (x: i32) = x + 1\ndef main (xs: []i32) = map helper xs"
    (view,) = nb.outcome(code, "--show ir").views
    assert "main" in view.text
    assert len(nb.outcome("main [1, 2]", "--show ir,memory --after fuse").views) == 2


def test_a_function_is_shown_though_a_local_has_its_name(nb):
    code = "def total v = let total = f64.sum v in total * 2\ndef other (x: i32) = x"
    assert [str(view).split()[1] for view in nb.outcome(code, "--show ir").views] == [
        "total",
        "other",
    ]


def test_after_alone_shows_the_ir(nb):
    (view,) = nb.outcome("def f (v: []i32) = map (+ 1) v", "--after fuse").views
    assert "parallel" in view


def test_stats_list_kernels_with_their_lines():
    nb = Notebook("cpu")
    nb["xs"] = np.ones(100_000)
    (report,) = nb.outcome("let k = 2\nlet ys = scan (+) 0 xs", "--stats").reports
    for row in ("compile", "transfer", "run", "device reads", "allocations", "peak memory"):
        assert row in report
    assert "cell:2  let ys = scan (+) 0 xs" in report


def test_a_profiled_cell_runs_once_and_keeps_its_values(capsys):
    nb = Notebook("cuda-emu")
    nb["xs"] = np.ones(4096)
    outcome = nb.outcome("let k = trace 2f64\nlet ys = map (* k) xs", "--profile")
    assert nb["ys"][0] == 2 and capsys.readouterr().out.count("2") == 1
    assert outcome.profile.bytes_asked == 2 * 8 * 4096
    assert "cell:2  let ys = map (* k) xs" in repr(outcome.profile)
    assert "nothing ran" in nb.outcome("def f (x: i32) = x", "--profile").reports[0]


@pytest.mark.parametrize(
    ("code", "finding"),
    [
        ("reduce (+) 1 ints", "not neutral"),
        ("reduce (+) 1 floats", "not neutral"),
        ("reduce f32.max 0 floats", "not neutral"),
        ("scan (\\a b -> if a == 0 then b else a - b) 0 ints", "not associative"),
        ("reduce_comm (\\a b -> if b == 0 then a else b) 0 ints", "not commutative"),
        ("hist (*) 0 4 (map (% 4) ints) ints", "not neutral"),
        ("map (\\k -> reduce (+) k ints) (iota 3)", "not neutral"),
        ("reduce (map2 (+)) [0, 1] (map (\\i -> [i, i]) ints)", "not neutral"),
        ("reduce (\\a b -> if b == 0 then a else b) 0 ints", "1 operator tested"),
        ("(f32.sum floats, scan (*) 1 floats)", "2 operators tested"),
        ("reduce (\\(a, b) (c, d) -> (a*c, b*c + d)) (1, 0) (zip floats floats)", "1 operator"),
    ],
)
def test_check_finds_broken_laws_and_ignores_rounding(code, finding):
    nb = Notebook("cpu")
    nb.update(ints=np.arange(1, 200), floats=np.random.default_rng(0).normal(size=200).astype("f4"))
    (report,) = nb.outcome(code, "--check").reports
    assert finding in report
    assert ("counterexample" in report) == finding.startswith("not")


def test_a_size_formula_is_solved_from_pythons_data(nb):
    nb["offsets"], nb["weights"], nb["none"] = np.array([0, 2, 7]), np.ones(2), np.arange(0)
    nb("def rows [n] (p: [n + 1]i64) = tabulate n (\\i -> p[i + 1] - p[i])")
    assert nb("rows offsets") == [2, 5]
    assert nb("map2 (\\r w -> f64.i64 r * w) (rows offsets) weights") == [2, 5]
    with pytest.raises(CompileError, match="wrong type"):
        nb("rows none")
