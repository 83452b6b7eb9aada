"""Uniqueness checking: no array is used after it, or an alias of it, was consumed.

    let row = a[0]  let b = a with [0, 0] = 1  in row    is refused: `row` aliases the consumed `a`

One walk in evaluation order gives each term its alias sets and records what is consumed. See
Henriksen and others, "Futhark: purely functional GPU-programming with nested parallelism and
in-place array updates" (2017).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from arrc.check import core
from arrc.check.consumption.aliases import (
    EMPTY,
    Alias,
    Aliases,
    AliasSet,
    Closure,
    Owner,
    bound_to,
    combine,
    component,
    fields_of,
    flatten,
    in_arrays,
    including,
    map_sets,
    of_type,
    program_order,
)
from arrc.check.consumption.freshness import (
    COPY_HINT,
    Parameters,
    all_unique,
    consumed_by_loop,
    infer_fresh,
    require_fresh,
    unconsumed,
)
from arrc.check.errors import place, quote
from arrc.check.patterns import bindings, size_terms
from arrc.check.sizes.witnesses import free_sizes
from arrc.check.types import nodes as ty
from arrc.diagnostics import CompileError, Span


def check_consumption(function: core.Lambda) -> ty.Uniqueness:
    """Checks a top-level definition, and gives the parts of its result that alias nothing."""
    if not function.params and function.result and function.result.unique:
        hint = "Everything that uses it shares it, so it cannot be consumed."
        raise CompileError(
            "a top-level value cannot have a type with `*`", function.result.span, hint
        )
    return _Consumption().function(function).fresh


@dataclass(slots=True)
class _Region:
    """The body of a function or loop: when it was entered, and the outer variables that it uses."""

    entered: int
    what: str
    uses: dict[ty.Symbol, Span] = field(default_factory=dict)

    def outer_parts(self, aliases: Aliases) -> AliasSet:
        return frozenset(part for part in flatten(aliases) if part.owner.level < self.entered)


class _Consumption:
    def __init__(self) -> None:
        self.now = 0
        self.variables: dict[ty.Symbol, tuple[Aliases, int]] = {}
        self.consumed: dict[Alias, Span] = {}
        self.region = _Region(0, "definition")

    def owner(self, source: str | Span, read_only: str | None = None) -> Owner:
        self.now += 1
        return Owner(source, self.now, read_only)

    @contextmanager
    def inside(self, what: str) -> Iterator[_Region]:
        """What is consumed inside a function or loop is its own, and so is forgotten outside."""
        outer, before = self.region, len(self.consumed)
        self.now += 1
        self.region = inner = _Region(self.now, what)
        yield inner
        self.region = outer
        self.roll_back(before)
        for symbol, span in inner.uses.items():
            if self.variables[symbol][1] < outer.entered:
                outer.uses.setdefault(symbol, span)

    def roll_back(self, count: int) -> dict[Alias, Span]:
        """Forgets and gives all but the first `count` consumptions."""
        return dict(self.consumed.popitem() for _ in range(len(self.consumed) - count))

    # Variables

    def define(self, symbol: ty.Symbol, aliases: Aliases, read_only: str | None = None) -> Owner:
        owner = self.owner(symbol.name, read_only)
        self.variables[symbol] = bound_to(aliases, symbol.type, owner), self.now
        return owner

    def bind(self, pattern: core.Pattern, aliases: Aliases) -> None:
        match pattern:
            case core.Bind(symbol=ty.Symbol() as symbol):
                self.define(symbol, aliases)
            case core.Annotated():
                self.bind(pattern.pattern, aliases)
            case core.Fields():
                for name, part in pattern.fields.items():
                    self.bind(part, component(aliases, name))
            case core.Variant():
                for position, item in enumerate(pattern.payload):
                    self.bind(
                        item, component(component(aliases, pattern.constructor), str(position))
                    )

    def parameters(
        self, pattern: core.Pattern, default: ty.Uniqueness, read_only: str
    ) -> Parameters:
        found = {}
        for symbol, unique in bindings(pattern, default):
            reason = None if ty.is_unique(unique, symbol.type) else read_only
            found[symbol] = (self.define(symbol, of_type(symbol.type, EMPTY), reason), unique)
        return found

    def use(self, use: core.Use) -> Aliases:
        symbol = use.symbol
        if ty.is_scalar(use.type):
            return EMPTY
        if symbol not in self.variables:
            if not _is_shared_constant(use):
                return of_type(use.type, EMPTY)
            owner = Owner(symbol.name, 0, "it is a top-level value", is_global=True)
            return _global_aliases(use.type, owner)
        aliases, level = self.variables[symbol]
        if level < self.region.entered:
            self.region.uses.setdefault(symbol, use.span)
        self.require_live(flatten(aliases), use.span, f"`{symbol.name}`")
        return aliases

    def require_live(self, shared: AliasSet, span: Span, name: str) -> None:
        if not self.consumed.keys().isdisjoint(shared):
            part = max((part for part in shared if part in self.consumed), key=program_order)
            where = self.consumed[part]
            hints = [f"It was consumed by {quote(where)} {place(where)}."]
            if part.owner.description != name:
                hints.append(f"It may share memory with {part.owner.description}.")
            if len(part.owner.parts) > 1:
                hints.append(
                    f"Consuming one array of {part.owner.description} consumes them all, unless "
                    "the pattern that binds it takes it apart, as in `loop {a, b} = ...`."
                )
            hints.append("To keep it, consume a `copy` of it there.")
            raise CompileError(f"{name} is used after it was consumed", span, *hints)

    def consume(self, shared: AliasSet, span: Span, by: Span) -> None:
        for part in sorted(shared, key=lambda part: (not part.owner.read_only, part.owner.level)):
            owner, what = part.owner, self.region.what
            if owner.read_only or owner.level < self.region.entered:
                outside = f"it is bound outside the {what}, which may run many times"
                text = f"this would consume {owner.description}, but {owner.read_only or outside}"
                raise CompileError(text, span, "Consume a `copy` of it instead.")
        self.require_live(shared, span, quote(span))
        for part in shared:
            self.consumed.update(dict.fromkeys(part.owner.parts, by))

    # Terms

    def term(self, term: core.Term) -> Aliases:
        match term:
            case core.Use():
                return self.use(term)
            case core.Constant() | core.Constants() | core.Hole() | core.SizeValue():
                pass
            case core.Chain():
                return self.chain(term)
            case core.Apply():
                return self.apply(term)
            case core.Index():
                array = self.term(term.array)
                self.observe(core.subscript_terms(term.subscript))
                return of_type(term.type, flatten(array))
            case core.Let():
                for binding in term.bindings:
                    if isinstance(binding, core.Binding):
                        self.bind(binding.pattern, self.operand(binding.value))
                    else:
                        self.variables[binding.symbol] = self.function(binding.body), self.now
                return self.term(term.body)
            case core.Lambda():
                return self.function(term)
            case core.MakeRecord():
                return {name: self.term(value) for name, value in term.fields.items()}
            case core.Project():
                return component(self.term(term.record), term.field)
            case core.If():
                return self.conditional(term)
            case core.Match():
                subject = self.term(term.subject)
                for pattern, _ in term.cases:
                    self.bind(pattern, subject)
                return self.join([self.branch(body) for _, body in term.cases])
            case core.Loop():
                return self.loop(term)
            case core.Update():
                return self.update(term)
            case core.Section():
                held = flatten(self.term(term.operator)) | flatten(self.term(term.operand))
                return Closure(held)
            case core.Construct():
                blank = of_type(term.type, EMPTY)
                assert isinstance(blank, dict)
                payload = {str(k): self.term(item) for k, item in enumerate(term.payload)}
                return blank | {term.constructor: payload}
            case core.Ascribe():
                return self.term(term.term)
            case core.Assert():
                self.term(term.condition)
                return self.term(term.body)
            case core.Attributed():
                return self.term(term.body)
            case core.MakeArray():
                self.observe(term.items)
            case core.Range():
                self.observe(term.bounds)
        return of_type(term.type, EMPTY)

    def observe(self, terms: Iterable[core.Term]) -> None:
        for term in terms:
            self.term(term)

    def operand(self, term: core.Term) -> Aliases:
        before = len(self.consumed)
        aliases = self.term(term)
        self.require_pure_function(term, before)
        return aliases

    def require_pure_function(self, node: core.Node, before: int) -> None:
        if len(self.consumed) > before and node.type.contents & ty.HAS_FUNCTION:
            hint = "Give the function all its arguments at once, or consume in a `let` before."
            raise CompileError(
                "an expression that gives a function cannot consume", node.span, hint
            )

    def branch(self, term: core.Term) -> tuple[Aliases, dict[Alias, Span]]:
        before = len(self.consumed)
        return self.term(term), self.roll_back(before)

    def join(self, outcomes: Sequence[tuple[Aliases, dict[Alias, Span]]]) -> Aliases:
        """What one branch consumes is dead afterwards, so another may return it as fresh."""
        result = outcomes[0][0]
        consumed: dict[Alias, Span] = {}
        for aliases, spans in outcomes:
            result = combine(result, aliases)
            consumed |= spans
        self.consumed |= consumed
        return map_sets(result, lambda shared: shared.difference(consumed)) if consumed else result

    def conditional(self, term: core.If) -> Aliases:
        outcomes = []
        for branch in term.branches:
            self.term(branch.condition)
            outcomes.append(self.branch(branch.body))
        return self.join([*outcomes, self.branch(term.otherwise)])

    def update(self, term: core.Update) -> Aliases:
        values = []
        for change in reversed(term.changes):
            *indices, value = core.change_terms(change)
            self.observe(indices)
            values.append(self.term(value))
        result = self.term(term.target)
        for change, aliases in zip(term.changes, reversed(values)):
            fields = [step for step in change.path if isinstance(step, str)]
            if len(fields) == len(change.path):
                result = _with_field(result, fields, aliases)
                continue
            if not flatten(result).isdisjoint(flatten(aliases)):
                message = "the new value may share memory with the array that it is written to"
                raise CompileError(message, change.value.span, COPY_HINT)
            self.consume(flatten(result), term.target.span, term.span)
            result = of_type(term.type, EMPTY)
        return result

    # Functions

    def apply(self, term: core.Apply) -> Aliases:
        function, type = self.term(term.function), term.function.type
        arrows = _arrows(type, len(term.args))
        given: list[tuple[core.Node, Aliases]] = []
        for arrow, arg in zip(reversed(arrows), reversed(term.args)):
            aliases = self.operand(arg)
            self.argument(arg, aliases, arrow.consumes, given, term.span)
        return self.call(term, function, arrows, [aliases for _, aliases in reversed(given)])

    def chain(self, chain: core.Chain) -> Aliases:
        before = len(self.consumed)
        left: core.Node = chain.first
        result = self.term(chain.first)
        for link in chain.links:
            self.require_pure_function(left, before)
            function, arrows = self.term(link.operator), _arrows(link.operator.type, 2)
            given: list[tuple[core.Node, Aliases]] = []
            self.argument(left, result, arrows[0].consumes, given, link.span)
            operand = self.operand(link.operand)
            self.argument(link.operand, operand, arrows[1].consumes, given, link.span)
            left, result = link, self.call(link, function, arrows, [result, operand])
        return result

    def argument(
        self,
        arg: core.Node,
        aliases: Aliases,
        consumes: ty.Uniqueness,
        given: list[tuple[core.Node, Aliases]],
        by: Span,
    ) -> None:
        """Passes an argument, after the others that were `given`."""
        if consumes:
            fields = list(fields_of(aliases, arg.type, consumes))
            if sum(len(shared) for shared, _, _ in fields) > len(flatten(aliases)):
                message = "this is consumed, but its parts may share memory with each other"
                raise CompileError(message, arg.span, COPY_HINT)
            self.consume(EMPTY.union(*(x for x, _, unique in fields if unique)), arg.span, by)
            for other, theirs in given:
                if not flatten(aliases).isdisjoint(flatten(theirs)):
                    hint = f"That is {quote(other.span)}, {place(other.span)}."
                    message = "this argument is consumed, but may share memory with another"
                    raise CompileError(message, arg.span, hint, COPY_HINT)
        given.append((arg, aliases))

    def call(
        self,
        node: core.Node,
        function: Aliases,
        arrows: Sequence[ty.Arrow],
        args: Sequence[Aliases],
    ) -> Aliases:
        if ty.is_scalar(node.type):
            return EMPTY
        assert isinstance(function, Closure)
        observed = (flatten(arg) for arrow, arg in zip(arrows, args) if not arrow.consumes)
        shared = including(function.shared.union(*observed), self.owner(node.span))
        missing = function.missing - len(args)
        if missing > 0:
            return Closure(shared, missing, function.fresh)
        return of_type(node.type, shared, function.fresh if missing == 0 else arrows[-1].fresh)

    def function(self, function: core.Lambda) -> Closure:
        type, reason = function.body.type, "it is a parameter whose type has no `*`"
        with self.inside("function") as region:
            params: Parameters = {}
            for pattern in function.params:
                with self.inside("type"):
                    self.observe(size_terms(pattern))
                params |= self.parameters(pattern, False, reason)
            result = self.term(function.body)
        # The result is fresh only if the parameters that it aliases are wholly unique.
        observed = {
            owner for name, (owner, unique) in params.items() if not all_unique(unique, name.type)
        }
        for part in sorted(in_arrays(result) if function.params else (), key=program_order):
            if part.owner.is_global:
                message = f"the result may share memory with the top-level {part.owner.description}"
                raise CompileError(message, core.final(function.body).span, COPY_HINT)
        borrowed = frozenset(part for part in flatten(result) if part.owner in observed)
        if function.result:
            fresh = function.result.unique
            require_fresh(result, type, fresh, borrowed, core.final(function.body).span)
        else:
            borrowed |= region.outer_parts(result)
            fresh = bool(function.params) and infer_fresh(result, type, borrowed)
        held = (self.variables[symbol][0] for symbol in region.uses)
        return Closure(EMPTY.union(*map(flatten, held)), len(function.params), fresh)

    # Loops

    def loop(self, loop: core.Loop) -> Aliases:
        """The parameters that the body consumes consume their initial values."""
        form = loop.form
        if not isinstance(form, core.While):
            self.term(core.controlling(form))
        with self.inside("loop") as region:
            params = self.parameters(loop.pattern, True, "its type is written without `*`")
            owners = [owner for owner, _ in params.values()]
            if isinstance(form, core.ForIn):
                reason = "it is an element of the array that the loop goes through"
                owners += (
                    owner for owner, _ in self.parameters(form.pattern, False, reason).values()
                )
            if isinstance(form, core.While):
                with self.inside("loop's condition"):
                    self.term(form.condition)
            result = self.term(loop.body)
            consumed = {
                owner for owner in owners if owner.parts and owner.parts[0] in self.consumed
            }
        unique = consumed_by_loop(loop, result, params, consumed, region.entered)
        before = len(self.consumed)
        initial = self.term(loop.initial)
        self.argument(
            loop.initial, initial, ty.is_unique(unique, loop.type) and unique, [], loop.span
        )
        if len(self.consumed) > before:
            for symbol, span in region.uses.items():
                self.require_live(flatten(self.variables[symbol][0]), span, f"`{symbol.name}`")
        # One new part stands for all that the body makes.
        own = including(flatten(initial), self.owner(loop.span)) - flatten(initial)
        later = map_sets(result, region.outer_parts(result).intersection)
        return combine(unconsumed(initial, loop.type, unique, own), later)


def _is_shared_constant(use: core.Use) -> bool:
    """A generic array whose size depends on its use is made anew for each."""
    origin = use.symbol.origin
    if isinstance(use.type, ty.Arrow) or not isinstance(origin, core.Defined) or origin.in_cell:
        return False
    return all(isinstance(size, ty.Symbol) and size.origin for size in free_sizes(use.type))


def _global_aliases(type: ty.Type, owner: Owner) -> Aliases:
    """As in Futhark, only arrays count: a function may return an abstract constant."""
    if isinstance(type, (ty.Record, ty.Sum)):
        return {name: _global_aliases(part, owner) for name, part in ty.components(type).items()}
    return including(EMPTY, owner) if isinstance(type, ty.Array) else of_type(type, EMPTY)


def _arrows(type: ty.Type, count: int) -> list[ty.Arrow]:
    arrows = []
    for _ in range(count):
        assert isinstance(type, ty.Arrow)
        arrows.append(type)
        type = type.result
    return arrows


def _with_field(record: Aliases, path: Sequence[str], value: Aliases) -> Aliases:
    if not path:
        return value
    assert isinstance(record, dict)
    return record | {path[0]: _with_field(record[path[0]], path[1:], value)}
