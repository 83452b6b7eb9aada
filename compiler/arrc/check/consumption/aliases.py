"""Which memory the parts of a value may share with other values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from arrc.check.errors import quote
from arrc.check.types.nodes import (
    Arrow,
    Prim,
    Record,
    Stars,
    Sum,
    Type,
    components,
    stars_at,
)
from arrc.diagnostics import Span

# A set this large gets no more names for the same memory, so that long programs stay linear.
_MAX_SYNONYMS = 16


@dataclass(slots=True, eq=False)
class Owner:
    """A variable or an intermediate result. Consuming any of its `parts` consumes them all.

    Only what was `born` in the innermost function or loop can be consumed there. An owner that is
    `kept` cannot be consumed at all, for that reason.
    """

    source: str | Span
    born: int
    kept: str | None = None
    is_global: bool = False
    parts: list[Part] = field(default_factory=list)

    @property
    def description(self) -> str:
        source = self.source
        return f"`{source}`" if isinstance(source, str) else f"the result of {quote(source)}"


@dataclass(slots=True, eq=False)
class Part:
    owner: Owner


Shared: TypeAlias = frozenset[Part]
NOTHING: Shared = frozenset()


@dataclass(frozen=True, slots=True)
class Closure:
    """A function that holds `shared`. Given `missing` more arguments, its result is `fresh`."""

    shared: Shared
    missing: int = 0
    fresh: Stars = False


# Records and sums have an entry for each of their `components`.
Aliases: TypeAlias = "Shared | Closure | dict[str, Aliases]"


def age(part: Part) -> tuple[int, str]:
    """Orders parts, so that a message always names the same one."""
    return part.owner.born, part.owner.description


def leaves(aliases: Aliases) -> Iterator[Shared | Closure]:
    if isinstance(aliases, dict):
        for component in aliases.values():
            yield from leaves(component)
    else:
        yield aliases


def everything(aliases: Aliases) -> Shared:
    if isinstance(aliases, frozenset):
        return aliases
    return NOTHING.union(*(x.shared if isinstance(x, Closure) else x for x in leaves(aliases)))


def in_arrays(aliases: Aliases) -> Shared:
    return NOTHING.union(*(leaf for leaf in leaves(aliases) if isinstance(leaf, frozenset)))


def component(aliases: Aliases, name: str) -> Aliases:
    return aliases[name] if isinstance(aliases, dict) else aliases


def spread(type: Type, shared: Shared, fresh: Stars = False) -> Aliases:
    """A value of the type in which every part that is not `fresh` may share all of `shared`."""
    if isinstance(type, Prim):
        return NOTHING
    if isinstance(type, Arrow):
        return Closure(shared)
    if isinstance(type, (Record, Sum)):
        parts = components(type).items()
        return {name: spread(part, shared, stars_at(fresh, name)) for name, part in parts}
    return NOTHING if fresh else shared


def map_shared(aliases: Aliases, change: Callable[[Shared], Shared]) -> Aliases:
    if isinstance(aliases, dict):
        return {name: map_shared(part, change) for name, part in aliases.items()}
    if isinstance(aliases, Closure):
        return Closure(change(aliases.shared), aliases.missing, aliases.fresh)
    return change(aliases)


def combine(one: Aliases, other: Aliases) -> Aliases:
    """A value that is one of two, which hold no functions."""
    if isinstance(one, dict):
        return {name: combine(part, component(other, name)) for name, part in one.items()}
    return everything(one) | everything(other)


def including(shared: Shared, owner: Owner) -> Shared:
    if len(shared) >= _MAX_SYNONYMS:
        return shared
    owner.parts.append(Part(owner))
    return shared | {owner.parts[-1]}


def owned(aliases: Aliases, type: Type, owner: Owner) -> Aliases:
    """The value as a variable has it."""
    if isinstance(type, Prim):
        return NOTHING
    if isinstance(type, (Record, Sum)):
        parts = components(type).items()
        return {name: owned(component(aliases, name), part, owner) for name, part in parts}
    return map_shared(aliases, lambda shared: including(shared, owner))


def fields_of(aliases: Aliases, type: Type, stars: Stars) -> Iterator[tuple[Shared, Type, Stars]]:
    """The parts of a value that are not records, each with its type and stars."""
    if isinstance(type, Record):
        for name, part in type.fields.items():
            yield from fields_of(component(aliases, name), part, stars_at(stars, name))
    else:
        yield everything(aliases), type, stars
