"""Completion and help for editors, from the names in a scope."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from arrc.check.namespaces import Functor, Kind, Namespace, Signature
from arrc.check.programs import Scope
from arrc.check.types import nodes as ty
from arrc.check.types.printer import is_operator, show_abbreviation, show_symbol
from arrc.check.types.substitution import parts, resolve

_KINDS = (Kind.VALUE, Kind.TYPE, Kind.SIGNATURE)


@dataclass(frozen=True, slots=True)
class Help:
    """`kind` is "value", "module", "type" or "module type"."""

    signature: str
    doc: str | None
    kind: str


def _locate(scope: Scope | None, name: str) -> tuple[Namespace | None, str]:
    """The namespace that a qualified name points into, and the last part of the name."""
    names = (scope or Scope()).names
    *modules, last = name.split(".")
    for part in modules:
        found = names.find((Kind.VALUE, part))
        if not isinstance(found, Namespace):
            return None, last
        names = found
    return names, last


def complete(scope: Scope | None, prefix: str) -> list[str]:
    """The qualified names that start with `prefix`, operators aside."""
    names, start = _locate(scope, prefix)
    found = {name for kind in _KINDS for name in (names.names(kind) if names else ())}
    qualifier = prefix.removesuffix(start)
    return sorted(qualifier + x for x in found if x.startswith(start) and not is_operator(x))


def describe(scope: Scope | None, name: str) -> Help | None:
    names, last = _locate(scope, name)
    for kind in _KINDS:
        match names and names.find((kind, last)):
            case ty.Symbol() as symbol:
                return Help(show_symbol(replace(symbol, name=name)), symbol.doc, "value")
            case ty.Abbreviation() as abbreviation:
                return Help(show_abbreviation(name, abbreviation), abbreviation.doc, "type")
            case Namespace(doc=doc):
                return Help(f"module {name}", doc, "module")
            case Functor(doc=doc):
                return Help(f"module {name} (…)", doc, "module")
            case Signature(doc=doc):
                return Help(f"module type {name}", doc, "module type")
    return None


def declared_types(scope: Scope | None) -> Iterator[ty.Type]:
    """The types of the values and type abbreviations that cells have declared, in modules too."""
    modules = [scope.names] if scope else []
    seen = {id(module) for module in modules}
    while modules:
        for member in modules.pop().members.values():
            if isinstance(member, ty.Symbol | ty.Abbreviation):
                yield member.type
            elif isinstance(member, Namespace) and id(member) not in seen:
                seen.add(id(member))
                modules.append(member)


def fields_at(type: ty.Type, path: Sequence[str]) -> list[str] | None:
    """The fields of the part of a type at `path`, or None if that type is not inferred yet."""
    type = resolve(type)
    if not isinstance(type, ty.Record):
        return None if isinstance(type, ty.TypeVar) and not type.scalars else []
    if not path:
        return list(type.fields)
    return fields_at(type.fields[path[0]], path[1:]) if path[0] in type.fields else []


def fields(types: Iterable[ty.Type]) -> set[str]:
    """The named fields of all records in these types."""
    records = (type for type in _within(types) if isinstance(type, ty.Record))
    return {name for record in records for name in record.fields if not name.isdigit()}


def constructors(types: Iterable[ty.Type]) -> set[str]:
    """The constructors of all sums in these types."""
    return {
        name for type in _within(types) if isinstance(type, ty.Sum) for name in type.constructors
    }


def _within(types: Iterable[ty.Type]) -> Iterable[ty.Type]:
    found: dict[int, ty.Type] = {}  # by identity, since a type may share its parts many times over
    stack = list(types)
    while stack:
        if id(type := resolve(stack.pop())) not in found:
            found[id(type)] = type
            stack += (part for part in parts(type) if isinstance(part, ty.Type))
    return found.values()
