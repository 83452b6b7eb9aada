"""Elaborates a written type: expands abbreviations, and finds the sizes that it leaves out.

type vec [n] = [n]f32;  vec [3] -> []f32    ->    [3]f32 -> ?[d].[d]f32
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from arrc.check import core
from arrc.check.errors import plural, quote, require_distinct
from arrc.check.namespaces import Kind, Namespace
from arrc.check.sizes.witnesses import value_sizes
from arrc.check.types import nodes as ty
from arrc.check.types.substitution import expand
from arrc.diagnostics import CompileError
from arrc.syntax import tree
from arrc.syntax.tree import Liftedness

MAX_CONSTRUCTORS = 255


def bind_params(
    params: Sequence[tree.SizeParam | tree.TypeParam], names: Namespace, level: int = 0
) -> tuple[ty.Param, ...]:
    """Adds type and size parameters to a namespace."""
    require_distinct((p for p in params if isinstance(p, tree.SizeParam)), "sizes")
    require_distinct((p for p in params if isinstance(p, tree.TypeParam)), "type parameters")
    bound: list[ty.Param] = []
    for param in params:
        if isinstance(param, tree.SizeParam):
            size = names.members[Kind.VALUE, param.name] = ty.size_symbol(param.name, param.span)
            bound.append(size)
        else:
            name = ty.TypeName(param.name, param.liftedness, level=level)
            if param.span.source.library:
                name.scalars = ty.CLASSES.get(param.name.rstrip("23"))
            meaning = ty.Abbreviation(ty.Named(name), liftedness=name.liftedness)
            names.members[Kind.TYPE, param.name] = meaning
            bound.append(name)
    return tuple(bound)


@dataclass(frozen=True, slots=True)
class _Read:
    type: ty.Type
    unique: ty.Uniqueness = False
    liftedness: Liftedness = Liftedness.UNLIFTED


class TypeReader:
    """Reads one type. `size_term` elaborates an expression that must be an i64.

    A size that is left out is `loose` until the nearest function result hides it. One in a
    function's parameter cannot be hidden, and is `unbound`. `liftedness` is that of the whole.
    """

    def __init__(self, size_term: Callable[[tree.Exp, Namespace], core.Term]) -> None:
        self.size_term = size_term
        self.loose: list[ty.Symbol] = []
        self.unbound: list[ty.Symbol] = []
        self.liftedness = Liftedness.UNLIFTED
        self._formulas: list[tuple[ty.SizeVar, core.Term]] = []
        self._binders: list[tree.Ident | tree.SizeParam] = []

    def annotation(self, text: tree.TypeExp, names: Namespace) -> core.Annotation:
        read = self._type(text, names)
        self.liftedness = read.liftedness
        anonymous = (*self.unbound, *self.loose)
        return core.Annotation(text.span, read.type, read.unique, anonymous, tuple(self._formulas))

    def _type(self, text: tree.TypeExp, names: Namespace) -> _Read:
        match text:
            case tree.NamedType():
                return self._named(text, names)
            case tree.ArrayType():
                size, element = self._size(text.size, names), self._type(text.element, names)
                if element.liftedness:
                    risk = "functions" if element.liftedness is Liftedness.LIFTED else "sizes"
                    shown = quote(text.element.span)
                    raise CompileError(
                        f"an array cannot have elements of the lifted type {shown}",
                        text.span,
                        f"That type may hide {risk}, but all elements must be data of one shape.",
                    )
                return _Read(ty.Array(size, element.type))
            case tree.TupleType():
                return self._record(_numbered(text.items), names)
            case tree.RecordType():
                require_distinct((name for name, _ in text.fields), "fields")
                return self._record(((name.name, type) for name, type in text.fields), names)
            case tree.SumType():
                return self._sum(text, names)
            case tree.UniqueType():
                inner = self._type(text.type, names)
                return _Read(inner.type, ty.is_unique(True, inner.type), inner.liftedness)
            case tree.FunctionType():
                return self._function(text, names)
            case tree.ExistentialType():
                return self._existential(text, names)

    def _size(self, text: tree.Size, names: Namespace) -> ty.Size:
        if text.exp is None:
            self.loose.append(ty.size_symbol("d", text.span))
            return self.loose[-1]
        term = self.size_term(text.exp, names)
        if isinstance(term, core.Use) and not (term.symbol.origin or term.symbol.params):
            return term.symbol
        placeholder = ty.SizeVar(0, text.span, "this size")
        self._formulas.append((placeholder, term))
        return placeholder

    def _named(self, text: tree.NamedType, names: Namespace) -> _Read:
        meaning = names.follow(Kind.TYPE, text.name.parts, text.name.span)
        assert isinstance(meaning, ty.Abbreviation)
        if len(text.args) != len(meaning.params):
            takes = plural(len(meaning.params), "argument")
            message = f"type {quote(text.name.span)} takes {takes}, but has {len(text.args)}"
            raise CompileError(message, text.span)
        args: list[ty.Argument] = []
        liftedness = meaning.liftedness
        for param, arg in zip(meaning.params, text.args):
            if isinstance(param, ty.Symbol) != isinstance(arg, tree.Size):
                needed = "a size in brackets" if isinstance(param, ty.Symbol) else "a type"
                message = f"the parameter `{param.name}` of {quote(text.name.span)} needs {needed}"
                raise CompileError(message, arg.span)
            if isinstance(arg, tree.Size):
                args.append(self._size(arg, names))
            else:
                read = self._type(arg, names)
                _require_class(param, read.type, arg)
                args.append(read.type)
                liftedness = max(liftedness, read.liftedness)
        type, hidden = expand(meaning, tuple(args))
        self.loose += hidden
        return _Read(type, False, liftedness)

    def _record(self, fields: Iterable[tuple[str, tree.TypeExp]], names: Namespace) -> _Read:
        read = {name: self._type(field, names) for name, field in fields}
        return _combined(ty.Record({name: field.type for name, field in read.items()}), read)

    def _sum(self, text: tree.SumType, names: Namespace) -> _Read:
        require_distinct((name for name, _ in text.constructors), "constructors")
        if len(text.constructors) > MAX_CONSTRUCTORS:
            raise CompileError(f"a sum type has at most {MAX_CONSTRUCTORS} constructors", text.span)
        read, payloads = {}, {}
        for name, payload in text.constructors:
            items = read[name.name] = self._record(_numbered(payload), names)
            assert isinstance(items.type, ty.Record)
            payloads[name.name] = tuple(items.type.fields.values())
        return _combined(ty.Sum(payloads), read)

    def _function(self, text: tree.FunctionType, names: Namespace) -> _Read:
        outside, depth = len(self.loose), len(self._binders)
        param = self._type(text.param, names)
        self.unbound += self.loose[outside:]
        del self.loose[outside:]
        binder = None
        if text.name:
            self._binders.append(text.name)
            require_distinct(self._binders, "parameters")
            binder = ty.Symbol(text.name.name, text.name.span, param.type)
            names = Namespace(names, {(Kind.VALUE, binder.name): binder})
        result = self._type(text.result, names)
        hidden = tuple(self.loose[outside:])
        del self.loose[outside:], self._binders[depth:]
        arrow = ty.Arrow(param.type, result.type, binder, hidden, bool(param.unique), result.unique)
        return _Read(arrow, False, Liftedness.LIFTED)

    def _existential(self, text: tree.ExistentialType, names: Namespace) -> _Read:
        depth, names = len(self._binders), Namespace(names)
        self._binders += text.sizes
        require_distinct(self._binders, "sizes")
        sizes = [size for size in bind_params(text.sizes, names) if isinstance(size, ty.Symbol)]
        self.loose += sizes
        read = self._type(text.type, names)
        del self._binders[depth:]
        witnessed = set(value_sizes(read.type))
        for size in sizes:
            if size not in witnessed:
                message = f"the existential size `{size.name}` is not the size of an array"
                raise CompileError(message, size.span, "It could not be read off a value.")
        return _Read(read.type, read.unique, max(read.liftedness, Liftedness.SIZE_LIFTED))


def _require_class(param: ty.Param, type: ty.Type, text: tree.TypeExp) -> None:
    allowed, found = isinstance(param, ty.TypeName) and param.scalars, ty.scalars_of(type)
    if allowed and not (found and found <= allowed):
        choices = ", ".join(sorted(map(str, allowed)))
        raise CompileError(f"this type must be one of {choices}", text.span)


def _numbered(items: Sequence[tree.TypeExp]) -> Iterable[tuple[str, tree.TypeExp]]:
    return ((str(k), item) for k, item in enumerate(items))


def _combined(type: ty.Type, components: dict[str, _Read]) -> _Read:
    unique = {name: each.unique for name, each in components.items() if each.unique}
    liftedness = max((each.liftedness for each in components.values()), default=Liftedness.UNLIFTED)
    return _Read(type, unique or False, liftedness)
