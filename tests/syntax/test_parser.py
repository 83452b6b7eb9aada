"""The lexer and the parser: grouping, literals, the rule for cells, messages and limits."""

import pytest

from arrc.diagnostics import CompileError, Source
from arrc.syntax import tree
from arrc.syntax.limits import MAX_NESTING, MAX_SOURCE_CHARACTERS
from arrc.syntax.parser import is_incomplete, parse_cell, parse_file


def cell(text):
    return parse_cell(Source("cell", text))


def file(text):
    return parse_file(Source("file", text))


def grouped(exp):
    """An expression with every operation and application in parentheses."""
    match exp:
        case tree.Chain(_, first, operations):
            text = grouped(first)
            for link in operations:
                text = f"({text} {'.'.join(link.operator.parts)} {grouped(link.operand)})"
            return text
        case tree.Apply(_, function, args):
            return f"({' '.join(map(grouped, (function, *args)))})"
        case tree.Negate(_, operand):
            return f"(-{grouped(operand)})"
        case tree.Update(_, target, changes):
            return f"({grouped(target)}{''.join(f' with {grouped(c.value)}' for c in changes)})"
        case tree.Range(_, start, None, end, kind):
            return f"({grouped(start)}{kind}{grouped(end)})"
    return exp.span.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + b * c - d", "((a + (b * c)) - d)"),
        ("-x ** 2", "((-x) ** 2)"),
        ("a ** b ** c", "((a ** b) ** c)"),
        ("a & b | c ^ d == e", "((((a & b) | c) ^ d) == e)"),
        ("a || b |> f", "((a || b) |> f)"),
        ("f <| g <| x", "(f <| (g <| x))"),
        ("a `f` b + c", "(a f (b + c))"),
        ("a >>= b < c", "((a >>= b) < c)"),
        ("a f32.* b f32.+ c", "((a f32.* b) f32.+ c)"),
        ("- f x", "(-(f x))"),
        ("f -x", "(f - x)"),
        ("f [x] y[i]", "(f [x] y[i])"),
        ("0..<n + 1", "(0..<(n + 1))"),
        ("a with [0] = b + 1 with [1] = c", "(a with (b + 1) with c)"),
        ("map \\x -> x + 1", "(map \\x -> x + 1)"),
    ],
)
def test_grouping(text, expected):
    assert grouped(cell(text).result) == expected


@pytest.mark.parametrize(
    ("text", "node"),
    [
        ("(- x)", tree.Negate),
        ("(x -)", tree.LeftSection),
        ("(x `f`)", tree.LeftSection),
        ("(-)", tree.Var),
        ("(/ a + b)", tree.RightSection),
        ("(.a[0].b)", tree.PathSection),
        ("pair.0.1", tree.Project),
        ("f32.(1 + x)", tree.LocalOpen),
        ("#some 1 2", tree.Construct),
    ],
)
def test_kind_of_expression(text, node):
    assert type(cell(text).result) is node


@pytest.mark.parametrize(
    ("text", "value", "suffix"),
    [
        ("1_000", 1000, None),
        ("007", 7, None),
        ("0xffu8", 255, "u8"),
        ("0x1f32", 0x1F32, None),
        ("0b101i64", 5, "i64"),
        ("0rXIV", 14, None),
        ("1f32", 1.0, "f32"),
        ("1e-2", 0.01, None),
        ("0x1.8p1f64", 3.0, "f64"),
        ("'\\n'", 10, None),
        ("'é'", 233, None),
    ],
)
def test_literal(text, value, suffix):
    literal = cell(text).result
    assert (literal.value, type(literal.value), literal.type) == (value, type(value), suffix)


def test_string_is_utf8():
    assert cell('"é\\t\\65\\"-- no comment"').result.value == 'é\tA"-- no comment'.encode()


@pytest.mark.parametrize(
    ("text", "declarations", "result"),
    [
        ("let a = f x\ng a", 1, "g a"),
        ("let a = f x\n  y", 1, None),
        ("let a = 1\n+ 2", 1, None),
        ("let a = 1\n- 2", 1, None),
        ("let a = 1\n-a", 1, "-a"),
        ("let a = b\n[1, 2]", 1, "[1, 2]"),
        ("let a = f (g\nx)\n(a, a)", 1, "(a, a)"),
        ("let a =\nf x\na", 1, "a"),
        ("let a = if f\nx then 1\nelse 2\na", 1, "a"),
        ("def f x =\nlet y = g\nx\nin y\nf 1", 1, "f 1"),
        ("def k = 1\nlet a = 1\nlet b = 2\nin a + b", 1, "let a = 1\nlet b = 2\nin a + b"),
        ("let (lo, hi) = bounds xs\nlet xs[0] = lo\nhi", 2, "hi"),
        ("type t = i32\nx", 1, "x"),
        ("module m = f32\nm.pi", 1, "m.pi"),
        ("#[noinline]\ndef f x = x\n#[trace] f 1", 1, "#[trace] f 1"),
        ("-- only a comment", 0, None),
    ],
)
def test_items_of_a_cell(text, declarations, result):
    program = cell(text)
    assert len(program.declarations) == declarations
    assert (program.result and program.result.span.text) == result


def test_a_file_has_no_rule_for_column_one():
    (definition,) = file("def a = f\nx").declarations
    assert grouped(definition.body) == "(f x)"


def test_text_as_other_editors_save_it():
    text = "\ufeff\r\n-- | Größe.\r\n-- More.\r\ndef f x =\r\n\tx -- ça\r\nf 1 -- done"
    program = cell(text)
    assert program.declarations[0].doc == "Größe.\nMore."
    assert program.result.span.text == "f 1"


@pytest.mark.parametrize(
    ("text", "incomplete"),
    [
        ("def f x =", True),
        ("map (\\x ->\n x", True),
        ("if a then b", True),
        ("def f x = let y = x", True),
        ("let y = 1", False),
        ("1 + )", False),
        ("", False),
    ],
)
def test_incomplete_input(text, incomplete):
    assert is_incomplete(text) is incomplete


@pytest.mark.parametrize(
    ("text", "words", "line"),
    [
        ("let s = “a”", "smart quote", 1),
        ("let a = 1\nlet b =\u00a02", "no-break space", 2),
        ("# a comment", "starts with --", 1),
        ("x = 1", "let x = ", 1),
        ("f 1\ng 2", "only the last item", 1),
        ("def f x = (x + 1\ndef g = 2", "`(` on line 1 is not closed", 2),
        ("def f x = let y = x\ndef g = 2", "ends with `in`", 2),
        ("1..5", "a..<b", 1),
        ("let val = 1", "reserved word `val`", 1),
        ('"open', "not closed", 1),
        ('"\\q"', "escape", 1),
        ("(1,)", "one element", 1),
        ("9" * 5000, "too large", 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_message(text, words, line):
    with pytest.raises(CompileError) as caught:
        cell(text)
    assert words in str(caught.value)
    assert caught.value.span.line == line


def test_a_file_binds_no_pattern_at_top_level():
    with pytest.raises(CompileError, match="single name"):
        file("def (a, b) = (1, 2)")


@pytest.mark.parametrize(
    "make",
    [
        lambda n: "(" * n + "1" + ")" * n,
        lambda n: "[" * n + "1" + "]" * n,
        lambda n: "!" + " !" * n + "x",
        lambda n: "x" + "[0]" * n,
        lambda n: "x : " + "[]" * n + "i32",
        lambda n: "\\" + "(" * n + "x" + ")" * n + " -> x",
        lambda n: "module m = {" * n + "}" * n,
    ],
)
def test_nesting_is_limited(make):
    assert isinstance(cell(make(MAX_NESTING - 5)), tree.Program)
    with pytest.raises(CompileError, match="nested more deeply than the limit"):
        cell(make(10_000))


def test_long_runs_are_flat():
    n = 3000
    assert len(cell("1" + " + 1" * n).result.operations) == n
    assert len(cell("if a then 1 else " * n + "2").result.branches) == n
    assert len(cell("let a = 1 in " * n + "a").result.bindings) == n


def test_source_size_is_limited():
    with pytest.raises(CompileError, match="longer than the limit"):
        file(" " * (MAX_SOURCE_CHARACTERS + 1))
