"""Type inference for names, literals and patterns: the base class of `expressions.Inference`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from arrc.check import core
from arrc.check.errors import Mismatch, quote, require_distinct, suggest
from arrc.check.infer import deferred
from arrc.check.infer.annotations import TypeReader
from arrc.check.infer.python_functions import Traced, open_type
from arrc.check.namespaces import Kind, Namespace, as_structure
from arrc.check.patterns import symbols
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter, show_unsized
from arrc.check.types.substitution import resolve
from arrc.check.types.unify import Unifier
from arrc.diagnostics import CompileError, Span
from arrc.ir.types import Number
from arrc.syntax import tree

_SUFFIXES = {str(scalar): prim for scalar, prim in ty.PRIMS.items()}


def require_definable(name: str, span: Span) -> None:
    if name in ("&&", "||"):
        raise CompileError(f"`{name}` cannot be redefined", span, "It may skip its right operand.")


def written_number(exp: tree.Exp) -> tuple[Number, str | None] | None:
    """The value and suffix of a literal, with its sign."""
    if isinstance(exp, tree.Literal):
        return exp.value, exp.type
    # Whether `-0` has a sign depends on its type.
    if isinstance(exp, tree.Negate) and isinstance(literal := exp.operand, tree.Literal):
        signed = literal.value != 0 or isinstance(literal.value, float)
        return (-literal.value, literal.type) if signed and literal.type != "bool" else None
    return None


class NameInference(ABC):
    """`pending` are the checks that wait for the types, and `outer` the top-level symbols used.

    The symbols of the uses of Python's `numbers` and `traced` functions depend on the types too.
    `itself` is the function being defined, and `recursive` its uses, each with its arguments.
    """

    def __init__(self, in_cell: bool) -> None:
        self.in_cell = in_cell
        self.types = Unifier()
        self.pending: list[Callable[[], None]] = []
        self.numbers: list[core.Use] = []
        self.traced: list[tuple[Traced, core.Use]] = []
        self.outer: set[ty.Symbol] = set()
        self.mentions: list[tuple[Span, ty.Symbol]] = []  # for help in an editor
        self.itself: ty.Symbol | None = None
        self.recursive: dict[core.Use, Sequence[core.Term]] = {}

    @abstractmethod
    def term(self, exp: tree.Exp, names: Namespace) -> core.Term: ...

    def expect(self, expected: ty.Type, actual: ty.Type, span: Span, message: str) -> None:
        try:
            self.types.unify(expected, actual)
        except Mismatch as mismatch:
            printer = TypePrinter(with_sizes=False)
            raise mismatch.error(message, span, expected, actual, printer) from None

    def typed(self, exp: tree.Exp, names: Namespace, expected: ty.Type, what: str) -> core.Term:
        term = self.term(exp, names)
        self.expect(expected, term.type, exp.span, f"{what} has the wrong type")
        return term

    def one_of(self, scalars: ty.Scalars, span: Span) -> ty.TypeVar:
        return self.types.fresh(span, scalars=scalars)

    def annotation(self, text: tree.TypeExp, names: Namespace) -> core.Annotation:
        return TypeReader(self.size_term).annotation(text, names)

    def size_term(self, exp: tree.Exp, names: Namespace) -> core.Term:
        return self.typed(exp, names, ty.I64, "this size")

    # Names

    def variable(self, exp: tree.Var, names: Namespace) -> core.Term:
        """`a.b.c` is members of modules as far as it can be, and then fields."""
        parts, span, depth = exp.parts, exp.span, 1
        found = names.require(Kind.VALUE, parts[0], span)
        while not isinstance(found, ty.Symbol):
            module = ".".join(parts[:depth])
            if depth == len(parts):
                hints = [f"To convert to it, name the source type too: `{module}.i64 x`."]
                known = hints if module in _SUFFIXES else []
                raise CompileError(f"`{module}` is a module, not a value", span, *known)
            members = as_structure(found, module, span)
            found = members.require(Kind.VALUE, parts[depth], span, parts[:depth])
            depth += 1
        if parts[-1][0] == "_" and not self.in_cell:
            hint = "A name that starts with `_` says that it is unused."
            raise CompileError(f"`{parts[-1]}` cannot be used", span, hint)
        self.mentions.append((span, found))
        term: core.Term = self.use(found, span)
        for field in parts[depth:]:
            term = core.Project(span, term, field, type=self.field_type(term.type, field, span))
        return term

    def use(self, symbol: ty.Symbol, span: Span) -> core.Use:
        if symbol.origin:
            self.outer.add(symbol)
        if symbol.params:
            type, args = self.types.instantiate(symbol, span)
            self.pending.append(partial(deferred.suitable_arguments, symbol, args, span))
            return core.Use(span, symbol, args, type=type)
        use = core.Use(span, symbol, type=symbol.type)
        if symbol is self.itself:
            self.recursive[use] = ()
        elif isinstance(symbol.origin, core.Foreign) and symbol.origin.type is None:
            value = symbol.origin.value
            if isinstance(value, (int, float)):
                use.type = self.literal_type([(value, span)], None, span, from_python=True)
                self.numbers.append(use)
            else:
                assert isinstance(value, Traced)
                use.type = open_type(value, use, self.types)
                self.traced.append((value, use))
        return use

    def field_type(self, record: ty.Type, field: str, span: Span) -> ty.Type:
        record = resolve(record)
        if isinstance(record, ty.Record) and field in record.fields:
            return record.fields[field]
        if not isinstance(record, ty.TypeVar) or record.scalars or record.constructors:
            shown = show_unsized(record)
            hints = suggest(field, record.fields) if isinstance(record, ty.Record) else []
            row = resolve(record.element) if isinstance(record, ty.Array) else None
            if isinstance(row, ty.Record) and field in row.fields:
                table = span.text.rpartition(".")[0] or "rows"
                hints = [f"It is an array of records. The column is `map (.{field}) {table}`."]
            raise CompileError(f"a value of type {shown} has no field `{field}`", span, *hints)
        type, wanted = self.types.fresh(span), self.types.fresh(span)
        wanted.fields = {field: type}
        self.types.unify(record, wanted)
        return type

    # Literals

    def literal_type(
        self,
        values: Sequence[tuple[Number, Span]],
        suffix: str | None,
        span: Span,
        from_python: bool = False,
    ) -> ty.Prim | ty.TypeVar:
        if suffix:
            return _SUFFIXES[suffix]
        floats = any(isinstance(value, float) for value, _ in values)
        type = self.one_of(ty.FLOATS if floats else ty.NUMBERS, span)
        type.wide = from_python
        # Python has infinity and NaN, but a literal that reads as infinity has overflowed.
        if not (from_python and floats and not math.isfinite(values[0][0])):
            self.pending.append(partial(deferred.in_range, values, type))
        return type

    def constant(self, value: Number, suffix: str | None, span: Span) -> core.Constant:
        type = self.literal_type([(value, span)], suffix, span)
        if isinstance(type, ty.TypeVar) and type.scalars:
            type.scalars |= ty.COMPLEX
        return core.Constant(span, value, type=type)

    def sum_with(self, constructor: str, payload: Iterable[core.Node], span: Span) -> ty.TypeVar:
        type = self.types.fresh(span)
        type.constructors = {constructor: tuple(item.type for item in payload)}
        return type

    # Patterns

    def bind(
        self, text: tree.Pattern, names: Namespace, type: ty.Type | None = None
    ) -> core.Pattern:
        """Matches a pattern against a type, and adds its names."""
        bound: list[ty.Symbol] = []
        pattern = self._pattern(text, names, type, bound)
        require_distinct(bound, "variables")
        for symbol in bound:
            names.members[Kind.VALUE, symbol.name] = symbol
        return pattern

    def bind_irrefutable(self, text: tree.Pattern, names: Namespace, type: ty.Type) -> core.Pattern:
        pattern = self.bind(text, names, type)
        if not isinstance(pattern, core.Bind):
            self.pending.append(partial(deferred.irrefutable, pattern))
        return pattern

    def parameters(self, texts: Sequence[tree.Pattern], names: Namespace) -> list[core.Pattern]:
        """`names` holds only the function's type and size parameters so far."""
        sizes = [size for size in names.members.values() if isinstance(size, ty.Symbol)]
        patterns = [self.bind(text, names) for text in texts]
        require_distinct([*sizes, *(name for p in patterns for name in symbols(p))], "parameters")
        self.pending += (partial(deferred.irrefutable, pattern) for pattern in patterns)
        return patterns

    def _pattern(
        self, text: tree.Pattern, names: Namespace, type: ty.Type | None, bound: list[ty.Symbol]
    ) -> core.Pattern:
        span = text.span
        pattern: core.Pattern
        match text:
            case tree.NamePattern():
                require_definable(text.name, span)
                symbol = ty.Symbol(text.name, span, type or self.types.fresh(span))
                bound.append(symbol)
                self.mentions.append((span, symbol))
                return core.Bind(span, symbol, type=symbol.type)
            case tree.WildcardPattern():
                return core.Bind(span, None, type=type or self.types.fresh(span))
            case tree.AttributedPattern():
                return self._pattern(text.pattern, names, type, bound)
            case tree.TypedPattern():
                annotation = self.annotation(text.type, names)
                inner = self._pattern(text.pattern, names, annotation.type, bound)
                pattern = core.Annotated(span, inner, annotation, type=annotation.type)
            case tree.TuplePattern():
                items = {str(k): item for k, item in enumerate(text.items)}
                pattern = self._fields(span, items, names, bound)
            case tree.RecordPattern():
                require_distinct((name for name, _ in text.fields), "fields")
                for name, _ in text.fields:
                    if name.name[0] == "_":
                        hint = f"To ignore a field, write `{name.name[1:]} = _`."
                        raise CompileError("a field's name cannot start with `_`", name.span, hint)
                pattern = self._fields(span, {f.name: p for f, p in text.fields}, names, bound)
            case tree.ConstructorPattern():
                payload = tuple(self._pattern(item, names, None, bound) for item in text.payload)
                sum_type = self.sum_with(text.name, payload, span)
                pattern = core.Variant(span, text.name, payload, type=sum_type)
            case tree.LiteralPattern(literal=literal):
                # As in Futhark, the literal may be out of range, and then wraps around.
                scalars = ty.FLOATS if isinstance(literal.value, float) else ty.NUMBERS
                scalar = _SUFFIXES[literal.type] if literal.type else self.one_of(scalars, span)
                pattern = core.Constant(span, literal.value, type=scalar)
        if type:
            message = f"the value does not have the type of the pattern {quote(span)}"
            self.expect(pattern.type, type, span, message)
        return pattern

    def _fields(
        self, span: Span, texts: dict[str, tree.Pattern], names: Namespace, bound: list[ty.Symbol]
    ) -> core.Fields:
        fields = {name: self._pattern(text, names, None, bound) for name, text in texts.items()}
        return core.Fields(
            span, fields, type=ty.Record({name: p.type for name, p in fields.items()})
        )
