"""Hindley-Milner type inference for expressions, which also resolves names and builds core terms.

    def f x p = if p then x + 1 else x    ->    f : i32 -> bool -> i32

Sizes are ignored. A type variable may be constrained to a set of scalars (for overloaded operators
and literals), or to records and sums with certain parts. As in Futhark, only top-level definitions
are generalised.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from arrc import prelude
from arrc.check import core
from arrc.check.errors import Mismatch, plural, quote, require_distinct
from arrc.check.infer import deferred
from arrc.check.infer.annotations import bind_params
from arrc.check.infer.names import NameInference, require_definable, written_number
from arrc.check.infer.operators import INFIX, NEGATE, NOT
from arrc.check.namespaces import Kind, Namespace, as_structure
from arrc.check.patterns import function_type, symbols
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter, is_tuple, show_unsized
from arrc.check.types.substitution import resolve
from arrc.diagnostics import CompileError, Span
from arrc.ir.types import Scalar
from arrc.syntax import tree
from arrc.syntax.tree import Liftedness


class Inference(NameInference):
    def term(self, exp: tree.Exp, names: Namespace) -> core.Term:
        span = exp.span
        match exp:
            case tree.Var():
                return self.variable(exp, names)
            case tree.Literal():
                return self.constant(exp.value, exp.type, span)
            case tree.Chain():
                return self._chain(exp, names)
            case tree.Apply():
                function = self.term(exp.function, names)
                return self._apply(span, function, [self.term(arg, names) for arg in exp.args])
            case tree.Index():
                array = self.term(exp.array, names)
                _refuse_key(exp)
                subscript = self._subscript(exp.subscript, names)
                return core.Index(span, array, subscript, type=self._indexed(array.type, subscript))
            case tree.Let():
                inner = Namespace(names)
                bindings = tuple([self.binding(binding, inner) for binding in exp.bindings])
                body = self.term(exp.body, inner)
                return core.Let(span, bindings, body, type=body.type)
            case tree.Lambda():
                return self.function(span, exp.params, exp.result_type, exp.body, Namespace(names))
            case tree.Tuple():
                return _record(span, {str(k): self.term(x, names) for k, x in enumerate(exp.items)})
            case tree.Record():
                require_distinct((name for name, _ in exp.fields), "fields")
                return _record(span, {name.name: self.term(x, names) for name, x in exp.fields})
            case tree.If():
                return self._if(exp, names)
            case tree.Negate() if number := written_number(exp):
                return self.constant(*number, span)
            case tree.Negate() | tree.Not():
                operator = self.use(NEGATE if isinstance(exp, tree.Negate) else NOT, span)
                return self._apply(span, operator, [self.term(exp.operand, names)])
            case tree.Project(field=field):
                record = self.term(exp.record, names)
                type = self.field_type(record.type, field.name, field.span)
                return core.Project(span, record, field.name, type=type)
            case tree.Array():
                return self._array(exp, names)
            case tree.StringLiteral():
                type = ty.Array(len(exp.value), ty.PRIMS[Scalar.U8])
                return core.Constants(span, tuple(exp.value), type=type)
            case tree.Hole():
                return core.Hole(span, type=self.types.fresh(span))
            case tree.Range():
                return self._range(exp, names)
            case tree.Construct():
                payload = tuple([self.term(item, names) for item in exp.payload])
                type = self.sum_with(exp.name, payload, span)
                return core.Construct(span, exp.name, payload, type=type)
            case tree.Update():
                return self._update(exp, names)
            case tree.LeftSection():
                function = self.variable(exp.operator, names)
                section = self._apply(span, function, [self.term(exp.operand, names)])
                return replace(section, is_section=True)
            case tree.RightSection():
                return self._section(exp, names)
            case tree.PathSection():
                return self._path_section(exp, names)
            case tree.Ascribe() | tree.Coerce():
                term, annotation = self.term(exp.exp, names), self.annotation(exp.type, names)
                message = "this expression does not have the type that is written after it"
                self.expect(annotation.type, term.type, exp.exp.span, message)
                coerces = isinstance(exp, tree.Coerce)
                return core.Ascribe(span, term, annotation, coerces, type=term.type)
            case tree.Assert():
                condition = self.typed(exp.condition, names, ty.BOOL, "the condition")
                body = self.term(exp.body, names)
                return core.Assert(span, condition, body, type=body.type)
            case tree.Attributed():
                body = self.term(exp.body, names)
                return core.Attributed(span, exp.attribute, body, type=body.type)
            case tree.LocalOpen(module=name):
                module = names.follow(Kind.VALUE, name.parts, name.span)
                members = as_structure(module, ".".join(name.parts), name.span).members
                return self.term(exp.body, Namespace(names, members))
            case tree.Match():
                return self._match(exp, names)
            case tree.Loop():
                return self._loop(exp, names)

    # Functions

    def function(
        self,
        span: Span,
        params: Sequence[tree.Pattern],
        result_type: tree.TypeExp | None,
        body: tree.Exp,
        names: Namespace,
    ) -> core.Lambda:
        """Adds the parameters to `names`. A constant has none, and the type of its body."""
        patterns = self.parameters(params, names)
        result = self.annotation(result_type, names) if result_type else None
        term = self.term(body, names)
        if result:
            message = "the result does not have the declared type"
            self.expect(result.type, term.type, core.final(term).span, message)
        type = function_type(patterns, term.type)
        return core.Lambda(span, tuple(patterns), term, result, type=type)

    def _arrow(self, type: ty.Type, function: core.Term, given: int, span: Span) -> ty.Arrow:
        """The type of a function that has been `given` some arguments, and gets one more."""
        type = resolve(type)
        if isinstance(type, ty.Arrow):
            return type
        if isinstance(type, ty.TypeVar) and not (type.scalars or type.fields or type.constructors):
            arrow = ty.Arrow(self.types.fresh(span), self.types.fresh(span))
            self.types.unify(type, arrow)
            return arrow
        name = quote(function.span)
        hints = [f"Its type is: {show_unsized(function.type)}"]
        if given:
            if function.span.text == "map":
                hints.append("To go through several arrays, use `map2`, `map3` and so on.")
            hints.append("If an argument is itself a call, put it in parentheses.")
            raise CompileError(f"{name} takes only {plural(given, 'argument')}", span, *hints)
        if isinstance(type, ty.Array):
            hints.append("To index an array, leave no space before the bracket.")
        text, declared = function.span.text, map(prelude.declared_in, prelude.LIBRARY)
        if self.in_cell and any(("def", text) in names for names in declared):
            hints.append(f"It hides the library's function, which is still `stdlib.{text}`.")
        raise CompileError(f"{name} is not a function", function.span, *hints)

    def _pass(self, type: ty.Type, function: core.Term, place: int, arg: core.Node) -> ty.Type:
        arrow = self._arrow(type, function, place, arg.span)
        try:
            self.types.unify(arrow.param, arg.type)
        except Mismatch as mismatch:
            message = f"{describe_argument(function, place)} has the wrong type"
            error = mismatch.error(message, arg.span, arrow.param, arg.type, TypePrinter(False))
            habits = _python_habits(function, arrow, resolve(arg.type))
            raise CompileError(message, arg.span, *error.hints, *habits) from None
        return arrow.result

    def _apply(self, span: Span, function: core.Term, args: list[core.Term]) -> core.Apply:
        type = function.type
        if isinstance(function, core.Use) and function in self.recursive:
            self.recursive[function] = args
        for place, arg in enumerate(args):
            type = self._pass(type, function, place, arg)
        return core.Apply(span, function, tuple(args), type=type)

    def _chain(self, exp: tree.Chain, names: Namespace) -> core.Chain:
        first = self.term(exp.first, names)
        left: core.Node = first
        links = []
        for operation in exp.operations:
            operator = self.variable(operation.operator, names)
            operand = self.term(operation.operand, names)
            if isinstance(operator, core.Use) and operator.symbol is INFIX["=="]:
                self.pending.append(partial(deferred.comparable, left.type, operator.span))
            type = self._pass(self._pass(operator.type, operator, 0, left), operator, 1, operand)
            left = core.Link(operation.span, operator, operand, type=type)
            links.append(left)
        return core.Chain(exp.span, first, tuple(links), type=left.type)

    def _section(self, exp: tree.RightSection, names: Namespace) -> core.Section:
        operator, operand = self.variable(exp.operator, names), self.term(exp.operand, names)
        first = self._arrow(operator.type, operator, 0, exp.span)
        result = self._pass(first.result, operator, 1, operand)
        type = ty.Arrow(first.param, result, consumes=first.consumes)
        return core.Section(exp.span, operator, operand, type=type)

    def _path_section(self, exp: tree.PathSection, names: Namespace) -> core.Lambda:
        span = exp.span
        symbol = ty.Symbol("x", span, self.types.fresh(span))
        body: core.Term = core.Use(span, symbol, type=symbol.type)
        for step in exp.path:
            if isinstance(step, tree.Ident):
                type = self.field_type(body.type, step.name, step.span)
                body = core.Project(span, body, step.name, type=type)
            else:
                subscript = self._subscript(step, names)
                body = core.Index(span, body, subscript, type=self._indexed(body.type, subscript))
        param = core.Bind(span, symbol, type=symbol.type)
        return core.Lambda(span, (param,), body, type=ty.Arrow(symbol.type, body.type))

    def binding(
        self, text: tree.PatternBinding | tree.Definition, names: Namespace
    ) -> core.Binding | core.LocalFunction:
        """Adds what a `let` binds to `names`."""
        if isinstance(text, tree.PatternBinding):
            value = self.term(text.value, names)
            sizes = [size for size in bind_params(text.sizes, names) if isinstance(size, ty.Symbol)]
            pattern = self.bind_irrefutable(text.pattern, names, value.type)
            if sizes:
                require_distinct([*sizes, *symbols(pattern)], "variables")
            return core.Binding(tuple(sizes), pattern, value)
        name, inner = text.name, Namespace(names)
        require_definable(name.name, name.span)
        params = bind_params(text.type_params, inner, self.types.now)
        body = self.function(text.span, text.params, text.result_type, text.body, inner)
        symbol = ty.Symbol(name.name, name.span, body.type, params)
        names.members[Kind.VALUE, name.name] = symbol
        return core.LocalFunction(symbol, body)

    # Arrays

    def _array(self, exp: tree.Array, names: Namespace) -> core.Term:
        numbers = [number for item in exp.items if (number := written_number(item))]
        if len(numbers) == len(exp.items) and len({suffix for _, suffix in numbers}) == 1:
            located = [(value, item.span) for (value, _), item in zip(numbers, exp.items)]
            type = ty.Array(len(numbers), self.literal_type(located, numbers[0][1], exp.span))
            return core.Constants(exp.span, tuple(value for value, _ in numbers), type=type)
        element = self.types.fresh(exp.span, Liftedness.UNLIFTED)
        items = []
        for item in exp.items:
            items.append(self.term(item, names))
            message = "this element's type differs from that of those before it"
            self.expect(element, items[-1].type, item.span, message)
        self._limit(Liftedness.UNLIFTED, element, exp.span, "an element of an array")
        return core.MakeArray(exp.span, tuple(items), type=ty.Array(len(items), element))

    def _range(self, exp: tree.Range, names: Namespace) -> core.Range:
        element = self.one_of(ty.INTEGERS, exp.span)
        bound = partial(self.typed, names=names, expected=element, what="this bound of a range")
        start, second = bound(exp.start), bound(exp.second) if exp.second else None
        end = bound(exp.end)
        return core.Range(exp.span, start, second, end, exp.kind, type=ty.Array(None, element))

    def _subscript(self, text: tree.Subscript, names: Namespace) -> core.Subscript:
        def bound(exp: tree.Exp | None) -> core.Term | None:
            return self.typed(exp, names, ty.I64, "this part of a slice") if exp else None

        indices = [
            core.Slice(bound(index.start), bound(index.end), bound(index.stride))
            if isinstance(index, tree.Slice)
            else self.typed(index, names, self.one_of(ty.SIGNED, index.span), "this index")
            for index in text.indices
        ]
        return core.Subscript(text.span, tuple(indices))

    def _element(self, array: ty.Type, span: Span) -> ty.Type | None:
        array = resolve(array)
        if isinstance(array, ty.Array):
            return array.element
        element = self.types.fresh(span, Liftedness.UNLIFTED)
        try:
            self.types.unify(array, ty.Array(None, element))
        except Mismatch:
            return None
        return element

    def _indexed(self, array: ty.Type, subscript: core.Subscript) -> ty.Type:
        type = array
        for rank in range(len(subscript.indices)):
            element = self._element(type, subscript.span)
            if element is None:
                has = f"has only {plural(rank, 'dimension')}" if rank else "is not an array"
                hint = f"Its type is: {show_unsized(array)}"
                raise CompileError(f"what is indexed here {has}", subscript.span, hint)
            type = element
        for index in subscript.indices:
            if isinstance(index, core.Slice):
                type = ty.Array(None, type)
        return type

    def _update(self, exp: tree.Update, names: Namespace) -> core.Update:
        target = self.term(exp.target, names)
        changes = []
        for change in exp.changes:
            type = target.type
            path: list[str | core.Subscript] = []
            for step in change.path:
                if isinstance(step, tree.Ident):
                    path.append(step.name)
                    type = self.field_type(type, step.name, step.span)
                else:
                    path.append(subscript := self._subscript(step, names))
                    type = self._indexed(type, subscript)
            value = self.typed(change.value, names, type, "the new value")
            changes.append(core.Change(change.span, tuple(path), value))
        return core.Update(exp.span, target, tuple(changes), type=target.type)

    # Control flow

    def _limit(self, liftedness: Liftedness, type: ty.Type, span: Span, what: str) -> None:
        self.types.unify(self.types.fresh(span, liftedness), type)
        self.pending.append(partial(deferred.at_most, liftedness, type, span, what))

    def _agree(self, bodies: Sequence[core.Term], span: Span, keyword: str) -> ty.Type:
        type = bodies[0].type
        for body in bodies[1:]:
            message = f"the branches of this `{keyword}` have different types"
            self.expect(type, body.type, body.span, message)
        self._limit(Liftedness.SIZE_LIFTED, type, span, f"the result of `{keyword}`")
        return type

    def _if(self, exp: tree.If, names: Namespace) -> core.If:
        branches = []
        for branch in exp.branches:
            condition = self.typed(branch.condition, names, ty.BOOL, "the condition")
            branches.append(core.Branch(branch.span, condition, self.term(branch.body, names)))
        otherwise = self.term(exp.otherwise, names)
        type = self._agree([*(branch.body for branch in branches), otherwise], exp.span, "if")
        return core.If(exp.span, tuple(branches), otherwise, type=type)

    def _match(self, exp: tree.Match, names: Namespace) -> core.Match:
        subject = self.term(exp.subject, names)
        cases = []
        for case in exp.cases:
            inner = Namespace(names)
            pattern = self.bind(case.pattern, inner, subject.type)
            cases.append((pattern, self.term(case.body, inner)))
        type = self._agree([body for _, body in cases], exp.span, "match")
        self.pending.append(partial(deferred.exhaustive, [p for p, _ in cases], exp.span))
        return core.Match(exp.span, subject, tuple(cases), type=type)

    def _loop(self, exp: tree.Loop, names: Namespace) -> core.Loop:
        initial, inner = self.term(exp.initial, names), Namespace(names)
        self._limit(Liftedness.SIZE_LIFTED, initial.type, exp.pattern.span, "a loop's parameter")
        form: core.For | core.ForIn | core.While
        if isinstance(exp.form, tree.For):
            name, integer = exp.form.counter, self.one_of(ty.INTEGERS, exp.form.span)
            counter = inner.members[Kind.VALUE, name.name] = ty.Symbol(
                name.name, name.span, integer
            )
            form = core.For(counter, self.typed(exp.form.bound, names, integer, "the loop's bound"))
        elif isinstance(exp.form, tree.ForIn):
            element = self.types.fresh(exp.form.span, Liftedness.UNLIFTED)
            what = "what the loop goes through"
            array = self.typed(exp.form.array, names, ty.Array(None, element), what)
            form = core.ForIn(self.bind_irrefutable(exp.form.pattern, inner, element), array)
        pattern = self.bind_irrefutable(exp.pattern, inner, initial.type)
        if isinstance(exp.form, tree.While):
            form = core.While(self.typed(exp.form.condition, inner, ty.BOOL, "the condition"))
        body = self.term(exp.body, inner)
        message = "the loop's body does not have the type of its initial value"
        self.expect(initial.type, body.type, body.span, message)
        return core.Loop(exp.span, pattern, initial, form, body, type=initial.type)


def describe_argument(function: core.Term, place: int) -> str:
    if isinstance(function, core.Use) and function.symbol in (NEGATE, NOT):
        return f"the operand of `{function.span.text[0]}`"
    if isinstance(function, core.Use) and function.symbol.name in INFIX and place < 2:
        return f"the {('left', 'right')[place]} operand of `{function.symbol.name}`"
    return f"argument {place + 1} of {quote(function.span)}"


def _python_habits(function: core.Term, arrow: ty.Arrow, arg: ty.Type) -> Iterator[str]:
    """Hints for an argument that is wrong because of how the call is written."""
    if isinstance(arg, ty.Record) and is_tuple(arg.fields) and isinstance(arrow.result, ty.Arrow):
        yield "Arguments follow a function with spaces between them: `f x y`."
    if isinstance(arg, ty.Arrow) and function.span.text == "-":
        yield "A negative argument needs parentheses: `f (-x)`."


def _record(span: Span, fields: dict[str, core.Term]) -> core.MakeRecord:
    return core.MakeRecord(
        span, fields, type=ty.Record({name: x.type for name, x in fields.items()})
    )


def _refuse_key(exp: tree.Index) -> None:
    """`df["key"]`, as pandas has it."""
    if isinstance(key := next(iter(exp.subscript.indices), None), tree.StringLiteral):
        field, table = key.span.text.strip('"'), exp.array.span.text
        hint = f"A record's field is `{table}.{field}`, and a column is `map (.{field}) {table}`."
        raise CompileError("an index is an integer, not a string", key.span, hint)
