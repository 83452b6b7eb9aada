"""Elaborates module types (signatures), and seals modules with them.

    { type t = i32  def zero = 0 } : { type t  val zero : t }    ->    an abstract `t`; zero : t

Sealing is generative: each ascription makes new abstract types. Their representations are kept for
staging, which sees through them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

from arrc.check import core
from arrc.check.definitions import Cell, check_type
from arrc.check.errors import quote, require_distinct, suggest
from arrc.check.infer.annotations import bind_params
from arrc.check.modules.abbreviations import check_abbreviation, read_abbreviation
from arrc.check.modules.matching import match_abbreviation, match_abstract, match_value
from arrc.check.namespaces import (
    Functor,
    Kind,
    Lazy,
    Member,
    Module,
    Namespace,
    RecordingNamespace,
    Signature,
)
from arrc.check.types import nodes as ty
from arrc.diagnostics import CompileError, Span
from arrc.syntax import tree

# Module types and parametric modules are checked at each use, which may double at each step.
MAX_MODULE_MEMBERS = 50_000


@dataclass(slots=True)
class _Refinement:
    meaning: ty.Abbreviation
    span: Span
    used: bool = False


_Refinements: TypeAlias = Mapping[tuple[str, ...], _Refinement]


@dataclass(frozen=True, slots=True)
class Sealing:
    """A module type is being put on `actual`, or on nothing, for a module that is called `path`.

    `meanings` collects what the new abstract types and values stand for in `actual`. The values of
    an `intrinsic` module are the compiler's own, and are checked only when they are used.
    """

    actual: Module | None
    path: tuple[str, ...]
    span: Span
    meanings: dict[ty.Param, ty.Argument | ty.Abbreviation] = field(default_factory=dict)
    refinements: _Refinements = field(default_factory=dict)
    intrinsic: bool = False

    def member(self, kind: Kind, name: str, what: str, *classes: type) -> Member | None:
        if self.actual is None:
            return None
        assert isinstance(self.actual, Namespace)
        found = self.actual.find((kind, name))
        if not isinstance(found, classes):
            message = f"the module has no {what} `{name}`, which the module type asks for"
            raise CompileError(message, self.span, *suggest(name, self.actual.names(kind)))
        return found

    def within(self, name: str, actual: Module | None) -> Sealing:
        inner = {path[1:]: each for path, each in self.refinements.items() if path[0] == name}
        inner.pop((), None)
        return replace(self, actual=actual, path=(*self.path, name), refinements=inner)


class SignatureChecker(ABC):
    def __init__(self, cell: Cell | None) -> None:
        self.cell = cell
        self._members = 0
        self._hidden_by_refinements: set[Span | None] = set()

    @abstractmethod
    def check_functor(self, functor: Functor, path: tuple[str, ...], span: Span) -> Functor:
        """Checks a functor against any argument, and closes it over the names that it uses."""

    def count(self, members: int, span: Span) -> None:
        self._members += members + 1
        if self._members > MAX_MODULE_MEMBERS:
            message = f"the modules of this program have more than {MAX_MODULE_MEMBERS:,} members"
            raise CompileError(message, span, "Each use of a module type counts its members anew.")

    def signature(self, text: tree.SignatureBinding, names: Namespace) -> Signature:
        closure = RecordingNamespace(names)
        self.seal(text.signature, closure, Sealing(None, (), text.span))
        closure.outer = None
        return Signature(text.signature, closure, text.doc)

    def seal(self, text: tree.SignatureExp, names: Namespace, sealing: Sealing) -> Module:
        match text:
            case tree.SignatureName(name=name):
                signature = names.follow(Kind.SIGNATURE, name.parts, name.span)
                assert isinstance(signature, Signature)
                return self.seal(signature.text, signature.names, sealing)
            case tree.Refinement():
                return self._refine(text, names, sealing)
            case tree.FunctorSignature():
                if isinstance(sealing.actual, Namespace):
                    message = "the module type is parametric, but the module is not"
                    raise CompileError(message, sealing.span)
                functor = Functor(text, names, sealing.actual, {}, dict(sealing.meanings))
                return self.check_functor(functor, sealing.path, sealing.span)
            case tree.SignatureBody():
                if isinstance(sealing.actual, Functor):
                    message = "the module is parametric, but the module type is not"
                    raise CompileError(message, sealing.span, "Apply it to a module first.")
                return self._specs(text.specs, names, sealing)

    def _refine(self, text: tree.Refinement, names: Namespace, sealing: Sealing) -> Module:
        meaning = read_abbreviation(text.params, text.definition, names, self.cell)
        self._hidden_by_refinements.update(size.span for size in meaning.hidden)
        refinement = _Refinement(meaning, text.name.span)

        def refined(path: tuple[str, ...]) -> Module:
            refinements = {**sealing.refinements, path: refinement}
            return self.seal(text.signature, names, replace(sealing, refinements=refinements))

        module = refined(text.name.parts)
        if not refinement.used and (original := _abstract_synonym(module, text.name)):
            module = refined(original)
        if not refinement.used:
            message = f"{quote(text.name.span)} is not an abstract type of the module type"
            raise CompileError(message, text.name.span)
        return module

    def _specs(self, specs: Sequence[tree.Spec], outer: Namespace, sealing: Sealing) -> Namespace:
        self.count(len(specs), sealing.span)
        require_distinct((s.name for s in specs if isinstance(s, tree.TypeBinding)), "types")
        values = (s.name for s in specs if isinstance(s, (tree.ValueSpec, tree.ModuleSpec)))
        require_distinct(values, "values or modules")
        names = Namespace(outer)
        for spec in specs:
            match spec:
                case tree.ValueSpec():
                    value = partial(self.value_spec, spec, names, sealing)
                    member = Lazy(value) if sealing.intrinsic else value()
                    names.members[Kind.VALUE, spec.name.name] = member
                case tree.TypeBinding():
                    names.members[Kind.TYPE, spec.name.name] = self._type_spec(spec, names, sealing)
                case tree.ModuleSpec():
                    module = self.module_spec(spec, names, sealing)
                    names.members[Kind.VALUE, spec.name.name] = module
                case tree.Include():
                    included = self.seal(spec.signature, names, sealing)
                    if isinstance(included, Functor):
                        raise CompileError("a parametric module type cannot be included", spec.span)
                    names.members.update(included.members)
        return Namespace(None, names.members)

    def module_spec(self, spec: tree.ModuleSpec, names: Namespace, sealing: Sealing) -> Module:
        actual = sealing.member(Kind.VALUE, spec.name.name, "module", Namespace, Functor)
        assert not isinstance(actual, (ty.Symbol, ty.Abbreviation, Signature))
        module = self.seal(spec.signature, names, sealing.within(spec.name.name, actual))
        return replace(module, doc=spec.doc)

    def value_spec(self, spec: tree.ValueSpec, names: Namespace, sealing: Sealing) -> ty.Symbol:
        name, names = spec.name.name, Namespace(names)
        params = bind_params(spec.type_params, names)
        type, reader = check_type(spec.type, names, self.cell)
        # A size that only a refinement leaves out becomes a parameter.
        left_out = (*reader.unbound, *reader.loose)
        if any(size.span not in self._hidden_by_refinements for size in left_out):
            hint = f"Give `{name}` a size parameter for it."
            raise CompileError(
                "only a function's result may leave out a size here", spec.span, hint
            )
        symbol = ty.Symbol(name, spec.name.span, type, (*params, *left_out), doc=spec.doc)
        actual = sealing.member(Kind.VALUE, name, "value", ty.Symbol)
        if sealing.intrinsic:
            symbol.origin = core.Intrinsic(".".join((*sealing.path, name)))
        elif isinstance(actual, ty.Symbol):
            use = match_value(symbol, actual, sealing.meanings, sealing.span)
            symbol.origin, symbol.doc = forwarding(use), spec.doc or actual.doc
            if self.cell:
                self.cell.retained.add(actual)
            sealing.meanings[symbol] = sealing.meanings.get(actual, actual)
        else:
            symbol.origin = core.Defined(core.Hole(spec.span, type=type))
        return symbol

    def _type_spec(
        self, spec: tree.TypeBinding, names: Namespace, sealing: Sealing
    ) -> ty.Abbreviation:
        name, span = spec.name.name, sealing.span
        actual = sealing.member(Kind.TYPE, name, "type", ty.Abbreviation)
        if spec.definition:
            meaning = check_abbreviation(spec, names, self.cell)
        else:
            params = bind_params(spec.params, Namespace())
            abstract = ty.TypeName(".".join((*sealing.path, name)), spec.liftedness)
            type = ty.Named(abstract, tuple(map(ty.as_argument, params)))
            meaning = ty.Abbreviation(type, params, (), spec.liftedness, spec.doc)
            if refinement := sealing.refinements.get((name,)):
                meaning = _refined(meaning, refinement)
            else:
                if isinstance(actual, ty.Abbreviation):
                    match_abstract(name, meaning, actual, span)
                    sealing.meanings[abstract] = abstract.representation = actual
                return meaning
        if isinstance(actual, ty.Abbreviation):
            match_abbreviation(name, meaning, actual, sealing.meanings, span)
        return meaning


def forwarding(use: core.Use) -> core.Defined:
    """The origin of a symbol that is another under a different type."""
    origin = use.symbol.origin
    in_cell = (
        origin.in_cell if isinstance(origin, core.Defined) else isinstance(origin, core.Foreign)
    )
    return core.Defined(use, (), in_cell)


def _abstract_synonym(module: Module, name: tree.QualName) -> tuple[str, ...] | None:
    """Where a module type says `type name = t`, the path of that `t` if it stands beside it."""

    def abstract(path: tuple[str, ...]) -> ty.TypeName | None:
        found: Member | None = module
        for depth, part in enumerate(path, 1):
            kind = Kind.TYPE if depth == len(path) else Kind.VALUE
            found = found.find((kind, part)) if isinstance(found, Namespace) else None
        type = found.type if isinstance(found, ty.Abbreviation) else None
        return type.name if isinstance(type, ty.Named) else None

    original = abstract(name.parts)
    path = (*name.parts[:-1], original.name.rpartition(".")[2]) if original else None
    return path if path and abstract(path) is original else None


def _refined(abstract: ty.Abbreviation, refinement: _Refinement) -> ty.Abbreviation:
    meaning, refinement.used = refinement.meaning, True
    if len(abstract.params) != len(meaning.params) or not all(
        isinstance(new, ty.TypeName) and old.liftedness <= new.liftedness
        if isinstance(old, ty.TypeName)
        else isinstance(new, ty.Symbol)
        for old, new in zip(abstract.params, meaning.params)
    ):
        message = "a refinement must have the parameters of the type that it refines"
        raise CompileError(message, refinement.span)
    return replace(meaning, liftedness=abstract.liftedness, doc=abstract.doc)
