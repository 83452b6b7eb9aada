"""Checks declarations, and eliminates modules by static interpretation.

    module twice (m: {val x : i32}) = { def y = m.x + m.x }
    module a = twice { def x = 1i32 }                          ->    a symbol for `a.y`

A functor (parametric module) is checked where it is defined, against an abstract argument. Each
application checks its body again, with the parameter's module type ascribed to the actual argument,
and then reveals in the result what the parameter's abstract types stand for. The idea is from
Elsman, Henriksen, Annenkov and Oancea, "Static interpretation of higher-order modules" (2018).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arrc.check import core
from arrc.check.definitions import (
    Cell,
    check_definition,
    check_entry,
    check_pattern,
    is_data,
    name_sizes,
)
from arrc.check.errors import quote, require_distinct, within_limits
from arrc.check.modules.abbreviations import check_abbreviation
from arrc.check.modules.signatures import Sealing, SignatureChecker, forwarding
from arrc.check.namespaces import (
    Functor,
    Key,
    Kind,
    Lazy,
    Member,
    Module,
    Namespace,
    RecordingNamespace,
    as_structure,
)
from arrc.check.sizes.witnesses import value_sizes
from arrc.check.types import nodes as ty
from arrc.check.types.substitution import Replacements, Substitution
from arrc.diagnostics import CompileError, Span
from arrc.syntax import tree

PRELUDE_PATH = "/prelude/"

_Members = dict[Key, Member | Lazy]


class ModuleChecker(SignatureChecker):
    """Checks one file or cell, and collects its `entries`."""

    def __init__(self, cell: Cell | None = None) -> None:
        super().__init__(cell)
        self.entries: dict[str, ty.Symbol] = {}
        self._depth = 0
        self._in_functor = False
        self._applying = False

    def declarations(
        self, texts: Sequence[tree.Declaration], names: Namespace, path: tuple[str, ...] = ()
    ) -> Namespace:
        """Adds all that is declared to `names`, and gives the module of what is not `local`."""
        declared = _declared(texts)
        if self._depth or not self.cell:
            for kind, named in declared.items():
                require_distinct(named, "definitions" if kind is Kind.VALUE else f"{kind}s")
        exported: _Members = {}
        names.upcoming = {(kind, name.name) for kind, named in declared.items() for name in named}
        for text in texts:
            with within_limits(text.span):
                members = self._declaration(text, names, path)
            names.members.update(members)
            if not isinstance(text, tree.Local):
                exported.update(members)
        return Namespace(None, exported)

    def _declaration(
        self, text: tree.Declaration, names: Namespace, path: tuple[str, ...]
    ) -> _Members:
        match text:
            case tree.Definition():
                return {(Kind.VALUE, text.name.name): self._definition(text, names)}
            case tree.PatternBinding():
                assert self.cell
                whole, *parts = check_pattern(text, names, self.cell)
                self._keep(whole, *parts)
                return {(Kind.VALUE, part.name): part for part in parts}
            case tree.TypeBinding():
                return {(Kind.TYPE, text.name.name): check_abbreviation(text, names, self.cell)}
            case tree.SignatureBinding():
                return {(Kind.SIGNATURE, text.name.name): self.signature(text, names)}
            case tree.ModuleBinding():
                module = self.module(text.module, names, (*path, text.name.name))
                return {(Kind.VALUE, text.name.name): replace(module, doc=text.doc or module.doc)}
            case tree.Open(module=tree.ModuleImport(path=file)) if _imports_prelude(file, text):
                raise CompileError("the prelude cannot be imported", text.span, "It is in scope.")
            case tree.Open():
                module = self.module(text.module, names, path)
                return as_structure(module, quote(text.module.span)[1:-1], text.span).members
            case tree.Local():
                return self._declaration(text.declaration, names, path)

    def _definition(self, text: tree.Definition, names: Namespace) -> ty.Symbol:
        if text.entry and self._depth:
            hint = "Write `def` here, and make an entry point of it outside."
            raise CompileError("an entry point cannot be inside a module", text.name.span, hint)
        symbol = check_definition(text, names, self.cell)
        if text.entry:
            check_entry(symbol)
            self.entries[symbol.name] = symbol
        self._keep(symbol)
        return symbol

    def _keep(self, *symbols: ty.Symbol) -> None:
        if self.cell and not self._in_functor:
            self.cell.constants.extend(filter(is_data, symbols))

    def module(self, text: tree.ModuleExp, names: Namespace, path: tuple[str, ...]) -> Module:
        match text:
            case tree.ModuleName(name=name):
                found = names.follow(Kind.VALUE, name.parts, name.span)
                if isinstance(found, Functor):
                    return found
                return as_structure(found, ".".join(name.parts), name.span)
            case tree.ModuleImport():
                return as_structure(names.require(Kind.FILE, text.path, text.span), "", text.span)
            case tree.ModuleBody():
                self.count(len(text.declarations) * self._applying, text.span)
                self._depth += 1
                module = self.declarations(text.declarations, Namespace(names), path)
                self._depth -= 1
                return module
            case tree.ModuleAscribe():
                actual = self.module(text.module, names, path)
                return self.seal(text.signature, names, Sealing(actual, path, text.signature.span))
            case tree.ModuleLambda():
                if self._applying:
                    return Functor(text, names.snapshot())
                return self.check_functor(Functor(text, names), path, text.span)
            case tree.ModuleApply():
                functor = self.module(text.functor, names, path)
                if not isinstance(functor, Functor):
                    message = f"{quote(text.functor.span)} is not a parametric module"
                    raise CompileError(message, text.functor.span)
                argument = self.module(text.argument, names, path)
                outside, self._applying = self._applying, True
                result = self._apply(functor, argument, path, text.argument.span)
                self._applying = outside
                return result

    def check_functor(self, functor: Functor, path: tuple[str, ...], span: Span) -> Functor:
        closure = RecordingNamespace(functor.names)
        functor = replace(functor, names=closure)
        outside, self._in_functor = self._in_functor, True
        self._apply(functor, None, path, span)
        self._in_functor, closure.outer = outside, None
        if self.cell:
            self.cell.retained.update(
                x for x in closure.members.values() if isinstance(x, ty.Symbol)
            )
        return functor

    def _apply(
        self, functor: Functor, argument: Module | None, path: tuple[str, ...], span: Span
    ) -> Module:
        text = functor.text
        if isinstance(text, tree.ModuleLambda):
            name, signature = text.param, text.signature
        else:
            name, signature = text.name or tree.Ident(span, ""), text.param
        meanings = {**functor.concealed, **functor.revealed}
        sealing = Sealing(argument, (name.name,) if name.name else (), span, meanings)
        parameter = self.seal(signature, functor.names, sealing)
        names = Namespace(functor.names, {(Kind.VALUE, name.name): parameter})
        if isinstance(text, tree.ModuleLambda):
            result = self.module(text.body, names, path)
        else:
            actual = None
            if behind := functor.behind:
                behind = replace(behind, concealed={**behind.concealed, **meanings})
                outside, self._applying = self._applying, True
                actual = self._apply(behind, parameter, path, span)
                self._applying = outside
            result = self.seal(text.result, names, Sealing(actual, path, span, dict(meanings)))
        hidden = functor.concealed.keys() - functor.revealed.keys()
        shown = {name: meaning for name, meaning in meanings.items() if name not in hidden}
        return _Revealer(shown).module(result) if shown else result


class _Revealer:
    """Rewrites a module in terms of what a functor's parameter stands for."""

    def __init__(self, meanings: Replacements) -> None:
        self.meanings: dict[ty.Param, ty.Argument | ty.Abbreviation] = dict(meanings)
        self._done: dict[int, _Members] = {}

    def module(self, module: Module) -> Module:
        if isinstance(module, Functor):
            return replace(module, revealed={**module.revealed, **self.meanings})
        if id(module.members) not in self._done:
            self._done[id(module.members)] = self._members(module)
        return Namespace(None, self._done[id(module.members)], module.doc)

    def _members(self, module: Namespace) -> _Members:
        members: _Members = {}
        for key in module.members:
            match module.find(key):
                case ty.Symbol() as symbol:
                    members[key] = self._value(symbol)
                case ty.Abbreviation() as abbreviation:
                    revealing = Substitution(self.meanings)
                    type = revealing.type(abbreviation.type)
                    hidden = (*abbreviation.hidden, *revealing.loose)
                    members[key] = replace(abbreviation, type=type, hidden=hidden)
                case Namespace() | Functor() as inner:
                    members[key] = self.module(inner)
        return members

    def _value(self, symbol: ty.Symbol) -> ty.Symbol:
        revealing = Substitution(self.meanings)
        type, meaning = revealing.type(symbol.type), self.meanings.get(symbol)
        if isinstance(meaning, ty.Symbol) and not (type.contents or meaning.params):
            return meaning
        if type is symbol.type:
            return symbol
        assert symbol.span
        held = set(value_sizes(type))
        params = (*symbol.params, *(size for size in revealing.loose if size not in held))
        use = core.Use(symbol.span, symbol, tuple(map(ty.as_argument, symbol.params)))
        revealed = ty.Symbol(symbol.name, symbol.span, type, params, forwarding(use), symbol.doc)
        name_sizes(revealed, [size for size in revealing.loose if size in held])
        self.meanings.setdefault(symbol, revealed)
        return revealed


def _imports_prelude(file: str, text: tree.Open) -> bool:
    return file.startswith(PRELUDE_PATH) and text.span.text.startswith("import")


def _declared(texts: Sequence[tree.Declaration]) -> dict[Kind, list[tree.Ident]]:
    values = (tree.Definition, tree.ModuleBinding)
    return {
        Kind.VALUE: [text.name for text in texts if isinstance(text, values)],
        Kind.TYPE: [text.name for text in texts if isinstance(text, tree.TypeBinding)],
        Kind.SIGNATURE: [text.name for text in texts if isinstance(text, tree.SignatureBinding)],
    }
