"""Size inference for constructs that bind names: patterns, functions, `let` and loops.

let k = count xs in iota k                  : [count xs]i64    (`k` leaves scope)
loop ys = xs for i < n do ys ++ ys          : [d]t             (`d` is unknown)
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from arrc.check import core
from arrc.check.errors import Mismatch, place, quote
from arrc.check.patterns import function_type, name_of, symbols
from arrc.check.sizes.existentials import hide_sizes
from arrc.check.sizes.formulas import (
    MAX_FORMULA_PARTS,
    canonical,
    is_open,
    same_size,
    size_of,
    weight_of,
    with_memo,
)
from arrc.check.sizes.solver import Solver, paired_sizes
from arrc.check.sizes.witnesses import Position, SizeName, free_sizes, value_sizes, witnesses
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter, show_type
from arrc.check.types.substitution import map_sizes, substitute
from arrc.diagnostics import CompileError, Span

_INFERRED_SIZE_NAMES = "nmklpq"


@dataclass(frozen=True, slots=True)
class Generalised:
    """A named function's type. If it has no parameters, `hidden` sizes may be free in that."""

    params: tuple[ty.Param, ...]
    type: ty.Type
    hidden: tuple[ty.Symbol, ...]


class BinderInference(ABC):
    """`rigid` has the unknown sizes that become known with each node, witnessed or not."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.definition: core.Lambda | None = None
        self.rigid: dict[core.Node, list[ty.Symbol]] = {}

    @abstractmethod
    def term(self, term: core.Term) -> ty.Type: ...

    @abstractmethod
    def recursion_hints(self, function: core.Lambda) -> Sequence[str]: ...

    def expect(self, expected: ty.Type, actual: ty.Type, span: Span, message: str) -> None:
        self.solver.site = span
        try:
            self.solver.unify(expected, actual)
        except Mismatch as mismatch:
            raise mismatch.error(message, span, expected, actual, TypePrinter()) from None

    def expose(self, node: core.Node, type: ty.Type, sizes: Collection[ty.Symbol]) -> ty.Type:
        if sizes:
            self.rigid.setdefault(node, []).extend(sizes)
            node.exposes += witnesses(type, sizes)
        return type

    def annotation(self, annotation: core.Annotation) -> tuple[ty.Type, list[ty.SizeVar]]:
        """The type, and the variables that stand for the sizes that it leaves out."""
        for placeholder, term in annotation.formulas:
            self.term(term)
            placeholder.solution = size_of(term)
            if placeholder.solution is None:
                hint = "It must be short and bind no names. Give it a name with `let` first."
                raise CompileError("this expression cannot be a size", term.span, hint)
        why = "a size that this type leaves out"
        variables = [self.solver.variable(annotation.span, why) for _ in annotation.anonymous]
        return substitute(annotation.type, dict(zip(annotation.anonymous, variables))), variables

    def leave_scope(
        self, type: ty.Type, names: Collection[ty.Symbol]
    ) -> tuple[ty.Type, list[ty.Symbol]]:
        def unknown(name: SizeName) -> ty.Symbol:
            assert isinstance(name, ty.Symbol)
            why = name.unknown or f"depends on `{name.name}`, which is out of scope and was bound"
            return self.solver.unknown(name.span, why)

        return hide_sizes(type, names.__contains__, unknown)

    # Patterns

    def bind(
        self, pattern: core.Pattern, type: ty.Type | None, sizes: Sequence[ty.Symbol] = ()
    ) -> None:
        """Gives types to a pattern's names. It binds `sizes` too, to whatever the value has."""
        variables = {size: self.solver.variable(size.span, f"`{size.name}`") for size in sizes}
        with self.solver.at_one_level():
            self._pattern(pattern, type, variables)
        for symbol in (*sizes, *symbols(pattern)):
            symbol.level = self.solver.tick()
        witnessed = set(value_sizes(pattern.type)) if sizes else ()
        for size in sizes:
            if size not in witnessed:
                message = f"`{size.name}` is not the size of an array in the pattern"
                raise CompileError(message, size.span, "So it cannot be read off the value.")
        pattern.exposes = witnesses(pattern.type, sizes)

    def _pattern(
        self, pattern: core.Pattern, type: ty.Type | None, sizes: dict[ty.Symbol, ty.SizeVar]
    ) -> ty.Type:
        match pattern:
            case core.Annotated():
                declared, _ = self.annotation(pattern.annotation)
                if type:
                    message = (
                        f"the value does not have the type of the pattern {quote(pattern.span)}"
                    )
                    self.expect(substitute(declared, sizes), type, pattern.span, message)
                type = self._pattern(pattern.pattern, declared, sizes)
            case core.Fields():
                given = type.fields if isinstance(type, ty.Record) else {}
                fields = pattern.fields.items()
                type = ty.Record(
                    {name: self._pattern(p, given.get(name), sizes) for name, p in fields}
                )
            case _:
                why = f"a size of {quote(pattern.span)}" if not type else ""
                type = type or self.solver.with_fresh_sizes(pattern.type, pattern.span, why)
                if isinstance(pattern, core.Bind) and pattern.symbol:
                    pattern.symbol.type = type
                if isinstance(pattern, core.Variant) and isinstance(type, ty.Sum):
                    items = zip(pattern.payload, type.constructors[pattern.constructor])
                    payload = tuple(self._pattern(item, given, sizes) for item, given in items)
                    type = ty.Sum(type.constructors | {pattern.constructor: payload})
        pattern.type = type
        return type

    # Functions

    def _body(self, function: core.Lambda) -> tuple[ty.Type, int]:
        """The result as a caller sees it, and when the body was entered."""
        for param in function.params:
            self.bind(param, None)
            if function is self.definition:
                for name in symbols(param):
                    left_out = filter(is_open, free_sizes(name.type))
                    self.solver.parameter_sizes |= dict.fromkeys(left_out, name.span or param.span)
        entered = self.solver.tick()
        declared = self.annotation(function.result)[0] if function.result else None
        # A caller sees the name of a whole parameter, but not those of its parts.
        inner = {name for p in function.params if not name_of(p) for name in symbols(p)}
        result, _ = self.leave_scope(self.term(function.body), inner)
        places = [(param.type, param.span) for param in function.params]
        if function.result and declared:
            _require_visible([(declared, function.result.span)], inner)
            last = core.final(function.body)
            self.expect(declared, result, last.span, "the result does not have the declared type")
        _require_visible(places, inner)
        return declared or result, entered

    def _hide_unknowns(self, result: ty.Type, since: int) -> tuple[ty.Type, tuple[ty.Symbol, ...]]:
        names = [name for name in free_sizes(result) if isinstance(name, ty.Symbol)]
        result, hidden = self.leave_scope(
            result, {n for n in names if n.unknown and n.level > since}
        )
        return result, tuple(hidden)

    def anonymous_function(self, function: core.Lambda) -> ty.Type:
        result, entered = self._body(function)
        return function_type(
            function.params, *self._hide_unknowns(result, entered), _fresh(function)
        )

    def named_function(
        self, symbol: ty.Symbol, function: core.Lambda, generalise: bool = True
    ) -> Generalised:
        """Sizes that nothing in the function decides become parameters of it."""
        start = self.solver.tick()
        for param in symbol.params:
            param.level = self.solver.tick() if isinstance(param, ty.Symbol) else 0
        result, hidden = self._hide_unknowns(self._body(function)[0], start)
        type = function_type(function.params, result, hidden, _fresh(function))
        self._require_computable(symbol, function, result, hidden, start)
        params = list(symbol.params)
        for variable in map(canonical, free_sizes(type) if generalise else ()):
            if is_open(variable) and variable.level > start:
                name = _INFERRED_SIZE_NAMES[len(params) % len(_INFERRED_SIZE_NAMES)]
                variable.solution = ty.size_symbol(name, variable.span, level=variable.level)
                params.append(variable.solution)
        sizes, used = [param for param in params if isinstance(param, ty.Symbol)], free_sizes(type)
        for size in sizes:
            if size not in used:
                hint = "Nothing would tell a caller what it is."
                raise CompileError(
                    f"the size `{size.name}` is not used in the type", size.span, hint
                )
        if sizes and hidden and not function.params:
            message = f"`{symbol.name}` has both size parameters and a size that is not known"
            raise CompileError(message, symbol.span, f"Its type is: {show_type(type)}")
        for pattern in function.params:
            pattern.exposes = witnesses(pattern.type, sizes)
            read = {witness.size for witness in pattern.exposes}
            sizes = [size for size in sizes if size not in read]
        function.type = type
        return Generalised(tuple(params), type, () if function.params else hidden)

    def _require_computable(
        self,
        symbol: ty.Symbol,
        function: core.Lambda,
        result: ty.Type,
        hidden: tuple[ty.Symbol, ...],
        start: int,
    ) -> None:
        """A caller must be able to know the sizes of the arguments that it has to give."""
        needed = [name for param in function.params for name in free_sizes(param.type)]
        needed = [name for name in needed if name.level > start]
        produced = free_sizes(result, Position.VALUE)
        needed += (name for name in hidden if name not in produced)
        for size in needed:
            if isinstance(size, ty.Symbol) and size.unknown:
                printer = TypePrinter()
                raise CompileError(
                    f"a parameter of `{symbol.name}` would have a size that its caller cannot know",
                    symbol.span,
                    f"Its type would be: {printer.type(function_type(function.params, result))}",
                    f"`{printer.name(size)}` {size.unknown}, {place(size.span)}.",
                    *self.recursion_hints(function),
                )

    # `let`

    def let(self, let: core.Let) -> ty.Type:
        for binding in let.bindings:
            if isinstance(binding, core.Binding):
                self.bind(binding.pattern, self.term(binding.value), binding.sizes)
            else:
                symbol = binding.symbol
                generalised = self.named_function(symbol, binding.body)
                symbol.params, symbol.type = generalised.params, generalised.type
                symbol.level = self.solver.tick()
        type = self.term(let.body)
        free, rigid = free_sizes(type), list[ty.Symbol]()
        for binding in reversed(let.bindings if free else ()):
            if isinstance(binding, core.Binding):
                names = [*binding.sizes, *symbols(binding.pattern)]
            else:
                names = [binding.symbol]
            if any(name in free for name in names):
                type, hidden = self.leave_scope(_inlined(binding, type), names)
                free = free_sizes(type)
                rigid += hidden
        return self.expose(let, type, rigid)

    # Loops

    def loop(self, loop: core.Loop) -> ty.Type:
        """Each size of the loop's parameter either stays as it starts, or varies."""
        initial = self.term(loop.initial)
        start, why = self.solver.tick(), "a size of the loop's parameter"
        with self.solver.at_one_level():
            parameter = map_sizes(initial, lambda _: self.solver.variable(loop.span, why))
        self._loop_form(loop.form)
        self.bind(loop.pattern, parameter)
        if isinstance(loop.form, core.While):
            self.term(loop.form.condition)
        type, result = loop.pattern.type, self.term(loop.body)
        for size in free_sizes(type):
            if isinstance(size, ty.Symbol) and size.unknown and size.level > start:
                raise CompileError(
                    "the loop's parameter would have a size that only its body computes",
                    loop.pattern.span,
                    f"That size {size.unknown}, {place(size.span)}.",
                )
        self._agree_on_start(parameter, initial, result, start)
        varying = _settle_loop_sizes(parameter, initial, result, start)
        for actual, term, what in ((result, loop.body, "body"), (initial, loop.initial, "start")):
            any_size = {size: self.solver.variable(loop.span, "a loop's size") for size in varying}
            message = f"the loop's {what} does not have the sizes of its parameter"
            self.expect(substitute(type, any_size), actual, term.span, message)
        loop.pattern.exposes = witnesses(type, varying)
        final = {size: self.solver.unknown(loop.span, "changes in the loop") for size in varying}
        return self.expose(loop, substitute(type, final), final.values())

    def _agree_on_start(
        self, parameter: ty.Type, initial: ty.Type, body: ty.Type, start: int
    ) -> None:
        """Passes on to the initial value's open sizes what the body demands of the parameter's."""
        met: dict[ty.Size, tuple[ty.Size, ty.Size]] = {}
        triples = zip(paired_sizes(parameter, initial), paired_sizes(parameter, body))
        for (mine, first), (_, result) in triples:
            if not (is_open(mine := canonical(mine)) and mine.level > start):
                self.solver.try_to_agree(first, mine)
                continue
            other_first, other_result = met.setdefault(mine, (first, result))
            self.solver.try_to_agree(first, other_first)
            if not same_size(result, other_result):  # Then it cannot vary.
                for size in (result, other_result):
                    self.solver.try_to_agree(first, size)

    def _loop_form(self, form: core.For | core.ForIn | core.While) -> None:
        if isinstance(form, core.For):
            form.counter.type, form.counter.level = self.term(form.bound), self.solver.tick()
        elif isinstance(form, core.ForIn):
            array = self.term(form.array)
            assert isinstance(array, ty.Array)
            self.bind(form.pattern, array.element)


def _fresh(function: core.Lambda) -> ty.Uniqueness:
    return function.result.unique if function.result else False


def _require_visible(types: Iterable[tuple[ty.Type, Span]], inner: Collection[ty.Symbol]) -> None:
    for type, span in types if inner else ():
        for name in free_sizes(type):
            if isinstance(name, ty.Symbol) and name in inner:
                raise CompileError(
                    f"this type depends on `{name.name}`, which a caller cannot see",
                    span,
                    f"`{name.name}` is only a part of a parameter. Make it a parameter of its own.",
                )


def _inlined(binding: core.Binding | core.LocalFunction, type: ty.Type) -> ty.Type:
    """After `let n = e`, a type can say `e` for `n`."""
    if not isinstance(binding, core.Binding) or binding.value.type is not ty.I64:
        return type
    name, size = name_of(binding.pattern), size_of(binding.value)
    if name is None or size is None:
        return type
    inlined = substitute(type, {name: with_memo(size, name)})
    small = all(weight_of(size) <= MAX_FORMULA_PARTS for size, _ in paired_sizes(inlined, inlined))
    return inlined if small else type


def _settle_loop_sizes(
    parameter: ty.Type, initial: ty.Type, body: ty.Type, start: int
) -> list[ty.Symbol]:
    """Solves each variable that the body left open, and gives the sizes that vary.

    A size stays if the body gives it back, or its first value, or another that starts alike and
    stays: two arrays of one length may be swapped.
    """
    first: dict[ty.SizeVar, ty.Size] = {}
    for mine, size in paired_sizes(parameter, initial):
        if is_open(mine := canonical(mine)) and mine.level > start:
            first.setdefault(mine, size)
    followers: dict[ty.SizeVar, list[ty.SizeVar]] = {variable: [] for variable in first}
    changed: list[ty.SizeVar] = []
    for pair in paired_sizes(parameter, body):
        mine, result = map(canonical, pair)
        if not is_open(mine) or mine not in first or same_size(result, first[mine]):
            continue
        if is_open(result) and result in first:
            alike = same_size(first[result], first[mine])
            (followers[result] if alike else changed).append(mine)
        elif not (is_open(result) and result.level > start):
            changed.append(mine)
    varying = []
    while changed:
        variable = changed.pop()
        if variable.solution is None:
            variable.solution = ty.size_symbol("d", variable.span, level=variable.level)
            varying.append(variable.solution)
            changed += followers[variable]
    for variable, size in first.items():
        if variable.solution is None:
            variable.solution = size
    return varying
