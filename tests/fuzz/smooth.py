"""Random programs on `f64` that are smooth but for a few kinks, and whose values stay small."""

import random
import re

SCALAR, VECTORS, MATRIX = "", ("n", "m"), "nm"
HEAD = """\
def at [k] (xs: [k]f64) (i: i64) = if k == 0 then 0 else xs[i % k]
def unit (x: f64) = f64.tanh x * 0.9
def positive (x: f64) = 1.5 + f64.sin x
#[noinline] def helper (x: f64) (y: f64) = if x < y then f64.sin (x * y) else x - f64.cos y
type~ acc [k] = intrinsics.acc ([k]f64)
def power (x: f64) (k: i64) : f64 = if k <= 0 then x else unit (x * power (x + 1) (k - 1))
def halves [k] (xs: [k]f64) : f64 =
  if k <= 1 then at xs 0 else unit (halves xs[:k / 2] * halves (map f64.cos xs[k / 2:]))
def write [k] (a: *acc [k]) i (v: f64) : *acc [k] =
  intrinsics.acc_write a i v
"""

# A hole is a scalar `S`, a position `I`, a condition `C`, or an array `V` of the size `k`, `W` of
# the size `l`, or `M` of `[n][m]`. `S(x)` may also use the variable `x`; `!x` binds a new one.
PRIMITIVES = [
    *(f"S {symbol} S" for symbol in "+-**"),
    *(
        f"f64.{name} S"
        for name in ["sin", "cos", "tanh", "atan", "asinh", "erf", "erfc", "abs", "neg"]
    ),
    *(
        f"f64.{name} (unit S)"
        for name in ["exp", "tan", "asin", "acos", "atanh", "sinh", "cosh", "log1p"]
    ),
    *(
        f"f64.{name} (positive S)"
        for name in ["sqrt", "cbrt", "log", "log2", "log10", "gamma", "lgamma"]
    ),
    *(f"f64.{name} S S" for name in ("min", "max", "copysign")),
    *(f"f64.{name} S (positive S)" for name in ("atan2", "hypot")),
    *(
        "S / positive S",
        "positive S ** unit S",
        "unit S ** 3",
        "S % positive S",
        "helper S S",
        "power S (I % 3)",
        "halves W",
    ),
    *(
        "f64.fma S S S",
        "f64.ldexp S 1",
        "f64.acosh (1 + positive S)",
        "f64.lgamma (unit S / 3 - 0.5)",
    ),
    "let !x = S in S(x) + x - f64.i64 (i64.f64 x)",
    "let !x = S in if x > 0 then f64.sqrt x else S(x)",
]
ANY = [
    "if C then T else T",
    "let !x = S in T(x)",
    "let !v = W in T(v)",
    "let !u = M in T(u)",
    "loop !t = T for !i < COUNT do T(t,i)",
    "#[stripmine(2)] loop !t = T for !i < 5 do T(t,i)",
    "(loop (!t, !x) = (T, S) for !i < COUNT do (T(t,x,i), unit S(t,x,i))).0",
    "(loop (!t, !i) = (T, 0i64) while i < 2 && (i < 1 || C(t)) do (T(t,i), i + 1)).0",
    "(#[stripmine] loop (!t, !i) = (T, 0i64) while i < 4 do (T(t,i), i + 1)).0",
    "jvp (\\!x -> T(x)) S S",
    "vjp (\\!t -> S(t)) T S",
]
OPERATORS = [
    *("(+) 0", "(+) 0", "(*) 1", "f64.max f64.lowest", "f64.min f64.highest"),
    "(\\a b -> a + b + a * b * 0.5) 0",
]
RULES = {
    SCALAR: [
        *(
            "f64.sum W",
            "f64.sum W",
            "at W I",
            "at W I",
            "f64.sum (flatten M)",
            "f64.maximum (W ++ [S])",
        ),
        "f64.sum (map2 (*) W W)",
        "reduce OPERATOR (map unit (W ++ [S]))",
        "(reduce (\\(a, b) (c, d) -> (a * c, b * c + d)) (1, 0) (zip (map unit W) W)).1",
        "f64.sum (map (\\!x -> S(x)) (filter (\\!y -> C(y)) W))",
        "f64.sum (map (\\!x -> S(x)) W[::2])",
        "f64.sum (map (\\!x -> S(x)) (drop (i64.min l 1) W)[::-1])",
        "let !v = W in f64.sum (tabulate (I % (l + 1)) (\\!i -> v[i] * S(i)))",
        "f64.sum (loop vs = [S] for !i < COUNT do map (\\!x -> unit S(x,i)) vs ++ [S(i)])",
        "loop !x = S for !y in W do unit S(x,y)",
        "[S, S, S][I % 3]",
        "let !u = M in f64.sum (tabulate (i64.min n m) (\\!i -> u[i, i] * S(i)))",
    ],
    "vector": [
        *("map (\\!x -> S(x)) V", "map2 (\\!x !y -> S(x,y)) V V", "tabulate k (\\!i -> S(i))") * 2,
        *("rotate I V", "reverse V", "replicate k S", "take k (drop l (W ++ V))"),
        "scan OPERATOR (map unit V)",
        "map (.1) (scan (\\(a, b) (c, d) -> (a * c, b * c + d)) (1, 0) (zip (map unit V) V))",
        "let (!v, !w) = (V, W) in tabulate k (\\!i -> v[i64.max 0 (i - 1)] * S(i) + at w (i + 1))",
        "let !v = V in tabulate k (\\!i -> if i + 1 < k then v[i + 1] * S(i) else v[0])",
        "let !v = V in tabulate k (\\!i -> f64.sum (tabulate k (\\!j -> v[j] * S(i,j))))",
        "scatter (copy V) (tabulate l (\\i -> 2 * i - 1)) W",
        "reduce_by_index (map unit V) OPERATOR (tabulate l (\\!i -> I(i) % 4 - 1)) (map unit W)",
        "intrinsics.hist_stream (map unit V) OPERATOR"
        " (\\(a: *acc [k]) !i -> loop a for !j < i % 3 do"
        " write a (I(i,j) % 5) (unit S(i,j))) (iota l)",
        "intrinsics.scatter_stream (copy V) (\\(a: *acc [k]) !i -> write a (i + 1) S(i)) (iota l)",
        "loop !v = copy V for !i < k do v with [I(i) % k] = unit S(v,i)",
        "loop !v = copy V for !i < k do loop !w = v for !j < i do"
        " w with [j] = unit (w[i] * S(w,i,j))",
        "loop !v = copy V for !i < k do if C(v,i) then v with [i] = unit S(v) else v",
        "loop !v = copy V for !i < k do v with [i:] = map (\\!x -> unit S(x,v)) v[:k - i]",
        "loop !v = copy V for !i < 2 do scatter v (map (+ i) (iota l))"
        " (map (\\!x -> unit S(x,v)) W)",
    ],
    "n": ["map (\\(!r: [m]f64) -> S(r)) M", "reduce (map2 (+)) (replicate n 0) (transpose M)"],
    "m": [
        "map (\\(!c: [n]f64) -> S(c)) (transpose M)",
        "reduce (map2 (*)) (replicate m 1) (map (map unit) M)",
        "if n == 0 then V else M[I % n]",
    ],
    MATRIX: [
        *("map (\\(!r: [m]f64) -> V(r)) M", "tabulate_2d n m (\\!i !j -> S(i,j))", "replicate n V")
        * 2,
        *("unflatten (rotate I (flatten M))", "scan (map2 (+)) (replicate m 0) M"),
        "scan (map2 (*)) (replicate m 1) (map (map unit) M)",
        "let !u = M in tabulate n (\\!i -> u[I(i) % n])",
        "let vs = flatten M in tabulate_2d n m (\\!i !j -> vs[i * m + j] * S(i,j))",
        "let !u = M in map (\\(!r: [m]f64) ->"
        " map (\\(!c: [n]f64) -> at r I * f64.sum c) (transpose u)) M",
        "scatter (copy M) (tabulate n (\\i -> 2 * i)) M",
        "reduce_by_index (copy M) (map2 (+)) (replicate m 0) (tabulate n (\\!i -> I(i) % 3)) M",
        "loop !u = copy M for !i < n do u with [i] = map unit V(u,i)",
    ],
}
TOKEN = re.compile(r"!(\w)\b|\b(OPERATOR|COUNT|[SICVWMT])\b(?:\(([a-z,]+)\))?|\b([a-z])\b(?!\d)")


class Generator:
    """A scope maps each type, and `"i"` for positions, to its variables."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def program(self):
        """An entry point of `(p, xs, ys, xss)`."""
        scope = {SCALAR: ["p"], "n": ["xs"], "m": ["ys"], MATRIX: ["xss"], "i": ["1"]}
        type = self.random.choice([SCALAR, SCALAR, "n", "m", MATRIX])
        body = self.value(type, scope, self.random.choice([2, 3, 4, 5, 6]))
        params = "[n][m] (p: f64) (xs: [n]f64) (ys: [m]f64) (xss: [n][m]f64)"
        return f"{HEAD}entry main {params} =\n  {body}\n"

    def recent(self, names):
        return names[-1 - min(int(self.random.expovariate(0.9)), len(names) - 1)]

    def value(self, type, scope, fuel):
        if fuel <= 0:
            if type == SCALAR and self.random.random() < 0.3:
                array = self.recent(scope[self.random.choice(VECTORS)])
                return f"(at {array} {self.position(scope)})"
            return self.recent(scope[type])
        own = RULES[type] + RULES["vector"] * (type in VECTORS)
        groups = [own, own, ANY, *[PRIMITIVES] * 2 * (type == SCALAR)]
        template = self.random.choice(self.random.choice(groups))
        text = self.fill(template, type, scope, fuel - 1)
        # A loop that mixes an enclosing loop's state with other arrays has a size of its own.
        shape = "".join(f"[{size}]" for size in type)
        return f"({text} :> {shape}f64)" if type and "loop" in template else text

    def position(self, scope):
        a, b = self.recent(scope["i"]), self.recent(scope["i"])
        return self.random.choice([a, a, f"({a} + {b})", f"({a} * {a} + 2)", f"(3 - {a})"])

    def fill(self, template, type, scope, fuel):
        own = type if type in VECTORS else "m"
        other = self.random.choice(VECTORS)
        holes = {"S": SCALAR, "V": own, "W": other, "M": MATRIX, "T": type}
        kinds = {"x": SCALAR, "y": SCALAR, "i": "i", "j": "i", "t": type, "u": MATRIX}
        kinds |= {"r": "m", "c": "n", "v": other if "!v = W" in template else own}
        kinds["w"] = other if "(V, W)" in template else own
        names = {"k": own, "l": other}
        shares = [0] * sum(bool(found[2]) for found in TOKEN.finditer(template))
        for _ in range(fuel):
            shares[self.random.randrange(len(shares))] += 1

        def replace(found):
            binder, hole, uses, word = found.groups()
            if binder:
                self.count += 1
                names[binder] = f"{binder}{self.count}"
            if not hole:
                return names.get(binder or word, word)
            inner, share = dict(scope), shares.pop()
            for name in uses.split(",") if uses else ():
                inner[kinds[name]] = [*inner[kinds[name]], names[name]]
            if hole in holes:
                value = self.value(holes[hole], inner, share)
                return self.using(
                    value, holes[hole], [names[n] for n in (uses or "").split(",") if n], inner
                )
            if hole == "C":
                return f"({self.value(SCALAR, inner, share)} < 0.{self.random.randrange(1000):03})"
            if hole == "I":
                return self.position(inner)
            return self.random.choice(OPERATORS if hole == "OPERATOR" else ["0", "2", "3", "m"])

        return f"({TOKEN.sub(replace, template)})"

    def using(self, value, type, names, scope):
        """Often multiplies by a variable that has just been bound, so that bodies use it."""
        name = self.random.choice(names) if names and self.random.random() < 0.7 else None
        kind = next((kind for kind, known in scope.items() if name in known), "i")
        if kind == "i":
            return value
        factor = {SCALAR: name, MATRIX: f"at (flatten {name}) 1"}.get(kind, f"at {name} 1")
        scaled = f"(* unit ({factor}))"
        for _ in type:
            scaled = f"(map {scaled})"
        return f"({scaled} {value})"
