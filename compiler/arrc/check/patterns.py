"""Queries on patterns, and the exhaustiveness check.

    match p case (true, _) -> ... case (_, 0) -> ...    ->    unmatched: (false, _)

The check is the usefulness algorithm of Maranget, "Warnings for pattern matching" (2007): the
patterns are rows of a matrix, which is specialised by each constructor of its first column.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from arrc.check import core
from arrc.check.types import nodes as ty
from arrc.check.types.printer import is_tuple
from arrc.check.types.substitution import resolve
from arrc.diagnostics import CompileError, Span

# Deciding whether patterns cover a type takes exponential time at worst.
_MAX_STEPS = 200_000


def bindings(
    pattern: core.Pattern, unique: ty.Uniqueness = False
) -> Iterator[tuple[ty.Symbol, ty.Uniqueness]]:
    """The symbols that a pattern binds, each with the uniqueness of its nearest annotation."""
    match pattern:
        case core.Bind(symbol=ty.Symbol() as symbol):
            yield symbol, unique
        case core.Annotated():
            yield from bindings(pattern.pattern, pattern.annotation.unique)
        case core.Fields():
            for name, field in pattern.fields.items():
                yield from bindings(field, ty.unique_at(unique, name))
        case core.Variant():
            for place, item in enumerate(pattern.payload):
                yield from bindings(
                    item, ty.unique_at(ty.unique_at(unique, pattern.constructor), str(place))
                )


def symbols(pattern: core.Pattern) -> list[ty.Symbol]:
    return [symbol for symbol, _ in bindings(pattern)]


def size_terms(pattern: core.Pattern) -> Iterator[core.Term]:
    """The terms that compute sizes in a pattern's annotations."""
    if isinstance(pattern, core.Annotated):
        yield from (term for _, term in pattern.annotation.formulas)
        yield from size_terms(pattern.pattern)
    elif isinstance(pattern, core.Fields):
        for field in pattern.fields.values():
            yield from size_terms(field)


def bare(pattern: core.Pattern) -> core.Bind | core.Fields | core.Variant | core.Constant:
    while isinstance(pattern, core.Annotated):
        pattern = pattern.pattern
    return pattern


def name_of(pattern: core.Pattern) -> ty.Symbol | None:
    """The symbol that a pattern gives to the whole value."""
    inner = bare(pattern)
    return inner.symbol if isinstance(inner, core.Bind) else None


def consumes(pattern: core.Pattern) -> bool:
    if isinstance(pattern, core.Annotated):
        return bool(pattern.annotation.unique) or consumes(pattern.pattern)
    return isinstance(pattern, core.Fields) and any(map(consumes, pattern.fields.values()))


def function_type(
    params: Sequence[core.Pattern],
    result: ty.Type,
    hidden: tuple[ty.Symbol, ...] = (),
    fresh: ty.Uniqueness = False,
) -> ty.Type:
    for param in reversed(params):
        result = ty.Arrow(param.type, result, name_of(param), hidden, consumes(param), fresh)
        hidden, fresh = (), False
    return result


@dataclass(frozen=True, slots=True)
class _Head:
    """One way to build a value. `label` is a constructor, a literal, or a record's fields."""

    label: str | tuple[str, ...]
    arity: int

    def show(self, items: Sequence[str]) -> str:
        if isinstance(self.label, str):
            words = (f"({item})" if item[0] == "#" and " " in item else item for item in items)
            return " ".join([self.label, *words])
        fields = dict(zip(self.label, items))
        if is_tuple(fields):
            return f"({', '.join(fields[str(k)] for k in range(len(fields)))})"
        return "{" + ", ".join(f"{name} = {item}" for name, item in fields.items()) + "}"


# None matches anything.
_Row: TypeAlias = list[core.Pattern | None]


def _split(pattern: core.Pattern | None) -> tuple[_Head, _Row] | None:
    match pattern and bare(pattern):
        case core.Fields(fields=fields):
            names = tuple(sorted(fields))
            return _Head(names, len(names)), [fields[name] for name in names]
        case core.Variant(constructor=constructor, payload=payload):
            return _Head(f"#{constructor}", len(payload)), list(payload)
        case core.Constant(value=value):
            return _Head(str(value).lower(), 0), []
    return None


def _all_heads(pattern: core.Pattern, head: _Head) -> list[_Head] | None:
    """All ways to build a value of the pattern's type, if they are few."""
    type = resolve(pattern.type)
    if isinstance(type, ty.Sum):
        return [_Head(f"#{name}", len(payload)) for name, payload in type.constructors.items()]
    if type is ty.BOOL:
        return [_Head("true", 0), _Head("false", 0)]
    return [head] if isinstance(head.label, tuple) else None


class _Coverage:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.steps = 0

    def missed(self, rows: list[_Row], width: int) -> list[str] | None:
        """`width` values that no row matches."""
        self.steps += len(rows)
        if self.steps > _MAX_STEPS:
            raise CompileError("these patterns are too intricate to check", self.span)
        if not rows:
            return ["_"] * width
        if any(all(map(_always_matches, row)) for row in rows):
            return None
        heads: list[_Head] | None = None
        by_head: dict[_Head, list[_Row]] = {}
        others: list[_Row] = []
        for first, *rest in rows:
            if first and (split := _split(first)):
                heads = heads or _all_heads(first, split[0])
                by_head.setdefault(split[0], []).append(split[1] + rest)
            else:
                others.append(rest)
        absent = [head for head in heads or () if head not in by_head]
        if heads is None or absent:
            value = absent[0].show(["_"] * absent[0].arity) if absent else "_"
            values = self.missed(others, width - 1)
            return None if values is None else [value, *values]
        for head in heads:
            padded = ([*[None] * head.arity, *row] for row in others)
            values = self.missed([*by_head[head], *padded], head.arity + width - 1)
            if values is not None:
                return [head.show(values[: head.arity]), *values[head.arity :]]
        return None


def _always_matches(pattern: core.Pattern | None) -> bool:
    inner = pattern and bare(pattern)
    if isinstance(inner, core.Fields):
        return all(map(_always_matches, inner.fields.values()))
    return inner is None or isinstance(inner, core.Bind)


def unmatched_value(patterns: Sequence[core.Pattern], span: Span) -> str | None:
    """A value that none of the patterns matches, as a pattern."""
    values = _Coverage(span).missed([[pattern] for pattern in patterns], 1)
    return values[0] if values else None
