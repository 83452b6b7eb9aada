"""Inference of types, and the rules that do not concern sizes."""

import pytest

from arrc.check.builtins import builtins
from arrc.check.namespaces import Namespace
from arrc.check.types.nodes import Symbol
from arrc.diagnostics import Unsupported
from check.checking import assert_refused, check, refusal, signature

INFERRED = {
    "def v = 1": ": i32",
    "def v = 1 + 2.5": ": f64",
    "def v = (-128i8, 300u8, 'a', \"hé\")": ": (i8, u8, i32, [3]u8)",
    "def v : (i8, u64, f16) = (-128, 18446744073709551615, 65504)": ": (i8, u64, f16)",
    "def v = [1, -2, 3i16]": ": [3]i16",
    "def f a b = a * b + 1f32": ": (a: f32) -> (b: f32) -> f32",
    "def f a = !a": ": (a: i32) -> i32",
    "def f a = a < a": ": (a: i32) -> bool",
    "def f g x = g (g x)": "'^a : (g: a -> a) -> (x: a) -> a",
    "def f x = [x]": "'a : (x: a) -> *[1]a",
    "def f c x = if c then x else x": "'~a : (c: bool) -> (x: a) -> a",
    "def f r = let s = r.w + 1 in (r : {w: u8, h: u8})": ": (r: {w: u8, h: u8}) -> {w: u8, h: u8}",
    "def f = (.pos[0]) {pos = [true]}": ": bool",
    "def f (x: i16) : #on i16 | #off = #on x": ": (x: i16) -> #on i16 | #off",
    "def v = let twice 't (x: t) = (x, x) in (twice 1, twice true)": ": ((i32, i32), (bool, bool))",
    "def v = length []": ": i64",
    "def v = f32.(sqrt 2 + pi)": ": f32",
    "def v = let f32 = {pi = true} in f32.pi": ": bool",
    "def (+) (a: bool) b = a || b\ndef v = true + false": ": bool",
    "type pair 't = (t, t)\ndef v : pair (pair u8) = ((1, 2), (3, 4))": ": ((u8, u8), (u8, u8))",
    "def v = loop total = 0 for k < 3u8 do total + k": ": u8",
    "def v = ([(1, true)], #x 1 : #x i8) == ([(2, true)], #x 2)": ": bool",
}


@pytest.mark.parametrize("text", INFERRED)
def test_infers(text):
    assert signature(text) == INFERRED[text]


REFUSED = [
    ("def v = 1f32 + 1i64", "right operand of `+`", "Expected: f32", "Actual:   i64", "`f32.i64`"),
    ("def v = 2.5 * 1i32", "<float>", "with a point"),
    ("def v = [1, 2] + 1", "left operand of `+`", "`map`"),
    ("def v = -true", "the operand of `-`"),
    ("def v = 1.5 << 1", "<integer>"),
    ("def v = if 1 then 2 else 3", "the condition", "Expected: bool"),
    ("def v = if true then 1 else ()", "branches of this `if`"),
    ("def v = [1, true]", "element's type"),
    ("def v : i32 = i32.max 1", "Is an argument missing?"),
    ("def v = i32.max (1, 2)", "`f x y`"),
    ("def v = f32.sqrt f32.abs 2", "argument 1 of `f32.sqrt`"),
    ("def v = i32.abs 1 2", "takes only 1 argument"),
    ("def f (a: []i32) = a [0]", "not a function", "no space"),
    ("def f (a: []i32) = a[0, 0]", "only 1 dimension"),
    ("def f (a: []i32) = a[0u8]", "<signed integer>"),
    ("def f (a: []i32) = a[0i32:]", "part of a slice"),
    ("def f x = x x", "contain itself"),
    ("def v = {width = 1}.widht", "no field `widht`", "`width`"),
    ("def v : (i32, i32) = (1, 2, 3)", "2 parts"),
    ("def f r = r.x", "record is not known"),
    ("def v = #red", "sum is not known"),
    ("def v : #red | #green = #gren", "`#gren`", "`green`"),
    ("def v : #some i32 = #some", "`#some` has"),
    ("def v = let same x = x in (same 1, same true)", "argument 1 of `same`"),
    ("def f x = let g 't (y: t) = [x, y] in 0", "`t` would escape"),
    ("def v = lenght [1]", "unknown name `lenght`", "`length`"),
    ("def v = sqrt 2", "`f32.sqrt`"),
    ("def v = w\ndef w = 1", "only below its definition"),
    ("def v = i32.abs -1", "`f (-x)`"),
    ("def v = map (+) [1] [2]", "`map2`"),
    ("def v = True", "`true`"),
    ("def v : int = 1", "unknown type `int`", "`i64`"),
    ("def v = f32.sqr 1", "module `f32` has no name `sqr`", "`sqrt`"),
    ("def v = f32 1", "is a module", "`f32.i64 x`"),
    ("def f _x = _x", "cannot be used"),
    ("def f (a, a) = 1", "two variables named `a`"),
    ("def f [a] (a: [a]i32) = 1", "two parameters named `a`"),
    ("def v = let [a] a: [a]i32 = [1] in 1", "two variables named `a`"),
    ("def v = {a = 1, a = 2}", "two fields"),
    ("def v = 1\ndef v = 2", "two definitions", "test.fut:1:5"),
    ("def (||) a b = a", "cannot be redefined"),
    ("def v = 3000000000", "out of range for the type i32", "`i64`"),
    ("def v : []u8 = [1, 256]", "`256` is out of range", "0 to 255"),
    ("def v : u8 = -1", "out of range"),
    ("def v : f32 = 1e39", "out of range"),
    ("def v = 1e309", "out of range"),
    ("def v = [i32.abs]", "cannot be or hold a function"),
    ("def v = if true then i32.abs else i32.neg", "result of `if`"),
    ("def v = loop f = i32.abs for k < 2 do f", "loop's parameter"),
    ("def v = replicate 2 i32.abs", "`replicate`", "function"),
    ("def f '~t (x: t) = [x]", "lifted type"),
    ("def f '^t (x: t) = match 1 case _ -> x", "may hide a function"),
    ("def f 't (x: t) = x == x", "cannot be compared"),
    ("type t = i32 -> i32", "`type^ t`"),
    ("type t = []i32", "`type~ t`"),
    ("type^ t = []i32 -> i32", "nothing decides"),
    ("type t [n] = i32", "not used"),
    ("type~ t = []i32\ndef f (a: [2]t) = a", "lifted type `t`"),
    ("type t 'a = a\ndef v : t = 1", "takes 1 argument"),
    ("type t [n] = [n]u8\ndef v : t u8 = []", "a size in brackets"),
    ("entry e x = x", "polymorphic"),
    ("entry e (f: i32 -> i32) = f 1", "function"),
    ("entry e [n] (a: [n + 1]u8) = n", "cannot tell the size `n`"),
    ("def f (g: i8 -> i8) : i8 = f (\\x -> g x)", "unchanged"),
    ("def f (g: i8 -> i8) (x: i8) : i8 = (f g) x", "all its arguments"),
    ("def f (n: i8) : i8 -> i8 = f n", "result of a recursive function"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[0])
def test_refuses(case):
    assert_refused(*case)


@pytest.mark.parametrize(
    ("type", "cases", "missed"),
    [
        ("bool", ["true"], "false"),
        ("u8", ["0", "1"], "_"),
        ("#a | #b i32", ["#a", "#b 0"], "#b _"),
        ("(bool, bool)", ["(true, _)", "(_, true)"], "(false, false)"),
        ("{on: bool}", ["{on = false}"], "{on = true}"),
        ("#w (#x bool | #y)", ["#w #y", "#w (#x true)"], "#w (#x false)"),
    ],
)
def test_names_a_value_that_a_match_misses(type, cases, missed):
    text = f"def f (v: {type}) = match v " + " ".join(f"case {each} -> 0" for each in cases)
    assert refusal(text).hints == (f"Add: case {missed}",)
    assert signature(f"{text} case {missed} -> 1").endswith("i32")


def test_only_a_match_may_have_a_pattern_that_fails():
    assert_refused("def f (p: (i32, bool)) = let (n, true) = p in n", "can fail", "(_, false)")
    assert signature("def f (p: #only i8) = let (#only n) = p in n").endswith("i8")


def test_an_error_points_at_its_cause():
    error = refusal("def f (a: []f32) =\n  let k = 2i32\n  in map (* k) a")
    assert (error.span.line, error.span.text) == (3, "a")


def test_a_recursive_definition_records_where_it_uses_itself():
    text = "def f [n] (a: [n]u8) : [n]u8 = if n == 0 then a else sized n (f a[1:] ++ [0])"
    assert check(text).values["f"].origin.recursion.text == "f"


def test_the_other_intrinsics_are_unsupported():
    with pytest.raises(Unsupported):
        check("def v = intrinsics.add32 1 2")


def test_the_whole_prelude_checks_and_is_documented():
    pending, symbols = [builtins()], []
    for module in pending:
        for key in module.members:
            member = module.find(key)
            pending += [member] if isinstance(member, Namespace) else []
            symbols += [member] if isinstance(member, Symbol) else []
    assert len(symbols) > 700
    assert [symbol.name for symbol in symbols if not symbol.doc] == []
