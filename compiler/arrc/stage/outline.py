"""Outlining: a function that is not inlined (`inlining`) is staged as an IR function of its own.

    def main xs = sort (f (sort xs))     ->     a = call sort (xs, n); ...; call sort (b, n)

The function is specialised for its type arguments and for the functions that it is given. It takes
the arguments' leaves, their sizes, and whatever else its body turns out to use (*lambda lifting*).

A function of plain data is staged once for each set of types, and kept with its definition, so
later cells find it. Any other is staged at each call, and shared if the code comes out the same.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import NamedTuple, Protocol

from arrc.check import core
from arrc.check.types import nodes as t
from arrc.diagnostics import Unsupported
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import UNSAFE_TO_SPECULATE, Effect, effects
from arrc.ir.calls import complete, inline_call
from arrc.ir.fingerprint import fingerprint
from arrc.ir.traverse import Substitution, captured_by, map_bodies, renamed, walk
from arrc.ir.types import I64, Atom, Const, Var, array_of
from arrc.stack import with_room
from arrc.stage import trees
from arrc.stage.emitter import Emitter
from arrc.stage.frames import Deferred, Frame
from arrc.stage.inlining import HUGE, LARGE, Caller, Measure, measure_of
from arrc.stage.signature import Data, leaf_types
from arrc.stage.tail_calls import without_tail_calls
from arrc.stage.typed import data_of, make_value
from arrc.stage.values import Function, Value, holds_function, label, leaves, rebuild
from arrc.weak import WeakKeys, WeakValues

# A function is specialised for constant sizes up to this, whose loops are unrolled.
MAX_FIXED_SIZE = 4


class Evaluation(Protocol):
    """What outlining needs of the evaluator."""

    e: Emitter
    tuning: dict[str, int]
    constants: dict[t.Symbol, Value]

    def start(self, entry: t.Symbol) -> None: ...

    def term(self, term: core.Term, frame: Frame) -> Value: ...

    def closure(self, term: core.Lambda, frame: Frame) -> Function: ...

    def size(self, size: t.Size, frame: Frame) -> Atom | None: ...

    def symbol(self, symbol: t.Symbol, args: Sequence[t.Argument], frame: Frame) -> Value: ...


class Callee(NamedTuple):
    """A use of a named function. `frame` binds its type and size parameters."""

    symbol: t.Symbol
    term: core.Lambda
    frame: Frame
    measure: Measure

    @property
    def origin(self) -> core.Defined | None:
        """None for a local function."""
        return self.symbol.origin if isinstance(self.symbol.origin, core.Defined) else None


@dataclass(slots=True)
class _Outlined:
    """The call gives `result`, in which the function's parameters and results stand for its own.

    `captured` has the values of the last parameters: variables, or atoms of top-level constants.
    """

    function: ir.Function
    result: Value
    params: tuple[Var, ...]
    results: tuple[Atom, ...]
    captured: Sequence[Var | tuple[t.Symbol, int]] = ()
    is_complete: bool = True  # Not while a recursive function that it calls is being staged.


@dataclass(slots=True)
class _Open:
    """A recursive function whose body is being staged.

    `inner` are finished functions that call it or an outer one. `outermost` is the position, among
    the open functions, of the first that it calls.
    """

    key: Hashable
    outlined: _Outlined
    outermost: int
    inner: list[ir.Function] = field(default_factory=list)


_by_definition: WeakKeys[core.Defined, dict[Hashable, _Outlined]] = WeakKeys()
_by_content: WeakValues[Hashable, ir.Function] = WeakValues()


class Outliner:
    """`entry` is the function that Python calls, if any."""

    def __init__(self, evaluator: Evaluation) -> None:
        self.evaluator, self.e = evaluator, evaluator.e
        self.entry: t.Symbol | None = None
        self._source = self.e.span.source if self.e.span else None
        self._caller = self._top = Caller()
        self._open: list[_Open] = []
        self._gives_function: set[t.Symbol] = set()

    def start(self, entry: t.Symbol) -> None:
        self.entry = entry
        if isinstance(entry.origin, core.Defined):
            self._caller = self._top = Caller(0, measure_of(entry.origin).whole > HUGE)

    def call(self, callee: Callee, *args: Value) -> Value:
        origin = callee.origin
        is_marked = self.e.attributes or (origin and (origin.attributes or origin.recursion))
        if callee.measure.is_small and not is_marked:
            return self.evaluator.closure(callee.term, callee.frame).run(*args)
        types = None if any(map(holds_function, args)) else _plain_types(callee)
        if not self._inlines(callee, types is not None):
            result = self._call(callee, args, types)
            if result is not None:
                return result
        return with_room(lambda: self.evaluator.closure(callee.term, callee.frame).run(*args))

    def _inlines(self, callee: Callee, is_plain: bool) -> bool:
        e, symbol, origin = self.e, callee.symbol, callee.origin
        if origin and origin.recursion:
            return False
        own = {each.name for each in (origin.attributes if origin else ())}
        marks = e.attributes | own
        # One that is not plain might call an open function, and would have to wait for it.
        if symbol in self._gives_function or (self._open and not is_plain):
            return True
        if symbol is self.entry and not (origin and origin.in_cell):
            return True
        if "noinline" in marks:
            return callee.measure.is_small and callee.term.span.source.library and not own
        if "inline" in marks:
            return True
        if callee.measure.is_small:
            return True
        if self._caller is not self._top:
            is_shared = is_plain
        else:
            elsewhere = callee.term.span.source is not self._source
            is_shared = origin is not None and (origin.in_cell or elsewhere)
        return self._caller.inlines(symbol, callee.measure, e.work, e.in_kernel, is_shared)

    def _call(
        self, callee: Callee, args: Sequence[Value], types: tuple[Data, ...] | None
    ) -> Value | None:
        """None if the function cannot be called, since it gives a function."""
        origin, span = callee.origin, self.e.span
        recursive = bool(origin and origin.recursion)
        sizes = self._size_arguments(callee)
        self.e.span = span
        atoms = [*leaves(*args), *filter(None, sizes.values())]
        signature = Signature(atoms, exact=not recursive, general=self._top.is_huge)
        shape = signature.key, tuple(size is None for size in sizes.values())
        key: Hashable = origin, shape, tuple(map(id, _functions(*args)))
        for position, outer in enumerate(self._open):
            if outer.key == key:
                self._open[-1].outermost = min(self._open[-1].outermost, position)
                return self._emit(outer.outlined, signature.args)
        known = _by_definition.setdefault(origin, {}) if origin and types is not None else {}
        instance = (
            types,
            shape,
            self.e.attributes,
            self._top.is_huge,
            *self.evaluator.tuning.items(),
        )
        outlined = known.get(instance)
        if outlined is None:
            staging = _Staging(callee, args, sizes, signature, key if recursive else None)
            outlined = with_room(lambda: self._outline(staging))
            if outlined is None:
                self._gives_function.add(callee.symbol)
                return None
            if outlined.is_complete and (shared := self._shareable(outlined)):
                known[instance] = shared
        function = outlined.function
        if not outlined.is_complete or function.summary.recursive:
            return self._emit(outlined, signature.args)
        # Without its tail calls, a function may be a plain loop. Others only pass a call on.
        inline = callee.measure.size < LARGE if recursive else _forwards(function)
        return self._emit(outlined, signature.args, inline)

    def _size_arguments(self, callee: Callee) -> dict[t.Symbol, Atom | None]:
        """The size parameters that the callee cannot read off its arguments."""
        exposed = {size for pattern in callee.term.params for size in _exposed(pattern)}
        hidden = (p for p in callee.symbol.params if isinstance(p, t.Symbol) and p not in exposed)
        return {param: self.evaluator.size(param, callee.frame) for param in hidden}

    def _emit(self, outlined: _Outlined, args: Sequence[Atom], inline: bool = False) -> Value:
        args = [*args, *map(self._captured_value, outlined.captured)]
        results = self.e.call(outlined.function, args)
        if inline:
            self.e.statements.pop()
            inline_call(self.e, results, outlined.function.body, args)
        own = dict(zip(outlined.results, results)) | dict(zip(outlined.params, args))
        return rebuild(outlined.result, [own.get(leaf, leaf) for leaf in leaves(outlined.result)])

    # Top-level constants, which each entry point has its own variables for

    def constant(self, symbol: t.Symbol, origin: core.Defined, fresh: Evaluation) -> Value:
        """A call of a function that the runtime runs only once. `fresh` is a new evaluator."""
        known, tuning = _by_definition.setdefault(origin, {}), self.evaluator.tuning
        if (key := tuple(tuning.items())) not in known:
            fresh.tuning = tuning
            fresh.start(symbol)
            value = with_room(lambda: fresh.term(origin.body, Frame()))
            body = ir.Body((), tuple(fresh.e.statements), tuple(leaves(value)))
            label(value, symbol.name)
            known[key] = outlined = _function_of(symbol, body, value)
            summary = replace(outlined.function.summary, constant=True)
            outlined.function = replace(outlined.function, summary=summary)
        is_cheap = not known[key].function.summary.effects & (Effect.LOOPS | Effect.CALLS)
        return self._emit(known[key], (), inline=is_cheap)

    def _captured_value(self, captured: Var | tuple[t.Symbol, int]) -> Atom:
        if isinstance(captured, Var):
            return captured
        return _atoms(self.evaluator.symbol(captured[0], (), Frame()))[captured[1]]

    def _shareable(self, outlined: _Outlined) -> _Outlined | None:
        """The same for other entry points, if all that it captures are top-level constants."""
        constants = self.evaluator.constants.items() if outlined.captured else ()
        names: dict[object, tuple[t.Symbol, int]] = {
            atom: (symbol, k)
            for symbol, value in reversed([*constants])
            for k, atom in enumerate(_atoms(value))
        }
        if not all(var in names for var in outlined.captured):
            return None
        return replace(outlined, captured=[names[var] for var in outlined.captured])

    # Staging a function

    def _outline(self, staging: _Staging) -> _Outlined | None:
        if staging.key is not None:
            return self._outline_recursive(staging)
        body, result = self._body(staging)
        if holds_function(result):
            return None
        return _function_of(staging.callee.symbol, body, result)

    def _body(self, staging: _Staging) -> tuple[ir.Body, Value]:
        e, callee, params = self.e, staging.callee, iter(staging.signature.leaves)
        args = [rebuild(arg, params) for arg in staging.args]
        frame = Frame(callee.frame)
        for size, value in staging.sizes.items():
            frame.bound[size] = Deferred(None, frame) if value is None else next(params)

        def stage() -> Value:
            e.assume_sizes([size for param in staging.signature.params for size in param.shape])
            return self.evaluator.closure(callee.term, frame).run(*args)

        caller, self._caller, before = self._caller, Caller(e.work, self._top.is_huge), e.work
        try:
            with e.in_function(callee.symbol.span):
                return e.capture(stage, *staging.signature.params)
        finally:
            caller.start += e.work - before
            self._caller = caller

    def _outline_recursive(self, staging: _Staging) -> _Outlined:
        """Calls in the body see a stand-in for it, whose results have sizes of their own."""
        symbol, params = staging.callee.symbol, staging.signature.params
        result = _any_result(staging.callee)
        stand_in = ir.Body(params, (), tuple(_atoms(result)))
        function = ir.Function(symbol.name, stand_in, symbol.span)
        outlined = _Outlined(function, result, (), stand_in.results)
        self._open.append(own := _Open(staging.key, outlined, len(self._open)))
        try:
            body, given = self._body(staging)
        finally:
            self._open.pop()
        if holds_function(given):
            raise Unsupported("a recursive function cannot give an accumulator", symbol.span)
        body = without_tail_calls(function, body)
        sizes = (size for array in body.results for size in array.shape)
        function.body = ir.Body(params, body.statements, (*body.results, *sizes))
        group, captured = [function, *own.inner], captured_by(function.body)
        for member in group:
            member.body = _passing_on(member.body, captured, group)
        if own.outermost < len(self._open):
            self._open[-1].inner += group
            self._open[-1].outermost = min(self._open[-1].outermost, own.outermost)
            return replace(outlined, captured=captured, is_complete=False)
        complete(group)
        return replace(outlined, function=_interned(function), captured=captured)


class Signature:
    """Parameters for some atoms, and for their sizes. Calls with one `key` can share a function.

    If it is `exact`, sizes that are the same here are one parameter, and small ones are constant.
    If it is also `general`, only the sizes of rows count as constant, so that more calls share it.
    """

    def __init__(self, atoms: Sequence[Atom], exact: bool, general: bool = False) -> None:
        given: dict[Var, Atom] = {}
        sizes: dict[Atom, Var] = {}

        def size(axis: int, atom: Atom) -> Atom:
            is_known = isinstance(atom, Var) or axis or not general
            if exact and is_known and isinstance(atom, Const) and atom.value <= MAX_FIXED_SIZE:
                return atom
            param = sizes.setdefault(atom, Var(I64)) if exact and is_known else Var(I64)
            given[param] = atom
            return param

        shapes = [tuple(starmap(size, enumerate(atom.shape))) for atom in atoms]
        self.leaves = [
            (isinstance(atom, Var) and sizes.get(atom)) or Var(array_of(atom.scalar, shape))
            for atom, shape in zip(atoms, shapes)
        ]
        given.update(zip(self.leaves, atoms))
        self.params, self.args = tuple(given), tuple(given.values())
        numbers: dict[Atom, int] = {param: k for k, param in enumerate(given)}
        self.key = tuple(
            (leaf.scalar, *(numbers.get(atom, atom) for atom in (leaf, *leaf.shape)))
            for leaf in self.leaves
        )


class _Staging(NamedTuple):
    """A call that needs a new function. Only a recursive one has a `key`."""

    callee: Callee
    args: Sequence[Value]
    sizes: dict[t.Symbol, Atom | None]
    signature: Signature
    key: Hashable


def _function_of(symbol: t.Symbol, body: ir.Body, result: Value) -> _Outlined:
    captured = captured_by(body)
    params = (*body.params, *captured)
    # What the caller has already is not returned.
    atoms = (atom for atom in _atoms(result) if isinstance(atom, Var) and atom not in params)
    results = tuple(dict.fromkeys(atoms))
    closed = renamed(ir.Body(params, body.statements, results))
    complete([function := ir.Function(symbol.name, closed, symbol.span)])
    return _Outlined(_interned(function), result, params, results, captured)


def _plain_types(callee: Callee) -> tuple[Data, ...] | None:
    """The type arguments of a top-level function, if they hold no functions and no sizes."""
    names = (param for param in callee.symbol.params if isinstance(param, t.TypeName))
    try:
        types = tuple(data_of(t.Named(name), callee.frame) for name in names)
    except TypeError:
        return None
    has_sizes = any(rank for data in types for _, rank in leaf_types(data))
    return types if callee.origin and not has_sizes else None


def _exposed(pattern: core.Pattern) -> Iterator[t.Symbol]:
    yield from (witness.size for witness in pattern.exposes)
    if isinstance(pattern, core.Annotated):
        yield from _exposed(pattern.pattern)
    elif isinstance(pattern, core.Fields):
        for inner in pattern.fields.values():
            yield from _exposed(inner)


def _functions(*values: Value) -> Iterator[Function]:
    for value in values:
        yield from [value] if isinstance(value, Function) else ()
        yield from _functions(*trees.children(value) or ())


def _atoms(value: Value) -> list[Atom]:
    """The leaves, and then their sizes."""
    return [*leaves(value), *(size for leaf in leaves(value) for size in leaf.shape)]


def _any_result(callee: Callee) -> Value:
    type = callee.symbol.type
    for _ in callee.term.params:
        assert isinstance(type, t.Arrow)
        type = type.result
    return make_value(
        type,
        callee.frame,
        lambda *_: None,
        lambda scalar, shape: Var(array_of(scalar, tuple(Var(I64) for _ in shape))),
    )


def _passing_on(body: ir.Body, captured: tuple[Var, ...], group: Sequence[ir.Function]) -> ir.Body:
    """The body with `captured` as further parameters, and as arguments of calls within `group`."""

    def passing(body: ir.Body) -> ir.Body:
        statements = []
        for statement in body.statements:
            op = statement.op
            if isinstance(op, ir.Call) and op.function in group:
                call = ir.Call(op.function, op.args + captured)
                statement = ir.Statement(statement.results, call, statement.span)
            statements.append(map_bodies(statement, passing))
        return ir.Body(body.params, tuple(statements), body.results)

    extended = ir.Body(body.params + captured, body.statements, body.results)
    return Substitution(renaming=True).body(passing(extended))


def _forwards(function: ir.Function) -> bool:
    return [type(statement.op) for statement in function.body.statements] == [ir.Call]


def _interned(function: ir.Function) -> ir.Function:
    """An earlier function, if it has the same code and would report the same places."""
    found = fingerprint(function)
    places = (s.span for s in walk(function.body) if effects(s.op) & UNSAFE_TO_SPECULATE)
    others = (id(callee) for callee in found.callees if not callee.summary.recursive)
    key = found.digest, function.span, *places, *(k for k in others if k != id(function))
    return _by_content.setdefault(key, function)
