"""Property testing of operators: are they associative, and is the neutral element neutral?

    reduce (-) 0 xs      ->      for 64 random triples a, b, c of xs:
                                   assert (a - b) - c == a - (b - c), and the other laws
                                 reduce (-) 0 xs

The function is rewritten so that each parallel operation is preceded by assertions of the laws that
it relies on. They run where the operation runs, so they see its data and its free variables, and
cost a few dozen elements whatever the array's length. A failed one carries the bits of its
operands in its message, from which the counterexample is read back.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from arrc.diagnostics import Located, RunError, Span
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.calls import inline_calls
from arrc.ir.prims import BITCAST, BITS_OF_FLOAT, named
from arrc.ir.traverse import map_bodies
from arrc.ir.types import F16, F32, F64, FALSE, I64, TRUE, Atom, Const, Var

SAMPLES = 64
_MARK = "broken law:"

# Results that differ by less than this share of the magnitudes involved differ by rounding.
_TOLERANCE = {F16: 1e-2, F32: 1e-4, F64: 1e-10}

Operator = ir.Reduce | ir.Scan | ir.Hist
Value = Sequence[Atom]

_LAWS = {
    "neutral": ("the neutral element is not neutral", "op {0} {1} is {2}, but must be {3}"),
    "associative": (
        "the operator is not associative",
        "op (op {0} {1}) {2} is {3}, but op {0} (op {1} {2}) is {4}",
    ),
    "commutative": ("the operator is not commutative", "op {0} {1} is {2}, but op {1} {0} is {3}"),
}


@dataclass(frozen=True, slots=True)
class _Site:
    span: Span | None
    neutral: tuple[Atom, ...]


@dataclass(frozen=True, slots=True)
class Findings:
    """`untested` has the spans of the operators that the data never reached."""

    tested: int
    counterexamples: list[Located]
    untested: list[Span | None]


def check_laws(function: ir.Function, run: Callable[[ir.Function], object]) -> Findings:
    """`run` compiles a function with the same parameters and calls it on the real arguments."""
    whole = inline_calls(function.body, lambda call: call.function.summary.has_arrays)
    function = replace(function, body=whole)
    sites = _Tester((), (), only_visit=True).copy(function)[1]

    def failures(numbers: set[int], always: set[int], only_visit: bool) -> dict[int, list[str]]:
        """Each run stops at its first failure, so the next one leaves that site out."""
        found: dict[int, list[str]] = {}
        while rest := numbers - found.keys():
            try:
                run(_Tester(rest, always, only_visit).copy(function)[0])
                break
            except RunError as error:
                if not error.message.startswith(_MARK):
                    raise
                law, number, *bits = error.message.removeprefix(_MARK).split()
                found[int(number)] = [law, *bits]
        return found

    # An operator that the sampled iterations miss is tested in all iterations that reach it.
    numbers = set(range(len(sites)))
    missed = numbers - failures(numbers, set(), only_visit=True).keys()
    unreached = missed - failures(missed, missed, only_visit=True).keys()
    broken = failures(numbers - unreached, missed, only_visit=False)
    return Findings(
        len(numbers - unreached),
        [_counterexample(sites[k], law, bits) for k, (law, *bits) in sorted(broken.items())],
        [sites[k].span for k in sorted(unreached)],
    )


def _counterexample(site: _Site, law: str, bits: list[str]) -> Located:
    width = len(site.neutral)
    values = []
    for start in range(0, len(bits), width):
        parts = [_shown(int(b), z) for b, z in zip(bits[start : start + width], site.neutral)]
        text = ", ".join(parts)
        values.append(f"({text})" if width > 1 or text.startswith("-") else text)
    problem, equation = _LAWS[law]
    return Located(
        problem,
        site.span,
        f"counterexample: {equation.format(*values)}",
        "The result depends on the back end and on the number of threads.",
    )


def _shown(bits: int, like: Atom) -> str:
    value = np.array(bits).astype(f"u{like.scalar.size}").view(like.scalar.dtype)[()]
    return f"[…, {value!s}, …]" if like.is_array else str(value).lower()


class _Tester(Builder):
    """Copies a function, adding tests of the operators whose numbers in `sites` are `tested`.

    Those in `always` are tested in every iteration of the loops around them. With `only_visit`,
    a test fails as soon as it is reached.
    """

    def __init__(self, tested: Collection[int], always: Collection[int], only_visit: bool) -> None:
        super().__init__()
        self.tested, self.always, self.only_visit = tested, always, only_visit
        self.sites: list[_Site] = []

    def copy(self, function: ir.Function) -> tuple[ir.Function, list[_Site]]:
        body = self.rewritten(function.body, TRUE)
        return ir.Function(function.name, body, function.span), self.sites

    def prim(self, name: str, *args: Atom | int) -> Atom:
        like = next(arg for arg in args if not isinstance(arg, int))
        atoms = (Const(like.scalar, arg) if isinstance(arg, int) else arg for arg in args)
        return self.apply(named(name), *atoms)

    def fold(self, name: str, start: Atom, atoms: Iterable[Atom]) -> Atom:
        return functools.reduce(functools.partial(self.prim, name), atoms, start)

    def rewritten(self, body: ir.Body, chosen: Atom, counters: Sequence[Var] = ()) -> ir.Body:
        """Tests are made where `chosen` holds and each of `counters` is 0 or a power of two."""
        with self.nested() as statements:
            sparse = (self.prim("==", self.prim("&", i, self.prim("-", i, 1)), 0) for i in counters)
            chosen = self.fold("&", chosen, sparse)
            for statement in body.statements:
                self.statement(statement, chosen)
        return ir.Body(body.params, tuple(statements), body.results)

    def statement(self, statement: ir.Statement, chosen: Atom) -> None:
        op = statement.op
        if isinstance(op, ir.Trace):
            return
        if isinstance(op, ir.Parallel):
            self.span = statement.span
            taken = 0
            for output in op.outputs:
                taken += output.takes
                if isinstance(output, Operator):
                    self.test_site(op, output, slice(taken - len(output.neutral), taken), chosen)

        def inner(body: ir.Body) -> ir.Body:
            repeats = isinstance(op, ir.Loop | ir.Parallel)
            if repeats and body is not getattr(op, "body", None):
                return body
            return self.rewritten(body, chosen, body.params[:1])

        self.statements.append(map_bodies(statement, inner))

    def test_site(self, op: ir.Parallel, output: Operator, taken: slice, chosen: Atom) -> None:
        number = len(self.sites)
        self.sites.append(_Site(self.span, output.neutral))
        if number not in self.tested:
            return
        if number in self.always:
            chosen = TRUE
        sizes = [*op.space, *(size for z in output.neutral for size in z.shape)]
        chosen = self.fold("&", chosen, (self.prim("<", 0, size) for size in sizes))

        if self.only_visit:
            self.require(self.prim("==", chosen, FALSE), f"{_MARK} reached {number}")
            return

        def sample(trial: Atom) -> Value:
            triple = [
                self.inline(op.body, [self.pick(trial, salt, n) for n in op.space])[taken]
                for salt in range(3)
            ]
            self.test_laws(number, output, trial, *triple)
            return ()

        def samples() -> Value:
            return self.loop((), sample, Const(I64, SAMPLES))

        self.branch(chosen, self.body((), samples), ir.Body((), (), ()))

    def pick(self, trial: Atom, salt: int, size: Atom) -> Atom:
        """A scattered position below `size`, by multiplicative hashing."""
        seed = self.prim("*", self.prim("+", self.prim("*", trial, 8), salt), 0x9E3779B97F4A7C15)
        mixed = self.prim("*", self.prim("^", seed, self.prim(">>>", seed, 29)), 0xBF58476D1CE4E5B9)
        return self.prim("%", self.prim(">>>", mixed, 24), size)

    def test_laws(
        self, number: int, output: Operator, trial: Atom, a: Value, b: Value, c: Value
    ) -> None:
        def op(left: Value, right: Value) -> Value:
            return self.inline(output.operator, [*left, *right])

        def probe(values: Sequence[Value]) -> list[Value]:
            return [[self.probe(part, trial) for part in value] for value in values]

        def expect(law: str, shown: Sequence[Value], operands: Sequence[Value]) -> None:
            """The last two of `shown` must agree."""
            shown = probe(shown)
            bits = [self.bits(part) for value in shown for part in value]
            message = [part for atom in bits for part in (" ", atom)]
            holds = self.agree(shown[-2], shown[-1], probe(operands))
            self.require(holds, f"{_MARK} {law} {number}", *message)

        z, ab, bc = output.neutral, op(a, b), op(b, c)
        expect("neutral", [z, a, op(z, a), a], [a])
        expect("neutral", [a, z, op(a, z), a], [a])
        triple = [a, b, c, op(ab, c), op(a, bc)]
        expect("associative", triple, [*triple, ab, bc])
        if isinstance(output, ir.Hist) or (isinstance(output, ir.Reduce) and output.commutative):
            pair = [a, b, ab, op(b, a)]
            expect("commutative", pair, pair)
        # Against large floats a wrong neutral element looks like rounding; against itself, not.
        if all(part.scalar.is_float for part in z):
            zz = op(z, z)
            expect("neutral", [z, z, zz, z], [z, zz])

    def probe(self, value: Atom, trial: Atom) -> Atom:
        """A scalar, or one element of an array: the same one for all arrays of its shape."""
        if not value.is_array:
            return value
        return self.index(value, *(self.pick(trial, 3 + k, n) for k, n in enumerate(value.shape)))

    def bits(self, value: Atom) -> Atom:
        if value.scalar.is_float:
            value = self.apply(BITCAST, value, type=BITS_OF_FLOAT[value.scalar])
        return self.convert(value, I64)

    def agree(self, left: Value, right: Value, operands: Sequence[Value]) -> Atom:
        """Whether two values are equal but for rounding, or the `operands` are not all finite."""
        zero = Const(F64, 0)
        totals = {
            k: self.fold("+", zero, (self.magnitude(value[k]) for value in operands))
            for k, part in enumerate(left)
            if part.scalar.is_float
        }
        overall = self.fold("+", zero, totals.values())

        def close(k: int) -> Atom:
            if k not in totals:
                return self.prim("==", left[k], right[k])
            gap = self.prim("-", self.convert(left[k], F64), self.convert(right[k], F64))
            # One part's rounding error reaches the others, as a mean's reaches a variance.
            scale = self.prim("+", totals[k], self.prim("*", overall, Const(F64, 1e-2)))
            allowed = self.prim("*", scale, Const(F64, _TOLERANCE[left[k].scalar]))
            return self.prim("<=", self.magnitude(gap), allowed)

        finite = self.prim("<", overall, Const(F64, np.inf))
        equal = self.fold("&", TRUE, map(close, range(len(left))))
        return self.prim("|", self.prim("==", finite, FALSE), equal)

    def magnitude(self, value: Atom) -> Atom:
        return self.prim("abs", self.convert(value, F64))
