"""Size inference for expressions, given the types that type inference found.

    xs : [n]f32    gives    xs ++ xs[1:] : [n + (n - 1)]f32    and    filter p xs : [d]f32

`d` is an unknown (rigid) size, which equals only itself. The term that computes it `exposes` it.
The rules are those of size types in Futhark's language reference.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from arrc.check import core
from arrc.check.errors import Mismatch, quote
from arrc.check.infer.expressions import describe_argument
from arrc.check.patterns import symbols
from arrc.check.sizes.binders import BinderInference
from arrc.check.sizes.existentials import hide_sizes
from arrc.check.sizes.formulas import (
    MAX_FORMULA_PARTS,
    arithmetic,
    canonical,
    is_existential,
    is_open,
    same_size,
    size_of,
    size_of_chain,
    weight_of,
    with_memo,
)
from arrc.check.sizes.recursion import Recursion
from arrc.check.sizes.solver import Solver, paired_sizes
from arrc.check.sizes.witnesses import Position, SizeName, free_sizes, value_sizes
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter
from arrc.check.types.substitution import (
    finished,
    finished_size,
    map_arguments,
    map_sizes,
    resolve_sizes,
    resolve_types,
    substitute,
)
from arrc.check.types.unify import liftedness_of
from arrc.diagnostics import CompileError, Span
from arrc.syntax.tree import Liftedness


class SizeInference(BinderInference):
    def __init__(self, solver: Solver) -> None:
        super().__init__(solver)
        self.recursion: Recursion | None = None
        self._generic: list[core.Use] = []
        self._shaped: list[core.Node] = []

    def term(self, term: core.Term) -> ty.Type:
        type: ty.Type
        match term:
            case core.Use():
                type = self._use(term)
            case core.Constant():
                type = resolve_types(term.type)
            case core.Chain():
                type = self._chain(term)
            case core.Apply():
                type = self._apply(term)
            case core.Index():
                rigid: list[ty.Symbol] = []
                type = self._indexed(self.term(term.array), term.subscript, rigid)
                self.expose(term, type, rigid)
            case core.Let():
                type = self.let(term)
            case core.Lambda():
                type = self.anonymous_function(term)
            case core.MakeRecord():
                type = ty.Record({name: self.term(field) for name, field in term.fields.items()})
            case core.Project():
                type = _field(self.term(term.record), term.field)
            case core.If():
                bodies = []
                for branch in term.branches:
                    self.term(branch.condition)
                    bodies.append(self.term(branch.body))
                type = self._join(term, [*bodies, self.term(term.otherwise)], [], "if")
            case core.Match():
                type = self._match(term)
            case core.Loop():
                type = self.loop(term)
            case core.Update():
                type = self.term(term.target)
                for change in term.changes:
                    type = self._changed(type, change.path, change.value)
            case core.MakeArray():
                type = self._array(term)
            case core.Range():
                type = self._range(term)
            case core.Section():
                type = self._section(term)
            case core.Ascribe():
                type = self._ascribe(term)
            case core.Assert():
                self.term(term.condition)
                type = self.term(term.body)
            case core.Attributed():
                type = self.term(term.body)
            case core.Construct():
                type = self._construct(term)
            case core.Hole():
                type = self._any_shape(term, "a size of this hole")
            case core.Constants() | core.SizeValue():
                type = resolve_types(term.type)
        term.type = type
        return type

    def finish(self) -> None:
        """Leaves no variable in the types that are needed to run the program."""
        for use in self._generic:
            use.args = map_arguments(use.args, finished, finished_size)
        for node in self._shaped:
            node.type = finished(node.type)

    def require_decided(self) -> None:
        for variable in self.solver.variables:
            if is_open(canonical(variable)):
                hint = "Add a type annotation that says what it is."
                raise CompileError(f"nothing decides {variable.why}", variable.span, hint)

    def _use(self, use: core.Use) -> ty.Type:
        symbol = use.symbol
        if self.recursion and symbol is self.recursion.itself:
            return self._recursive(use, self.recursion)
        if not symbol.params:
            return symbol.type
        type, use.args = self.solver.instantiate(symbol, use.args, use.span)
        self._generic.append(use)
        return type

    def _recursive(self, use: core.Use, recursion: Recursion) -> ty.Type:
        if not (result := recursion.function.result):
            self._shaped.append(use)
            return recursion.guess(use, self.solver)
        type, use.args = self.solver.instantiate(recursion.declared(result), (), use.span)
        self._generic.append(use)
        return type

    def _any_shape(self, term: core.Term, why: str) -> ty.Type:
        self._shaped.append(term)
        return self.solver.with_fresh_sizes(term.type, term.span, why, lifted=True)

    def _construct(self, term: core.Construct) -> ty.Type:
        payload = [self.term(item) for item in term.payload]
        type = self._any_shape(term, "the size of an array in another constructor's payload")
        assert isinstance(type, ty.Sum)
        for expected, actual in zip(type.constructors[term.constructor], payload):
            self.expect(expected, actual, term.span, "the payload does not have the right sizes")
        return type

    def _ascribe(self, term: core.Ascribe) -> ty.Type:
        actual = self.term(term.term)
        declared, anonymous = self.annotation(term.annotation)
        expected = declared
        if term.coerces:
            self._shaped.append(term)
            any_size = partial(self.solver.variable, term.span, "the size before this coercion")
            expected = map_sizes(declared, lambda size: size if size in anonymous else any_size())
        message = "this expression does not have the type that is written after it"
        self.expect(expected, actual, term.term.span, message)
        return declared if term.coerces else actual

    # Application

    def _apply(self, term: core.Apply) -> ty.Type:
        for arg in reversed(term.args):
            self.term(arg)
        type = self.term(term.function)
        rigid: list[ty.Symbol] = []
        for position, arg in enumerate(term.args):
            type = self._pass(type, term.function, position, arg, partial(size_of, arg), rigid)
        return self._result(term, type, rigid)

    def _result(self, call: core.Node, type: ty.Type, rigid: list[ty.Symbol]) -> ty.Type:
        """A size that has grown too long, from call to call, is given a name instead."""
        if not isinstance(type, ty.Arrow):
            type = resolve_sizes(type)
        for long in dict.fromkeys(value_sizes(type)):
            if weight_of(long) > MAX_FORMULA_PARTS:
                rigid.append(self.solver.unknown(call.span, "is a size too long to be written out"))
                type = map_sizes(type, partial(_renamed, long, rigid[-1]))
        return self.expose(call, type, rigid)

    def _chain(self, chain: core.Chain) -> ty.Type:
        self.term(chain.first)
        left: core.Node = chain.first
        for count, link in enumerate(chain.links):
            self.term(link.operand)
            type, operator = self.term(link.operator), link.operator
            rigid: list[ty.Symbol] = []
            type = self._pass(type, operator, 0, left, partial(_prefix, chain, count), rigid)
            type = self._pass(
                type, operator, 1, link.operand, partial(size_of, link.operand), rigid
            )
            link.type, left = self._result(link, type, rigid), link
        return left.type

    def _section(self, term: core.Section) -> ty.Type:
        self.term(term.operand)
        first = self.term(term.operator)
        assert isinstance(first, ty.Arrow) and isinstance(first.result, ty.Arrow)
        second = first.result
        if first.hidden or (first.binder and first.binder in free_sizes(second.param)):
            message = f"the second operand of {quote(term.operator.span)} depends on its first"
            raise CompileError(message, term.span, "Write a function of the first instead.")
        rest = ty.Arrow(
            first.param, second.result, first.binder, second.hidden, first.consumes, second.fresh
        )
        as_size = partial(size_of, term.operand)
        flipped = ty.Arrow(second.param, rest, second.binder, (), second.consumes)
        return self._pass(flipped, term.operator, 1, term.operand, as_size, [])

    def _pass(
        self,
        type: ty.Type,
        function: core.Term,
        position: int,
        arg: core.Node,
        as_size: Callable[[], ty.Size],
        rigid: list[ty.Symbol],
    ) -> ty.Type:
        """What a function gives for one more argument. Adds its unknown sizes to `rigid`."""
        assert isinstance(type, ty.Arrow)
        self.solver.site = (
            function.span.to(arg.span) if function.span.start < arg.span.start else arg.span
        )
        try:
            self.solver.unify(type.param, arg.type)
        except Mismatch as mismatch:
            message = f"{describe_argument(function, position)} has the wrong type"
            error = mismatch.error(message, arg.span, type.param, arg.type, TypePrinter())
            reasons = self._reasons(function.symbol) if isinstance(function, core.Use) else ()
            raise CompileError(error.message, error.span, *error.hints, *reasons) from None
        result = type.result
        if not result.contents & ty.HAS_SIZE:
            return result
        if type.hidden or self.solver.has_existentials:
            result = self._open(type, function.span, rigid)
        if type.binder and type.binder in free_sizes(result):
            result = substitute(result, {type.binder: self._named(arg, as_size())})
        return result

    def _reasons(self, function: ty.Symbol) -> Sequence[str]:
        """Why a function's parameters have the sizes that they do."""
        if self.recursion and function is self.recursion.itself:
            return self.recursion_hints(self.recursion.function)
        return core.size_constraints(function)

    def recursion_hints(self, function: core.Lambda) -> Sequence[str]:
        is_recursive = self.recursion and function is self.recursion.function
        if not (is_recursive and function.result and self.solver.parameter_sizes):
            return []
        return ["To recurse on an array of another size, name the size: `def f [n] (xs: [n]i32)`."]

    def _open(self, arrow: ty.Arrow, span: Span, rigid: list[ty.Symbol]) -> ty.Type:
        """The result of a call, with a name for each size that only the call decides."""

        def unknown(_: SizeName) -> ty.Symbol:
            return self.solver.unknown(span, f"is a size in the result of {quote(span)}")

        declared = {size: unknown(size) for size in arrow.hidden}
        result, absorbed = hide_sizes(substitute(arrow.result, declared), is_existential, unknown)
        produced = free_sizes(result, Position.VALUE)
        needed = free_sizes(result, Position.PARAMETER)
        if liftedness_of(result) is not Liftedness.LIFTED:  # Without functions, it needs nothing.
            needed = {size: None for size in needed if size in absorbed}
        for size in (*declared.values(), *absorbed):
            if size in needed and size not in produced:
                printer = TypePrinter()
                raise CompileError(
                    f"{quote(span)} would need an argument of a size that cannot be known",
                    span,
                    f"What is left of its type is: {printer.type(result)}",
                    f"`{printer.name(size)}` differs from call to call of an earlier argument.",
                    "Bind that call's result with `let`, or pass it on with `|>`.",
                )
            rigid.append(size)
        return result

    def _named(self, node: core.Node, size: ty.Size) -> ty.Size:
        """A size for the value of a node, which need not be computed again."""
        if size is None:
            size = name = self.solver.unknown(node.span, f"is the value of {quote(node.span)}")
            self.rigid.setdefault(node, []).append(name)
        elif isinstance(size, ty.Formula) and node.type is ty.I64:
            size = with_memo(size, name := ty.size_symbol("d", node.span))
        else:
            return size
        node.exposes += (core.Witness(name),)
        return size

    # Arrays

    def _array(self, term: core.MakeArray) -> ty.Type:
        if not term.items:
            self._shaped.append(term)
            assert isinstance(term.type, ty.Array)
            why = "the size of the rows of this empty array"
            return ty.Array(0, self.solver.with_fresh_sizes(term.type.element, term.span, why))
        element = self.term(term.items[0])
        term.items = (term.items[0], *(self._like(element, item) for item in term.items[1:]))
        return ty.Array(len(term.items), element)

    def _like(self, first: ty.Type, item: core.Term) -> core.Term:
        """A further element. Unknown sizes inside an abstract type are compared at run time."""
        type = self.term(item)
        visible = {*value_sizes(first), *value_sizes(type)}
        hidden: dict[ty.Symbol, ty.Size] = {
            theirs: mine
            for mine, theirs in paired_sizes(first, type)
            if isinstance(theirs, ty.Symbol) and theirs.unknown and theirs not in visible
        }
        message = "this element's sizes differ from those of the first"
        self.expect(first, substitute(type, hidden), item.span, message)
        if not hidden:
            return item
        written = core.Annotation(item.span, first, False, (), ())
        self._shaped.append(coerced := core.Ascribe(item.span, item, written, True, type=first))
        return coerced

    def _bound(self, term: core.Term | None, default: ty.Size) -> ty.Size:
        """A bound of a range or slice as a size; None if it is no i64, or cannot be a size."""
        if term is None:
            return default
        size = size_of(term) if self.term(term) is ty.I64 else None
        return None if size is None else self._named(term, size)

    def _range(self, term: core.Range) -> ty.Type:
        start, second = self._bound(term.start, None), self._bound(term.second, None)
        end, span = self._bound(term.end, None), term.span
        size: ty.Size = None
        if (term.kind, start, second) in (("..<", 0, 1), ("...", 1, 2)):
            size = end
        elif term.kind == "..<" and not term.second:
            size = end if start == 0 else arithmetic("-", end, start, span)
        elif term.kind == "..." and not term.second:
            size = arithmetic("+", arithmetic("-", end, start, span), 1, span)
        if size is not None:
            return ty.Array(size, ty.I64)
        length = self.solver.unknown(span, "is the length of the range")
        return self.expose(term, ty.Array(length, term.start.type), [length])

    def _slice(self, index: core.Slice, whole: ty.Size, span: Span) -> ty.Size:
        start, end = self._bound(index.start, 0), self._bound(index.end, whole)
        stride = self._bound(index.stride, 1)
        if stride == 1:
            return end if start == 0 else arithmetic("-", end, start, span)
        if stride == -1 and bool(index.start) == bool(index.end):
            return arithmetic("-", start, end, span) if index.start else whole
        return None

    def _indexed(
        self, type: ty.Type, subscript: core.Subscript, rigid: list[ty.Symbol] | None
    ) -> ty.Type:
        """Without `rigid`, slices take whatever sizes are asked of them."""
        sizes, span = [], subscript.span
        for index in subscript.indices:
            assert isinstance(type, ty.Array)
            if isinstance(index, core.Slice):
                size = self._slice(index, type.size, span)
                if rigid is None:
                    size = self.solver.variable(span, "the size of this slice")
                elif size is None:
                    rigid.append(size := self.solver.unknown(span, "is the length of the slice"))
                sizes.append(size)
            else:
                self.term(index)
            type = type.element
        for size in reversed(sizes):
            type = ty.Array(size, type)
        return type

    def _changed(
        self, type: ty.Type, path: Sequence[str | core.Subscript], value: core.Term
    ) -> ty.Type:
        """A field of a record may get other sizes, but an element of an array may not."""
        actual = self.term(value)
        fields = [step for step in path if isinstance(step, str)]
        if len(fields) == len(path):
            return self._with_field(type, fields, value)
        part = type
        for step in path:
            part = _field(part, step) if isinstance(step, str) else self._indexed(part, step, None)
        self.expect(part, actual, value.span, "the new value does not have the sizes of the old")
        return type

    def _with_field(self, type: ty.Type, path: Sequence[str], value: core.Term) -> ty.Type:
        if not path:
            return value.type
        assert isinstance(type, ty.Record)
        return ty.Record(
            type.fields | {path[0]: self._with_field(type.fields[path[0]], path[1:], value)}
        )

    # Branches

    def _match(self, term: core.Match) -> ty.Type:
        subject = self.term(term.subject)
        types, rigid = [], []
        for pattern, body in term.cases:
            start = self.solver.tick()
            self.bind(pattern, subject)
            type = self.term(body)
            inner = [n for n in free_sizes(type) if isinstance(n, ty.Symbol) and n.level > start]
            type, hidden = self.leave_scope(type, {*inner, *symbols(pattern)})
            types.append(type)
            rigid += hidden
        return self._join(term, types, rigid, "match")

    def _join(
        self, term: core.Term, types: list[ty.Type], rigid: list[ty.Symbol], keyword: str
    ) -> ty.Type:
        type, why = types[-1], f"differs between the branches of the `{keyword}`"
        for other in reversed(types[:-1] if type.contents & ty.HAS_SIZE else ()):
            type, rigid = self.solver.join(other, type, term.span, why)
        return self.expose(term, type, rigid)


def _field(record: ty.Type, name: str) -> ty.Type:
    assert isinstance(record, ty.Record)
    return record.fields[name]


def _renamed(old: ty.Size, new: ty.Size, size: ty.Size) -> ty.Size:
    return new if same_size(size, old) else size


def _prefix(chain: core.Chain, links: int) -> ty.Size:
    return size_of_chain(chain.first, chain.links[:links])
