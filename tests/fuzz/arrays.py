"""Expressions that make, view, combine and overwrite arrays, and the branches and loops on them."""

from fuzz import scalars
from fuzz.marks import mark
from fuzz.operators import operator_on
from fuzz.scalars import guarded, part_of, position
from fuzz.writer import ARRAYS, BOOL, FRESH_ARRAYS, I64, SCALARS, Rules, Type

OVERWRITES = Rules()


def leaf(w, type, fresh):
    if not type.shape:
        return scalars.leaf(w, type)
    variable = w.recent(lambda v: v.type == type)
    if variable is None or (fresh and w.chance(50)):
        return mapping(w, type)
    return f"(copy {variable})" if fresh else variable.name


@FRESH_ARRAYS.weight(10)
def mapping(w, type):
    return w.mapped(type.shape[0], lambda: w.value(type.row))


@FRESH_ARRAYS.weight(4)
def scanning(w, type):
    operator = operator_on(w, type.row)
    return operator.tamed(f"({w.pick(['scan'] * 4 + ['exscan'])} {operator} {w.value(type)})", 1)


@ARRAYS.weight(2)
@SCALARS.weight(5)
def reduction(w, type):
    size, operator = w.size(*type.shape), operator_on(w, type)
    name = "reduce_comm" if operator.commutes and w.chance(30) else "reduce"
    return operator.tamed(f"({name} {operator} {w.value(type.times(size))})", 0)


@FRESH_ARRAYS.weight(2)
def building(w, type):
    size = type.shape[0]
    if size in ("1", "2", "3") and w.chance(70):
        return f"[{', '.join(w.value(type.row) for _ in range(int(size)))}]"
    if type == I64.times(size) and w.chance(50):
        return f"(iota {size})"
    return f"(replicate {size} {w.value(type.row)})"


@FRESH_ARRAYS.weight(2)
def rearranging(w, type):
    kind = w.below(3)
    if kind == 0:
        return f"(rotate {w.value(I64)} {w.value(type)})"
    if kind == 1:
        return f"(copy {w.value(type)})"
    cut = f"({type.shape[0]} / {w.pick('123')})"
    return f"((drop {cut} {w.value(type)} ++ take {cut} {w.value(type)}) :> {type})"


@ARRAYS.weight(2)
def reversal(w, type):
    axis = w.below(len(type.shape))
    return f"({w.named(type)}[{':, ' * axis}::-1] :> {type})"


@ARRAYS.weight(4)
def transposition(w, type):
    if len(type.shape) < 2:
        return None
    first, second, *rest = type.shape
    if w.chance(70):
        return f"(transpose {w.value(Type(type.element, (second, first, *rest)))})"
    row = Type(type.element, tuple(rest))
    flat = f"(flatten {w.value(type)})"
    with w.scope(repeats=[first]):
        function = w.function([w.variable(row)], lambda: w.value(row), second)
    return f"(unflatten (map {function} {flat}))"


@ARRAYS.weight(2)
def row_or_column(w, type):
    if len(type.shape) > 2:
        return None
    size = w.size(*type.shape)
    if w.chance(50):
        return part_of(w, w.named(type.times(size)), 1)
    array, (at, guard) = w.named(type.row.times(type.shape[0], size)), position(w, size)
    return guarded([guard], f"{array}[:, {at}]", type.simplest)


def branch(w, types):
    then, otherwise = (w.block(lambda: w.values(types)) for _ in range(2))
    return f"(if {w.value(BOOL)} then {then} else {otherwise})"


def loop(w, state, initial, result, typed=False):
    """A loop of any form over the variables `state`; None if it would cost too much."""
    largest = max((v.type.shape for v in state), key=lambda shape: not w.affords("3", *shape))
    size = w.size(*largest) if w.chance(40) else w.pick("3210")
    if not all(w.affords(size, *variable.type.shape) for variable in state):
        return None
    for variable in state:
        variable.is_state = True
    pattern = f"({', '.join(f'{v}: {v.type}' if typed else v.name for v in state)})"
    kind = w.below(5)
    counter = w.variable(I64, within=size)
    if kind == 0:
        with w.scope(state, [size]):
            going = w.block(lambda: w.value(BOOL))
        body = w.block(result, [*state, counter], [size])
        head = f"({pattern}, {counter}) = ({initial}, 0i64) while {counter} < {size} && {going}"
        return f"(loop {head} do ({body}, {counter} + 1)).0"
    if kind == 1:
        array, counter = w.source(size)
        form = f"{counter} in {array}"
    else:
        bound = f"i64.min {size} {w.value(I64)}" if kind == 2 else f"({size} : i64)"
        form = f"{counter} < {bound}"
    body = w.block(result, [*state, counter], [size])
    return f"(loop {pattern} = {initial} for {form} do {body})"


def plain_loop(w, types):
    # Without types, a loop that returns an outer loop's state would have a size of its own.
    is_nested = any(variable.is_state for variable in w.variables)
    state = [w.variable(type) for type in types]
    return loop(w, state, w.values(types), lambda: w.values(types), typed=is_nested)


@ARRAYS.weight(4)
@SCALARS.weight(4)
def control(w, type):
    return w.pick([branch, plain_loop])(w, [type])


@FRESH_ARRAYS.weight(5)
def overwriting(w, type):
    return w.block(lambda: overwrite(w, w.named(type, fresh=True)))


def overwrite(w, array):
    """An expression that consumes `array`. It must be the last thing that its block names."""
    w.fuel -= 1
    text = (w.fuel > -2 and w.apply(OVERWRITES, array)) or update(w, array)
    w.consumed.add(array.name)
    return mark(text, array.name)


@OVERWRITES.weight(4)
def update(w, array):
    """Overwrites an element, a row, a column or a slice."""
    subscripts, guards, shape = [], [], []
    count = w.below(len(array.type.shape)) + 1
    for size in array.type.shape[:count]:
        if w.chance(70):
            at, guard = position(w, size)
            subscripts.append(at)
            guards.append(guard)
            continue
        half = w.new_size(w.bounds[size])
        w.lines.append(mark(f"let {half} = {size} / 2i64 "))
        parts = [f":{half}", f"{size} - {half}:", f"1:2 * {half} + 1:2"]
        subscripts.append(w.pick([":", "::-1", *parts]))
        shape.append(half if subscripts[-1] in parts else size)
    value = w.named(Type(array.type.element, (*shape, *array.type.shape[count:])), fresh=True)
    return guarded(guards, f"({array} with [{', '.join(subscripts)}] = {value})", array.name)


def bins(w, size, limit):
    """`size` positions, some repeated and some outside `limit`."""
    spill = w.pick([f"% ({limit} + 2) - 1", f"% ({limit} + 2) - 1", "% 2", "+ 0"])
    return w.mapped(size, lambda: f"{w.value(I64)} {spill}")


@OVERWRITES.weight(3)
def scattering(w, array):
    """Positions are distinct, or else they determine their values."""
    type, kind = array.type, w.below(4)
    size = w.size(*type.row.shape)
    if kind == 0:
        at = w.named(I64.times(size), bins(w, size, type.shape[0]), fresh=True)
        function = w.function([w.variable(I64)], lambda: w.value(type.row), size)
        values = w.named(type.row.times(size), f"(map {function} {at})", fresh=True)
        return f"(scatter {array} {at} {values})"
    keep, values = w.named(BOOL.times(size)), w.named(type.row.times(size), fresh=True)
    line = f"i * {w.pick(['1', '2', '(-1)'])} + {w.pick(['0', '(-1)', f'{size} / 2'])}"
    distinct = [
        f"tabulate {size} (\\i -> {line})",
        f"map2 (\\i p -> if p then {line} else -1) (iota {size}) {keep}",
        f"map2 (\\i p -> if p then i - 1 else -1) (scan (+) 0 (map i64.bool {keep})) {keep}",
    ]
    at = w.named(I64.times(size), distinct[kind - 1], fresh=True)
    if w.chance(20):
        halves = f"(map (\\i -> if 2 * i < {type.shape[0]} - 1 then i else -1) {at})"
        at = w.named(I64.times(size), halves, fresh=True)
        both = f"({at} ++ map (\\i -> {type.shape[0]} - 1 - i) {at})"
        others = w.named(values.type, fresh=True)
        return f"(scatter {array} {both} ({values} ++ {others}))"
    return f"(scatter {array} {at} {values})"


@OVERWRITES.weight(3)
def binning(w, array):
    rank = 2 if len(array.type.shape) > 1 and w.chance(50) else 1
    bin = Type(array.type.element, array.type.shape[rank:])
    size, operator = w.size(*bin.shape), operator_on(w, bin, commuting=True)
    axes = [w.named(I64.times(size), bins(w, size, n), True) for n in array.type.shape[:rank]]
    values = w.named(bin.times(size), fresh=True)
    name, at = ("", axes[0]) if rank == 1 else ("_2d", f"(zip {axes[0]} {axes[1]})")
    return operator.tamed(f"(reduce_by_index{name} {array} {operator} {at} {values})", rank)


@OVERWRITES.weight(1)
def overwrite_in_branch(w, array):
    condition = w.named(BOOL)
    then = w.block(lambda: overwrite(w, array))
    w.consumed.remove(array.name)
    otherwise = w.block(lambda: w.value(array.type, fresh=True)) if w.chance(50) else array
    return f"(if {condition} then {then} else {otherwise})"


@OVERWRITES.weight(3)
def overwrite_in_loop(w, array):
    state = w.variable(array.type)
    w.consumed.add(array.name)
    return loop(w, [state], array, lambda: overwrite(w, state))
