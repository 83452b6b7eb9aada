"""Which parts of the result of a function or of a loop's body share no memory with anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from arrc.check import core
from arrc.check.consumption.aliases import (
    NOTHING,
    Aliases,
    Owner,
    Part,
    Shared,
    age,
    component,
    everything,
    fields_of,
    spread,
)
from arrc.check.patterns import bindings, symbols
from arrc.check.types.nodes import (
    Arrow,
    Named,
    Prim,
    Record,
    Stars,
    Sum,
    Symbol,
    Type,
    components,
    starred,
    stars_at,
)
from arrc.diagnostics import CompileError, Span

Parameters = dict[Symbol, tuple[Owner, Stars]]

COPY = "Use `copy` to get an array that shares nothing."


def all_starred(stars: Stars, type: Type) -> bool:
    """Whether every array in the type has a star."""
    if isinstance(type, (Record, Sum)):
        return all(
            all_starred(stars_at(stars, name), part) for name, part in components(type).items()
        )
    return isinstance(type, Prim) or (bool(stars) and not isinstance(type, Arrow))


def require_fresh(result: Aliases, type: Type, stars: Stars, borrowed: Shared, span: Span) -> None:
    """A part with a star may share nothing that is `borrowed`, and nothing with other parts."""
    fields = list(fields_of(result, type, stars)) if stars else []
    counts = Counter(part for shared, _, _ in fields for part in shared)
    for shared, part_type, part_stars in fields:
        if not starred(part_stars, part_type):
            continue
        if not shared.isdisjoint(borrowed):
            owner = min(shared & borrowed, key=age).owner
            message = f"the result is marked `*`, but may share memory with {owner.description}"
            raise CompileError(message, span, "The function does not own that.", COPY)
        if any(counts[part] > 1 for part in shared):
            message = "a part of the result is marked `*`, but may share memory with another part"
            raise CompileError(message, span, COPY)


def infer_fresh(result: Aliases, type: Type, borrowed: Shared) -> Stars:
    """An abstract value may hold an array twice, so it is fresh only if it shares nothing."""
    counts: Counter[Part] = Counter()
    for shared, part_type, _ in fields_of(result, type, False):
        counts.update([*shared] * (2 if isinstance(part_type, Named) else 1))
    spoilt = borrowed.union(part for part, count in counts.items() if count > 1)

    def stars(aliases: Aliases) -> Stars:
        if isinstance(aliases, dict):
            return {name: stars(part) for name, part in aliases.items()}
        return isinstance(aliases, frozenset) and spoilt.isdisjoint(aliases)

    found = stars(result)
    return found if starred(found, type) else False


def unconsumed(initial: Aliases, type: Type, stars: Stars, own: Shared) -> Aliases:
    """What a loop gives if it runs no iteration."""
    if isinstance(type, Record):
        return {
            name: unconsumed(component(initial, name), part, stars_at(stars, name), own)
            for name, part in type.fields.items()
        }
    return spread(type, own | (NOTHING if starred(stars, type) else everything(initial)), stars)


def consumed_by_loop(
    loop: core.Loop,
    result: Aliases,
    params: Parameters,
    eaten: set[Owner],
    entered: int,
) -> Stars:
    """The parts of a loop's parameter that are consumed: by the body, or in a later iteration."""
    returned = dict(_returned(loop.pattern, result))
    fixed = {symbol: stars for symbol, stars in bindings(loop.pattern, False) if stars}
    by_owner = {owner: symbol for symbol, (owner, _) in params.items() if not owner.kept}
    pending = [symbol for symbol, (owner, _) in params.items() if owner in eaten or symbol in fixed]
    consuming = dict.fromkeys(pending)
    while pending:
        for part in returned.get(pending.pop(), ()):
            symbol = by_owner.get(part.owner)
            if symbol and symbol not in consuming:
                consuming[symbol] = None
                pending.append(symbol)
    counts = Counter(part for shared in returned.values() for part in shared)
    for symbol in consuming:
        for part in sorted(returned.get(symbol, ()), key=age):
            if part.owner.born < entered or counts[part] > 1:
                outside = part.owner.born < entered
                other = part.owner.description if outside else "that of another parameter"
                raise CompileError(
                    f"the loop consumes `{symbol.name}`, but its next value may share memory"
                    f" with {other}",
                    core.final(loop.body).span,
                    COPY,
                )
    return _pattern_stars(loop.pattern, set(consuming))


def _returned(pattern: core.Pattern, result: Aliases) -> Iterator[tuple[Symbol, Shared]]:
    if isinstance(pattern, core.Annotated):
        yield from _returned(pattern.pattern, result)
    elif isinstance(pattern, core.Fields):
        for name, part in pattern.fields.items():
            yield from _returned(part, component(result, name))
    else:
        yield from ((symbol, everything(result)) for symbol in symbols(pattern)[:1])


def _pattern_stars(pattern: core.Pattern, consuming: set[Symbol]) -> Stars:
    if isinstance(pattern, core.Annotated):
        return pattern.annotation.stars or _pattern_stars(pattern.pattern, consuming)
    if isinstance(pattern, core.Fields):
        stars = {name: _pattern_stars(part, consuming) for name, part in pattern.fields.items()}
        return any(stars.values()) and stars
    return not consuming.isdisjoint(symbols(pattern))
