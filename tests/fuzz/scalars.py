"""Scalar expressions. Whatever could fail stands behind a guard that the optimiser must respect."""

from fuzz.writer import BOOL, FLOAT_LIMIT, FLOATS, I64, INTEGERS, SCALARS, Type


def literal(w, t):
    if t == "bool":
        return w.pick(["true", "false"])
    numbers = [1, 0, 2, 3, 7, 16] + [-1, -5] * (t[0] != "u")
    edges = [f"{t}.lowest", f"{t}.highest"] * (t in INTEGERS)
    return w.pick([f"({n}{t})" if n < 0 else f"{n}{t}" for n in numbers] + edges)


def converted(text, source, target):
    if source == target:
        return text
    if target == "bool":
        return f"({text} % 3 != 0)"
    if target in FLOATS and source in INTEGERS:
        return f"({target}.{source} ({text} % {FLOAT_LIMIT + 1}))"
    return f"({target}.{source} {text})"


def leaf(w, type):
    """Something of a recent variable, or else a literal or a size."""
    variable = w.recent() if w.chance(85) else None
    if variable is None:
        is_size = w.chance(20)
        size = f"({w.pick(w.sizes)} : i64)"
        return converted(size, "i64", type.element) if is_size else literal(w, type.element)
    text, t, shape = variable.name, variable.type.element, variable.type.shape
    if 0 < len(shape) <= 4 and t in INTEGERS and w.affords(*shape) and w.chance(50):
        flatten = ("", "flatten", "flatten_3d", "flatten_4d")[len(shape) - 1]
        text = f"({t}.sum ({flatten} {text}))"
    elif shape:
        text = part_of(w, variable, len(shape))
    return converted(text, t, type.element)


def position(w, size):
    """An index, and the guard under which it lies within `size`, if it needs one."""
    index = w.recent(lambda v: v.within == size)
    if index and w.chance(85):
        i = index.name
        safe = [i, i, i, f"{size} - 1 - {i}", f"({i} + 1) % {size}", f"i64.max 0 ({i} - 1)"]
        near = [(f"{i} + 1", f"{i} + 1 < {size}"), (f"{i} - 1", f"{i} > 0")]
        return w.pick([(text, None) for text in [*safe, f"{i} / 2"]] + near)
    kind = w.below(4)
    if kind == 0:
        return w.pick([(f"{k}", f"{k} < {size}") for k in "012"] + [(f"{size} - 1", f"{size} > 0")])
    scalar = w.recent(lambda v: not v.type.shape)
    i = converted(scalar.name, scalar.type.element, "i64") if scalar else "1i64"
    if kind == 1:
        return i, f"0 <= {i} && {i} < {size}"
    return f"{i} % {size}", f"{size} > 0"


def guarded(guards, text, otherwise):
    guard = " && ".join(filter(None, guards))
    return f"(if {guard} then {text} else {otherwise})" if guard else text


def part_of(w, array, count):
    """An element or a row, at `count` positions."""
    positions, guards = zip(*(position(w, size) for size in array.type.shape[:count]))
    part = Type(array.type.element, array.type.shape[count:])
    return guarded(guards, f"{array}[{', '.join(positions)}]", part.simplest)


@SCALARS.weight(10)
def arithmetic(w, type):
    t = type.element
    if t == "bool":
        if w.chance(30):
            return f"({w.value(BOOL)} {w.pick(['&&', '||', '==', '!='])} {w.value(BOOL)})"
        operand = Type(w.element(INTEGERS + FLOATS))
        return f"({w.value(operand)} {w.pick(['<', '<=', '==', '!=', '>'])} {w.value(operand)})"
    a, b = w.value(type), w.value(type)
    if w.chance(15):
        return f"({t}.{w.pick(['min', 'max'])} {a} {b})"
    if t in INTEGERS:
        shifts = [f"{symbol} {b}" for symbol in ("<<", ">>", f"{t}.>>>")]
        rest = [f"{symbol} {b}" for symbol in "+++--**^^&|"] + shifts + [f"** ({b} & 3)"]
        return f"({a} {w.pick(rest)})"
    exact, limit = f"({a} {w.pick('+-*')} {b})", FLOAT_LIMIT
    return w.pick([f"({t}.max (-{limit}) ({t}.min {limit} {exact}))", f"({exact} % {limit + 1})"])


@SCALARS.weight(2)
def unary(w, type):
    t, x = type.element, w.value(type)
    if t == "bool":
        return f"(!{x})"
    if t in FLOATS:
        forms = [f"{t}.round ({x} / 4)", f"{t}.floor ({t}.sqrt ({t}.abs {x} + 0.5))"]
    else:
        forms = [f"!{x}", *(f"{t}.i32 ({t}.{name} {x})" for name in ("popc", "clz", "ctz"))]
    return f"({w.pick([f'-{x}', f'{t}.abs {x}', f'{t}.sgn {x}', *forms])})"


@SCALARS.weight(2)
def division(w, type):
    if type.element not in INTEGERS:
        return None
    a, b, symbol = w.value(type), w.named(type), w.pick(["/", "%", "//", "%%"])
    forms = [f"if {b} == 0 then {b} else {a} {symbol} {b}", f"{a} {symbol} ({b} | 1)"]
    return f"({w.pick([*forms, f'{a} {symbol} {w.pick([1, 2, 3, 8, 10])}'])})"


@SCALARS.weight(2)
def conversion(w, type):
    source = w.element()
    return converted(w.value(Type(source)), source, type.element)


@SCALARS.weight(3)
def element(w, type):
    array = w.named(type.times(w.size())) if w.chance(30) else w.recent(lambda v: v.type.shape)
    if array is None:
        return None
    return converted(part_of(w, array, len(array.type.shape)), array.type.element, type.element)


@SCALARS.weight(1)
def assertion(w, type):
    x = w.named(I64)
    return f"(if {x} > 2 then assert ({x} > 1) {w.value(type)} else {w.value(type)})"


@SCALARS.weight(1)
def call(w, type):
    if not w.functions:
        return None
    name, params, result = w.pick(w.functions)
    return converted(f"({name} {' '.join(map(w.value, params))})", result.element, type.element)
