"""Calls of the standard library, for `--library`. Inexact results are rounded to integers."""

from fuzz.scalars import converted
from fuzz.writer import FLOATS, I64, INTEGERS, Rules, Type

RULES = Rules()
F64 = Type("f64")


def whole(text, element):
    """A float that is a whole number but for rounding errors."""
    return converted(f"(i64.f64 (f64.round ({text})))", "i64", element)


@RULES.weight(4)
def ordering(w, type):
    if len(type.shape) != 1:
        return None
    xs, keys = w.named(type), w.value(Type(w.element(), type.shape))
    forms = [
        f"sort {xs}",
        f"sort_by (>) {xs}",
        f"map (\\i -> {xs}[i]) (argsort {keys})",
        f"map (.1) (sort_by_key (.0) (zip {keys} {xs}))",
        f"(top_k {type.shape[0]} {xs}).0",
        f"random.shuffle (random.seed {w.value(I64)}) {xs}",
    ]
    return f"({w.pick(forms)})"


@RULES.weight(4)
def summary(w, type):
    if type.shape:
        return None
    element, size = w.element(), w.size()
    xs, floats = w.named(Type(element, (size,))), w.named(F64.times(size))
    counts = f"(map (\\x -> i64.f64 x & 1) {floats})"
    forms = [
        f"argmin {xs}",
        f"argmax {xs}",
        f"searchsorted (sort {xs}) {w.value(Type(element))}",
        f"searchsorted_right (sort {xs}) {xs}[0]",
        f"length (unique {xs})",
        f"i64.maximum (unique_counts {xs}).1",
        f"last (group_by (\\a b -> if a < 0 then b else a) (-1) {xs} (iota {size})).1",
        f"i64.sum (expand (\\i -> i % 3) (*) (iota {size}))",
        f"length (repeat {counts} {xs})",
        f"i64.maximum (segmented_reduce (+) 0 {counts} (iota (i64.sum {counts})))",
        f"(histogram_range 4 (-32, 32) {floats}).0[1]",
        f"i64.sum (random.integers (random.fold_in 1 {w.value(I64)}) {size} (-5) 5)",
        whole(f"2 * median {floats}", "i64"),
        whole(f"4 * quantile {floats} 0.25", "i64"),
        whole(f"f64.i64 {size} * mean {floats}", "i64"),
        whole(f"f64.i64 ({size} * {size}) * var {floats}", "i64"),
        whole(f"norm {floats} ** 2", "i64"),
        whole(
            f"imag (complex.sum (map (\\x -> complex.make x 1 * complex.make 2 x) {floats}))", "i64"
        ),
    ]
    return converted(f"(if {size} == 0i64 then 0 else {w.pick(forms)})", "i64", type.element)


@RULES.weight(2)
def product(w, type):
    if len(type.shape) != 1 or type.element not in INTEGERS:
        return None
    (rows,), inner = type.shape, w.size(*type.shape)
    a, xs = w.named(type.row.times(rows, inner)), w.named(type.row.times(inner))
    forms = [
        f"matvec {a} {xs}",
        f"diagonal (matmul {a} (transpose {a}))",
        f"sparse.matvec (sparse.from_dense {a}) {xs}",
        f"sparse.vecmat {xs} (sparse.from_dense (transpose {a}))",
        f"take {rows} (convolve ({w.value(type)} ++ [1]) ({xs} ++ [2]))",
    ]
    return f"(copy ({w.pick(forms)}))"


@RULES.weight(3)
def round_trip(w, type):
    """A transform or a factorisation and its inverse, which give the whole numbers back."""
    if len(type.shape) != 1 or type.element not in INTEGERS + FLOATS:
        return None
    if w.bounds[type.shape[0]] > 1100:  # The interpreter would take minutes.
        return None
    (n,), xs = type.shape, w.named(F64.times(*type.shape))
    forms = [f"map real (ifft (fft {xs}))", f"irfft {n} (rfft {xs})"]
    if w.bounds[n] <= 9 and w.affords(n, n, n):
        column = w.named(F64.times(n))
        a = w.named(F64.times(n, n), f"(map2 (map2 (+)) (outer {column} {column}) (eye {n}))")
        w.variables.remove(a)  # its elements are too large for exact arithmetic
        b = f"(matvec {a} {xs})"
        forms += [
            f"solve {a} {b}",
            f"matvec (inv {a}) {b}",
            f"lstsq {a} {b}",
            f"let l = cholesky {a} in solve_upper (transpose l) (solve_lower l {b})",
            f"let v = (eigh {a}).1 in matvec v (matvec (transpose v) {xs})",
            f"replicate {n} (det {a})",
        ]
    return f"(map (\\e -> {whole('e', type.element)}) ({w.pick(forms)}))"
