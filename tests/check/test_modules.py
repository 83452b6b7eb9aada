"""Modules, module types and imports."""

import pytest

import arrkernel
from arrc.diagnostics import CompileError
from check.checking import assert_refused, check, refusal, signature

MONOID = """
module type monoid = { type t val zero : t val plus : t -> t -> t }
module sum = { type t = i32 def zero = 0i32 def plus = (i32.+) }
module fold (m: monoid) = { def all [n] (a: [n]m.t) = reduce m.plus m.zero a }
"""

VALUES = {
    "module s = fold sum\ndef main = s.all [1, 2, 3] + 1": 7,
    "module m = sum : monoid with t = i32\ndef main = m.plus m.zero 4": 4,
    """module type renamed = { type u include monoid with t = u }
       module m : renamed with t = i32 = { type u = i32 open sum }
       def main = m.zero + 3""": 3,
    "open fold sum\ndef main = all [5]": 5,
    """module both (a: monoid) (b: monoid with t = a.t) = { def v = a.plus a.zero b.zero }
       module one = both sum
       module m = one { open sum def zero = 8i32 }
       def main = m.v + 1""": 9,
    """module with_sum (f: (m: monoid) -> { val all [n] : [n]m.t -> m.t }) = f sum
       module m = with_sum fold
       def main = m.all [2, 2]""": 4,
    """module pairs (m: monoid) : monoid with t = (m.t, m.t) = {
         type t = (m.t, m.t)
         def zero = (m.zero, m.zero)
         def plus (a, b) (c, d) = (m.plus a c, m.plus b d) }
       module m = fold (pairs (pairs sum))
       def main = (m.all [((1, 2), (3, 4)), ((1, 1), (1, 1))]).1.1""": 5,
    """module grid (p: { val side : i64 }) = { def cells : [p.side]i32 = rep 1 }
       module three = { def side = 3i64 }
       module g = grid three
       def main = i32.sum (map2 (+) g.cells (replicate three.side 1))""": 6,
    """module m : { val pick 'a : a -> a -> a val count : [2]u8 -> i64 } =
         { def pick x _ = x def count = length }
       def main = m.pick (m.count [1, 2]) 0""": 2,
    """module bag : { type~ t val of : i64 -> t val add : t -> t -> t val size : t -> i64 } =
         { type~ t = []i64 def of = iota def add (a: t) (b: t) = a ++ b def size = length }
       def main = bag.size (loop b = bag.of 1 for k < 3 do bag.add b (bag.of k))""": 4,
    """module row : { type t [n] val of : (n: i64) -> t [n] } = { type t [n] = (bool, [n]u8)
         def of n = (true, replicate n 0u8) }
       def width [n] (_: row.t [n]) = n
       def main = width (row.of 6)""": 6,
    """module twice (p: { type~ t val make : i64 -> t }) = { def v = (p.make 1, p.make 2) }
       module m = twice { type~ t = []i64 def make = iota }
       def main = length (zip m.v.1 (rep 0))""": 2,
    """module m : { type~ t val same : t -> t } with t = []u8 = { type~ t = []u8 def same = id }
       def main = length (m.same [1, 2])""": 2,
    """module m : { type t module f : { val x : i32 } -> { val y : t } val get : t -> i32 } = {
         type t = i32 module f (p: { val x : t }) = { def y = p.x + 1 } def get (x: t) = x }
       module r = m.f { def x = 2i32 }
       def main = m.get r.y""": 3,
    """def base = 1i32
       module f (p: {}) = { def v = base }
       local def base = 2i32
       module m = f {}
       def main = m.v""": 1,
}


@pytest.mark.parametrize("text", VALUES, ids=range(len(VALUES)))
def test_computes(text):
    assert arrkernel.compile(MONOID + text, backend="interp").main() == VALUES[text]


SEALED = "module m : monoid = sum\n"

REFUSED = [
    (SEALED + "def v = m.zero + 1", "Actual:   m.t"),
    (SEALED + "module k : monoid = sum\ndef v = m.plus k.zero", "Expected: m.t", "Actual:   k.t"),
    ("module f (p: {}) : monoid = sum module a = f {} module b = f {} def v = [a.zero, b.zero]",),
    ("module m : { type t } = sum\ndef v = m.zero", "no name `zero`"),
    ("module m = { local def v = 1 }\ndef v = m.v", "no name `v`"),
    ("module f (m: monoid) = { def v = m.zero + 1 }", "m.t"),
    ("module m : monoid = { type t = u8 def zeor = 0u8 }", "no value `zero`", "`zeor`"),
    ("module m : monoid = {}", "no type `t`"),
    ("module m : { module k : {} } = {}", "no module `k`"),
    ("module m : monoid with t = u8 = sum", "Expected: type t = u8", "Actual:   type t = i32"),
    ("module m : { val zero : f32 } = sum", "val zero : f32", "val zero : i32"),
    ("module m : { val f 'a : a -> a } = { def f (x: u8) = x }", "is not what"),
    ("module m : { val f '^a : a -> a } = { def f 'a (x: a) = x }", "lifted"),
    ("module m : { val f [n] : [n]u8 -> [n]u8 } = { def f = tail }", "differ"),
    ("module m : { val f : [1]u8 -> u8 } = { def f (a: *[]u8) = a[0] }", "consumes"),
    ("module m : { type t } = { type~ t = []u8 }", "may hide sizes"),
    ("module m : { type t [n] } = { type t [n] = [n + 1]u8 }", "hold an array of each size"),
    ("module m : { type t 'a } = sum", "parameters differ"),
    ("module m : { type~ t val v : t } = { type~ t = []u8 def v = [1u8] }", "hides a size"),
    ("module type s = { val f : []u8 -> u8 }", "size parameter"),
    ("module type s = { val v : u8 val v : u8 }", "two values"),
    ("module type s = monoid with u = u8", "not an abstract type"),
    ("module type s = monoid with t = u8 with t = u8", "not an abstract type"),
    ("module type s = monoid with t 'a = a", "parameters"),
    ("module m : monoyd = sum", "unknown module type", "`monoid`"),
    ("module m = sum sum", "not a parametric module"),
    ("def v = fold.all", "parametric module"),
    ("module m : monoid = fold", "the module is parametric"),
    ("module m : monoid -> {} = sum", "the module type is parametric"),
    ("module m : {} -> {} = fold", "no type `t`"),
    ("module m = { entry e = 1 }", "inside a module"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[0])
def test_refuses(case):
    assert_refused(MONOID + case[0], *case[1:])


def write(directory, **files):
    for name, text in files.items():
        path = directory / f"{name.replace('__', '/')}.fut"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def test_imports_are_relative_to_their_file_and_share_abstract_types(tmp_path):
    write(
        tmp_path,
        lib__key="module key : { type t val one : t } = { type t = u8 def one = 1u8 }",
        lib__lock=b'\xef\xbb\xbfimport "key"\r\nentry opens (_: key.t) = true\r\n',
    )
    checked = check('import "lib/lock"\nimport "./lib/../lib/key"\ndef v = opens key.one', tmp_path)
    assert (list(checked.values), checked.entries) == (["v"], {})
    assert "unknown name `key`" in refusal('import "lib/lock"\ndef v = key.one', tmp_path).message


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("ping", "ping.fut -> pong.fut -> ping.fut"),
        ("pnog", "Did you mean `pong`?"),
        ("ping.fut", "Leave out"),
        ("latin", "UTF-8"),
        ("wrong", "wrong.fut:1:9: unknown name `w`"),
        ("/prelude/math", "cannot be imported"),
    ],
)
def test_a_bad_import_says_why(tmp_path, name, phrase):
    write(tmp_path, ping='import "pong"', pong='import "ping"', latin=b"-- \xe9", wrong="def v = w")
    with pytest.raises(CompileError) as caught:
        check(f'import "{name}"', tmp_path)
    assert phrase in str(caught.value)


def test_the_prelude_can_be_named_as_a_module():
    assert signature('module p = import "/prelude/math"\ndef v = p.f32.pi') == ": f32"
