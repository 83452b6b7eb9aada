"""Where staged code meets its caller: parameters, a notebook's data, and functions from Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from arrc.check.sizes.formulas import solve
from arrc.check.types import nodes as t
from arrc.diagnostics import CompileError, Span
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.insert_copies import with_copies
from arrc.ir.prims import EQ, LE
from arrc.ir.types import I64, ZERO, Atom, Const, Scalar, Var, array_of
from arrc.stage import complex
from arrc.stage.emitter import Emitter
from arrc.stage.evaluator import Evaluator
from arrc.stage.frames import Frame
from arrc.stage.signature import Captured, Data, Parameter, Staged
from arrc.stage.typed import Shape, data_of, make_value, type_of
from arrc.stage.values import Function, Value, label, leaves

# Gives the IR of a function from Python, for arguments of these types.
Externals = Callable[[t.Symbol, Sequence[Data]], Staged]


def arrows(type: t.Type) -> list[t.Arrow]:
    """The function's type, that of what it returns, and so on while they are functions."""
    found: list[t.Arrow] = []
    while isinstance(type, t.Arrow):
        found.append(type)
        type = type.result
    return found


def splice(builder: Builder, function: ir.Function, args: Sequence[Atom]) -> tuple[Atom, ...]:
    """Inlines a function, and checks that the arguments have the sizes that it demands."""
    body = function.body
    given: dict[Atom, Atom] = dict(zip(body.params, args, strict=True))
    for param, arg in zip(body.params, args):
        for size, found in zip(param.shape, arg.shape, strict=True):
            wanted = size if isinstance(size, Const) else given.setdefault(size, found)
            if wanted != found:
                message = f"an argument of `{function.name}` has a size of ", found
                builder.require(builder.apply(EQ, wanted, found), *message, ", not ", wanted)
    params = function.sizes + body.params
    body = ir.Body(params, body.statements, body.results)
    return builder.inline(body, [given[param] for param in params])


class Boundary:
    """One IR function in the making. It captures the data of each `Foreign` symbol that it uses."""

    def __init__(self, span: Span | None, externals: Externals | None) -> None:
        self.span, self.externals = span, externals
        self.e = Emitter(span)
        self.evaluator = Evaluator(self.e, self._foreign)
        self._same_as: dict[t.Size, t.Size] = {}
        self._params: list[tuple[Parameter, list[Var]]] = []
        self._computed: list[tuple[str | None, Var, t.Size, Frame]] = []
        self._captured: dict[Hashable, tuple[Data, Value, list[Var]]] = {}
        self._captured_sizes: dict[t.Size, Var] = {}

    @contextmanager
    def located(self) -> Iterator[None]:
        """Points at the code being staged when it passes a limit."""
        try:
            yield
        except RecursionError:
            raise CompileError("calls are nested too deeply here", self.e.span) from None
        except t.TooLarge as error:
            raise CompileError(error.message, self.e.span) from None

    def finish(self, name: str, result: Value, data: Data) -> Staged:
        params = tuple(var for _, own in self._params for var in own)
        params += tuple(var for _, _, own in self._captured.values() for var in own)
        results = tuple(complex.pack(self.e, leaves(result), data))
        body = with_copies(ir.Body(params, tuple(self.e.statements), results))
        return Staged(
            ir.Function(name, body, self.span),
            tuple(param for param, _ in self._params),
            tuple(Captured(key, data) for key, (data, *_) in self._captured.items()),
            data,
        )

    # Parameters

    def parameter(self, name: str | None, type: t.Type, frame: Frame) -> Value:
        """Binds in `frame` the sizes that it is the first to show."""

        def size(size: t.Size, inner: Frame) -> Atom:
            if isinstance(size, t.Symbol) and size.origin is None:
                named = size.name.isidentifier() and not size.unknown
                known = frame.bound.setdefault(size, Var(I64, size.name if named else ""))
                assert isinstance(known, Var)
                return known
            if isinstance(size, int):
                return Const(I64, size)
            found = Var(I64)
            self._computed.append((name, found, size, inner))
            return found

        value = make_value(type, frame, size, self._variable)
        label(value, name or "")
        data = data_of(type, frame)
        self._params.append(
            (Parameter(name, data), complex.parameters(self.e, leaves(value), data))
        )
        return value

    def check_sizes(self) -> None:
        """The caller compares plain sizes; those that take computing are compared here."""
        for name, found, size, frame in self._computed:
            self._solve(name, found, size, frame)
        for name, found, size, frame in self._computed:
            if wanted := self.evaluator.size(size, frame):
                self.e.span = self.span
                what = f"argument `{name}`" if name else "an argument"
                message = what, " has a size of ", found, " where its type says ", wanted
                self.e.require(self.e.equal(found, wanted), *message)

    def _solve(self, name: str | None, found: Var, size: t.Size, frame: Frame) -> None:
        """Binds a size that no argument shows by itself, such as the `n` of `[n + 1]`."""

        def is_unbound(size: t.Size) -> bool:
            return isinstance(size, t.Symbol) and size.origin is None and frame.find(size) is None

        frame.bound[length := t.size_symbol("", None)] = found
        unknown, formula = solve(size, length, is_unbound) or (None, None)
        if isinstance(unknown, t.Symbol) and (value := self.evaluator.size(formula, frame)):
            frame.bound[unknown], self.e.span = value, self.span
            what = f"argument `{name}`" if name else "an argument"
            message = (
                what,
                " has a size of ",
                found,
                f", which would make `{unknown.name}` negative",
            )
            self.e.require(self.e.apply(LE, ZERO, value), *message)

    def _variable(self, scalar: Scalar, shape: Shape) -> Var:
        sizes = tuple(size or ZERO for size in shape)
        self.e.assume_sizes(sizes)
        return Var(array_of(scalar, sizes))

    # What a notebook holds

    def equate(self, first: t.Size, second: t.Size) -> None:
        """Captured dimensions of these two sizes become one variable, which helps fusion."""
        first, second = self._representative(first), self._representative(second)
        if first is not second and isinstance(first, t.Symbol) and isinstance(second, t.Symbol):
            self._same_as[second] = first

    def _representative(self, size: t.Size) -> t.Size:
        while size in self._same_as:
            size = self._same_as[size]
        return size

    def _foreign(self, symbol: t.Symbol) -> Value:
        if isinstance(symbol.type, t.Arrow):
            return Function(len(arrows(symbol.type)), lambda *args: self._external(symbol, args))
        return self._capture(symbol, symbol.type)

    def _capture(self, key: Hashable, type: t.Type) -> Value:
        def size(size: t.Size, _: Frame) -> Atom:
            if isinstance(size, int):
                return Const(I64, size)
            if not isinstance(size, t.Symbol):
                return Var(I64)
            return self._captured_sizes.setdefault(self._representative(size), Var(I64))

        if key not in self._captured:
            value = make_value(type, Frame(), size, self._variable)
            data = data_of(type, Frame())
            label(value, key.name if isinstance(key, t.Symbol) else "")
            with self.e.outermost():
                self._captured[key] = data, value, complex.parameters(self.e, leaves(value), data)
        return self._captured[key][1]

    def _external(self, symbol: t.Symbol, args: Sequence[Value]) -> Value:
        assert self.externals is not None
        types = [data_of(arrow.param, Frame()) for arrow in arrows(symbol.type)]
        return self.call_staged(self.externals(symbol, types), args, types)

    def call_staged(self, staged: Staged, args: Sequence[Value], types: Sequence[Data]) -> Value:
        given = [
            a for arg, data in zip(args, types) for a in complex.pack(self.e, leaves(arg), data)
        ]
        for each in staged.captured:
            self._capture(each.binding, type_of(each.data))
            given += self._captured[each.binding][2]
        results = complex.unpack(self.e, splice(self.e, staged.function, given), staged.result)
        return make_value(type_of(staged.result), Frame(), lambda *_: 0, lambda *_: next(results))
