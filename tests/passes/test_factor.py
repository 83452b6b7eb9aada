"""Operations that repeat between calls are compiled once."""

import numpy as np
import pytest

import arrkernel
from arrc.ir import nodes as ir
from arrc.passes.pipeline import optimise


def program(calls, step, backend="interp"):
    lets = "".join(f"let xs = sums ({step.format(k=k + 2)}) " for k in range(calls))
    source = f"#[noinline] def sums (xs: []i64) = scan (+) 0 xs entry main xs = {lets} in xs"
    return arrkernel.compile(source, backend=backend).main


@pytest.mark.parametrize(
    ("calls", "step", "kernels"),
    [
        (8, "map (\\x -> x % 7 + {k}) xs", 0),
        (3, "map (\\x -> x % 7 + {k}) xs", 3),
        (8, "map (\\x -> xs[x + {k}]) xs", 8),
    ],
    ids=["many", "few", "may fail"],
)
def test_kernels_that_are_left(calls, step, kernels):
    function = optimise(program(calls, step)._routine(None).staged.function, False, (), "factor")
    assert sum(isinstance(s.op, ir.Parallel) for s in function.body.statements) == kernels


def test_each_call_has_its_own_constants(compiled_backend):
    main = program(6, "filter (!= {k}) (map (\\x -> x % 7 * {k}) xs)", compiled_backend)
    expected = xs = np.arange(50)
    for k in range(2, 8):
        expected = np.cumsum([x for x in expected % 7 * k if x != k])
    assert list(main(xs)) == list(expected)
