"""Unification of sizes, in two types whose structure is already known to agree.

    [?1 + 1]f32  with  [n + 1]f32    ->    ?1 = n

In a cell, sizes that do not unify are still accepted if their current values are equal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from arrc.check.core import SizeOf
from arrc.check.errors import Mismatch, place, quote
from arrc.check.sizes.formulas import (
    canonical,
    is_existential,
    is_open,
    same_size,
    similar,
    solve,
    value_of,
)
from arrc.check.sizes.witnesses import SizeName, names_in
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter
from arrc.check.types.substitution import (
    Substitution,
    map_parts,
    map_sizes,
    parts,
    resolve_size,
    resolve_types,
    substitute,
)
from arrc.diagnostics import Span

_COERCE = "If they are equal, say so with a coercion, such as `xs :> [n]f32`."
_SAME_FOR_ALL_CALLS = "That must be known before the function is called, and be the same each time."


@dataclass(frozen=True, slots=True)
class KnownSizes:
    """The values that sizes have when a cell starts, and which of them were taken as equal."""

    value: Callable[[ty.Symbol], int | None]
    equalities: list[tuple[ty.Size, ty.Size]] = field(default_factory=list)


def paired(one: ty.Type, other: ty.Type) -> Iterator[tuple[ty.Argument, ty.Argument]]:
    """The corresponding parts of two types of one structure."""
    match one, other:
        case ty.Array(), ty.Array():
            yield from ((one.size, other.size), (one.element, other.element))
        case ty.Record(), ty.Record():
            yield from ((type, other.fields[name]) for name, type in one.fields.items())
        case ty.Sum(), ty.Sum():
            for name, payload in one.constructors.items():
                yield from zip(payload, other.constructors[name])
        case (ty.Named(), ty.Named()) | (ty.Arrow(), ty.Arrow()):
            yield from zip(parts(one), parts(other))


def paired_sizes(one: ty.Type, other: ty.Type) -> Iterator[tuple[ty.Size, ty.Size]]:
    """The corresponding sizes, in the order in which `map_sizes` meets those of the first type."""
    if one.contents & ty.HAS_SIZE:
        for mine, theirs in paired(one, other):
            if isinstance(mine, ty.Type) and isinstance(theirs, ty.Type):
                yield from paired_sizes(mine, theirs)
            elif not isinstance(mine, ty.Type) and not isinstance(theirs, ty.Type):
                yield mine, theirs


class Solver:
    """The size variables of one definition.

    A variable can stand only for names of a lower level, which were in scope when it was made.
    Unknown sizes are exempt: the causality check says whether they are computed in time.
    """

    def __init__(self, facts: KnownSizes | None = None) -> None:
        self.facts = facts
        self.now = 0
        self.variables: list[ty.SizeVar] = []
        self.has_existentials = False
        self.has_unknowns = False
        # The sizes that the definition's parameters leave out, and why its body then ties them
        # down. `site` is the code whose sizes are being unified.
        self.parameter_sizes: dict[ty.Size, Span] = {}
        self.constraints: list[tuple[str, Span]] = []
        self.site: Span | None = None
        # The sizes that the function types being compared bind, each with its counterpart.
        self._bound: dict[SizeName, ty.Symbol | None] = {}

    def tick(self) -> int:
        self.now += 1
        return self.now

    def variable(self, span: Span | None, why: str, lifted: bool = False) -> ty.SizeVar:
        self.variables.append(ty.SizeVar(self.tick(), span, why, lifted, mention=self.now))
        return self.variables[-1]

    @contextmanager
    def at_one_level(self) -> Iterator[None]:
        """The variables that are made inside all have one level."""
        count, level = len(self.variables), self.tick()
        yield
        for variable in self.variables[count:]:
            variable.level = min(variable.level, level)

    def unknown(self, span: Span | None, why: str) -> ty.Symbol:
        self.has_unknowns = True
        return ty.size_symbol("d", span, why, self.tick())

    def with_fresh_sizes(
        self, type: ty.Type, span: Span, why: str, lifted: bool = False
    ) -> ty.Type:
        """A type from the first pass, with a new variable for each size."""
        mention = self.tick()

        def on_size(binders: tuple[ty.Symbol, ...], _: ty.Size) -> ty.Size:
            variable = self.variable(span, why, lifted)
            variable.binders, variable.mention = binders, mention
            return variable

        def on_type(binders: tuple[ty.Symbol, ...], part: ty.Type) -> ty.Type:
            if not part.contents & ty.HAS_SIZE:
                return part
            if not isinstance(part, ty.Arrow):
                return map_parts(part, partial(on_type, binders), partial(on_size, binders))
            param = on_type(binders, part.param)
            binder = ty.Symbol(part.binder.name if part.binder else "", span, param)
            result = on_type((*binders, binder), part.result)
            return ty.Arrow(param, result, binder, (), part.consumes, part.fresh)

        return on_type((), resolve_types(type))

    def instantiate(
        self, symbol: ty.Symbol, types: Iterable[ty.Argument], span: Span, lifted: bool = True
    ) -> tuple[ty.Type, tuple[ty.Argument, ...]]:
        """The type and arguments of one use, given the type arguments that the first pass found."""
        given: dict[ty.Param, ty.Argument] = {}
        pending = iter(types)
        for param in symbol.params:
            arg = next(pending, None)
            if isinstance(arg, ty.Type):
                given[param] = resolve_types(arg)
            else:
                why = f"the size `{param.name}` of `{symbol.name}`"
                given[param] = self.variable(span, why, lifted)
        instance = _Instantiation(self, given, symbol, span, lifted)
        type = instance.type(symbol.type)
        return type, tuple(map(instance.argument, symbol.params))

    # Unification

    def unify(self, expected: ty.Type, actual: ty.Type) -> None:
        if expected is actual or not expected.contents & (ty.HAS_SIZE | ty.HAS_FUNCTION):
            return
        if isinstance(expected, ty.Arrow) and isinstance(actual, ty.Arrow):
            self._functions(expected, actual)
            return
        for one, other in paired(expected, actual):
            if isinstance(one, ty.Type) and isinstance(other, ty.Type):
                self.unify(one, other)
            elif not isinstance(one, ty.Type) and not isinstance(other, ty.Type):
                self._whole_sizes(one, other)

    def _functions(self, expected: ty.Arrow, actual: ty.Arrow) -> None:
        if actual.consumes and not expected.consumes:
            hint = "The function consumes an argument (marked `*`), which it must not do here."
            raise Mismatch(lambda _: [hint, "Wrap it in one that passes it a `copy`."])
        if ty.is_unique(expected.fresh, expected.result) and not ty.is_unique(
            actual.fresh, actual.result
        ):
            raise Mismatch(lambda _: ["The function's result must be marked `*`: free of aliases."])
        self.unify(actual.param, expected.param)
        if not expected.result.contents & ty.HAS_SIZE:
            self.unify(expected.result, actual.result)
            return
        # What the expected type hides can be anything, and what the actual one hides is unknown.
        anything = {size: ty.SizeVar(self.tick(), size.span, "") for size in expected.hidden}
        why = "differs from one call of the function to the next"
        unknown = {
            size: size if size.unknown else ty.size_symbol(size.name, size.span, why)
            for size in actual.hidden
        }
        outside = self._bound
        self._bound = outside | dict.fromkeys([*anything.values(), *unknown.values()])
        for binder, other in ((expected.binder, actual.binder), (actual.binder, expected.binder)):
            if binder:
                self._bound[binder] = other
        try:
            self.unify(substitute(expected.result, anything), substitute(actual.result, unknown))
        finally:
            self._bound = outside
        for hidden, variable in anything.items():
            found = canonical(variable)
            if is_open(found) and found.lifted:
                found.existential, self.has_existentials = hidden, True

    def _whole_sizes(self, expected: ty.Size, actual: ty.Size) -> None:
        try:
            self._sizes(expected, actual)
        except Mismatch:
            self._solve_now(expected, actual)
            if not self._equal_now(expected, actual):
                raise

    def _sizes(self, expected: ty.Size, actual: ty.Size) -> None:
        expected, actual = canonical(expected), canonical(actual)
        if expected == actual or (
            isinstance(actual, ty.Symbol) and self._bound.get(actual) == expected
        ):
            return
        if isinstance(expected, ty.Formula) and isinstance(actual, ty.Formula):
            if not similar(expected, actual):
                raise self._mismatch(expected, actual)
            for one, other in zip(expected.operands, actual.operands):
                self._whole_sizes(one, other)
        elif not any(
            attempt(*sides)
            for attempt in (self._link, self._link_to_binders, self._make_existential)
            for sides in ((expected, actual), (actual, expected))
        ):
            raise self._mismatch(expected, actual)

    def _bound_in(self, size: ty.Size) -> list[SizeName]:
        return [name for name in names_in(size) if name in self._bound] if self._bound else []

    def _link(self, variable: ty.Size, size: ty.Size) -> bool:
        if not is_open(variable):
            return False
        if variable not in self._bound:
            if self._bound_in(size):
                return False
            self._occurs_check(variable, size)
        self._note_constraint(variable, size)
        variable.solution = size
        return True

    def _note_constraint(self, variable: ty.SizeVar, size: ty.Size) -> None:
        owners = {canonical(own): span for own, span in self.parameter_sizes.items()}
        if variable not in owners or self.site is None or (is_open(size) and size not in owners):
            return
        other = f"that of {quote(owners[size])}" if size in owners else TypePrinter().size(size)
        fact = f"A size of {quote(owners[variable])} has to be {other}"
        self.constraints.append((fact, self.site))

    def _occurs_check(self, variable: ty.SizeVar, size: ty.Size) -> None:
        for name in map(canonical, names_in(size)):
            assert isinstance(name, (ty.Symbol, ty.SizeVar))
            if name is variable:
                raise self._mismatch(variable, size, "A size cannot contain itself.")
            if name.level > variable.level and isinstance(name, ty.Symbol) and not name.unknown:
                hint = f"`{name.name}` is not in scope where that size arises."
                raise self._mismatch(variable, size, hint)
            name.level = min(name.level, variable.level)

    def _link_to_binders(self, variable: ty.Size, size: ty.Size) -> bool:
        """Lets a variable in a function's result depend on that function's parameters."""
        if not is_open(variable):
            return False
        own: dict[ty.Param, ty.Argument] = {}
        for name in self._bound_in(size):
            binder = name if name in variable.binders else self._bound[name]
            if not isinstance(name, ty.Symbol) or binder not in variable.binders:
                return False
            own[name] = binder
        variable.solution = Substitution(own).size(size)
        return True

    def _make_existential(self, variable: ty.Size, size: ty.Size) -> bool:
        if not isinstance(variable, ty.SizeVar) or not self._bound_in(size):
            return False
        if variable.lifted and not is_existential(variable):
            variable.existential, self.has_existentials = size, True
        return is_existential(variable)

    def _value(self, size: ty.Size) -> int | None:
        return value_of(size, self.facts.value) if self.facts else None

    def _solve_now(self, expected: ty.Size, actual: ty.Size) -> None:
        """In a cell, `[?n + 1]` accepts an array of 5, by making `?n` its length less 1."""
        if self._value(actual) is not None and (found := solve(expected, actual, is_open)):
            variable, size = found
            if (value := self._value(size)) is not None and value >= 0:
                self._link(variable, size)

    def _equal_now(self, one: ty.Size, other: ty.Size) -> bool:
        """Whether the data that a cell starts with makes two sizes equal."""
        if not self.facts or (not any(names_in(one)) and not any(names_in(other))):
            return False
        value = self._value(one)
        if value is None or value != self._value(other):
            return False
        self.facts.equalities.append((resolve_size(one), resolve_size(other)))
        return True

    def _mismatch(self, expected: ty.Size, actual: ty.Size, *hints: str) -> Mismatch:
        def explain(printer: TypePrinter) -> Iterator[str]:
            for variable, size in ((expected, actual), (actual, expected)):
                if is_open(variable):
                    yield f"`{printer.size(size)}` cannot be {variable.why}."
                    advice = hints or (_SAME_FOR_ALL_CALLS,)
                    break
            else:
                yield f"The sizes `{printer.size(expected)}` and `{printer.size(actual)}` differ."
                advice = () if None not in map(self._value, (expected, actual)) else (_COERCE,)
            for name in dict.fromkeys([*names_in(expected), *names_in(actual)]):
                if isinstance(name, ty.Symbol):
                    yield from self._provenance(name, printer.name(name))
            yield from advice

        return Mismatch(explain)

    def _provenance(self, size: ty.Symbol, shown: str) -> Iterator[str]:
        if (value := self._value(size)) is not None:
            owner = size.origin.value.name if isinstance(size.origin, SizeOf) else None
            yield f"`{shown}` is {value}" + (f": a length of `{owner}`." if owner else ".")
        elif size.unknown:
            yield f"`{shown}` {size.unknown}, {place(size.span)}."
        elif isinstance(size.origin, SizeOf):
            yield f"`{shown}` is a size of `{size.origin.value.name}`."
        elif size.span and not size.span.source.library:
            yield f"`{shown}` is bound {place(size.span)}."

    # Branches

    def join(
        self, one: ty.Type, other: ty.Type, span: Span, why: str
    ) -> tuple[ty.Type, list[ty.Symbol]]:
        """A type for values of either type, and the unknown sizes that it has where they differ."""
        pairs, self.site = list(paired_sizes(one, other)), span
        for pair in pairs:
            self.try_to_agree(*pair)
        differences: list[tuple[ty.Size, ty.Size, ty.Symbol]] = []
        others = (theirs for _, theirs in pairs)

        def on_size(mine: ty.Size) -> ty.Size:
            theirs = next(others)
            if same_size(mine, theirs):
                return mine
            for left, right, unknown in differences:
                if same_size(left, mine) and same_size(right, theirs):
                    return unknown
            differences.append((mine, theirs, self.unknown(span, why)))
            return differences[-1][2]

        return map_sizes(one, on_size), [unknown for _, _, unknown in differences]

    def try_to_agree(self, one: ty.Size, other: ty.Size) -> None:
        """Solves a variable only with what has no higher level."""
        one, other = canonical(one), canonical(other)
        if isinstance(one, ty.Formula) and isinstance(other, ty.Formula) and similar(one, other):
            # `[1 + ?n]` and `[?n + 1]`, as a loop that grows at either end has, leave `?n` open.
            shared = {*map(canonical, names_in(one))} & {*map(canonical, names_in(other))}
            shared -= {*map(canonical, self.parameter_sizes)}
            for pair in zip(one.operands, other.operands):
                if shared.isdisjoint(map(canonical, pair)) or all(map(any, map(names_in, pair))):
                    self.try_to_agree(*pair)
            return
        for variable, size in ((one, other), (other, one)):
            if is_open(variable) and all(
                name is not variable and name.level <= variable.level
                for name in map(canonical, names_in(size))
                if isinstance(name, (ty.Symbol, ty.SizeVar))
            ):
                self._link(variable, size)
                return


class _Instantiation(Substitution):
    """Gives sizes to each type argument where it is first mentioned, and copies of them later."""

    def __init__(
        self,
        solver: Solver,
        given: dict[ty.Param, ty.Argument],
        symbol: ty.Symbol,
        span: Span,
        lifted: bool,
    ) -> None:
        super().__init__(given)
        self.given = given
        self.solver, self.symbol, self.span, self.lifted = solver, symbol, span, lifted
        self.sized: dict[ty.Param, ty.Type] = {}

    def replace(self, type: ty.Named) -> ty.Type:
        param, arg = type.name, self.given[type.name]
        assert isinstance(arg, ty.Type)
        if not arg.contents & ty.HAS_SIZE:
            return arg
        lifted = self.lifted and bool(param.liftedness)
        if param not in self.sized:
            why = f"a size in the type `{param.name}` of `{self.symbol.name}`"
            self.sized[param] = self.solver.with_fresh_sizes(arg, self.span, why, lifted)
        elif lifted:
            return map_sizes(self.sized[param], partial(_copy, self.solver.tick()))
        return self.sized[param]

    def argument(self, param: ty.Param) -> ty.Argument:
        arg = self.sized.get(param) or self.given[param]
        if isinstance(param, ty.TypeName) and isinstance(arg, ty.Type) and param not in self.sized:
            return map_sizes(arg, lambda _: None)
        return arg


def _copy(mention: int, original: ty.Size) -> ty.Size:
    assert isinstance(original, ty.SizeVar)
    return ty.SizeVar(
        original.level, original.span, original.why, original=original, mention=mention
    )
