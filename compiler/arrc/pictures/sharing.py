"""The `sharing` view: every operation, in the body where it is bound."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from arrc.ir import nodes as ir
from arrc.ir.builder import operands
from arrc.ir.printer import Printer, output_name
from arrc.ir.traverse import bodies_of, walk
from arrc.ir.types import Atom, Var
from arrc.pictures.diagram import Box, Diagram, Group, Item, Link, Paint, counted

_SHARED, _FLOATED, _REPEATED = Paint.READ, Paint.DEVICE, Paint.CHOICE
_LEGEND: dict[Paint | Link, str] = {
    Paint.VALUE: "parameter or result",
    Paint.ARRAY: "array operation",
    Paint.FORMULA: "scalar operation",
    Paint.KERNEL: "lambda",
    Paint.LOOP: "loop",
    Paint.BRANCH: "side of a branch",
    _SHARED: "shared: bound once, in the body around it",
    _FLOATED: "floated out of a lambda",
    _REPEATED: "can fail: repeated under each guard",
    Link.ARRAY: "array",
    Link.SCALAR: "scalar",
}


class SharingPicture(Printer):
    def __init__(self, function: ir.Function, repeated: set[Var], floated: set[Var]) -> None:
        super().__init__()
        self.placed, self.repeated, self.floated = function, repeated, floated
        body = function.body
        statements = list(walk(body))
        self.users: Counter[Atom] = Counter(body.results)
        for statement in statements:
            self.users.update(operands(statement.op))
        self.operations = len(statements)
        self.shared = sum(_SHARED in self.remarks(statement) for statement in statements)
        counts = f"{counted(self.operations, 'operation')}, {self.shared:,} shared"
        self.title = f"{function.name}: {counts}"

    def remarks(self, statement: ir.Statement) -> dict[Paint, str]:
        results, remarks = statement.results, {}
        if not self.floated.isdisjoint(results):
            remarks[_FLOATED] = "floated"
        if not self.repeated.isdisjoint(results):
            remarks[_REPEATED] = "repeated under each guard"
        if (uses := max(self.users[result] for result in results)) > 1:
            remarks[_SHARED] = f"shared by {uses} uses"
        return remarks

    def head(self, op: Any) -> str:
        if isinstance(op, ir.Op):
            return super().head(op)
        return f"{self.atom(op.value)} provided {self.atom(op.condition)}"  # tracing's `Check`

    def statement(self, statement: ir.Statement) -> Iterator[str]:
        lines = super().statement(statement)
        if remarks := self.remarks(statement):
            yield f"{next(lines)}  -- {', '.join(remarks.values())}"
        yield from lines

    def text(self) -> str:
        return "\n".join([f"-- {self.title}", *self.function(self.placed)])

    def diagram(self) -> Diagram:
        drawing = _Drawing(self)
        body = self.placed.body
        drawing.body(body, drawing.diagram.items)
        result = Box(Paint.VALUE, "result")
        drawing.diagram.items.append(result)
        drawing.connect(body.results, result)
        return drawing.diagram


class _Drawing:
    def __init__(self, picture: SharingPicture) -> None:
        self.picture, self.diagram = picture, Diagram(picture.title, picture.placed.span, _LEGEND)
        self.origins: dict[Atom, Box] = {}

    def connect(self, operands: tuple[Atom, ...], box: Box) -> None:
        for atom in operands:
            if atom in self.origins:
                self.diagram.connect(
                    self.origins[atom], box, Link.ARRAY if atom.shape else Link.SCALAR
                )

    def body(self, body: ir.Body, items: list[Item]) -> None:
        for param in body.params:
            if self.picture.users[param]:
                self.origins[param] = Box(Paint.VALUE, self.picture.binders([param]))
                items.append(self.origins[param])
        for statement in body.statements:
            self.statement(statement, items)

    def statement(self, statement: ir.Statement, items: list[Item]) -> None:
        show, op = self.picture, statement.op
        for body, (paint, heading) in zip(bodies_of(op), _groups(op)):
            if body.statements or body.params:
                items.append(group := Group(Box(paint, heading, spans=[statement.span])))
                self.body(body, group.items)
        remarks = show.remarks(statement)
        plain = Paint.ARRAY if any(result.shape for result in statement.results) else Paint.FORMULA
        paint = next(iter(remarks), plain)
        what = output_name(op.outputs[0]) if isinstance(op, ir.Parallel) else show.head(op)
        line = f"{show.atoms(statement.results)} = {what}"
        items.append(box := Box(paint, "", [line], [statement.span], ", ".join(remarks.values())))
        self.connect(tuple(operands(op)), box)
        self.origins.update(dict.fromkeys(statement.results, box))


def _groups(op: ir.Op) -> list[tuple[Paint, str]]:
    if isinstance(op, ir.If):
        return [(Paint.BRANCH, "then"), (Paint.BRANCH, "otherwise")]
    if isinstance(op, ir.Loop):
        return [(Paint.LOOP, "each round")]
    return [(Paint.KERNEL, "each element"), (Paint.KERNEL, "operator")]
