"""Stages an expression over fixed parameters, and checks a pass against the interpreter."""

from pathlib import Path

import numpy as np

from arrc.check import check_file
from arrc.diagnostics import RunError, Source
from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import check_consumption
from arrc.ir.traverse import walk
from arrc.ir.verify import verify
from arrc.runtime.interpreter import Interpreted
from arrc.stage import stage_function

HEADER = """entry main [n] [m] (xs: [n]i64) (ys: [n]i64) (fs: [n]f32) (xss: [n][m]i64)
  (a: i64) (b: i64) (x: f32) (y: f32) (c: bool) =
"""

FLOATS = [0.5, -0.0, np.nan, np.inf, -3.0]
CALLS = [
    # n, m, a, b, x, y, c
    (0, 2, 0, 0, 0.0, np.nan, False),
    (1, 0, 1, -1, -0.0, 1.0, True),
    (4, 3, 2, 3, 1.5, np.inf, True),
    (5, 1, -3, 2, np.nan, 2.0, False),
    (3, 3, 2**63 - 1, 1, np.inf, -0.0, False),
]


def arguments(n, m, *scalars):
    xs = (np.arange(n) * 3 + 1) % max(n, 1)
    fs = np.array(FLOATS[:n], np.float32)
    return [xs, 2 - np.arange(n), fs, np.arange(n * m).reshape(n, m) - 2, *scalars]


def staged(expression, definitions=""):
    source = Source("test.fut", f"{definitions}\n{HEADER}{expression}")
    return stage_function(check_file(source, Path()).entries["main"]).function


def outcome(executable, args):
    """The results, to the bit but for the kind of NaN; or the message of the failure."""
    try:
        return [(r.dtype, r.shape, repr(r.tolist())) for r in executable(args)[0]]
    except RunError as error:
        return error.message


def assert_same_meaning(before, after, calls=CALLS):
    verify(after)
    check_consumption(after)
    old, new = Interpreted(before), Interpreted(after)
    for call in calls:
        assert outcome(new, arguments(*call)) == outcome(old, arguments(*call)), call


def count(function, kind):
    return sum(isinstance(statement.op, kind) for statement in walk(function.body))


def outermost(function, kind=ir.Parallel):
    return [statement for statement in function.body.statements if isinstance(statement.op, kind)]
