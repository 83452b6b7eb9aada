"""Environments: what names stand for. A module is a namespace without an outer one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

from arrc.check.errors import suggest
from arrc.check.types import nodes as ty
from arrc.check.types.substitution import Replacements
from arrc.diagnostics import CompileError, Span, Unsupported
from arrc.syntax import tree


class Kind(StrEnum):
    """Names of different kinds do not hide each other. Values and modules are of one kind."""

    VALUE = "name"
    TYPE = "type"
    SIGNATURE = "module type"
    FILE = "file"


Key: TypeAlias = tuple[Kind, str]


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    """A module type. Each use elaborates it anew, and so gets abstract types of its own."""

    text: tree.SignatureExp
    names: Namespace
    doc: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Functor:
    """A parametric module: a `ModuleLambda`, or what a `FunctorSignature` shows of one `behind` it.

    Its text may mention the parameters of enclosing functors, which have since been given the
    arguments in `revealed`, and abstract types of the enclosing module type, which are `concealed`.
    """

    text: tree.ModuleLambda | tree.FunctorSignature
    names: Namespace
    behind: Functor | None = None
    revealed: Replacements = field(default_factory=dict)
    concealed: Replacements = field(default_factory=dict)
    doc: str | None = None


class Lazy:
    """A member that is checked when it is first looked up. Of racing threads, the first wins."""

    def __init__(self, make: Callable[[], Member]) -> None:
        self._make = make
        self._made: list[Member] = []

    def force(self) -> Member:
        if not self._made:
            self._made.append(self._make())
        return self._made[0]


@dataclass(slots=True, eq=False)
class Namespace:
    """`upcoming` are the names that its declarations bind, checked yet or not."""

    outer: Namespace | None = None
    members: dict[Key, Member | Lazy] = field(default_factory=dict)
    doc: str | None = None
    upcoming: Collection[Key] = ()

    def find(self, key: Key, span: Span | None = None) -> Member | None:
        found = self.members.get(key)
        if found is None:
            return self.outer.find(key, span) if self.outer else None
        return found.force() if isinstance(found, Lazy) else found

    def names(self, kind: Kind) -> Iterator[str]:
        yield from (name for each, name in self.members if each is kind)
        if self.outer:
            yield from self.outer.names(kind)

    def snapshot(self) -> Namespace:
        """A namespace that later declarations in this one do not change."""
        outer = self.outer.snapshot().members if self.outer else {}
        return Namespace(None, outer | self.members)

    def require(self, kind: Kind, name: str, span: Span, module: Sequence[str] = ()) -> Member:
        """The member, or an error. `module` is what the program calls this namespace."""
        found = self.find((kind, name), span)
        if found is not None:
            return found
        hints = suggest(name, self.names(kind))
        if module and kind is Kind.VALUE and self.find((Kind.TYPE, name)):
            hints = [f"`{'.'.join(module)}.{name}` is a type, not a value."]
        if tuple(module) == ("intrinsics",):
            raise Unsupported(f"`intrinsics.{name}` is not implemented", span, *hints)
        if module:
            message = f"module `{'.'.join(module)}` has no {kind} `{name}`"
            raise CompileError(message, span, *hints)
        raise CompileError(f"unknown {kind} `{name}`", span, *(self._advice(kind, name) or hints))

    def why_missing(self, key: Key) -> str | None:
        return "A name can be used only below its definition." if key in self.upcoming else None

    def _advice(self, kind: Kind, name: str) -> list[str]:
        scope: Namespace | None = self
        while scope:
            if reason := scope.why_missing((kind, name)):
                return [reason]
            scope = scope.outer
        if kind is Kind.VALUE:
            if name[1:] and name[-1] in "-!" and self.find((kind, name[:-1])):
                return [f"Put a space between the operators: `{name[:-1]} {name[-1]}`."]
            floats = self.find((kind, "f32"))
            if isinstance(floats, Namespace) and (kind, name) in floats.members and name[1:]:
                return [f"Each numeric type has its own: write `f32.{name}`, for example."]
        meant = _FROM_PYTHON.get((kind, name))
        return [f"Did you mean `{meant}`?"] if meant else []

    def follow(self, kind: Kind, parts: Sequence[str], span: Span) -> Member:
        """What a qualified name stands for."""
        names = self
        for depth, part in enumerate(parts[:-1]):
            found = names.require(Kind.VALUE, part, span, parts[:depth])
            names = as_structure(found, ".".join(parts[: depth + 1]), span)
        return names.require(kind, parts[-1], span, parts[:-1])


class RecordingNamespace(Namespace):
    """Records each lookup, so that without its `outer` it is a closure over just those names."""

    def find(self, key: Key, span: Span | None = None) -> Member | None:
        found = super().find(key, span)
        if found is not None:
            self.members[key] = found
        return found


Module: TypeAlias = Namespace | Functor
Member: TypeAlias = ty.Symbol | ty.Abbreviation | Signature | Module

_FROM_PYTHON = {
    (Kind.VALUE, "True"): "true",
    (Kind.VALUE, "False"): "false",
    (Kind.VALUE, "len"): "length",
    (Kind.VALUE, "range"): "iota",
    (Kind.VALUE, "arange"): "iota",
    (Kind.TYPE, "int"): "i64",
    (Kind.TYPE, "float"): "f64",
    (Kind.TYPE, "double"): "f64",
}


def as_structure(member: Member, name: str, span: Span) -> Namespace:
    """The member, which must be a module that has members."""
    if isinstance(member, Functor):
        hint = "Apply it to a module first."
        raise CompileError(f"`{name}` is a parametric module, so it has no members", span, hint)
    if not isinstance(member, Namespace):
        raise CompileError(f"`{name}` is a value, not a module", span)
    return member
