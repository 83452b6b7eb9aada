"""Calls that are not inlined, and recursion. The reference has inlined code and loops instead."""

from fuzz.arrays import OVERWRITES, overwrite
from fuzz.writer import ARRAYS, I64, SCALARS

MAX_DEPTH = 70

_HEADS = (
    "def again 't (f: i64 -> t -> t) (n: i64) (x: t) : t =",
    "def onward 't (f: i64 -> t -> t) (n: i64) (x: t) : t =",
    "def stamp [n] 't (xs: *[n]t) (v: t) (i: i64) : *[n]t =",
    "def stamp_back [n] 't (xs: *[n]t) (v: t) (i: i64) : *[n]t =",
)
_RECURSIVE = (
    "if n == 0 then x else f (n - 1) (again f (n - 1) x)",
    "if n == 0 then x else onward f (n - 1) (f (n - 1) x)",
    "if i >= n then xs else stamp (xs with [i] = v) v (i + 2)",
    "if i >= n then xs else stamp_back xs v (i + 2) with [i] = v",
)
_LOOPS = (
    "loop x for i < n do f i x",
    "loop x for i < n do f (n - 1 - i) x",
    *["loop xs for k < (n - i + 1) / 2 do xs with [i + 2 * k] = v"] * 2,
)


def definitions(text):
    """Those of the recursive functions that `text` uses."""
    pairs = zip(_HEADS, _RECURSIVE)
    return "".join(f"{head} {body}\n" for head, body in pairs if f"({head.split()[1]} " in text)


def without_calls(source):
    for recursive, loop in zip(_RECURSIVE, _LOOPS):
        source = source.replace(recursive, loop)
    return source.replace("#[noinline]", "#[inline]")


@ARRAYS.weight(2)
@SCALARS.weight(1)
def local_function(w, type):
    """It may return an argument, a part of one, or something that it has captured."""
    params, name = [w.variable(type), w.variable(w.type())], w.name("local")
    body = w.block(lambda: w.value(type), params)
    binders = " ".join(f"({param}: {param.type})" for param in params)
    args = " ".join(w.value(param.type) for param in params)
    return f"(let {name} {binders} : {type} = {body} in #[noinline] {name} {args})"


@ARRAYS.weight(1)
@SCALARS.weight(1)
def recursion(w, type):
    size = w.size(*type.shape) if w.chance(40) else w.pick("3210")
    if w.bounds[size] > MAX_DEPTH or not w.affords(size, *type.shape):
        return None
    counter, state = w.variable(I64, within=size), w.variable(type)
    body = w.block(lambda: w.value(type), [counter, state], [size])
    step = f"(\\{counter} ({state}: {type}) : {type} -> {body})"
    return f"({w.pick(['again', 'onward'])} {step} {size} {w.value(type)})"


@OVERWRITES.weight(2)
def overwrite_in_call(w, array):
    param, name = w.variable(array.type), w.name("local")
    w.consumed.add(array.name)
    body = w.block(lambda: overwrite(w, param), [param])
    head = f"{name} ({param}: *{array.type}) : *{array.type}"
    return f"(let {head} = {body} in #[noinline] {name} {array})"


@OVERWRITES.weight(1)
def overwrite_in_recursion(w, array):
    if w.bounds[array.type.shape[0]] > MAX_DEPTH:
        return None
    row = w.named(array.type.row, fresh=True)
    return f"({w.pick(['stamp', 'stamp_back'])} {array} {row} {w.below(2)})"
