"""Cells: scopes, Python's data, and what an editor asks."""

import gc
import weakref
from pathlib import Path

import pytest

from arrc.check import check_cell, complete, describe, parse_type, show_symbol, show_type
from arrc.check.core import Foreign
from arrc.check.types.nodes import Arrow
from arrc.diagnostics import CompileError, Source


class Python:
    """A host in which a string stands for data of that type."""

    def __init__(self, **values):
        self.values, self.asked = values, []

    def lookup(self, name, hides):
        self.asked.append((name, hides))
        if name not in self.values or hides != "nothing":
            return None
        value = self.values[name]
        return Foreign(value, parse_type(value) if isinstance(value, str) else None)

    def integer(self, symbol):
        return None

    def names(self):
        return self.values


def cell(text, scope=None, directory=".", **values):
    return check_cell(Source("cell", text), scope, Python(**values), Path(directory))


def result(text, scope=None, **values):
    return show_type(cell(text, scope, **values).result.type)


def test_a_cell_extends_a_scope_without_changing_it():
    first = cell("type t = u8\ndef v : t = 1").scope
    second = cell("def w = v\ndef v = true", first).scope
    with pytest.raises(CompileError):
        cell("def v = 1.5\nv + true", second)
    assert (result("v", first), result("(v, w)", second)) == ("u8", "(bool, u8)")
    with pytest.raises(CompileError, match="unknown name `w`"):
        cell("w", second.without(["w"]))


def test_a_top_level_pattern_keeps_its_sizes_related():
    checked = cell("let [m] (a: [m]i32, b) = unzip (filter (.1) [(1, true)])\nzip a (iota m)")
    assert [symbol.name for symbol in checked.constants] == ["_", "m", "a", "b"]
    assert show_type(checked.result.type) == "[m](i32, i64)"
    assert result("zip a b", cell("let (a, b) = unzip (filter (.1) [(1, true)])").scope)


def test_the_host_is_asked_once_about_each_free_name():
    host, scope = Python(), cell("def v = 1").scope
    check_cell(Source("cell", "def w = id v\nid w"), scope, host, Path())
    assert host.asked == [("id", "prelude"), ("v", "cell")]


def test_a_python_number_takes_the_type_of_each_use():
    checked = cell("(k, k + 1, k * 2f32, x, iota k)", k=3, x=0.5)
    assert show_type(checked.result.type) == "(i64, i64, f32, f64, [k]i64)"
    assert sorted(map(show_symbol, checked.foreign)) == ["k : f32", "k : i64", "x : f64"]
    assert result("x + 1f32", x=float("inf")) == "f32"


@pytest.mark.parametrize(
    ("text", "phrase"),
    [("k + 1u8", "Its value is 300"), ("iota x", "<float>"), ("widht", "`width`")],
)
def test_a_python_number_is_refused_where_a_literal_would_be(text, phrase):
    with pytest.raises(CompileError, match=phrase):
        cell(text, k=300, x=2.0, width=1)


@pytest.mark.parametrize(
    "other", ["b", "[1, 2, 3, 4]", "iota k", "iota (j * 2)", "iota (length b)", "flatten m", "m2"]
)
def test_sizes_are_equal_if_their_values_are(other):
    data = {"b": "[4]u8", "m": "[2][2]u8", "k": 4, "j": 2}
    text = f"def m2 = iota (k + 0)\nlength (zip a ({other}))"
    assert len(cell(text, a="[4]f32", **data).equalities) == 1
    with pytest.raises(CompileError, match="`a_0` is 5"):
        cell(text, a="[5]f32", **data)


def test_an_equality_that_is_not_needed_is_not_used():
    assert cell("if true then a else a ++ b", a="[4]u8", b="[0]u8").equalities == ()
    with pytest.raises(CompileError):
        cell("zip (iota (1 + 2)) (iota 3)")


def test_top_level_arrays_may_be_consumed_and_returned():
    text = "let v = [1u8]\ndef f (_: u8) = v\n(v with [0] = 2, a with [0] = 2, v, a, f 0)"
    assert result(text, a="[3]u8") == "([1]u8, [a_0]u8, [1]u8, [a_0]u8, [1]u8)"


def test_only_what_functions_use_is_retained():
    checked = cell(
        "let v = a[0]\nlet w = copy b\ndef f i = w[i] + c[i]", a="[1]u8", b="[1]u8", c="[1]u8"
    )
    assert {symbol.name for symbol in checked.retained if not symbol.params} >= {"w", "c"}
    assert not {symbol.name for symbol in checked.retained} & {"a", "b", "v"}


class Identity:
    _cell_arity = 1

    def _type_at(self, params):
        return Arrow(params[0], params[0])


def test_a_traced_function_is_typed_at_each_use():
    text = "(f (f 1), map f [true], zip (f a) a)"
    assert result(text, f=Identity(), a="[2]u8") == "(i64, [1]bool, [a_0](u8, u8))"
    with pytest.raises(CompileError, match="annotation"):
        cell("def g x = f x", f=Identity())


def test_a_redefinition_lets_go_of_what_it_replaces():
    text = "module type s = { val v : u8 }\nmodule f (p: s) = { def v = (p.v, g 1) }\ndef w = g 1"
    first = Identity()
    gone, scope = weakref.ref(first), cell(text, g=first).scope
    del first
    scope = cell(text, scope, g=Identity()).scope
    gc.collect()
    assert gone() is None
    assert result("w", scope) == "i64"


def test_an_import_is_checked_again_only_if_it_changed(tmp_path):
    library = "module m : { type t val v : t } = { type t = u8 def v = 1u8 }"
    (tmp_path / "lib.fut").write_text(library)
    scope = cell('import "lib"\ndef old = m.v', None, tmp_path).scope
    assert cell('import "lib"\n[old, m.v]', scope, tmp_path).result
    (tmp_path / "lib.fut").write_text(library + " def more = true")
    assert show_type(cell('import "lib"\nmore', scope, tmp_path).result.type) == "bool"


def test_completion_and_help():
    scope = cell(
        "module shapes = {\n-- | Its area.\ndef square (s: f32) = s * s\ntype side = f32 }"
    ).scope
    assert complete(scope, "shap") == ["shapes"]
    assert complete(scope, "shapes.s") == ["shapes.side", "shapes.square"]
    assert complete(None, "f32.sq") == ["f32.sqrt"]
    assert complete(scope, "nothing.s") == []
    found = describe(scope, "shapes.square")
    assert (found.signature, found.doc) == ("shapes.square : (s: f32) -> f32", "Its area.")
    assert describe(scope, "shapes.side").signature == "type shapes.side = f32"
    assert describe(None, "f32.+").signature == "f32.+ : f32 -> f32 -> f32"
    assert describe(None, "integral").kind == "module type"
    assert describe(scope, "shapes.round") is None
