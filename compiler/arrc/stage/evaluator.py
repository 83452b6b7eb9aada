"""Runs a checked program on symbolic values, and so leaves behind the IR that computes it.

The language allows no function in an array, in a branch's result or in a loop's state. So every
call can be resolved now, and closures, records and type arguments never reach the IR.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from arrc.check import core
from arrc.check.types import nodes as t
from arrc.diagnostics import Unsupported
from arrc.ir import nodes as ir
from arrc.ir.types import FALSE, I64, TRUE, ZERO, Atom, Const, Scalar, Var
from arrc.stack import with_room
from arrc.stage import control, generic, soacs, subscripts
from arrc.stage.derivatives import checkpoint_last_loop
from arrc.stage.emitter import Emitter
from arrc.stage.foreign import call_foreign, routine_of
from arrc.stage.frames import Deferred, Frame, Generic, measure
from arrc.stage.inlining import Measure, measure_of, measure_term
from arrc.stage.intrinsics import intrinsic
from arrc.stage.outline import Callee, Outliner
from arrc.stage.patterns import bind, matches
from arrc.stage.signature import tag_type
from arrc.stage.typed import (
    Shape,
    is_data,
    make_value,
    may_hide_sizes,
    number_of,
    shapes_of,
    unfold,
)
from arrc.stage.values import (
    Function,
    Sum,
    Value,
    atom,
    call,
    field_of,
    label,
    leaves,
    length,
    map_leaves,
    rebuild,
    record,
    tuple_of,
)


class UnknownSize(Unsupported):
    """A size is needed that neither a value nor a type gives."""


class Evaluator:
    """`foreign` gives the values that Python holds."""

    def __init__(self, e: Emitter, foreign: Callable[[t.Symbol], Value]) -> None:
        self.e, self.foreign = e, foreign
        self.constants: dict[t.Symbol, Value] = {}
        self.tuning = dict(e.span.source.tuning if e.span else ())
        self.outliner = Outliner(self)
        self._local_measures: dict[core.Lambda, Measure] = {}

    def start(self, entry: t.Symbol) -> None:
        """Says which function or constant is about to be staged."""
        self.outliner.start(entry)

    def term(self, term: core.Term, frame: Frame) -> Value:
        value: Value
        match term:
            case core.Use():
                value = self.use(term, frame)
            case core.Constant(type=type):
                value = generic.constant(number_of(type, frame), term.value)
            case core.Chain():
                value = self.chain(term, frame)
            case core.Apply():
                args = [self.term(arg, frame) for arg in reversed(term.args)]
                function = self.term(term.function, frame)
                self.e.at(term.span)
                value = call(function, *reversed(args))
            case core.Index():
                indices = self.indices(term.subscript, frame)._replace(span=term.span)
                value = subscripts.index(self.e, self.term(term.array, frame), indices)
            case core.Project():
                value = field_of(self.term(term.record, frame), term.field)
            case core.MakeRecord():
                value = record({name: self.term(item, frame) for name, item in term.fields.items()})
            case core.Let():
                value = self.let(term, frame)
            case core.Lambda():
                value = self.closure(term, frame)
            case core.Section():
                value = self.section(term, frame)
            case core.If():
                value = self.conditional(term, frame)
            case core.Match():
                value = self.match(term, frame)
            case core.Loop():
                value = self.loop(term, frame)
            case core.Update():
                value = self.update(term, frame)
            case core.Constants() | core.MakeArray():
                value = self.array(term, frame)
            case core.Range():
                value = self.range(term, frame)
            case core.Construct():
                value = self.construct(term, frame)
            case core.Ascribe():
                value = self.ascription(term, frame)
            case core.Assert():
                value = self.assertion(term, frame)
            case core.Attributed():
                value = self.attributed(term, frame)
            case core.SizeValue():
                value = self.known_size(term.size, frame)
            case core.Hole():
                value = self.hole(term, frame)
            case _:
                assert_never(term)
        if term.exposes:
            frame.expose(term.exposes, value)
        return value

    def scalar(self, term: core.Term, frame: Frame) -> Atom:
        return atom(self.term(term, frame))

    def optional(self, term: core.Term | None, frame: Frame) -> Atom | None:
        return atom(self.term(term, frame)) if term else None

    # Names

    def use(self, term: core.Use, frame: Frame) -> Value:
        if term.symbol.origin:
            self.e.at(term.span)
        return self.symbol(term.symbol, term.args, frame)

    def symbol(self, symbol: t.Symbol, args: Sequence[t.Argument], frame: Frame) -> Value:
        """The value of a symbol, at type and size arguments that are to be read in `frame`."""
        match symbol.origin:
            case None:
                return self.local(symbol, args, frame)
            case core.Intrinsic(name):
                return intrinsic(self.e, name, _Instance(self, symbol, args, frame))
            case core.SizeOf(whole, witness):
                measured = self.symbol(whole, (), frame)
                return measure(measured, witness) if witness else measured
            case core.Defined() as origin if symbol.params:
                return self.definition(symbol, origin, _instance(symbol, args, frame, None))
            case _:
                return self.constants.get(symbol) or self.constant(symbol)

    def constant(self, symbol: t.Symbol) -> Value:
        """It is computed once, at the top of the function, wherever it is first used."""
        if isinstance(symbol.origin, core.Defined):
            with self.e.outermost():
                value = self.defined_constant(symbol, symbol.origin)
        else:
            value = self.foreign(symbol)
        label(value, symbol.name)
        self.constants[symbol] = value
        return value

    def defined_constant(self, symbol: t.Symbol, origin: core.Defined) -> Value:
        """A costly one is kept between calls, unless a cell keeps it or it is what is called."""
        is_kept = is_data(symbol.type) and not origin.in_cell and symbol is not self.outliner.entry
        if is_kept and measure_of(origin).loops:
            fresh = Evaluator(Emitter(symbol.span), self.foreign)
            return self.outliner.constant(symbol, origin, fresh)
        return self.definition(symbol, origin, Frame())

    def local(self, symbol: t.Symbol, args: Sequence[t.Argument], frame: Frame) -> Value:
        found = frame.find(symbol)
        if isinstance(found, Generic):
            term, inner = found.body, _instance(symbol, args, frame, found.frame)
            if term not in self._local_measures:
                self._local_measures[term] = measure_term(term)
            return self.named(Callee(symbol, term, inner, self._local_measures[term]))
        if isinstance(found, Deferred):
            assert not isinstance(found.argument, t.Type)
            return self.known_size(found.argument, found.frame)
        return self.known_size(None, frame) if found is None else found

    def definition(self, symbol: t.Symbol, origin: core.Defined, frame: Frame) -> Value:
        self.e.spend()
        if not isinstance(origin.body, core.Lambda):
            return with_room(lambda: self.term(origin.body, frame))
        callee = Callee(symbol, origin.body, frame, measure_of(origin))
        if routine := routine_of(origin):
            return Function(len(callee.term.params), partial(self.call_routine, callee, routine))
        return self.named(callee)

    def call_routine(self, callee: Callee, routine: str, *args: Value) -> Value:
        """A library function that NumPy can stand in for, except in a kernel."""
        if self.e.in_kernel:
            return self.outliner.call(callee, *args)
        return with_room(lambda: call_foreign(self, callee, routine, *args))

    def named(self, callee: Callee) -> Function:
        """A function that may be called rather than inlined."""
        return Function(len(callee.term.params), partial(self.outliner.call, callee))

    # Sizes, and values that only their types describe

    def known_size(self, size: t.Size, frame: Frame) -> Value:
        """A size, or an operand of a formula, which may have any type."""
        self.e.spend()
        match size:
            case int():
                return Const(I64, size)
            case t.Symbol():
                return self.symbol(size, (), frame)
            case t.Formula(memo=memo) if memo and frame.find(memo) is not None:
                return self.local(memo, (), frame)
            case t.Formula():
                return self.term(core.term_of(size), Frame(frame))
            case _:
                hint = "State the size in a type, or pass an array that has it."
                raise UnknownSize("a size that this needs is not known here", self.e.span, hint)

    def size(self, size: t.Size, frame: Frame) -> Atom | None:
        span = self.e.span
        try:
            return atom(self.known_size(size, frame))
        except UnknownSize:
            return None
        finally:
            self.e.span = span

    def zeros(self, type: t.Type, frame: Frame) -> Value:
        def leaf(scalar: Scalar, shape: Shape) -> Atom:
            sizes = tuple(self.e.clamped_size(size or ZERO) for size in shape)
            if ZERO in sizes:
                return self.e.emit(ir.Blank(scalar, sizes))
            value: Atom = Const(scalar, 0)
            for size in reversed(sizes):
                value = self.e.emit(ir.Replicate(size, value))
            return value

        return make_value(type, frame, self.size, leaf)

    def hole(self, term: core.Hole, frame: Frame) -> Value:
        self.e.at(term.span)
        if "blank" not in self.e.attributes:
            self.e.require(FALSE, "this hole has not been filled")
        return self.zeros(term.type, frame)

    def ascription(self, term: core.Ascribe, frame: Frame) -> Value:
        value = self.term(term.term, frame)
        if not term.coerces:
            return value
        frame.expose(term.exposes, value)
        # The sizes inside a type argument are those of the value already.
        shapes = shapes_of(term.type, frame, lambda s, f: self.size(s, f) if f is frame else None)
        self.e.at(term.span)
        pairs = zip(leaves(value), shapes, strict=True)
        return rebuild(value, [subscripts.coerce(self.e, *pair) for pair in pairs])

    # Functions

    def closure(self, term: core.Lambda, frame: Frame) -> Function:
        made_in = self.e.caller

        def run(*args: Value) -> Value:
            self.e.spend()
            caller, outer_caller, inner = self.e.span, self.e.caller, Frame(frame)
            if caller and caller is not self.e.entry and not term.span.source.library:
                # In `map (\x -> ...) xs` the lambda is part of the call, not a callee to report.
                within = caller.contains(term.span) or term.span.contains(caller)
                self.e.caller = made_in if within else caller
            for param, arg in zip(term.params, args):
                bind(param, arg, inner)
            result = self.term(term.body, inner)
            self.e.span, self.e.caller = caller, outer_caller
            return result

        return Function(len(term.params), run)

    def section(self, term: core.Section, frame: Frame) -> Value:
        right = self.term(term.operand, frame)
        operator = self.term(term.operator, frame)
        return Function(1, lambda left: call(operator, left, right))

    def chain(self, term: core.Chain, frame: Frame) -> Value:
        value = self.term(term.first, frame)
        for link in term.links:
            if (decisive := _decisive(link.operator)) is not None:
                self.e.at(link.span)
                rest, skip = partial(self.term, link.operand, Frame(frame)), partial(atom, decisive)
                if decisive.value:
                    value = self.e.choose(atom(value), skip, rest)
                else:
                    value = self.e.choose(atom(value), rest, skip)
            else:
                operand = self.term(link.operand, frame)
                operator = self.term(link.operator, frame)
                self.e.at(link.span)
                value = call(operator, value, operand)
            frame.expose(link.exposes, value)
        return value

    # Bindings and control

    def let(self, term: core.Let, frame: Frame) -> Value:
        for binding in term.bindings:
            if isinstance(binding, core.LocalFunction):
                frame.bound[binding.symbol] = Generic(binding.body, frame)
            else:
                bind(binding.pattern, self.term(binding.value, frame), frame)
        return self.term(term.body, frame)

    def conditional(self, term: core.If, frame: Frame) -> Value:
        def test(branch: core.Branch) -> Value:
            holds = self.term(branch.condition, Frame(frame))
            self.e.at(branch.span)
            return holds

        bodies = [*(branch.body for branch in term.branches), term.otherwise]
        arms = [partial(self.term, body, Frame(frame)) for body in bodies]
        return control.first_that_holds(self.e, [partial(test, b) for b in term.branches], arms)

    def match(self, term: core.Match, frame: Frame) -> Value:
        subject = self.term(term.subject, frame)

        def arm(pattern: core.Pattern, body: core.Term) -> Value:
            inner = Frame(frame)
            bind(pattern, subject, inner)
            return self.term(body, inner)

        self.e.at(term.span)
        tests = [partial(matches, self.e, pattern, subject) for pattern, _ in term.cases[:-1]]
        return control.first_that_holds(self.e, tests, [partial(arm, *c) for c in term.cases])

    def loop(self, term: core.Loop, frame: Frame) -> Value:
        e, form, initial = self.e, term.form, self.term(term.initial, frame)

        def enter(state: Value) -> Frame:
            inner = Frame(frame)
            bind(term.pattern, state, inner)
            return inner

        def repeat(start: Value, step: Callable[[Var, Value], Value], count: Atom | None) -> Value:
            e.at(term.span)
            resizes = bool(term.pattern.exposes) or may_hide_sizes(term.pattern.type)
            return control.repeat(e, start, step, count, resizes)

        if isinstance(form, core.While):
            condition = form.condition

            def tested(state: Value) -> Value:
                return tuple_of((self.term(condition, enter(state)), state))

            def proceed(_: Var, state: Value) -> Value:
                return tested(self.term(term.body, enter(field_of(state, "1"))))

            return field_of(repeat(tested(initial), proceed, None), "1")

        source = self.term(form.bound if isinstance(form, core.For) else form.array, frame)

        def step(counter: Var, state: Value) -> Value:
            inner = enter(state)
            if isinstance(form, core.For):
                inner.bound[form.counter] = counter
                label(counter, form.counter.name)
            elif isinstance(form, core.ForIn):
                bind(form.pattern, soacs.row(e, source, counter), inner)
            return self.term(term.body, inner)

        return repeat(initial, step, atom(source) if isinstance(form, core.For) else length(source))

    def assertion(self, term: core.Assert, frame: Frame) -> Value:
        if not self.e.unsafe:
            holds = self.scalar(term.condition, frame)
            self.e.at(term.span)
            text = " ".join(term.condition.span.text.split())
            # The library's conditions have a message: assert (ok `otherwise` "it is wrong")
            has_message = term.span.source.library and '"' in text
            self.e.require(
                holds, text.split('"')[1] if has_message else f"assertion failed: {text}"
            )
        return self.term(term.body, frame)

    def attributed(self, term: core.Attributed, frame: Frame) -> Value:
        e, attribute = self.e, term.attribute
        with e.under(e.attributes | {attribute.name}):
            value = self.term(term.body, frame)
        e.at(term.span)
        argument = attribute.args[0].name if attribute.args else ""
        if attribute.name == "param" and isinstance(value, (Var, Const)) and value.type is I64:
            tuned = self.tuning.get(argument)
            return Const(I64, tuned) if tuned else value
        if attribute.name == "stripmine" and isinstance(term.body, core.Loop):
            checkpoint_last_loop(e, int(argument) if argument.isdigit() else 2)
        if attribute.name == "opaque":
            return map_leaves(lambda leaf: e.emit(ir.Same(leaf, opaque=True)), value)
        if attribute.name == "trace":
            for leaf in leaves(value):
                e.add((), ir.Trace(argument or str(e.span), leaf))
        return value

    # Data

    def array(self, term: core.Constants | core.MakeArray, frame: Frame) -> Value:
        table = _table(term)
        terms = term.items if table is None and isinstance(term, core.MakeArray) else ()
        items = [self.term(item, frame) for item in terms]
        self.e.at(term.span)
        if table is not None:
            return self.e.emit(ir.Constant(table))
        return self.e.array(items) if items else self.zeros(term.type, frame)

    def range(self, term: core.Range, frame: Frame) -> Value:
        start, second = self.scalar(term.start, frame), self.optional(term.second, frame)
        end = self.scalar(term.end, frame)
        self.e.at(term.span)
        return subscripts.range_of(self.e, start, second, end, term.kind)

    def construct(self, term: core.Construct, frame: Frame) -> Value:
        payload = tuple(self.term(item, frame) for item in term.payload)
        self.e.at(term.span)
        type, frame = unfold(term.type, frame)
        assert isinstance(type, t.Sum)
        names = sorted(type.constructors)
        payloads = {
            name: tuple(self.zeros(item, frame) for item in type.constructors[name])
            if name != term.constructor
            else payload
            for name in names
        }
        return Sum(Const(tag_type(len(names)), names.index(term.constructor)), payloads)

    def indices(self, subscript: core.Subscript, frame: Frame) -> subscripts.Indices:
        items = [
            subscripts.Bounds(*(self.optional(x, frame) for x in (i.start, i.end, i.stride)))
            if isinstance(i, core.Slice)
            else self.scalar(i, frame)
            for i in subscript.indices
        ]
        return subscripts.Indices(subscript.span, items)

    def update(self, term: core.Update, frame: Frame) -> Value:
        changes = [
            (
                [s if isinstance(s, str) else self.indices(s, frame) for s in change.path],
                self.term(change.value, frame),
            )
            for change in term.changes
        ]
        target = self.term(term.target, frame)
        for path, value in changes:
            target = subscripts.update(self.e, target, path, value)
        return target


@dataclass(slots=True)
class _Instance:
    evaluator: Evaluator
    symbol: t.Symbol
    args: Sequence[t.Argument]
    frame: Frame

    def argument(self, name: str) -> Any:
        return self.args[[param.name for param in self.symbol.params].index(name)]

    def size(self, name: str) -> Atom:
        return atom(self.evaluator.known_size(self.argument(name), self.frame))

    def number(self) -> generic.Number:
        return number_of(self.argument(self.symbol.params[0].name), self.frame)

    def shapes(self, name: str) -> list[Shape]:
        return shapes_of(self.argument(name), self.frame, self.evaluator.size)


def _instance(
    symbol: t.Symbol, args: Sequence[t.Argument], frame: Frame, outer: Frame | None
) -> Frame:
    """The frame, inside `outer`, of a generic symbol that is used in `frame`."""
    return Frame(outer, {param: Deferred(arg, frame) for param, arg in zip(symbol.params, args)})


def _decisive(operator: core.Term) -> Const | None:
    """The left operand with which `&&` or `||` skips the right one."""
    if isinstance(operator, core.Use) and isinstance(operator.symbol.origin, core.Intrinsic):
        return {"&&": FALSE, "||": TRUE}.get(operator.symbol.origin.name)
    return None


def _scalar(type: t.Type) -> Scalar:
    assert isinstance(type, t.Prim), type
    return type.scalar


def _table(term: core.Term) -> NDArray[Any] | None:
    """The data of an array that holds only literals, at any depth."""
    match term:
        case core.Constants(type=t.Array(_, element)):
            scalar = _scalar(element)
            return np.array([scalar.wrap(value) for value in term.values], scalar.dtype)
        case core.MakeArray(items=items) if items:
            rows = [row for row in map(_table, items) if row is not None]
            return np.array(rows) if len(rows) == len(items) else None
        case _:
            return None
