"""Drives the Python kernel with the magic, and the `arr` kernel, over Jupyter's protocol."""

import re
from dataclasses import dataclass, field

import IPython
import pytest

manager = pytest.importorskip("jupyter_client.manager")
jupyter_kernel_test = pytest.importorskip("jupyter_kernel_test")

TIMEOUT = 60


@dataclass
class Shown:
    """What a front end gets for one cell."""

    stdout: str = ""
    stderr: str = ""
    result: str | None = None
    error: str | None = None
    html: str | None = None
    page: str | None = None
    count: int = 0
    displays: list = field(default_factory=list)


class Frontend:
    def __init__(self, kernel_name, folder):
        self.manager, self.client = manager.start_new_kernel(kernel_name=kernel_name, cwd=folder)
        self.native = kernel_name == "arr"
        self.python("import numpy as np" + "\n%load_ext arrkernel" * (not self.native))

    def cell(self, code, flags=""):
        return code if self.native and not flags else f"%%arr {flags}\n{code}"

    def arr(self, code, flags="", **options):
        return self.execute(self.cell(code, flags), **options)

    def python(self, code):
        shown = self.execute("%%python\n" * self.native + code)
        assert shown.error is None, shown.error
        return shown

    def execute(self, cell, interrupt_at=None):
        shown = Shown()

        def receive(message):
            content = message["content"]
            match message["msg_type"]:
                case "stream":
                    vars(shown)[content["name"]] += content["text"]
                    if interrupt_at and interrupt_at in content["text"]:
                        self.manager.interrupt_kernel()
                case "execute_result":
                    shown.result = content["data"]["text/plain"]
                    shown.html = content["data"].get("text/html")
                case "display_data":
                    shown.displays.append(content["data"])
                case "error":
                    shown.error = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))

        reply = self.client.execute_interactive(
            cell, output_hook=receive, stop_on_error=False, timeout=TIMEOUT
        )
        # IPython 7's `%time` shows any exception itself, and then reports success.
        swallowed = IPython.version_info < (8,) and re.match(r"%%?time\b", cell)
        assert reply["content"]["status"] == ("ok" if shown.error is None or swallowed else "error")
        shown.count = reply["content"]["execution_count"]
        for payload in reply["content"].get("payload", ()):
            shown.page = payload["data"]["text/plain"]
        return shown

    def i32(self, number):
        return str(number) if self.native else f"np.int32({number})"

    def ask(self, request, cell):
        """Sends a request about the place in `cell` that ‸ marks."""
        send = getattr(self.client, request)
        return send(cell.replace("‸", ""), cell.index("‸"), reply=True, timeout=TIMEOUT)["content"]

    def completed(self, cell):
        """The cell after each of the completions."""
        reply, text = self.ask("complete", cell), cell.replace("‸", "")
        before, after = text[: reply["cursor_start"]], text[reply["cursor_end"] :]
        return [before + match + after for match in reply["matches"]]

    def status_of(self, cell):
        self.client.is_complete(cell)
        return self.client.get_shell_msg(timeout=TIMEOUT)["content"]["status"]


@pytest.fixture(scope="module", params=["python3", "arr"])
def front(request, jupyter_home, tmp_path_factory):
    frontend = Frontend(request.param, tmp_path_factory.mktemp("notebook"))
    yield frontend
    frontend.client.stop_channels()
    frontend.manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def names(front):
    front.python("python_array = np.ones(3); python_rows = np.zeros(2, [('weight', 'f4')])")
    front.python("import os; os.mkdir('lib'); open('lib/sorts.fut', 'w').close()")
    front.arr("module geometry = { def area (r: f32) = r * r }\ntype shape = #circle f32 | #dot")
    front.arr("let origin = {height = 1, width = 2}", "--backend interp")


def test_a_cell_echoes_types_and_exports_values(front):
    front.python("xs = np.arange(5000, dtype='f4')")
    shown = front.arr("def twice (x: f32) = 2 * x\nlet ys = map twice xs\nys")
    assert shown.stdout == "twice : (x: f32) -> f32\nys : [5000]f32\n"
    assert "..." in shown.result and len(shown.result) < 200
    assert front.python("print(type(ys).__name__, ys[2], twice(x=4))").stdout == "ndarray 4.0 8.0\n"


def test_the_line_magic_returns_a_value_and_sees_local_variables(front):
    code = "def f(n):\n    found = %arr --backend interp iota n\n    return found\nprint(f(3))"
    assert front.python(code).stdout == "[0 1 2]\n"


def test_braces_and_dollars_are_not_expanded(front):
    front.python("a = 7")
    record = "{a = 1}" if front.native else "{'a': np.int64(1)}"
    assert front.arr("let a = 1i64 in {a} -- $a").result == record
    assert front.execute('%arr {a, b = length "$a"}').result.endswith(("b = 2}", "(2)}"))


def test_errors_show_the_line_and_no_traceback(front):
    line = 2 if front.native else 3
    wrong = front.arr("let fine = 1\nlet bad = fine + nothing").error.split("\n")
    assert wrong[0].startswith(f"CompileError: cell:{line}:18: ")
    assert wrong[1:3] == [f"{line} | let bad = fine + nothing", "  |                  ^^^^^^^"]
    assert front.arr("1 +").error.startswith("CompileError: ")
    failed = front.arr("let fine = 1\nlet bad = (iota 3)[2 + fine]").error
    assert re.fullmatch(r"RunError: cell:.*index \[3\].*shape \[3\]\n.*let bad.*\n.*\^", failed)
    assert front.python("'fine' in globals()").result == "False"


def test_a_failed_cell_stops_the_cells_queued_after_it(front):
    for code in ("assert false 1", "2"):
        front.client.execute(front.cell(code))
    replies = [front.client.get_shell_msg(timeout=TIMEOUT)["content"] for _ in range(2)]
    assert [reply["status"] for reply in replies] == ["error", "aborted"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--backend opencl", "cuda-emu"),
        ("--show picture", "migration"),
        ("--disable allocate", "fuse"),
        ("–stats", "en dash"),
        ("1 + 2", "next line"),
    ],
)
def test_wrong_flags_are_explained_briefly(front, flags, message):
    error = front.arr("1", flags).error
    assert message in error and error.count("\n") < 3


def test_the_default_backend_can_be_configured(front):
    front.execute('%config ArrMagics.backend = "interp"')
    front.arr("def same (x: i32) = x")
    front.execute('%config ArrMagics.backend = "auto"')
    assert front.python("same.backend").result == "'interp'"


def test_pictures_stats_and_checks(front):
    front.python("counts = np.arange(9)")
    shown = front.arr("reduce (+) 1 counts", "--show ir,llvm --stats --check")
    picture, text = shown.displays
    assert "<svg" in picture["image/svg+xml"] and "reduce" in picture["text/plain"]
    assert list(text) == ["text/plain"]
    assert "peak memory" in shown.stdout and "counterexample" in shown.stdout


@pytest.mark.parametrize(
    ("flags", "code", "expected"),
    [
        ("", "tabulat‸", "tabulate_2d"),
        ("", "map (\\x -> f32.sq‸ x)", "map (\\x -> f32.sqrt x)"),
        ("", "-- größe 😀\n1 + python_ar‸", "-- größe 😀\n1 + python_array"),
        ("", "geometry.ar‸", "geometry.area"),
        ("", "let inside = 1 in ins‸", "let inside = 1 in inside"),
        ("--sh‸", "1", "--show"),
        ("--show ir,mig‸", "1", "--show ir,migration"),
        ("--backend cuda-‸", "1", "--backend cuda-emu"),
    ],
)
def test_completion(front, names, flags, code, expected):
    wanted = front.cell(code, expected) if flags else front.cell(expected)
    assert wanted in front.completed(front.cell(code, flags))


@pytest.mark.parametrize(
    ("code", "rest"),
    [
        ("origin.he‸", "ight"),
        ("def f (p: {inner: {deep: i32}}) = 1 + (p.inner.d‸", "eep"),
        ("map (\\row -> row.we‸) python_rows", "ight"),
        ("map (.we‸) python_rows", "ight"),
        ("python_rows[0].we‸", "ight"),
        ("def f (s: shape) = match s case #ci‸", "rcle"),
        ('import "li‸', "b/"),
        ('import "lib/so‸"', "rts"),
    ],
)
def test_completion_of_fields_constructors_and_paths(front, names, code, rest):
    assert front.completed(front.cell(code)) == [front.cell(code).replace("‸", rest)]


def test_python_is_completed_as_ever(front):
    cell = "%%python\n" * front.native + "np.linsp‸"
    assert cell.replace("‸", "ace") in front.completed(cell)


def test_help_gives_type_and_doc_comment(front):
    front.python("grid = np.ones((2, 3), 'f4')")
    front.arr("-- | Halves a <b>number</b>.\ndef half (x: f32) = x / 2")

    def help_at(code):
        return front.ask("inspect", front.cell(code))["data"]

    text = "half : (x: f32) -> f32\n\nHalves a <b>number</b>."
    assert help_at("1 + ha‸lf 2") == {"text/plain": text}
    assert "[2][3]f32" in help_at("grid‸")["text/plain"]
    assert "f32 -> f32" in help_at("f32.sqrt (‸")["text/plain"]
    assert help_at("unheard_of‸") == {}
    front.python("import arrkernel; square = arrkernel.jit(lambda v: v * v)")
    assert help_at("square‸") == {"text/plain": "square(v), from Python"}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def f (grid: i32) = gr‸id + 1", "grid : i32"),
        ("def f (gr‸id: i32) = 1", "grid : i32"),
        ("def f (grid: u8) =\n  map (\\x -> if x then grid‸", "grid : u8"),
        ("map (\\grid -> grid‸) [true]", "grid : bool"),
        ("def f (grid: i32) = grid\nlength grid‸", "grid : [2][3]f32"),
        ("-- | New.\ndef grid (x: i8) = x\ngrid‸ 1", "grid : (x: i8) -> i8\n\nNew."),
    ],
)
def test_help_follows_scopes(front, code, expected):
    front.python("grid = np.ones((2, 3), 'f4')")
    assert front.ask("inspect", front.cell(code))["data"]["text/plain"].startswith(expected)


@pytest.mark.parametrize("code", ["f32.sqrt?", "?f32.sqrt", "f32.sqrt??\n"])
def test_a_question_mark_asks_for_help(front, code):
    assert front.arr(code).page.startswith("f32.sqrt : f32 -> f32")
    assert "unheard_of" in front.arr("unheard_of?").stdout


@pytest.mark.parametrize("magic", ["%%time", "%%timeit -n1", "%%capture out"])
def test_a_cell_under_another_magic_is_still_futhark(front, magic):
    cell = f"{magic}\n{front.cell('1 + f32.sqr‸')}"
    assert front.completed(cell) == [cell.replace("‸", "t")]
    assert "f32 -> f32" in front.ask("inspect", cell.replace("‸", "t‸"))["data"]["text/plain"]
    if "capture" not in magic:
        error = front.execute(f"{magic}\n" + front.cell("let a = 1\nlet b = nothing")).error
        assert error.startswith(f"CompileError: cell:{3 if front.native else 4}:9: ")


def test_timeit_echoes_once_and_repeats_only_the_compiled_code(front):
    front.python("rounds = 0")
    shown = front.execute("%%timeit -n 3 -r 2\n" + front.cell("let rounds = rounds + 1"))
    assert shown.stdout.count("rounds : i64") == 1 and "2 runs, 3 loops each" in shown.stdout
    assert front.python("int(rounds)").result == "1"
    assert "Nothing to time" in front.execute("%%timeit\n" + front.cell("def f x = x")).stdout


def test_timed_lines_are_in_the_kernels_language(front):
    shown = front.execute("%time 7 / 2")
    assert shown.result == ("3" if front.native else "3.5") and "Wall time" in shown.stdout
    assert "1 run, 2 loops" in front.execute("%timeit -n2 -r1 np.zeros(3)").stdout
    if front.native:
        assert "1 run, 2 loops" in front.execute("%timeit -n 2 -r1 map (\\x -> {x}) [1]").stdout
        assert front.execute('%time map (\\c -> c) "a  b"').result == '"a  b"'
        assert front.completed("%timeit -n1 f32.sqr‸") == ["%timeit -n1 f32.sqrt"]
        assert "unknown name `mpa`" in front.execute("%time mpa").error


def test_an_error_names_earlier_cells_and_the_calls(front):
    line = 1 if front.native else 2
    definition = "def pick (xs: []i32) (i: i64) = xs[i]"
    front.arr(definition)
    second = front.arr("def after xs i = pick xs (i + 1)").count
    for _ in range(2):  # the second time, the compiled code is cached
        first = front.arr(definition).count
        error = front.arr("map (\\i -> after [1, 2] i) [0, 1]").error
        places = re.findall(r"(?:RunError:|called from) ([^:]+:\d+):", error)
        assert places == [f"In[{first}]:{line}", f"In[{second}]:{line}", f"cell:{line}"]
        assert f"{line} | def after xs i = pick xs (i + 1)" in error


def test_a_call_from_python_shows_no_frame_of_ours(front):
    front.arr("def one (xs: []i32) = xs[1]")
    for call, message in (("one([0.5])", "argument `xs`"), ("one()", "missing"), ("one([1])", "^")):
        error = front.execute("%%python\n" * front.native + call).error
        assert message in error and "function.py" not in error and "arrc" not in error


def test_a_plain_traceback_keeps_its_newlines(front):
    front.execute("%xmode Plain")
    try:
        front.python("import sys; join = get_ipython().InteractiveTB.stb2text")
        front.arr("1 + nothing")
        text = front.python("print(join(sys.last_value._render_traceback_()))").stdout
        assert " | 1 + nothing\n" in text
        front.arr("def one (xs: []i32) = xs[1]")
        assert "xs[1]\n" in front.execute("%%python\n" * front.native + "one([1])").error
    finally:
        front.execute("%xmode Context")


@pytest.mark.parametrize(
    "code", ["import numpy", "x = 3", "print(1)", "np.ones(3)", "# hi\n1", "!ls -l"]
)
def test_python_in_a_futhark_cell_gets_a_hint(front, code):
    assert ("`%%python`" if front.native else "leave out `%%arr`") in front.arr(code).error
    assert "Python" not in front.arr("1 + true").error


def test_values_are_shown_in_the_kernels_language(front):
    shown = front.arr('("hello", 1, true)')
    assert (shown.result == '("hello", 1, true)') == front.native
    assert front.python("_[1:]").result == "(np.int32(1), np.True_)"
    assert (front.arr("i32.abs").result == "i32.abs : i32 -> i32") == front.native
    table = front.arr('[{n = 1, tag = "<b>"}]').html
    assert "<th>n</th><th>tag</th>" in table and "&lt;b&gt;" in table


def test_hiding_a_python_builtin_is_not_silent(front):
    assert "built-in `range`" in front.arr("def range n = iota n").stderr
    assert front.python("del range; list(range(2))").result == "[0, 1]"


def test_the_magic_documents_every_flag(front):
    reply = front.client.execute("%%arr?", reply=True, timeout=TIMEOUT)
    text = reply["content"]["payload"][0]["data"]["text/plain"]
    for flag in ("--backend", "--show", "--after", "--disable", "--stats", "--check", "-i", "-o"):
        assert f"  {flag} " in text


def test_a_console_knows_when_a_cell_is_finished(front):
    assert front.status_of(front.cell("def f x =\n")) == "incomplete"
    assert front.status_of(front.cell("map (\\x ->\n")) == "incomplete"
    assert front.status_of(front.cell("def f x =\n  x + 1\n")) == "complete"


@pytest.mark.parametrize(
    "dress",
    [
        lambda cell: cell.replace("\n", "\r\n"),
        lambda cell: cell.replace(" ", "\t"),
        lambda cell: f"\n\n{cell}\n\n",
        lambda cell: cell.replace("\n", " -- größe ≤ “1”\n") + " -- end",
    ],
)
@pytest.mark.parametrize("flags", ["", "--backend interp"])
def test_cells_as_people_type_them(front, dress, flags):
    shown = front.execute(dress(front.cell("def inc x =\n  x + 1\ninc 2", flags)))
    assert (shown.error, shown.result) == (None, front.i32(3))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("“a”", "quot"),
        ("1\u00a0+ 2", "no-break space"),
        ("1\u200b", "invisible"),
        ("1 ≤ 2", "`<=`"),
    ],
)
def test_pasted_characters_are_named(front, code, name):
    assert name in front.arr(code).error.lower()


@pytest.mark.parametrize("backend", ["interp", "cpu", "cuda-emu"])
@pytest.mark.parametrize(
    "endless",
    ["spin 1", "map spin (1...100_000)", "loop a = iota 9 while a[0] >= 0 do map (^ 1) a"],
)
def test_an_interrupt_stops_a_run(front, backend, endless):
    front.arr("def spin (x: i64) = loop x while x != 0 do x * 3 | 1")
    cell = f"let started = trace 1\nlet never = {endless}"
    shown = front.arr(cell, f"--backend {backend}", interrupt_at="trace")
    assert shown.error == "KeyboardInterrupt"
    assert front.arr("1 + 1", f"--backend {backend}").result == front.i32(2)


def test_a_slow_compilation_says_so_and_can_be_interrupted(front):
    front.python(
        "import time, arrc.driver as d; build = d.build; d.build = lambda *_: time.sleep(600)"
    )
    shown = front.arr("12 + 34", interrupt_at="compiling")
    front.python("d.build = build")
    assert shown.error == "KeyboardInterrupt" and "compiling" in shown.stderr
    assert front.arr("12 + 34").result == front.i32(46)


@pytest.mark.usefixtures("jupyter_home")
class TestArrKernelFollowsTheProtocol(jupyter_kernel_test.KernelTests):
    kernel_name, language_name, file_extension = "arr", "futhark", ".fut"
    code_hello_world = "%%python\nprint('hello, world')"
    code_stderr = "%%python\nimport sys; print('oh', file=sys.stderr)"
    completion_samples = ({"text": "f64.sqr", "matches": {"f64.sqrt"}},)
    complete_code_samples = ("1 + 2", "def f x = x")
    incomplete_code_samples = ("1 +", "if true then 1", "[1, 2")
    code_generate_error = "1 + true"
    code_execute_result = ({"code": "iota 3", "result": "[0, 1, 2]"},)
    code_display_data = ({"code": "%%arr --show ir\niota 3", "mime": "image/svg+xml"},)
    code_history_pattern, supported_history_operations = "iota*", ("tail", "search")
    code_inspect_sample = "reduce"
    code_page_something = "%arr?"
    code_clear_output = "%%python\nfrom IPython.display import clear_output; clear_output()"
