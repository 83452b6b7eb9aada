"""Programs on either side of the limits, each in a process with capped memory and CPU time."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import arrkernel
try:
    print(arrkernel.compile(sys.stdin.read(), backend="cpu").main(3))
except arrkernel.CompileError as error:
    print(error.span is not None, error.message)
"""


def outcome(source):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "ARR_VERIFY": ""}
    command = [sys.executable, "-c", SCRIPT]
    run = subprocess.run(command, input=source, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout.strip()


def forty(first, step, main):
    return "\n".join([first, *(step.format(old=k, new=k + 1) for k in range(40)), main])


PAST = {
    "nested": "def main (x: i32) = " + "(" * 10_000 + "x" + ")" * 10_000,
    "operations": forty(
        "def f0 (xs: []i64) = scan (+) 0 xs",
        "#[inline] def f{new} xs = f{old} (f{old} xs)",
        "def main n = f40 (iota n)",
    ),
    "parts": forty("def f0 x = (x, x)", "def f{new} x = f{old} (f{old} x)", "def main = f40 1"),
    "characters": "def main (x: i32) = x\n" + "-- padding\n" * 400_000,
}


@pytest.mark.parametrize("phrase", PAST)
def test_past_a_limit(phrase):
    said = outcome(PAST[phrase])
    assert said.startswith("True ")
    assert phrase in said


def test_ten_thousand_statements():
    x = 3
    for k in range(10_000):
        x = (x * x + k) % 2**32
    steps = "".join(f"let x = x * x + {k}\n" for k in range(10_000))
    assert outcome(f"def main (x: u32) =\n{steps}in x") == str(x)


def test_a_literal_of_a_hundred_thousand_elements():
    elements = ", ".join(str(7 * k) for k in range(100_000))
    assert outcome(f"def main (i: i64) = [{elements}][i * 33_333]") == str(7 * 99_999)
