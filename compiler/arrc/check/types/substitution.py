"""Substitution, and other traversals that rebuild types, such as following solved variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from operator import is_
from typing import TypeAlias, cast

from arrc.check.types import nodes as ty

Replacements: TypeAlias = Mapping[ty.Param, ty.Argument | ty.Abbreviation]
OnType: TypeAlias = Callable[[ty.Type], ty.Type]
OnSize: TypeAlias = Callable[[ty.Size], ty.Size]


def parts(type: ty.Type) -> Iterator[ty.Argument]:
    """The types and sizes directly inside a type."""
    match type:
        case ty.Array():
            yield from (type.size, type.element)
        case ty.Record():
            yield from type.fields.values()
        case ty.Arrow():
            yield from (type.param, type.result)
        case ty.Sum():
            for payload in type.constructors.values():
                yield from payload
        case ty.Named():
            yield from type.args


def map_arguments(
    args: tuple[ty.Argument, ...], on_type: OnType, on_size: OnSize
) -> tuple[ty.Argument, ...]:
    new = tuple([on_type(arg) if isinstance(arg, ty.Type) else on_size(arg) for arg in args])
    return args if all(map(is_, new, args)) else new


def map_parts(type: ty.Type, on_type: OnType, on_size: OnSize) -> ty.Type:
    """Rebuilds the outermost node of a type, unless nothing in it changes."""
    match type:
        case ty.Array():
            size, element = on_size(type.size), on_type(type.element)
            if size is not type.size or element is not type.element:
                return ty.Array(size, element)
        case ty.Arrow():
            return with_sides(type, on_type(type.param), on_type(type.result), type.hidden)
        case ty.Record():
            fields = {name: on_type(field) for name, field in type.fields.items()}
            if not all(map(is_, fields.values(), type.fields.values())):
                return ty.Record(fields)
        case ty.Sum():
            new = {name: tuple(map(on_type, items)) for name, items in type.constructors.items()}
            if new != type.constructors:
                return ty.Sum(new)
        case ty.Named():
            args = map_arguments(type.args, on_type, on_size)
            if args is not type.args:
                return ty.Named(type.name, args)
    return type


def with_sides(
    arrow: ty.Arrow, param: ty.Type, result: ty.Type, hidden: tuple[ty.Symbol, ...]
) -> ty.Arrow:
    if param is arrow.param and result is arrow.result and hidden == arrow.hidden:
        return arrow
    return ty.Arrow(param, result, arrow.binder, hidden, arrow.consumes, arrow.fresh)


def map_formula(formula: ty.Formula, on_type: OnType, on_size: OnSize) -> ty.Formula:
    operands = tuple(map(on_size, formula.operands))
    args = map_arguments(formula.args, on_type, on_size)
    if args is formula.args and all(map(is_, operands, formula.operands)):
        return formula
    return ty.Formula(formula.head, formula.key, operands, args, formula.memo)


def map_sizes(type: ty.Type, on_size: OnSize) -> ty.Type:
    """Replaces each size that stands in a type, as a whole."""

    def on_type(part: ty.Type) -> ty.Type:
        return map_parts(part, on_type, on_size) if part.contents & ty.HAS_SIZE else part

    return on_type(type)


def resolve(type: ty.Type) -> ty.Type:
    """The type, or what it was found to be if it is a variable."""
    last = type
    while isinstance(last, ty.TypeVar) and last.solution is not None:
        last = last.solution
    while isinstance(type, ty.TypeVar) and type.solution is not None:
        type.solution, type = last, type.solution
    return last


def resolve_size(size: ty.Size) -> ty.Size:
    """Likewise. A copy stays apart while its original may yet turn out to be existential."""
    last = size
    while isinstance(last, ty.SizeVar):
        solution = (last.original or last).solution
        if solution is None:
            break
        last = solution
    if isinstance(size, ty.SizeVar) and size.solution is not None:
        size.solution = last
    return last


def resolve_types(type: ty.Type) -> ty.Type:
    """The type without solved type variables."""
    if not type.contents & ty.HAS_VARIABLE:
        return type
    if not isinstance(type, ty.TypeVar):
        return map_parts(type, resolve_types, lambda size: size)
    solution = resolve(type)
    if not isinstance(solution, ty.TypeVar):
        type.solution = solution = resolve_types(solution)
    return solution


def resolve_sizes(type: ty.Type) -> ty.Type:
    """The type without solved size variables."""
    return Substitution({}, ty.HAS_SIZE).type(type)


def finished(type: ty.Type) -> ty.Type:
    """The type without size variables: solved ones are followed, and others become None."""
    return map_parts(type, finished, finished_size) if type.contents & ty.HAS_SIZE else type


def finished_size(size: ty.Size) -> ty.Size:
    size = resolve_size(size)
    if isinstance(size, ty.Formula) and size.symbols is None:
        return map_formula(size, finished, finished_size)
    return None if isinstance(size, ty.SizeVar) else size


class Substitution:
    """Replaces parameters by arguments, and abstract types by abbreviations.

    Sizes that such an abbreviation hides are bound in the function result where they appear, and
    are otherwise left in `loose`.
    """

    def __init__(
        self, replacements: Replacements, concerns: int = ty.HAS_NAME | ty.HAS_SIZE
    ) -> None:
        self.replacements = replacements
        self.concerns = concerns
        self.loose: list[ty.Symbol] = []

    def type(self, type: ty.Type) -> ty.Type:
        if not type.contents & self.concerns:
            return type
        if isinstance(type, ty.Named) and type.name in self.replacements:
            return self.replace(type)
        if isinstance(type, ty.Arrow) and not isinstance(type.result, ty.Arrow):
            param, before = self.type(type.param), len(self.loose)
            result, hidden = self.type(type.result), type.hidden + tuple(self.loose[before:])
            del self.loose[before:]
            return with_sides(type, param, result, hidden)
        return map_parts(type, self.type, self.size)

    def replace(self, type: ty.Named) -> ty.Type:
        replacement = self.replacements[type.name]
        if not isinstance(replacement, ty.Abbreviation):
            return cast(ty.Type, replacement)
        expanded, hidden = expand(replacement, type.args)
        self.loose += hidden
        return self.type(expanded)

    def size(self, size: ty.Size) -> ty.Size:
        size = resolve_size(size)
        if isinstance(size, ty.Symbol):
            return cast(ty.Size, self.replacements.get(size, size))
        if not isinstance(size, ty.Formula):
            return size
        if size.symbols is not None and not any(name in self.replacements for name in size.symbols):
            return size
        if isinstance(size.key, ty.Symbol) and size.key in self.replacements:
            size = ty.Formula(size.head, self.size(size.key), size.operands, size.args, size.memo)
        return map_formula(size, self.type, self.size)


def substitute(type: ty.Type, replacements: Replacements | Mapping[ty.Symbol, ty.Size]) -> ty.Type:
    return Substitution(cast(Replacements, replacements)).type(type) if replacements else type


def expand(
    abbreviation: ty.Abbreviation, args: tuple[ty.Argument, ...]
) -> tuple[ty.Type, list[ty.Symbol]]:
    """What an abbreviation stands for, with new names for the sizes that it hides."""
    hidden = [ty.size_symbol(size.name, size.span, size.unknown) for size in abbreviation.hidden]
    replacements = dict(zip((*abbreviation.params, *abbreviation.hidden), (*args, *hidden)))
    return substitute(abbreviation.type, replacements), hidden


def represent(abstract: ty.Named) -> ty.Type:
    """The type behind an abstract one, which may be abstract in turn."""
    assert abstract.name.representation, abstract.name
    type, hidden = expand(abstract.name.representation, abstract.args)
    return substitute(type, dict.fromkeys(hidden))
