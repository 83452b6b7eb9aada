"""A cell compiles only what is new, and finds what cannot be compiled when it is defined."""

import numpy as np
import pytest

from arrc import translate
from arrc.ir.traverse import walk
from arrkernel import CompileError
from arrkernel.notebook.flags import Flags
from arrkernel.notebook.session import Session


@pytest.fixture
def translated(monkeypatch):
    functions, real = [], translate.translate
    monkeypatch.setattr(translate, "translate", lambda f, *x: functions.append(f) or real(f, *x))
    return functions


def test_a_large_function_of_an_earlier_cell_is_compiled_once(translated):
    session = Session(names := {"xs": np.arange(5)})
    session.run(
        "let by = xs\ndef sums (v: [5]i64) = loop v for _i < 3 do scan (+) 0 (map2 (*) by v)",
        Flags("cpu"),
    )
    for k in range(3):
        session.run(f"let ys = sums (map (+ {k}) xs)", Flags("cpu"))
        expected = names["xs"] + k
        for _ in range(3):
            expected = np.cumsum(names["xs"] * expected)
        assert list(names["ys"]) == list(expected)
    assert [function.name for function in translated].count("sums") == 1


def test_the_cells_of_a_long_chain_compile_no_more_than_the_first_few(translated):
    session = Session(names := {"x": 1})
    session.run("def f0 (x: i64) = x", Flags("cpu"))
    for k in range(1, 60):
        session.run(f"def f{k} x = f{k - 1} x + {k}\nlet y = f{k} x", Flags("cpu"))
    assert names["y"] == 1 + sum(range(60))
    assert max(len([*walk(function.body)]) for function in translated) <= 13


@pytest.mark.parametrize("parameter", ["", "'t (_: t)", "(_: i32 -> i32)"])
def test_the_defining_cell_reports_what_cannot_be_compiled(parameter):
    bits = "\\x -> f32.from_bits (f32.to_bits x + 1)"
    with pytest.raises(CompileError, match="no derivative"):
        Session({}).run(f"def f {parameter} (x: f32) = vjp ({bits}) x 1", Flags("cpu"))
