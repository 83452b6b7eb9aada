"""Pretty-prints types, sizes and signatures in the language's syntax."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from arrc.check import core
from arrc.check.types import nodes as ty
from arrc.check.types.substitution import resolve, resolve_size
from arrc.ir.types import Scalar

_LIFTED_MARKS = ("", "~", "^")
_CLASSES = {
    ty.NUMBERS: "number",
    ty.INTEGERS: "integer",
    ty.SIGNED: "signed integer",
    ty.FLOATS: "float",
    ty.FLOATS - {Scalar.F16}: "f32 or f64",
    ty.INTEGERS | {Scalar.BOOL}: "integer or bool",
}
# A message shows this many parts of a type, and cuts the rest short.
_MAX_SHOWN = 400


def is_operator(name: str) -> bool:
    return not (name[0].isalpha() or name[0] == "_")


def is_tuple(fields: Mapping[str, object]) -> bool:
    return len(fields) != 1 and all(str(k) in fields for k in range(len(fields)))


def show_type(type: ty.Type) -> str:
    return TypePrinter().type(type)


def show_unsized(type: ty.Type) -> str:
    """For messages of type inference, which runs before sizes are known."""
    return TypePrinter(with_sizes=False).type(type)


def show_symbol(symbol: ty.Symbol) -> str:
    """As in a module type, without the `val`."""
    printer = TypePrinter()
    name = f"({symbol.name})" if is_operator(symbol.name) else symbol.name
    head = " ".join([name, *map(printer.param, symbol.params)])
    return f"{head} : {printer.type(symbol.type)}"


def show_abbreviation(name: str, abbreviation: ty.Abbreviation) -> str:
    printer, type = TypePrinter(), abbreviation.type
    keyword = "type" + _LIFTED_MARKS[abbreviation.liftedness]
    head = " ".join([keyword, name, *map(printer.param, abbreviation.params)])
    if isinstance(type, ty.Named) and type.name.name.split(".")[-1] == name.split(".")[-1]:
        return head
    return f"{head} = {printer.hiding(abbreviation.hidden, type)}"


class TypePrinter:
    """Use one for a whole message: it gives distinct variables distinct names."""

    def __init__(self, with_sizes: bool = True) -> None:
        self.with_sizes = with_sizes
        self.names: dict[object, str] = {}
        self.shown = 0

    def name(self, thing: ty.Symbol | ty.SizeVar | ty.TypeName | ty.TypeVar) -> str:
        if thing not in self.names:
            if isinstance(thing, (ty.Symbol, ty.TypeName)):
                base = thing.name
            else:
                base = "d" if isinstance(thing, ty.SizeVar) else "t"
            taken = set(self.names.values())
            numbered = (f"{base}{number}" for number in range(2, len(taken) + 2))
            self.names[thing] = next(name for name in chain([base], numbered) if name not in taken)
        return self.names[thing]

    def param(self, param: ty.Param) -> str:
        if isinstance(param, ty.Symbol):
            return f"[{self.name(param)}]"
        return f"'{_LIFTED_MARKS[param.liftedness]}{self.name(param)}"

    def type(self, type: ty.Type, unique: ty.Uniqueness = False) -> str:
        type = resolve(type)
        self.shown += 1
        if self.shown > _MAX_SHOWN:
            return "…"
        if unique is True and ty.is_unique(unique, type):
            return "*" + self._operand(type, ty.Arrow, ty.Sum)
        match type:
            case ty.Prim():
                return str(type.scalar)
            case ty.Array():
                element = self._operand(type.element, ty.Arrow, ty.Sum, ty.Named)
                return f"[{self.size(type.size)}]{element}"
            case ty.Record():
                return self._record(type.fields, unique)
            case ty.Sum():
                return self._sum(type.constructors)
            case ty.Named():
                args = [
                    self._operand(arg, ty.Arrow, ty.Sum, ty.Named, ty.Array)
                    if isinstance(arg, ty.Type)
                    else f"[{self.size(arg)}]"
                    for arg in type.args
                ]
                return " ".join([self.name(type.name), *args])
            case ty.Arrow():
                if type.binder and type.binder.name and self.with_sizes:
                    param = f"({self.name(type.binder)}: {self.type(type.param, type.consumes)})"
                else:
                    param = "*" * type.consumes + self._operand(type.param, ty.Arrow, ty.Sum)
                return f"{param} -> {self.hiding(type.hidden, type.result, type.fresh)}"
            case ty.TypeVar():
                return self._variable(type)

    def hiding(
        self, hidden: Sequence[ty.Symbol], type: ty.Type, unique: ty.Uniqueness = False
    ) -> str:
        if not (hidden and self.with_sizes):
            return self.type(type, unique)
        return f"?{''.join(map(self.param, hidden))}.{self.type(type, unique)}"

    def _operand(self, type: ty.Type, *loose: builtins.type[ty.Type]) -> str:
        """In parentheses if it is of one of the `loose` kinds."""
        type = resolve(type)
        bare = not isinstance(type, loose) or (isinstance(type, ty.Named) and not type.args)
        if isinstance(type, ty.TypeVar) and type.constructors:
            bare = False
        return self.type(type) if bare else f"({self.type(type)})"

    def _record(self, fields: Mapping[str, ty.Type], unique: ty.Uniqueness) -> str:
        def field(name: str) -> str:
            return self.type(fields[name], ty.unique_at(unique, name))

        if is_tuple(fields):
            return f"({', '.join(field(str(k)) for k in range(len(fields)))})"
        return "{" + ", ".join(f"{name}: {field(name)}" for name in fields) + "}"

    def _sum(self, constructors: Mapping[str, Iterable[ty.Type]]) -> str:
        return " | ".join(
            " ".join(
                [
                    f"#{name}",
                    *(self._operand(t, ty.Arrow, ty.Sum, ty.Named, ty.Array) for t in payload),
                ]
            )
            for name, payload in constructors.items()
        )

    def _variable(self, variable: ty.TypeVar) -> str:
        if variable.scalars:
            return f"<{_CLASSES.get(variable.scalars - ty.COMPLEX, 'number or bool')}>"
        if variable.fields:
            fields = (f"{name}: {self.type(type)}" for name, type in variable.fields.items())
            return "{" + ", ".join(fields) + ", …}"
        if variable.constructors:
            return f"{self._sum(variable.constructors)} | …"
        return self.name(variable)

    def size(self, size: ty.Size) -> str:
        size = resolve_size(size)
        if size is None or not self.with_sizes:
            return ""
        if isinstance(size, ty.Formula):
            return self._formula(size)
        if isinstance(size, ty.SizeVar):
            original = size.original or size
            return "" if original.existential is None else self.name(original)
        return str(size) if isinstance(size, int) else self.name(size)

    def _formula(self, formula: ty.Formula) -> str:
        if formula.weight > _MAX_SHOWN:
            return "…"
        operands = []
        for operand in map(resolve_size, formula.operands):
            compound = isinstance(operand, ty.Formula) and operand.operands
            operands.append(f"({self.size(operand)})" if compound else self.size(operand) or "_")
        match formula.head, operands:
            case core.Use(symbol=symbol), _:
                return symbol.name
            case core.Apply(), [operator, left, right] if is_operator(operator.strip("(") or "_"):
                return f"{left} {operator} {right}"
            case core.Apply(), ["negate", value]:
                return f"-{value}"
            case core.Apply(), _:
                return " ".join(operands)
            case core.Project(field=field), [record]:
                return f"{record}.{field}"
        return " ".join(formula.head.span.text.split())
