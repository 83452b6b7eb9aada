"""Freshness: which parts of the result of a function or a loop's body alias nothing else.

Such parts may be marked `*`. For a loop, a fixed point finds the parameters that it consumes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from arrc.check import core
from arrc.check.consumption.aliases import (
    EMPTY,
    Alias,
    Aliases,
    AliasSet,
    Owner,
    component,
    fields_of,
    flatten,
    of_type,
    program_order,
)
from arrc.check.patterns import bindings, symbols
from arrc.check.types import nodes as ty
from arrc.diagnostics import CompileError, Span

Parameters = dict[ty.Symbol, tuple[Owner, ty.Uniqueness]]

COPY_HINT = "Use `copy` to get an array that shares nothing."


def all_unique(unique: ty.Uniqueness, type: ty.Type) -> bool:
    """Whether every array in the type is marked `*`."""
    if isinstance(type, (ty.Record, ty.Sum)):
        return all(
            all_unique(ty.unique_at(unique, name), part)
            for name, part in ty.components(type).items()
        )
    return ty.is_scalar(type) or (bool(unique) and not isinstance(type, ty.Arrow))


def require_fresh(
    result: Aliases, type: ty.Type, unique: ty.Uniqueness, borrowed: AliasSet, span: Span
) -> None:
    """A part marked `*` may share nothing that is `borrowed`, and nothing with other parts."""
    fields = list(fields_of(result, type, unique)) if unique else []
    counts = Counter(part for shared, _, _ in fields for part in shared)
    for shared, part_type, part_unique in fields:
        if not ty.is_unique(part_unique, part_type):
            continue
        if not shared.isdisjoint(borrowed):
            owner = min(shared & borrowed, key=program_order).owner
            message = f"the result is marked `*`, but may share memory with {owner.description}"
            raise CompileError(message, span, "The function does not own that.", COPY_HINT)
        if any(counts[part] > 1 for part in shared):
            message = "a part of the result is marked `*`, but may share memory with another part"
            raise CompileError(message, span, COPY_HINT)


def infer_fresh(result: Aliases, type: ty.Type, borrowed: AliasSet) -> ty.Uniqueness:
    """An abstract value may hold an array twice, so it is fresh only if it shares nothing."""
    counts: Counter[Alias] = Counter()
    for shared, part_type, _ in fields_of(result, type, False):
        counts.update([*shared] * (2 if isinstance(part_type, ty.Named) else 1))
    aliased = borrowed.union(part for part, count in counts.items() if count > 1)

    def unique(aliases: Aliases) -> ty.Uniqueness:
        if isinstance(aliases, dict):
            return {name: unique(part) for name, part in aliases.items()}
        return isinstance(aliases, frozenset) and aliased.isdisjoint(aliases)

    found = unique(result)
    return found if ty.is_unique(found, type) else False


def unconsumed(initial: Aliases, type: ty.Type, unique: ty.Uniqueness, own: AliasSet) -> Aliases:
    """What a loop gives if it runs no iteration."""
    if isinstance(type, ty.Record):
        return {
            name: unconsumed(component(initial, name), part, ty.unique_at(unique, name), own)
            for name, part in type.fields.items()
        }
    return of_type(type, own | (EMPTY if ty.is_unique(unique, type) else flatten(initial)), unique)


def consumed_by_loop(
    loop: core.Loop, result: Aliases, params: Parameters, consumed: set[Owner], entered: int
) -> ty.Uniqueness:
    """The parts of a loop's parameter that are consumed: by the body, or in a later iteration."""
    returned = dict(_returned(loop.pattern, result))
    fixed = {symbol: unique for symbol, unique in bindings(loop.pattern, False) if unique}
    by_owner = {owner: symbol for symbol, (owner, _) in params.items() if not owner.read_only}
    pending = [
        symbol for symbol, (owner, _) in params.items() if owner in consumed or symbol in fixed
    ]
    consuming = dict.fromkeys(pending)
    while pending:
        for part in returned.get(pending.pop(), ()):
            symbol = by_owner.get(part.owner)
            if symbol and symbol not in consuming:
                consuming[symbol] = None
                pending.append(symbol)
    counts = Counter(part for shared in returned.values() for part in shared)
    for symbol in consuming:
        for part in sorted(returned.get(symbol, ()), key=program_order):
            if part.owner.level < entered or counts[part] > 1:
                outside = part.owner.level < entered
                other = part.owner.description if outside else "that of another parameter"
                raise CompileError(
                    f"the loop consumes `{symbol.name}`, but its next value may share memory"
                    f" with {other}",
                    core.final(loop.body).span,
                    COPY_HINT,
                )
    return _unique_parts(loop.pattern, set(consuming))


def _returned(pattern: core.Pattern, result: Aliases) -> Iterator[tuple[ty.Symbol, AliasSet]]:
    if isinstance(pattern, core.Annotated):
        yield from _returned(pattern.pattern, result)
    elif isinstance(pattern, core.Fields):
        for name, part in pattern.fields.items():
            yield from _returned(part, component(result, name))
    else:
        yield from ((symbol, flatten(result)) for symbol in symbols(pattern)[:1])


def _unique_parts(pattern: core.Pattern, consuming: set[ty.Symbol]) -> ty.Uniqueness:
    if isinstance(pattern, core.Annotated):
        return pattern.annotation.unique or _unique_parts(pattern.pattern, consuming)
    if isinstance(pattern, core.Fields):
        unique = {name: _unique_parts(part, consuming) for name, part in pattern.fields.items()}
        return any(unique.values()) and unique
    return not consuming.isdisjoint(symbols(pattern))
