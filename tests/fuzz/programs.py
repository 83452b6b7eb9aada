"""A Hypothesis strategy for well-typed programs with one defined result, and their arguments."""

import math
import re
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from fuzz import arrays, functions, nests, statements, stdlib
from fuzz.marks import mark, plain
from fuzz.writer import ELEMENTS, FLOAT_LIMIT, FLOATS, STATEMENTS, Type, Writer

# The largest `n`, `m` and `k`. The long ones cross vectors, warps, blocks and threads.
SMALL = [(5, 4, 3), (9, 3, 2), (3, 7, 4), (4, 4, 4)]
MEDIUM = [(37, 3, 2), (3, 70, 2), (19, 34, 1), (300, 2, 3), (2, 261, 2)]
LARGE = [(1100, 2, 1), (2, 1030, 1), (4500, 1, 2), (70, 67, 1)]
HUGE = [(20_011, 1, 1), (2, 9001, 1)]
BOUNDS = SMALL * 8 + MEDIUM * 4 + LARGE * 2 + HUGE

SHAPES = [("n",), ("m",), ("k",), ("n", "m"), ("m", "n"), ("n", "k", "m"), ("n",), ()]


@dataclass(frozen=True)
class Case:
    """A program, what to disable in its compilation, and the sizes for each of its calls."""

    marked: str
    params: tuple[Type, ...]
    calls: tuple[dict[str, int], ...]
    seed: int
    disable: tuple[str, ...]
    eager: bool = False  # Whether small sizes take the GPU's versions for large ones.

    @property
    def source(self):
        return plain(self.marked)

    def arguments(self, sizes):
        random = np.random.default_rng([self.seed, *sizes.values()])
        return [_data(random, t.element, [sizes[size] for size in t.shape]) for t in self.params]


def _data(random, element, shape):
    if element == "bool":
        return (random.random(shape) < random.choice([0.5, 0.5, 0.02, 0.98]))[()]
    dtype = np.dtype(f"{element[0]}{int(element[1:]) // 8}")
    if element in FLOATS:
        return random.integers(-FLOAT_LIMIT, FLOAT_LIMIT + 1, shape).astype(dtype)[()]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    small = random.integers(-2, 10, shape).astype(dtype)
    edges = random.choice(np.array([low, high, low + 1, 0], dtype), shape)
    wide = np.where(random.random(shape) < 0.2, edges, random.integers(low, high, shape, dtype))
    return np.where(random.random(shape) < random.choice([0, 0.1, 1]), wide, small)[()]


def _helper(w):
    """A scalar function, which may stay a call."""
    params, result, w.fuel = [w.variable(Type(w.element())) for _ in "ab"], Type(w.element()), 5
    sizes, w.sizes = w.sizes, ["1", "2", "3"]
    body = w.block(lambda: w.value(result), params, ["n", "m"])
    w.sizes = sizes
    w.functions.append((name := w.name("helper"), [param.type for param in params], result))
    binders = " ".join(f"({param}: {param.type})" for param in params)
    return mark(f"{'#[noinline] ' * w.chance(70)}def {name} {binders} = {body}\n")


def _parameters(w):
    shapes = [("k",), ("m",), ("n", "m"), (), *(w.pick(SHAPES) for _ in range(w.below(3))), ("n",)]
    w.variables = [w.variable(Type(w.element(), shape)) for shape in shapes]
    for param in w.variables:
        param.owner = w.lines if param.type.shape and w.chance(20) else None
    binders = (f"({v}: {'*' * (v.owner is not None)}{v.type})" for v in w.variables)
    return " ".join(binders), tuple(v.type for v in w.variables)


def _results(w, params, risks):
    """Whatever may fail, nearly all that nothing else uses, and a little of the rest."""
    words = re.findall(r"\w+", plain("".join(w.lines)))
    chosen = [
        mark(f", {variable}")
        for variable in w.visible(lambda v: v not in risks)
        if w.chance(95 if words.count(variable.name) == 1 and variable not in params else 10)
    ]
    return "(true" + "".join([*(f", {risk}" for risk in risks), *chosen]) + ")"


@st.composite
def cases(draw, passes=(), bounds=BOUNDS, library=False, nested=False):
    """`passes` are those that may be disabled."""
    largest = dict(zip("nmk", draw(st.sampled_from(nests.BOUNDS if nested else bounds))))
    elements = [*draw(st.lists(st.sampled_from(ELEMENTS), min_size=2, max_size=3)), "i32", "i64"]
    volume = math.prod(largest.values())
    w = Writer(draw, elements, largest, max(400, volume * (3 if volume < 5000 else 1)), arrays.leaf)
    helper = _helper(w) if w.chance(20) else ""
    if library:
        w.library, helper = stdlib.RULES, f'import "/stdlib"\n{helper}'
    binders, types = _parameters(w)
    params, risks = list(w.variables), []
    for _ in range(2 + w.below(7 if volume < 2000 else 3)):
        w.fuel = w.pick([1, 2, 3, 5, 8])
        if nested and w.chance(70):
            w.apply(nests.RULES)
        elif w.chance(5):
            risks.append(statements.risk(w))
        else:
            w.apply(STATEMENTS)
    lines = "".join(line.removesuffix(" »") + "\n  »" for line in w.lines)
    body = f"({lines}in {_results(w, params, risks)})"
    calls = (
        largest,
        {size: 1 + w.below(min(bound, 40)) for size, bound in largest.items()},
        {size: min(bound, 2) for size, bound in largest.items()} | {w.pick("nmk"): 0},
    )
    disable = tuple(name for name in passes if w.chance(6))
    source = (
        f"{functions.definitions(helper + body)}{helper}entry main [n][m][k] {binders} =\n {body}\n"
    )
    return Case(source, types, calls, w.below(1000), disable, nested)
