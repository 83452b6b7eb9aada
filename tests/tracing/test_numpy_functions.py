"""NumPy's functions under `jit`. `numpy_calls.py` runs the same calls on more data."""

import numpy as np
import pytest

from arrkernel import CompileError, jit

pytest.importorskip("scipy")

from tracing import numpy_calls, numpy_table

CALLS = [line for lines in numpy_calls.sections().values() for line in lines]


@pytest.mark.parametrize("line", CALLS, ids=lambda line: line[:40])
def test_a_call_does_what_it_does_in_numpy(line):
    numpy_calls.check(line)


def test_compiled_calls(compiled_backend):
    line = "np.roll(m, n), np.pad(v, 2, 'reflect'), np.einsum('ij,kj', m, m), np.gradient(v)"
    numpy_calls.check(line, compiled_backend)


@pytest.mark.parametrize(
    "call", ["np.roll(v, 0)", "np.tile(v, 1)", "np.take(m, 1, 0)", "m.flat[1:5]", "np.rot90(m)"]
)
def test_a_result_is_a_view_only_where_it_is_in_numpy(call):
    assert not numpy_calls.outcome(*numpy_calls.function_of(call, writes=True))


def test_derivatives_go_through():
    numpy_calls.check_gradient("np.pad(v, 2, 'wrap'), np.einsum('ij,kj', m, m), np.gradient(v)")


def test_an_unknown_keyword_is_named():
    with pytest.raises(CompileError, match=r"np\.median.*overwrite_input"):
        jit(lambda x: np.median(x, overwrite_input=True))(np.ones(3))


@pytest.mark.skipif(not np.__version__.startswith("2.4."), reason="the names differ by version")
def test_the_documented_table_is_current():
    assert numpy_table.PAGE.read_text(encoding="utf-8") == numpy_table.page()
