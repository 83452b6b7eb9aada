"""The `arr` command."""

import io
import json
import sys
from pathlib import Path

import pytest

from arrkernel.command import main


@pytest.fixture
def arr(capsys, monkeypatch, tmp_path):
    """Runs the command beside `p.fut`, and gives its exit code and all that it prints."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, program="", stdin=""):
        Path("p.fut").write_text(program)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        code = main(arguments.split())
        return code, "".join(capsys.readouterr())

    return run


def test_run_reads_and_writes_futhark_values(arr):
    program = "def main (k: f32) (xs: []f32) = (map (* k) xs, length xs)\ndef other = true"
    assert arr("run p.fut", program, "2 [1.5, 2]") == (0, "[3.0f32, 4.0f32]\n2i64\n")
    assert arr("run p.fut -e other", program) == (0, "true\n")


@pytest.mark.parametrize(
    ("arguments", "program", "stdin", "message"),
    [
        ("run absent.fut", "", "", "absent.fut"),
        ("run p.fut", "def f = 1", "", "defines no `main`"),
        ("run p.fut", "def main = x", "", "p.fut:1:12"),
        ("run p.fut", "def main (x: i32) = 1 / x", "0", "p.fut:1:21"),
        ("run p.fut", "def main (x: i32) = x", "[1,", "line 1 of the data"),
        ("run p.fut", "def main (x: i32) = x", "", "missing"),
        ("test absent", "", "", "no .fut file"),
    ],
)
def test_mistakes_get_a_message(arr, arguments, program, stdin, message):
    code, printed = arr(arguments, program, stdin)
    assert code == 1 and message in printed


@pytest.mark.parametrize(
    ("block", "problem"),
    [
        ("input { 2 } output { 5 }\n-- input { 0 } error: zero", None),
        ("random input { 3i32 } auto output", None),
        ("input { 2 } output { 6 }", "got 5, expected 6"),
        ("input { 2 } output { 5i64 }", "got int32[], expected int64[]"),
        ("input { 2 } error: zero", "should fail"),
        ("input { 0 } error: bounds", "should match `bounds`"),
        ("error: type", "it compiles"),
        ("entry: absent\n-- input { 1 }", "no such function"),
        ("inptu { 2 }", "cannot read"),
    ],
)
def test_test_blocks(arr, block, problem):
    code, printed = arr("test . --backend interp", f"-- ==\n-- {block}\ndef main (x: i32) = 10 / x")
    assert code == bool(problem) and (problem or "1 passed, 0 failed") in printed


SCRIPTED = """
entry gen (n: i64) = iota n
entry pair (n: i64) = (n, iota n)
entry options (n: i64) = {scale = n}
entry scale_of (o: {scale: i64}) = o.scale
entry main (k: i64) (xs: []i64) = k * i64.sum xs
"""


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("{ (3i64, gen 3) } output { 9i64 }", None),
        ("{ (3i64, gen 3) } output { 10i64 }", "got 9, expected 10"),
        ("{ pair 3i64 } auto output", None),
        ("{ let (k, xs) = pair 3 in (xs[2], [k, main (pair 2)]) } output { 10i64 }", None),
        ("{ (scale_of {scale = -1}, [1i64, 2]) } output { -3i64 }", None),
        ("{ ((options 2).scale, empty([0]i64)) } output { 0i64 }", None),
        ('{ $loaddata "two.in" } output { 6i64 }', None),
        ('{ (1, $loadbytes "bytes") } output { 195i64 }', None),
        ("@ script.txt output { 9i64 }", None),
        ("{ pair (-1) } error: negative", "negative"),
        ("{ absent 1 }", "only pass data"),
        ('{ $loadimg "two.in" }', "builtins"),
    ],
)
def test_script_input(arr, script, problem):
    for name, text in {"two.in": "2i64 [3i64]", "bytes": "ab", "script.txt": "pair 3"}.items():
        Path(name).write_text(text)
    code, printed = arr("test . --backend interp", f"-- ==\n-- script input {script}\n{SCRIPTED}")
    assert code == bool(problem) and (problem or "1 passed, 0 failed") in printed


@pytest.mark.parametrize(
    ("block", "reason", "summary"),
    [
        ("property: main", "property: main", "0 passed, 0 failed, 1 skipped"),
        ("tags { disable }", "disable", "0 passed, 0 failed, 1 skipped"),
        ("tags { no_interp }\n-- input { 0 }", "no_interp", "0 passed, 0 failed, 1 skipped"),
        ("compiled input { 0 }", "compiled", "0 passed, 0 failed, 1 skipped"),
        ("no_interp input { 0 }\n-- input { 1 }", "case 1", "programs that ran: 1"),
        ("no_cuda input { 0 }", None, "0 passed, 1 failed on"),
    ],
)
def test_what_is_not_run_is_reported_as_skipped(arr, block, reason, summary):
    code, printed = arr("test . --backend interp", f"-- ==\n-- {block}\ndef main (x: i32) = 10 / x")
    first, *_, last = printed.splitlines()
    assert summary in last and code == (reason is None)
    assert reason is None or (first.startswith("SKIPPED") and reason in first)


def test_doctor(arr, jupyter_home):
    code, printed = arr("doctor")
    rows = dict(line.split(maxsplit=1) for line in printed.splitlines() if line[0] != " ")
    assert code == 0 and rows["cpu"] == rows["interp"] == "works"
    assert rows["cuda"].startswith(("works", "does not work: "))
    assert rows["kernel"].startswith(str(jupyter_home))


def test_the_installed_kernel_is_the_shipped_one_for_this_python(jupyter_home):
    shipped = json.loads((Path(__file__).parents[2] / "kernelspec/kernel.json").read_text())
    shipped["argv"][0] = sys.executable
    installed = jupyter_home / "share/jupyter/kernels/arr/kernel.json"
    assert json.loads(installed.read_text()) == shipped
