"""The nests that get versions for large sizes, such as tiles: `python tests/fuzz --nests`."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from arrc.codegen.gpu import tuning
from arrc.passes.fuse import transposed
from arrc.passes.kernels import thresholds
from fuzz.marks import mark
from fuzz.operators import operator_on
from fuzz.writer import INTEGERS, Rules, Type

RULES = Rules()
BOUNDS = [(5, 4, 3), (9, 3, 2), (19, 34, 3), (70, 67, 2), (300, 9, 3), (11, 261, 2), (13, 6, 41)]


@contextmanager
def eager_versions():
    """Lets the smallest sizes take the versions that are meant for large ones."""
    lowered = {
        thresholds: dict.fromkeys(("PRODUCT_SIDE", "PRODUCT_DEPTH", "FEWEST_FLATTENED"), 1)
        | {"MANY_ROWS": 1, "SHORT_ROW": 0, "SMALL_ARRAY": 0, "MANY_POINTS": 20}
        | {"MANY_PARALLEL_ROWS": 1, "LONG_READ_ROW": 3}
        | {"CPU_PRODUCT_DEPTH": 1, "CPU_PRODUCT_COLUMNS": 1},
        tuning: {"FEWEST_TILES": 0, "FEWEST_TILED_THREADS": 1, "STENCIL_READS": 2}
        | {"MOST_COPIES_PER_READ": 100, "USUAL_COPIED_BYTES": 6000},
        transposed: {"MIN_MATRIX_BYTES": 0, "MIN_ROW_BYTES": 0, "MIN_BAND": 2, "MIN_BANDS": 0},
    }
    with ExitStack() as patches:
        for module, values in lowered.items():
            patches.enter_context(mock.patch.multiple(module, **values))
        yield


def _array(w, element, *shape):
    """An array in memory, perhaps as a transposed view."""
    is_view = len(shape) == 2 and w.chance(30)
    type = Type(element, shape[::-1] if is_view else shape)
    array = w.named(type, f"opaque {w.value(type)}")
    return f"(transpose {array})" if is_view else array.name


def _read(w, array, sizes, indices, t):
    """An element at affine positions, which are tested, clamped or wrapped."""
    moved = w.pick(["{}"] * 3 + ["(-{})", "2 * {}"])
    positions = [
        f"({moved.format(i)} + {w.pick(['0', '0', '1', '(-1)', '2', 'k'])})" for i in indices
    ]
    kind = w.below(4)
    if kind == 0:
        positions = [f"(i64.max 0 (i64.min {p} ({n} - 1)))" for p, n in zip(positions, sizes)]
    elif kind == 1:
        positions = [f"(({p} + {n}) % i64.max 1 {n})" for p, n in zip(positions, sizes)]
    inside = " && ".join(f"0 <= {p} && {p} < {n}" for p, n in zip(positions, sizes))
    return mark(f"(if {inside} then {array}[{', '.join(positions)}] else 7{t})", f"1{t}")


def _finished(w, t, shape, nest):
    """Binds a nest of maps, or its transpose, or its rows' reductions, scans or histogram."""
    kind, operator = w.below(6), operator_on(w, Type(t))
    if kind == 0 and len(shape) == 2:
        return w.named(Type(t, shape[::-1]), f"copy (transpose {nest})")
    if kind == 1 and len(shape) == 2:
        return w.named(Type(t, shape[:1]), f"map (reduce {operator}) {nest}")
    if kind == 2 and len(shape) == 2:
        turned, text = w.chance(50), f"(map (scan {operator}) {nest})"
        return w.named(Type(t, shape[:: 1 - 2 * turned]), f"copy ({'transpose ' * turned}{text})")
    if kind == 3 and len(shape) == 1:
        return w.named(Type(t, ("3",)), f"hist (+) 0 3 (map (\\x -> i64.{t} x % 4) {nest}) {nest}")
    return w.named(Type(t, shape), nest)


def _tabulated(shape, body):
    indices = ("ia", "ib", "ic")[: len(shape)]
    name = "tabulate" if len(shape) == 1 else f"tabulate_{len(shape)}d"
    return f"({name} {' '.join(shape)} (\\{' '.join(indices)} -> {body(indices)}))"


@RULES.weight(4)
def stencil(w):
    t, shape = w.element(INTEGERS), w.pick([("n",), ("n", "m"), ("m", "n"), ("n", "k", "m")])
    array, is_turned = _array(w, t, *shape), w.chance(25)

    def body(indices):
        indices = indices[::-1] if is_turned else indices
        if w.chance(60):
            return " + 3 * ".join(_read(w, array, shape, indices, t) for _ in range(1 + w.below(4)))
        axis, reach = w.below(len(shape)), w.pick("k3")
        window = [f"({i} {w.pick('+-')} d)" if k == axis else i for k, i in enumerate(indices)]
        term = _read(w, array, shape, window, t)
        if w.chance(50):
            return f"loop s = 0{t} for d < {reach} do 3 * s + {term}"
        return f"reduce {operator} (tabulate {reach} (\\d -> {term}))"

    operator = operator_on(w, Type(t))
    return _finished(w, t, shape, _tabulated(shape, body))


@RULES.weight(3)
def all_pairs(w):
    """A product, with work before or after it."""
    t, (rows, columns, depth) = w.element(INTEGERS), w.pick(["nmk", "mnk", "nkm", "kmn"])
    left, right = _array(w, t, rows, depth), _array(w, t, columns, depth)
    operator, after = operator_on(w, Type(t)), w.pick(["", "3 * ", "1 + "])
    row = f"map (\\q -> {after}reduce {operator} (map2 ({w.pick('*+^')}) p q)) {right}"
    if w.chance(25):
        row = f"let p = assert ({depth} == 0 || p[0] != 111 || k < 3) p in {row}"
    if w.chance(50):
        row = f"let s = {row} let top = {t}.maximum s in map (\\x -> x - top) s"
    return _finished(w, t, (rows, columns), f"(map (\\p -> {row}) {left})")


@RULES.weight(4)
def ragged(w):
    t, rows = w.element(INTEGERS), w.pick("nm")
    data, seeds = _array(w, t, "m"), _array(w, "i64", rows)
    longest = w.pick(["m", "m", "i64.min 2 m"])
    ends = f"let to = (x + i * i) % ({longest} + 1) let from = {w.pick(['0', 'i % (to + 1)'])}"
    first, second = (operator_on(w, Type(t)) for _ in range(2))
    row = w.pick([f"{data}[from:to]", f"(tabulate (to - from) (\\j -> {t}.i64 (j ^ x)))"])
    items = f"(zip (indices {seeds}) {seeds})"
    if w.chance(25):
        piece = w.pick(["{}", f"scan {first} {{}}", "filter (> 2) {}"]).format(row)
        size = w.new_size(w.bounds[rows] * w.bounds["m"])
        text = f"(flatmap' (\\(i, x) -> {ends} in {piece}) {items}).3"
        return w.bind([Type(t, (size,))], text, sizes=[size])
    results = [
        f"reduce {first} row",
        f"let s = reduce {first} row in s + reduce {second} (map (+ s) row)",
        f"let s = scan {first} row in reduce {second} (map2 (-) s (reverse s))",
        f"{t}.i64 x * reduce {first} row - reduce {second} row",
    ]
    nest = f"(map (\\(i, x) -> {ends} let row = {row} in {w.pick(results)}) {items})"
    if w.chance(30):
        again = nest.replace("let row = ", "let row = map (+ last[i]) ")
        nest = f"(loop last = replicate {rows} 1{t} for _round < k - 1 do sized {rows} {again})"
    return _finished(w, t, (rows,), nest)


@RULES.weight(3)
def recurrence(w):
    """Rows that a loop updates."""
    t, (rows, length) = w.element(INTEGERS), w.pick(["nm", "mn", "mk"])
    first, second = (_array(w, t, rows, length) for _ in range(2))
    starts = ["copy p", "copy q", "map (+ 1) p", f"replicate {length} 1{t}", "scan (+) 0 q"]
    back = w.pick(["i", f"({length} - 1 - i)", "(i / 2)"])
    step = f"let x = a[i] + 3 * b[{back}] + {w.pick(['1', 'p[i]', 'q[0]', f'{t}.sum a[:i % 3]'])}"
    loop = f"loop (a, b) = ({w.pick(starts)}, {w.pick(starts)}) for i < {length} do"
    if w.chance(25):
        total = f"loop s = 1{t} for i < {length} do 3 * s + p[i] - q[{back}]"
        return _finished(w, t, (rows,), f"(map2 (\\p q -> {total}) {first} {second})")
    result = w.pick(["a", "b", "map2 (^) a b", "reverse a"])
    body = f"let (a, b) = {loop} {step} in (a with [{back}] = x, b with [i] = x ^ 5) in {result}"
    row = Type(t, (length,))
    return _finished(
        w, t, (rows, length), f"(map2 (\\p q -> (({body}) :> {row})) {first} {second})"
    )


@RULES.weight(2)
def rows_and_columns(w):
    """Reductions both ways over one matrix. The second may use the results of the first."""
    t, shape = w.element(INTEGERS), w.pick(["nm", "mn", "nk"])
    matrix, (height, width) = _array(w, t, *shape), shape

    def reduced(lines, size, weights):
        terms = f"(map2 ({w.pick('*+^')}) line {weights})"
        total = f"reduce {operator_on(w, Type(t))} {terms} {w.pick(['', '+ 1', '* 3'])}"
        return w.named(Type(t, (size,)), f"map (\\line -> {total}) {lines}")

    first = reduced(matrix, height, _array(w, t, width))
    weights = w.pick([first, first, f"(reverse {first})", _array(w, t, height)])
    return reduced(f"(transpose {matrix})", width, weights)
