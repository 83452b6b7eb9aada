"""The causality check: a size is computed before any value whose type mentions it.

    let none = [] in none ++ [filter p xs]    is refused: the rows of `[]` need a later length

It walks the terms in evaluation order, with the set of unknown sizes computed so far.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from arrc.check import core
from arrc.check.errors import place, quote
from arrc.check.sizes.formulas import is_existential
from arrc.check.sizes.witnesses import SizeName, free_sizes, names_in
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter
from arrc.check.types.substitution import parts
from arrc.diagnostics import CompileError


def check_causality(body: core.Term, rigid: Mapping[core.Node, Sequence[ty.Symbol]]) -> None:
    """`rigid` has the unknown sizes that each node computes."""
    _Causality(rigid).visit(body)


class _Causality:
    def __init__(self, rigid: Mapping[core.Node, Sequence[ty.Symbol]]) -> None:
        self.rigid = rigid
        self.known: dict[ty.Symbol, None] = {}

    def visit(self, term: core.Term) -> None:
        match term:
            case core.Use() | core.Hole():
                self._require(term)
            case core.Apply(is_section=True):
                self._in_order([term.function, *term.args])
            case core.Apply():
                self._in_order([*reversed(term.args), term.function])
            case core.Chain():
                self.visit(term.first)
                for link in term.links:
                    self._in_order([link.operand, link.operator])
                    self._learn(self.rigid.get(link, ()))
            case core.Let():
                for binding in term.bindings:
                    self.visit(binding.value if isinstance(binding, core.Binding) else binding.body)
                self.visit(term.body)
            case core.Lambda():
                for param in term.params:
                    self._require(param)
                self._scoped(term.body)
            case core.Construct():
                self._in_order(term.payload)
                self._require(term)
            case core.MakeArray(items=()):
                self._require(term)
            case core.Match():
                self.visit(term.subject)
                self._in_any_order(body for _, body in term.cases)
            case core.If():
                self._in_order(branch.condition for branch in term.branches)
                self._in_any_order([*(branch.body for branch in term.branches), term.otherwise])
            case core.Loop():
                self._in_order([term.initial, core.controlling(term.form)])
                self._scoped(term.body)
            case core.Section():
                self._in_order([term.operator, term.operand])
            case _:
                self._in_any_order(_operands(term))
        self._learn(self.rigid.get(term, ()))

    def _learn(self, sizes: Iterable[ty.Symbol]) -> None:
        self.known.update(dict.fromkeys(sizes))

    def _in_order(self, terms: Iterable[core.Term]) -> None:
        for term in terms:
            self.visit(term)

    def _scoped(self, term: core.Term) -> list[ty.Symbol]:
        """Visits a term, and gives the sizes that it computes instead of keeping them."""
        before = len(self.known)
        self.visit(term)
        return [self.known.popitem()[0] for _ in range(len(self.known) - before)]

    def _in_any_order(self, terms: Iterable[core.Term]) -> None:
        self._learn([size for term in terms for size in self._scoped(term)])

    def _require(self, node: core.Node) -> None:
        if not node.type.contents & ty.HAS_SIZE:
            return
        late: list[tuple[SizeName, ty.Symbol]] = [
            (size, size)
            for size in free_sizes(node.type)
            if isinstance(size, ty.Symbol)
            and size.unknown
            and size.level
            and size not in self.known
        ]
        late += (
            (size, source)
            for size in _outside_results(node.type)
            if isinstance(size, ty.SizeVar) and is_existential(size)
            for source in names_in((size.original or size).existential)
            if isinstance(source, ty.Symbol) and source.unknown
        )
        for size, source in late:
            printer = TypePrinter()
            raise CompileError(
                f"{quote(node.span)} needs a size that is not computed yet",
                node.span,
                f"Its type is: {printer.type(node.type)}",
                f"`{printer.size(size)}` {source.unknown}, {place(source.span)}.",
                "Bind the expression that gives this size with `let` beforehand.",
            )


def _outside_results(type: ty.Type) -> Iterable[ty.Size]:
    """The names in sizes that no function result in the type could hide."""
    for part in [type.param] if isinstance(type, ty.Arrow) else parts(type):
        yield from _outside_results(part) if isinstance(part, ty.Type) else names_in(part)


def _operands(term: core.Term) -> Iterable[core.Term]:
    match term:
        case core.MakeRecord():
            yield from term.fields.values()
        case core.MakeArray():
            yield from term.items
        case core.Range():
            yield from term.bounds
        case core.Project():
            yield term.record
        case core.Index():
            yield from (term.array, *core.subscript_terms(term.subscript))
        case core.Update():
            yield term.target
            for change in term.changes:
                yield from core.change_terms(change)
        case core.Ascribe():
            yield term.term
        case core.Assert():
            yield from (term.condition, term.body)
        case core.Attributed():
            yield term.body
