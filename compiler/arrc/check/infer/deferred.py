"""Checks that are deferred until inference ends: literal ranges, liftedness, exhaustiveness."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from arrc.check import core
from arrc.check.errors import quote
from arrc.check.patterns import unmatched_value
from arrc.check.types import nodes as ty
from arrc.check.types.printer import show_unsized
from arrc.check.types.substitution import parts, resolve, resolve_types
from arrc.check.types.unify import liftedness_of
from arrc.diagnostics import CompileError, Span
from arrc.ir.types import Number, Scalar
from arrc.syntax.tree import Liftedness

# The least magnitudes that round to infinity.
_OVERFLOW = {Scalar.F16: 65520, Scalar.F32: 2**128 - 2**103, Scalar.F64: 2**1024 - 2**970}


def _fits(value: Number, scalar: Scalar) -> bool:
    if scalar.is_integer:
        return scalar.lowest <= value <= scalar.highest
    if isinstance(value, float) and scalar is Scalar.F16:
        scalar = Scalar.F32  # As in Futhark, where such a literal may round to infinity.
    return abs(value) < _OVERFLOW[scalar]


def in_range(values: Iterable[tuple[Number, Span]], type: ty.Type) -> None:
    prim = resolve(type)
    if not isinstance(prim, ty.Prim):  # complex, or a parameter in the library
        return
    scalar = prim.scalar
    for value, span in values:
        if not _fits(value, scalar):
            hints = []
            if scalar.is_integer:
                hints.append(f"That type holds {scalar.lowest} to {scalar.highest}.")
            if scalar is Scalar.I32:
                hints.append("It is the type of an integer that nothing else decides: add `i64`.")
            if span.text[0].isalpha() and abs(value) < _OVERFLOW[Scalar.F64]:
                hints = [f"Its value is {value}.", *hints[:1]]
            raise CompileError(f"{quote(span)} is out of range for the type {scalar}", span, *hints)


def at_most(limit: Liftedness, type: ty.Type, span: Span, what: str) -> None:
    """The type of `what` must hide no more than `limit` allows."""
    type = resolve_types(type)
    found = liftedness_of(type)
    if found <= limit:
        return
    shown = f"Its type is: {show_unsized(type)}"
    if type.contents & ty.HAS_FUNCTION:
        raise CompileError(f"{what} cannot be or hold a function", span, shown)
    risk = "a function" if found is Liftedness.LIFTED else "sizes that differ from value to value"
    raise CompileError(f"{what} cannot have a lifted type", span, shown, f"That may hide {risk}.")


def suitable_arguments(symbol: ty.Symbol, args: Sequence[ty.Argument], span: Span) -> None:
    for param, arg in zip(symbol.params, args):
        if isinstance(param, ty.TypeName) and isinstance(arg, ty.Type) and resolve(arg).contents:
            what = f"what `{symbol.name}` takes as its type `{param.name}`"
            at_most(param.liftedness, arg, span, what)


def is_plain(type: ty.Type) -> bool:
    """Whether a type is known, and holds no function and nothing abstract."""
    if isinstance(type, (ty.Arrow, ty.Named, ty.TypeVar)) and not ty.is_scalar(type):
        return False
    inner = parts(type) if type.contents & (ty.HAS_FUNCTION | ty.HAS_NAME | ty.HAS_VARIABLE) else ()
    return all(is_plain(part) for part in inner if isinstance(part, ty.Type))


def comparable(type: ty.Type, span: Span) -> None:
    type = resolve_types(type)
    if not is_plain(type):
        raise CompileError(
            f"values of type {show_unsized(type)} cannot be compared",
            span,
            "`==` does not work on functions, abstract types or type parameters.",
        )


def irrefutable(pattern: core.Pattern) -> None:
    if missed := unmatched_value([pattern], pattern.span):
        hints = f"It does not match: {missed}", "Use `match`, with a case for each possibility."
        raise CompileError("this pattern can fail to match", pattern.span, *hints)


def exhaustive(patterns: Sequence[core.Pattern], span: Span) -> None:
    if missed := unmatched_value(patterns, span):
        raise CompileError("this `match` does not cover all values", span, f"Add: case {missed}")
