"""Statements: those with several results, with sizes of their own, that consume, and that fail."""

from fuzz.arrays import bins, branch, overwrite, plain_loop
from fuzz.marks import mark
from fuzz.operators import operator_on_pairs
from fuzz.writer import BOOL, I64, INTEGERS, STATEMENTS, Rules, Type

RESIZINGS = Rules()


@STATEMENTS.weight(12)
def definition(w):
    type, fresh = w.type(), w.chance(50)
    w.fuel += 1
    return w.named(type, w.value(type, fresh), fresh)


@STATEMENTS.weight(4)
def consumption(w):
    array = w.recent(lambda v: v.owner is w.lines)
    return array and w.named(array.type, overwrite(w, array), fresh=True)


@STATEMENTS.weight(2)
def map_to_pairs(w):
    size = w.size()
    rows = [w.type((0, 0, 0, 1), beside=[size]) for _ in range(2)]
    pairs = w.mapped(size, lambda: w.values(rows))
    return w.bind([row.times(size) for row in rows], f"unzip {pairs}")


@STATEMENTS.weight(3)
def combine_pairs(w):
    size, kind = w.size(), w.pick(["reduce", "scan", "hist"])
    operator = operator_on_pairs(w, commuting=kind == "hist")
    pairs = f"(zip {' '.join(w.value(type.times(size)) for type in operator.types)})"
    if kind == "reduce":
        return w.bind(operator.types, f"reduce {operator} {pairs}")
    count = size if kind == "scan" else w.size()
    where = "" if kind == "scan" else f"{count} {bins(w, size, count)} "
    text = f"unzip ({kind} {operator} {where}{pairs})"
    return w.bind([type.times(count) for type in operator.types], text)


@STATEMENTS.weight(3)
def control_of_several(w):
    first = w.type()
    types = [first, first if w.chance(50) else w.type(), *[w.type([0])] * w.chance(40)]
    text = w.pick([plain_loop, plain_loop, branch])(w, types)
    return text and w.bind(types, text)


@STATEMENTS.weight(5)
def resizing(w):
    """An array of a size that the program decides. Inside a kernel that is rarely supported."""
    array = w.array()
    if array is None or (w.in_parallel and w.chance(80)):
        return None
    size, row = array.type.shape[0], array.type.row
    made = w.apply(RESIZINGS, array, size, row)
    if made is None:
        return None
    text, bound, *types = made
    size = w.new_size(bound)
    return w.bind([type.times(size) for type in types], text, sizes=[size])


def predicate(w, size, row):
    return w.function([w.variable(row)], lambda: w.value(BOOL), size)


@RESIZINGS.weight(4)
def filtering(w, array, size, row):
    test, bound, kind = predicate(w, size, row), w.bounds[size], w.below(4)
    if kind == 0:
        other, param = w.source(size)
        pairs = f"filter (\\(a, _) -> {test} a) (zip {array} {other})"
        return w.affords(size, *param.type.shape) and (f"unzip ({pairs})", bound, row, param.type)
    if kind == 1:
        return f"(let (yes, no) = partition {test} {array} in no ++ yes)", bound, row
    return f"filter {test} {array}", bound, row


@RESIZINGS.weight(3)
def slicing(w, array, size, row):
    low = w.named(I64, f"{w.value(I64)} % ({size} + 1)") if w.chance(40) else f"{size} / 3"
    part = w.pick([f"{low}:", f":{low}", f"{low}::2", "::-2", f"{low}:{size}:3", f"{low} - 1::-1"])
    return f"{array}[{part}]", w.bounds[size], row


@RESIZINGS.weight(3)
def joining(w, array, size, row):
    other = w.size(*row.shape)
    parts = [w.value(array.type), w.value(row.times(other))][:: w.pick([1, -1])]
    return " ++ ".join(parts), w.bounds[size] + w.bounds[other], row


@RESIZINGS.weight(2)
def flattening(w, array, size, row):
    if not row.shape:
        return None
    return f"flatten {w.value(array.type)}", w.bounds[size] * w.bounds[row.shape[0]], row.row


@RESIZINGS.weight(2)
def uneven_control(w, array, size, row):
    if w.chance(50):
        other = w.size(*row.shape)
        text = f"if {w.value(BOOL)} then {array} else {w.value(row.times(other))}"
        return text, max(w.bounds[size], w.bounds[other]), row
    shorter = f"filter {predicate(w, size, row)} a"
    step = w.pick([shorter, "a[::2]", f"a ++ [{w.value(row)}]", "reverse (a ++ a)[1::2]"])
    return f"loop a = {array} for _i < {w.pick('0123')} do {step}", w.bounds[size] + 3, row


@RESIZINGS.weight(3)
def growing(w, array, size, row):
    """A loop that adds and drops rows at the ends of its array, and reads old versions of it."""
    if not w.affords("3", size, *row.shape):
        return None

    def step(depth):
        # The size is hidden, lest the checker equate the operands of `n + 1` and `1 + n`.
        return f"(let v = ({change(depth)}) let s = length v in v[:s])"

    def change(depth):
        kind = w.below(5 if depth else 2)
        if kind < 2:
            new = f"[{w.value(row)}]"
            return w.pick(
                [f"a ++ {new}"] * 4
                + [f"{new} ++ a", "a ++ a[:i64.min 1 (length a)]", "a[length a / 3:]"]
                + ["a[:length a * 2 / 3]", f"(a ++ {new}) with [length a / 2] = copy {new}[0]", "a"]
            )
        if kind == 2:
            return f"if (i + length a) % {w.pick('23')} == 0 then {step(depth - 1)} else {step(0)}"
        if kind == 3:
            return f"let a = ({step(0)}) in {step(depth - 1)}"
        return f"loop a for _j < i % 3 do {step(0)}"

    old = f"a[length a / 2] == {row.simplest}"
    tally = w.pick(["t", f"3 * t + i64.bool (length a > 0 && {old})"])
    head = f"loop (a, t) = ({array}, 0i64) for i < {w.pick('0357')}i64"
    text = f"(let (a, t) = {head} do ({step(2)}, {tally}) in rotate t a)"
    return text, w.bounds[size] + 28, row


def risk(w):
    """Binds a value that may fail. No failure is dead code, so long as the value is returned."""
    size, type = w.size(), Type(w.element(INTEGERS))
    t = type.element

    def risky():
        x, array = w.named(type), w.array(ranks=[1])
        forms = [f"100 {w.pick(['/', '%', '//'])} {x}", f"assert ({x} != 3) {x}"]
        if array:
            near = w.recent(lambda v: v.within) or f"(i64.{t} {x} % 4)"
            read = f"{array}[{near} {w.pick(['+ 0', '+ 1', '- 1', '* 2'])}]"
            sliced = f"length {array}[1:{near}]"
            resized = f"length ({array} :> [{w.pick(w.sizes)}]{array.type.element})"
            forms += [f"{t}.{array.type.element} {read}"] * 3 + [f"{t}.i64 ({sliced})"]
            forms += [f"{t}.i64 ({resized})"]
        return f"(if {w.value(BOOL)} then {w.pick(forms)} else {x})"

    kind = w.below(5)
    if kind == 0:
        text = w.block(risky)
    elif kind == 1:
        counter = w.variable(I64, within=size)
        body = w.block(risky, [counter], [size])
        text = f"loop a = 0{t} for {counter} < ({size} : i64) do 3 * a + {body}"
    elif kind == 2:
        text = f"{t}.sum {w.mapped(size, risky)}"
    else:
        scan = f"scan (+) 0{t} " * (kind == 3)
        text, type = scan + w.mapped(size, risky), type.times(size)
    return w.named(type, mark(text, type.simplest))
