"""Alias sets: for each array in a value, the variables with which it may share memory.

let row = a[0]  let pair = (row, copy b)    ->    pair : ({pair, row, a}, {pair})
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from arrc.check.errors import quote
from arrc.check.types import nodes as ty
from arrc.diagnostics import Span

# A set this large gets no more names for the same memory, so that long programs stay linear.
_MAX_SYNONYMS = 16


@dataclass(slots=True, eq=False)
class Owner:
    """A variable or an intermediate result. Consuming any of its `parts` consumes them all.

    `level` numbers owners in program order: a function or loop consumes only those bound inside it.
    `read_only` is the reason, if there is one, why it cannot be consumed at all.
    """

    source: str | Span
    level: int
    read_only: str | None = None
    is_global: bool = False
    parts: list[Alias] = field(default_factory=list)

    @property
    def description(self) -> str:
        source = self.source
        return f"`{source}`" if isinstance(source, str) else f"the result of {quote(source)}"


@dataclass(slots=True, eq=False)
class Alias:
    """One array of a variable, as a member of alias sets."""

    owner: Owner


AliasSet: TypeAlias = frozenset[Alias]
EMPTY: AliasSet = frozenset()


@dataclass(frozen=True, slots=True)
class Closure:
    """A function that holds `shared`. Given `missing` more arguments, its result is `fresh`."""

    shared: AliasSet
    missing: int = 0
    fresh: ty.Uniqueness = False


# Records and sums have an entry for each of their `components`.
Aliases: TypeAlias = "AliasSet | Closure | dict[str, Aliases]"


def program_order(part: Alias) -> tuple[int, str]:
    """Orders parts, so that a message always names the same one."""
    return part.owner.level, part.owner.description


def leaves(aliases: Aliases) -> Iterator[AliasSet | Closure]:
    if isinstance(aliases, dict):
        for component in aliases.values():
            yield from leaves(component)
    else:
        yield aliases


def flatten(aliases: Aliases) -> AliasSet:
    if isinstance(aliases, frozenset):
        return aliases
    return EMPTY.union(*(x.shared if isinstance(x, Closure) else x for x in leaves(aliases)))


def in_arrays(aliases: Aliases) -> AliasSet:
    return EMPTY.union(*(leaf for leaf in leaves(aliases) if isinstance(leaf, frozenset)))


def component(aliases: Aliases, name: str) -> Aliases:
    return aliases[name] if isinstance(aliases, dict) else aliases


def of_type(type: ty.Type, shared: AliasSet, fresh: ty.Uniqueness = False) -> Aliases:
    """A value of the type in which every part that is not `fresh` may share all of `shared`."""
    if ty.is_scalar(type):
        return EMPTY
    if isinstance(type, ty.Arrow):
        return Closure(shared)
    if isinstance(type, (ty.Record, ty.Sum)):
        parts = ty.components(type).items()
        return {name: of_type(part, shared, ty.unique_at(fresh, name)) for name, part in parts}
    return EMPTY if fresh else shared


def map_sets(aliases: Aliases, change: Callable[[AliasSet], AliasSet]) -> Aliases:
    if isinstance(aliases, dict):
        return {name: map_sets(part, change) for name, part in aliases.items()}
    if isinstance(aliases, Closure):
        return Closure(change(aliases.shared), aliases.missing, aliases.fresh)
    return change(aliases)


def combine(one: Aliases, other: Aliases) -> Aliases:
    """A value that is one of two, which hold no functions."""
    if isinstance(one, dict):
        return {name: combine(part, component(other, name)) for name, part in one.items()}
    return flatten(one) | flatten(other)


def including(shared: AliasSet, owner: Owner) -> AliasSet:
    if len(shared) >= _MAX_SYNONYMS:
        return shared
    owner.parts.append(Alias(owner))
    return shared | {owner.parts[-1]}


def bound_to(aliases: Aliases, type: ty.Type, owner: Owner) -> Aliases:
    """Adds the variable `owner` to the alias set of each part of a value."""
    if ty.is_scalar(type):
        return EMPTY
    if isinstance(type, (ty.Record, ty.Sum)):
        parts = ty.components(type).items()
        return {name: bound_to(component(aliases, name), part, owner) for name, part in parts}
    return map_sets(aliases, lambda shared: including(shared, owner))


def fields_of(
    aliases: Aliases, type: ty.Type, unique: ty.Uniqueness
) -> Iterator[tuple[AliasSet, ty.Type, ty.Uniqueness]]:
    """The parts of a value that are not records, each with its type and uniqueness."""
    if isinstance(type, ty.Record):
        for name, part in type.fields.items():
            yield from fields_of(component(aliases, name), part, ty.unique_at(unique, name))
    else:
        yield flatten(aliases), type, unique
