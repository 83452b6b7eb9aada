"""Writes NumPy programs with views, writes, control flow, lists and mixed dtypes; checks `jit`.

    python tests/fuzz/numpy_programs.py --count 10000 [--first SEED] [--backend cpu]

NumPy itself is the reference. A statement is kept only if NumPy can run it and the values stay
small, so that all arithmetic is exact and results must be equal. A refusal is no failure.
"""

import argparse
import ast
import copy
import linecache
import random
import warnings
from collections import Counter

import numpy as np

from arrkernel import CompileError, jit

DTYPES = ("f8", "f8", "f4", "i8", "i4")
VECTORS, MATRICES, SCALARS = ("a", "b", "u", "v"), ("m", "w"), ("s", "t")
HEAD = """def f(a, b, m, at, n, k):
    u, v, w = {}, {}, {}
    s, t = {}, {}
    rows, numbers, last = [], [0.0], None
"""
STARTS = (
    ("a", "a.copy()", "a * 2", "np.zeros(n)", "m[0]", "b[::-1]", "np.ones(len(a), 'i4')"),
    ("b", "a", "m[:, 1]", "np.arange(n)", "a + b", "m.sum(0)", "np.ones_like(b)"),
    ("m", "m.T", "m.copy()", "np.zeros((n, n), m.dtype)", "a[:, None] * b", "m[::-1]"),
    ("0", "a[0]", "k", "1.0"),
    ("1", "b[-1]", "0.0", "m[1, 0]"),
)
SLICES = (("1:", ":-1"), ("1:-1", "2:"), (":k", "n - k:"), ("::2", "::-2"), (":2", "-2:"))
LIMIT = 2000


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def index(self):
        counters = [form.format(i) for i in self.counters for form in ("{}", "{}", "{}", "{} - 1")]
        return self.pick("0", "1", "-1", "k", "at[0]", *counters, *counters, *counters[-4:] * 2)

    def vector_place(self):
        return self.pick(
            *VECTORS,
            lambda: f"{self.pick(*VECTORS)}[::-1]",
            lambda: f"{self.matrix_place()}[{self.index()}]",
            lambda: f"{self.matrix_place()}[:, {self.index()}]",
            lambda: f"{self.pick('m', 'm', 'm', 'w')}.reshape(-1)[1:n + 1]",
        )

    def matrix_place(self):
        return self.pick(*MATRICES) + self.pick("", "", "", ".T", "[::-1]", "[:, None][:, 0]")

    def scalar_place(self):
        return self.pick(
            lambda: f"{self.vector_place()}[{self.index()}]",
            lambda: f"{self.matrix_place()}[{self.index()}, {self.index()}]",
        )

    def scalar(self):
        return self.pick(
            "1",
            "2.0",
            *SCALARS,
            self.index,
            *[self.scalar_place] * 4,
            lambda: f"({self.scalar()} {self.pick('+', '-')} {self.scalar_place()})",
            lambda: f"{self.vector()}.{self.pick('sum', 'max', 'min')}()",
            lambda: f"{self.vector_place()}[:{self.index()}].sum()",
        )

    def vector(self):
        return self.pick(
            *[self.vector_place] * 5,
            lambda: f"({self.vector()} {self.pick('+', '-')} {self.vector_place()})",
            lambda: f"({self.vector_place()} + {self.scalar()})",
            lambda: f"({self.vector_place()} * 2 % 7)",
            lambda: f"{self.vector_place()}.{self.pick('copy()', 'astype(float)')}",
            lambda: f"{self.vector_place()}[at]",
            lambda: f"np.where({self.vector_place()} > 2, {self.vector_place()}, 1)",
            lambda: f"{self.matrix_place()}.sum(axis={self.pick(0, 1)})",
        )

    def test(self):
        return self.pick(
            *[lambda: f"{self.scalar_place()} {self.pick('>', '<=')} {self.pick(1, 2, 3)}"] * 3,
            lambda: f"{self.index()} % 2",
            lambda: f"{self.test()} {self.pick('and', 'or not')} {self.test()}",
        )

    def simple(self):
        op, vector = self.pick("=", "=", "+=", "-="), self.vector_place()
        left, right = self.random.sample(self.pick(*SLICES), 2)
        if self.counters and self.random.random() < 0.4:
            left = right = self.pick(":{}", "{}:", ":{} + 1").format(self.pick(*self.counters))
        first, second = self.random.sample(VECTORS, 2)
        jumps = [lambda: f"if {self.test()}: {self.pick('break', 'continue')}"] * bool(
            self.counters
        )
        return self.pick(
            *[lambda: f"{self.scalar_place()} {op} {self.scalar()}"] * 4,
            *[lambda: f"{vector}[{left}] {op} {self.vector()}[{right}]"] * 2,
            lambda: f"{vector}[:] {op} {self.pick(self.vector, self.scalar)}",
            lambda: f"{first} {op} {self.vector()}",
            lambda: f"{self.pick(*SCALARS)} {op} {self.scalar()}",
            lambda: f"{self.pick(*MATRICES)} {op} {self.matrix_place()}",
            lambda: f"{self.matrix_place()}[{left}, {right}] {op} {self.scalar()}",
            lambda: f"{vector}[{self.vector_place()} > 2] {op} {self.scalar()}",
            lambda: f"{vector}[at] {op} {self.vector()}",
            lambda: f"{first}, {second} = {second}, {first}",
            lambda: self.pick(
                f"np.add.at({vector}, at, {self.vector_place()})",
                f"np.maximum({self.vector()}, 2, out={vector})",
                f"if {self.test()}: return {RESULT}",
            ),
            lambda: f"rows.append({self.vector()})",
            lambda: self.pick(
                f"if rows: {first} {op} rows[{self.pick(0, -1)}]",
                f"if rows: rows[-1][0] {op} 1",
                f"numbers.append(float({self.scalar()}))",
                f"numbers[{self.index()} % len(numbers)] {op} float({self.scalar()})",
                f"last = {self.pick('None', self.vector)}",
                f"if last is not None: last[0] {op} {self.scalar()}",
            ),
            *jumps,
        )

    def statement(self, depth=0):
        kind = self.pick("", "", "for", "for", "for", "if", "while") if depth == 0 else ""
        kind = kind or (self.pick("", "", "", "for", "if") if depth == 1 else "")
        if not kind:
            return [self.simple()]
        i, outer = "ij"[depth], list(self.counters)
        if kind == "if":
            head = [f"if {self.test()}:"]
        elif kind == "for":
            inner = [f"{j}" for j in outer] + [f"{j} + 1, n" for j in outer]
            span = self.pick("n", "n", "1, n", "n - 1, -1, -1", "0, n, 2", "k", "4", *inner)
            head = [f"for {i} in range({span}):"]
        else:
            head = [
                f"{i} = -1",
                f"while {i} < n - 1 and {self.scalar_place()} < 9:",
                f"    {i} += 1",
            ]
        self.counters = outer + [i] * (kind != "if")
        count = self.pick(1, 1, 2, 3)
        lines = head + [f"    {line}" for _ in range(count) for line in self.statement(depth + 1)]
        if kind == "if" and self.random.random() < 0.5:
            lines += ["else:", f"    {self.simple()}"]
        self.counters = outer
        return lines

    def arguments(self, dtypes, n):
        rng = np.random.default_rng(self.random.randrange(2**32))
        shapes = n, n, (n, n)
        a, b, m = (rng.integers(0, 6, shape).astype(t) for shape, t in zip(shapes, dtypes))
        m = m if self.random.random() < 0.9 else m.T
        return a, b, m, rng.integers(-n, n, n), n, int(rng.integers(0, n))


# Python's numbers take the type of what they meet on any path, so only their values are compared.
RESULT = "u, v, w, float(s), float(t), rows, numbers, 0.0 if last is None else float(last[0])"


def defined(source, name):
    names = {"np": np}
    exec(compile(source, name, "exec"), names)
    return names["f"]


def outcome(function, args):
    args = copy.deepcopy(args)
    return [np.asarray(value) for value in (*function(*args), *args[:3])]


def with_buffered_writes(source):
    """NumPy's own result is an accident of its loop's order where this changes it."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
            node.value = ast.parse(f"np.copy({ast.unparse(node.value)})", mode="eval").body
    return ast.unparse(tree)


def is_well_defined(source, calls):
    f, buffered = (defined(text, "<candidate>") for text in (source, with_buffered_writes(source)))
    return all(
        abs(x).max(initial=0) < LIMIT and np.array_equal(x, y)
        for args in calls
        for x, y in zip(outcome(f, args), outcome(buffered, args))
    )


def program(seed):
    """The source, and arguments for two calls."""
    writer = Writer(seed)
    dtypes = [writer.pick(*DTYPES) for _ in range(3)]
    dtypes = dtypes[:1] * 3 if writer.random.random() < 0.5 else dtypes
    calls = [writer.arguments(dtypes, n) for n in (5, writer.pick(4, 5, 6))]
    starts = [writer.pick(*choices) for choices in STARTS]
    source = HEAD.format(*starts)
    for _ in range(writer.pick(1, 1, 2, 3)):
        longer = source + "".join(f"    {line}\n" for line in writer.statement())
        try:
            with warnings.catch_warnings(action="error"):
                if is_well_defined(f"{longer}    return {RESULT}\n", calls):
                    source = longer
        except (TypeError, ValueError, IndexError, OverflowError, RuntimeWarning):
            pass
    return f"{source}    return {RESULT}\n", calls


def check(seed, backend="interp"):
    """Returns "same" or "refused"; an AssertionError shows a program that differs."""
    source, calls = program(seed)
    name = f"<numpy program {seed}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    f = defined(source, name)
    compiled = jit(f, backend=backend)
    try:
        for args in calls:
            for found, wanted in zip(outcome(compiled, args), outcome(f, args), strict=True):
                np.testing.assert_array_equal(found, wanted, strict=True)
    except CompileError:
        return "refused"
    except Exception as error:
        raise AssertionError(f"seed {seed} on {backend}:\n{source}{error!r:.600}") from error
    finally:
        del linecache.cache[name]
    return "same"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--backend", default="interp")
    options, counts = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.count):
        try:
            counts[check(seed, options.backend)] += 1
        except AssertionError as error:
            counts["failed"] += 1
            print(error, flush=True)
    print(dict(counts))
    return bool(counts["failed"])


if __name__ == "__main__":
    raise SystemExit(main())
