"""Size types: what is inferred, what is refused, and that sizes are there when a program runs."""

import numpy as np
import pytest

import arrkernel
from check.checking import assert_refused, signature

ON = "def f [n] (a: [n]i32) (k: i64) = "

RESULTS = {
    "a ++ a": "*[n + n]i32",
    "a[1:]": "[n - 1]i32",
    "a[:k]": "[k]i32",
    "a[::-1]": "[n]i32",
    "a[k:1:-1]": "[k - 1]i32",
    "a[::2]": "?[d].[d]i32",
    "0..<k": "*[k]i64",
    "2...k": "*[(k - 2) + 1]i64",
    "0..2..<k": "?[d].*[d]i64",
    "iota (k * n)": "*[k * n]i64",
    "iota (let j = k in j)": "?[d].*[d]i64",
    "let j = k + 1 in iota j": "*[k + 1]i64",
    "let (j, _) = (k, k) in iota j": "?[d].*[d]i64",
    "filter (> 0) a": "?[d].*[d]i32",
    "a |> filter (> 0)": "?[d].[d]i32",
    "a |> map (+ 1)": "[n]i32",
    "k |> iota": "?[d].[d]i64",
    "partition (> 0) a": "?[d].([d]i32, [n - d]i32)",
    "filter (> 0) a ++ a": "?[d].*[d]i32",
    "if k > 0 then [a] else [a, a]": "?[d].*[d][n]i32",
    "if k > 0 then (a, a) else ([1], [2])": "?[d].([d]i32, [d]i32)",
    "match k case 0 -> iota 0 case j -> iota j": "?[d].*[d]i64",
    "loop b = a for _i < k do map (+ 1) b": "[n]i32",
    "loop b = a for _i < k do b ++ b": "?[d].[d]i32",
    "loop (b, c) = (a, a) for _i < k do (c, b)": "([n]i32, [n]i32)",
    "loop (b, c) = (a, a) for _i < k do (c, tail b)": "?[d][d2].([d]i32, [d2]i32)",
    "a :> [k]i32": "[k]i32",
    "[a] :> [k][]i32": "*[k][n]i32",
    "unflatten (a :> [k * 2]i32)": "[k][2]i32",
    "zip a (rep true)": "*[n](i32, bool)",
    "{v = a} with v = [1]": "{v: *[1]i32}",
    "let g b = b ++ a in g (g [1])": "*[(1 + n) + n]i32",
    "let [m] b: [m]i32 = a in iota m": "?[d].*[d]i64",
    "(id iota) k": "[k]i64",
}


@pytest.mark.parametrize("body", RESULTS)
def test_infers_the_sizes_of(body):
    expected = f"[n] : (a: [n]i32) -> (k: i64) -> {RESULTS[body]}"
    assert signature(ON + body).replace("*[", "[") == expected.replace("*[", "[")


def test_sizes_that_nothing_decides_become_parameters():
    assert signature("def f a b = map2 (+) a b") == "[n] : (a: [n]i32) -> (b: [n]i32) -> *[n]i32"
    assert signature("def v : []u8 = rep 0") == "[n] : [n]u8"


@pytest.mark.parametrize(
    "body",
    [
        "if k > 0 then a else b ++ b",
        "loop c = a for _i < k do b",
        "loop c = a for i < k do if i > 0 then c else iota i",
        "(loop {y, x} = {x = a, y = b} for _i < k do {x = tail x, y}).x",
    ],
)
def test_a_size_that_may_differ_puts_no_demand_on_the_arguments(body):
    found = signature(f"def f (a: []i64) (b: []i64) (k: i64) = {body}").replace("*", "")
    assert found == "[n] [m] : (a: [n]i64) -> (b: [m]i64) -> (k: i64) -> ?[d].[d]i64"


def test_each_mention_of_a_lifted_type_hides_its_own_size():
    both = "def both '~t (g: i32 -> t) = (g 0, g 1)\n"
    assert signature(both + ON + "both (\\_ -> a)").endswith("([n]i32, [n]i32)")
    assert signature(both + ON + "both (\\x -> filter (> x) a)").endswith("([d]i32, [d2]i32)")


REFUSED = [
    (ON + "zip a (iota k)", "`n` and `k` differ", "`k` is bound at test.fut:1:24", ":>"),
    (ON + "zip a (filter (> 0) a)", "is a size in the result of `filter`"),
    (ON + "zip a a[::2]", "is the length of the slice"),
    (ON + "zip a (if k > 0 then a else [1])", "differs between the branches"),
    (ON + "zip a (loop b = a for _i < k do tail b)", "changes in the loop"),
    (ON + "zip (iota (n + k)) (iota (k + n))", "differ"),
    (ON + "[a, [1]]", "element's sizes"),
    (ON + "copy [a] with [0] = [1]", "sizes of the old"),
    (ON + "loop (b: [n]i32) = a for _i < k do tail b", "loop's body"),
    (ON + "map iota (iota k)", "known before the function is called"),
    (ON + "map (\\x -> filter (> x) a) a", "known before the function is called"),
    (ON + "(filter (> 0) >-> length) a", "cannot be known"),
    (ON + "length <| filter (> 0) a", "not computed yet"),
    (ON + "map (filter (> 0) a ++) [a]", "not computed yet"),
    (ON + "let e = [] in let b = filter (> 0) a in e ++ [b]", "`[]` needs a size", "`let`"),
    (ON + "length ([] : [][]i32)", "nothing decides", "empty array"),
    (ON + "let _ = #none : #none | #some ([]u8) in 0", "nothing decides"),
    (ON + "let [m] j = k in j", "`m` is not the size of an array"),
    ("def f a = let j = 3 in zip a (iota j)", "`j` is not in scope"),
    ("def f a = zip a (a ++ a)", "cannot contain itself"),
    ("def f [n] (x: i32) = x", "not used"),
    ("def f (w: i64, h: i64) (a: [w]u8) = h", "`w`, which a caller cannot see"),
    ("def f (w: i64, h: i64) : [w]i64 = iota w", "caller cannot see"),
    ("def f (a: [let j = 1 in j]u8) = a", "cannot be a size"),
    ("def f (a: [1i32]u8) = a", "this size has the wrong type"),
    ("def f (a: []u8) : ?[m].[m + 1]u8 = a", "existential size `m`"),
    ("def f a = let b = filter id a in \\c -> zip b c |> length", "caller cannot know"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[0])
def test_refuses(case):
    assert_refused(*case)


AT_RUN_TIME = {
    "let b = filter (> 1) a in map2 (+) b (rep 10)": [12, 13],
    "let [m] _b: [m]i32 = a |> filter (> 1) in [i32.i64 m]": [2],
    "let b = iota (let j = k in j * 2) in map2 (\\_ x -> x) b (rep 7)": [7] * 4,
    "let b = loop b = a for _i < k do b ++ b in [length (transpose ([] ++ [b]))]": [12],
    "let b = match k case 0 -> a case j -> take j a in map2 (*) b (rep 2)": [2, 4],
    "let g b = zip b (rep 5) in map (.1) (g a ++ g [0])": [5] * 4,
    "let (b, c) = split (a :> [k + 1]i32) in c ++ b": [3, 1, 2],
    "let (_, c) = partition (> 1) a in map2 (+) c (rep 1)": [2],
    "let js = iota 3 let b = iota js[2] let js[2] = 0 in map2 (+) b (rep js[2])": [0, 1],
}


@pytest.mark.parametrize("body", AT_RUN_TIME)
def test_a_size_in_a_type_has_its_value(body):
    program = arrkernel.compile(ON + body, backend="interp")
    assert program.f(np.array([1, 2, 3]), 2).tolist() == AT_RUN_TIME[body]
