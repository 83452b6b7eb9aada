"""Runs the checker's four passes over one top-level definition, or over a type outside any.

    def twice xs = xs ++ xs    ->    twice 'a [m] : (xs: [m]a) -> *[m + m]a

Type inference finds `'a`, size inference `[m]` and `m + m`, and uniqueness checking the `*`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from arrc.check import core
from arrc.check.consumption.uniqueness import check_consumption
from arrc.check.errors import within_limits
from arrc.check.infer.annotations import TypeReader, bind_params
from arrc.check.infer.expressions import Inference
from arrc.check.infer.names import require_definable
from arrc.check.infer.python_functions import trace_uses
from arrc.check.namespaces import Kind, Namespace
from arrc.check.patterns import symbols
from arrc.check.recursion import check_recursion
from arrc.check.sizes.causality import check_causality
from arrc.check.sizes.expressions import SizeInference
from arrc.check.sizes.recursion import Recursion
from arrc.check.sizes.solver import KnownSizes, Solver
from arrc.check.sizes.witnesses import SizeName, free_sizes, value_sizes, witnesses
from arrc.check.types import nodes as ty
from arrc.check.types.printer import show_symbol
from arrc.check.types.substitution import finished, resolve, resolve_types, substitute
from arrc.check.types.unify import liftedness_of
from arrc.diagnostics import CompileError, Span
from arrc.syntax import tree
from arrc.syntax.tree import Liftedness

_SHOWN_CONSTRAINTS = 3


@dataclass(frozen=True, slots=True)
class Cell:
    """What a cell adds to checking. `number` gives the symbol for a Python number at a type.

    The symbols that are `retained` are still needed once the `constants` have been computed.
    Those that are `used` are mentioned by some other definition.
    """

    facts: KnownSizes
    number: Callable[[ty.Symbol, ty.Type], ty.Symbol]
    mentions: list[tuple[Span, ty.Symbol]]
    constants: list[ty.Symbol] = field(default_factory=list)
    retained: set[ty.Symbol] = field(default_factory=set)
    used: set[ty.Symbol] = field(default_factory=set)


def is_data(symbol: ty.Symbol) -> bool:
    return not symbol.params and not symbol.type.contents & ty.HAS_FUNCTION


class _Passes:
    """With `hides_result`, a recursive call's result has unknown sizes, unless it is declared."""

    def __init__(self, cell: Cell | None, hides_result: bool = False) -> None:
        self.cell, self.hides_result = cell, hides_result
        self.inference = Inference(in_cell=cell is not None)
        if cell:
            self.inference.mentions = cell.mentions
        self.sizing = SizeInference(Solver(cell.facts if cell else None))

    def close_types(self, generalised: ty.Type | None) -> list[ty.TypeName]:
        trace_uses(self.inference.traced, self.inference.types)
        params = self.inference.types.close(generalised)
        for check in self.inference.pending:
            check()
        for use in self.inference.numbers:
            assert self.cell
            use.symbol = self.cell.number(use.symbol, resolve(use.type))
        return params

    def define(
        self,
        function: core.Lambda,
        symbol: ty.Symbol,
        attributes: tuple[tree.Attribute, ...] = (),
        generalise: bool = True,
    ) -> ty.Symbol:
        """Takes a function through all passes after the first, and completes its symbol."""
        inferred = self.close_types(function.type if generalise else None)
        symbol.params = (*inferred, *symbol.params)
        if self.inference.recursive and self.inference.itself:
            itself = self.inference.itself
            self.sizing.recursion = Recursion(itself, symbol.params, function, self.hides_result)
        self.sizing.definition = function
        generalised = self.sizing.named_function(symbol, function, generalise)
        self.sizing.require_decided()
        solver = self.sizing.solver
        if self.sizing.recursion:
            self.sizing.recursion.confirm(self.inference.recursive, generalised, solver)
        if solver.has_unknowns or solver.has_existentials:
            check_causality(function.body, self.sizing.rigid)
        fresh = check_consumption(function)
        self.sizing.finish()
        self.tie_recursion(symbol, generalised.params)
        symbol.params = generalised.params
        symbol.type = _with_fresh(finished(generalised.type), len(function.params), fresh)
        body = function if function.params else function.body
        recursion = next((use.span for use in self.inference.recursive), None)
        in_cell, constraints = self.cell is not None, tuple(solver.constraints[:_SHOWN_CONSTRAINTS])
        symbol.origin = core.Defined(body, attributes, in_cell, recursion, constraints)
        name_sizes(symbol, generalised.hidden)
        self.retain(free_sizes(symbol.type) if is_data(symbol) else self.inference.outer)
        if self.cell:
            self.cell.used.update(self.inference.outer - {symbol})
        return symbol

    def tie_recursion(self, symbol: ty.Symbol, params: Sequence[ty.Param]) -> None:
        """Makes each recursive use one of `symbol`, at its own types and the sizes inferred."""
        declared = [param for param in symbol.params if isinstance(param, ty.Symbol)]
        for use in self.inference.recursive:
            sizes = dict(zip(declared, use.args))
            use.symbol = symbol
            use.args = tuple(
                ty.Named(param) if isinstance(param, ty.TypeName) else sizes.get(param)
                for param in params
            )

    def retain(self, names: Iterable[SizeName]) -> None:
        if self.cell:
            self.cell.retained.update(name for name in names if isinstance(name, ty.Symbol))


def _with_fresh(type: ty.Type, arity: int, fresh: ty.Uniqueness) -> ty.Type:
    if not arity:
        return type
    assert isinstance(type, ty.Arrow)
    result = _with_fresh(type.result, arity - 1, fresh)
    return replace(type, result=result, fresh=fresh if arity == 1 else type.fresh)


def name_sizes(value: ty.Symbol, sizes: Sequence[ty.Symbol]) -> None:
    """Makes top-level symbols of sizes in a value's type that are known only from that value."""
    found = {witness.size: witness for witness in witnesses(value.type, sizes)}
    for size in sizes:
        size.origin = core.SizeOf(value, None if value.params else found.get(size))
        size.level = 0


def check_definition(text: tree.Definition, names: Namespace, cell: Cell | None) -> ty.Symbol:
    name, passes = text.name.name, _Passes(cell)
    require_definable(name, text.name.span)
    try:
        try:
            return _check_definition(text, names, passes, may_recurse=bool(text.params))
        except CompileError:
            if text.result_type or not passes.sizing.recursion:
                raise
        return _check_definition(text, names, _Passes(cell, hides_result=True), may_recurse=True)
    except CompileError as error:
        if not passes.inference.recursive:
            raise
        use = next(iter(passes.inference.recursive)).span
        alias = f"outer_{name} = {name}" if name.isidentifier() else f"outer = ({name})"
        cause = f"is the function being defined, not the earlier `{name}`"
        fix = f"To call the earlier one, name it first (`def {alias}`), or rename this one."
        # Before Futhark 0.27 the name meant the one that it shadows. See whether that fits better.
        try:
            _check_definition(text, names, _Passes(cell), may_recurse=False)
        except CompileError as other:
            if other.span == use or other.message == error.message:
                raise error from None
            hints = (*error.hints, f"Note that `{name}` at {use} {cause}.", fix)
            raise CompileError(error.message, error.span, *hints) from None
        reason = "As a recursive call, it does not type-check."
        raise CompileError(f"`{name}` here {cause}", use, reason, fix) from None


def _check_definition(
    text: tree.Definition, names: Namespace, passes: _Passes, may_recurse: bool
) -> ty.Symbol:
    name = text.name
    with within_limits(name.span):
        inference = passes.inference
        itself = ty.Symbol(name.name, name.span, inference.types.fresh(name.span))
        if may_recurse:
            inference.itself = itself
            names = Namespace(names, {(Kind.VALUE, name.name): itself})
        names = Namespace(names)
        params = bind_params(text.type_params, names)
        function = inference.function(text.span, text.params, text.result_type, text.body, names)
        if calls := inference.recursive:
            inference.pending.append(partial(check_recursion, function, calls))
            message = f"`{name.name}` is used in its own body at a type that it does not have"
            inference.expect(function.type, itself.type, next(iter(calls)).span, message)
        symbol = ty.Symbol(name.name, name.span, function.type, params, doc=text.doc)
        inference.mentions.append((name.span, symbol))
        return passes.define(function, symbol, text.attributes)


def check_pattern(text: tree.PatternBinding, names: Namespace, cell: Cell) -> list[ty.Symbol]:
    """A cell's `let pattern = value`: symbols for a record of all its names, and for each one."""
    span, passes = text.pattern.span, _Passes(cell)
    with within_limits(span):
        binding = passes.inference.binding(text, Namespace(names))
        assert isinstance(binding, core.Binding)
        bound = [*binding.sizes, *symbols(binding.pattern)]
        uses = {each.name: core.Use(span, each, type=each.type) for each in bound}
        record = core.MakeRecord(span, dict(uses))
        function = core.Lambda(span, (), core.Let(span, (binding,), record))
        whole = ty.Symbol("_", span, record.type)
        passes.define(function, whole, generalise=False)
        return [whole, *_parts(whole, bound, text.doc)]


def _parts(whole: ty.Symbol, bound: Sequence[ty.Symbol], doc: str | None) -> list[ty.Symbol]:
    """Where a name was the size of another's array, the two stay related."""
    assert isinstance(whole.type, ty.Record) and whole.span
    use, parts = core.Use(whole.span, whole, type=whole.type), {}
    for local in bound:
        type = whole.type.fields[local.name]
        body = core.Project(whole.span, use, local.name, type=type)
        origin = core.Defined(body, in_cell=True)
        parts[local] = ty.Symbol(local.name, local.span, type, (), origin, doc)
    for local, part in parts.items():
        inside = finished(local.type)
        if all(size in parts or size.level == 0 for size in free_sizes(inside)):
            part.type = substitute(inside, parts)
    return list(parts.values())


def check_type(
    text: tree.TypeExp, names: Namespace, cell: Cell | None
) -> tuple[ty.Type, TypeReader]:
    """A type in a declaration, and the reader that knows which sizes it left out."""
    with within_limits(text.span):
        passes = _Passes(cell)
        reader = TypeReader(passes.inference.size_term)
        annotation = reader.annotation(text, names)
        if not annotation.formulas:
            return annotation.type, reader
        passes.close_types(None)
        passes.sizing.annotation(replace(annotation, anonymous=()))
        passes.sizing.finish()
        passes.retain(passes.inference.outer)
        return finished(resolve_types(annotation.type)), reader


def check_entry(symbol: ty.Symbol) -> None:
    """An entry point is called with plain data, whose shapes must decide all its sizes."""

    def refuse(problem: str, hint: str, span: Span | None = symbol.span) -> CompileError:
        shown = f"Its type is: {show_symbol(symbol)}"
        return CompileError(f"the entry point `{symbol.name}` {problem}", span, shown, hint)

    params, result = [], symbol.type
    while isinstance(result, ty.Arrow):
        params.append(result.param)
        result = result.result
    if any(isinstance(param, ty.TypeName) for param in symbol.params):
        raise refuse("is polymorphic", "Give each of its parameters a type.")
    witnessed = {size for param in params for size in value_sizes(param)}
    for size in symbol.params:
        if isinstance(size, ty.Symbol) and size not in witnessed:
            hint = "Each size parameter must be, on its own, a dimension of some argument."
            hint += "\nPython can call a plain `def` with sizes such as `[n + 1]`."
            raise refuse(f"cannot tell the size `{size.name}` from its arguments", hint, size.span)
    if any(liftedness_of(type) is Liftedness.LIFTED for type in (*params, result)):
        raise refuse("takes or gives a function", "Only data can pass in and out of a program.")
