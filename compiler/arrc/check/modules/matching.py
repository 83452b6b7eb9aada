"""Signature matching: whether a value or type of a module is an instance of its specification."""

from __future__ import annotations

from arrc.check import core
from arrc.check.errors import Mismatch
from arrc.check.infer import deferred
from arrc.check.sizes.solver import Solver
from arrc.check.sizes.witnesses import value_sizes
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter, show_abbreviation, show_symbol
from arrc.check.types.substitution import (
    Replacements,
    Substitution,
    expand,
    finished,
    finished_size,
    map_arguments,
    substitute,
)
from arrc.check.types.unify import Unifier
from arrc.diagnostics import CompileError, Span
from arrc.syntax.tree import Liftedness


def _unmet(name: str, span: Span, wanted: str, found: str, *hints: str) -> CompileError:
    message = f"the module's `{name}` is not what the module type asks for"
    return CompileError(message, span, f"Expected: {wanted}", f"Actual:   {found}", *hints)


def match_value(spec: ty.Symbol, actual: ty.Symbol, meanings: Replacements, span: Span) -> core.Use:
    """The use of `actual` that has the type of `spec`, given what abstract types stand for."""
    revealing = Substitution(meanings)
    wanted = revealing.type(spec.type)
    if not set(revealing.loose).isdisjoint(value_sizes(wanted)):
        hint = "Its type hides a size, which only the result of a function may do."
        raise CompileError(f"the module type cannot give `{spec.name}` this type", span, hint)
    found = ty.Symbol(actual.name, actual.span, substitute(actual.type, meanings), actual.params)
    types, sizes = Unifier(), Solver()
    args: tuple[ty.Argument, ...] = ()
    try:
        if found.params:
            type, args = types.instantiate(found, span)
            types.unify(wanted, type)
            types.close(None)
            deferred.suitable_arguments(found, args, span)
            type, args = sizes.instantiate(found, args, span, lifted=False)
        else:
            types.unify(wanted, type := found.type)
        sizes.unify(wanted, type)
    except Mismatch as mismatch:
        shown = show_symbol(ty.Symbol(spec.name, None, wanted, spec.params))
        hints = mismatch.explain(TypePrinter())
        raise _unmet(spec.name, span, f"val {shown}", f"val {show_symbol(found)}", *hints) from None
    return core.Use(span, actual, map_arguments(args, finished, finished_size), type=wanted)


def _same_kinds(spec: ty.Abbreviation, actual: ty.Abbreviation) -> bool:
    kinds = ([isinstance(param, ty.Symbol) for param in each.params] for each in (spec, actual))
    return next(kinds) == next(kinds)


def match_abstract(name: str, spec: ty.Abbreviation, actual: ty.Abbreviation, span: Span) -> None:
    """Whether `actual` can be hidden behind an abstract type."""
    witnessed = set(value_sizes(actual.type))
    if not _same_kinds(spec, actual):
        hint = "Their parameters differ."
    elif actual.liftedness > spec.liftedness or (actual.hidden and not spec.liftedness):
        risk = "functions" if actual.liftedness is Liftedness.LIFTED else "sizes"
        hint = f"It may hide {risk}, which the module type does not allow."
    elif any(isinstance(param, ty.Symbol) and param not in witnessed for param in actual.params):
        hint = "To be abstract, it must hold an array of each size that it takes."
    else:
        return
    raise _unmet(name, span, show_abbreviation(name, spec), show_abbreviation(name, actual), hint)


def match_abbreviation(
    name: str, spec: ty.Abbreviation, actual: ty.Abbreviation, meanings: Replacements, span: Span
) -> None:
    wanted = substitute(spec.type, meanings)
    try:
        if not _same_kinds(spec, actual):
            raise Mismatch
        sizes = Solver()
        found, hidden = expand(actual, tuple(map(ty.as_argument, spec.params)))
        revealing = Substitution(meanings)
        found = revealing.type(found)
        anything = {size: sizes.variable(span, "") for size in (*hidden, *revealing.loose)}
        opened = substitute(found, anything)
        Unifier().unify(wanted, opened)
        sizes.unify(wanted, opened)
    except Mismatch:
        shown = ty.Abbreviation(wanted, spec.params, spec.hidden, spec.liftedness)
        wanted_text, found_text = show_abbreviation(name, shown), show_abbreviation(name, actual)
        raise _unmet(name, span, wanted_text, found_text) from None
