"""Completion and help for editors, from the names in a scope."""

from __future__ import annotations

from dataclasses import dataclass, replace

from arrc.check.namespaces import Functor, Kind, Namespace, Signature
from arrc.check.programs import Scope
from arrc.check.types import nodes as ty
from arrc.check.types.printer import is_operator, show_abbreviation, show_symbol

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
