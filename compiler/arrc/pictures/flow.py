"""The `ir` view: a data-flow graph, in which kernels, loops and branches are groups.

Each array is a box, and consecutive scalar statements share one, as a listing of formulas. A kernel
is a card, as is a loop or branch that launches none: its code is read from top to bottom.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, parts, walk
from arrc.ir.types import Atom, Var
from arrc.pictures.diagram import Box, Diagram, Group, Item, Link, Paint, boxes
from arrc.pictures.formulas import Formula, Formulas, is_formula, local_uses, output_word
from arrc.pictures.history import Snapshot

MAX_JOINED = 48  # Characters of an output that is written on one line.

_LEGEND: dict[Paint | Link, str] = {
    Paint.VALUE: "argument or result",
    Paint.KERNEL: "parallel operation",
    Paint.OUTPUT: "its output",
    Paint.FORMULA: "scalar code",
    Paint.ARRAY: "other array or view",
    Paint.LOOP: "loop",
    Paint.STATE: "its state",
    Paint.BRANCH: "branch",
    Paint.CHOICE: "its result",
    Paint.NOTE: "called function",
    Link.ARRAY: "array",
    Link.SCALAR: "scalar or control",
    Link.BACK: "next iteration",
}


def flow_diagram(snapshot: Snapshot, title: str) -> Diagram:
    flow = _Flow(snapshot, Formulas(snapshot), title)
    flow.function(snapshot.function)
    for callee in snapshot.callees:
        if _launches(callee.function.body):
            flow.snapshot, flow.show, function = callee, Formulas(callee), callee.function
            with flow.group(Box(Paint.NOTE, f"def {function.name}", spans=[function.span])):
                flow.function(function)
    return flow.diagram


def _launches(*bodies: ir.Body) -> bool:
    return any(isinstance(each.op, ir.Parallel) for body in bodies for each in walk(body))


class _Flow:
    """`origins` holds the box that shows each variable; `items` is the group being filled."""

    def __init__(self, snapshot: Snapshot, show: Formulas, title: str = "") -> None:
        self.snapshot, self.show = snapshot, show
        self.diagram = Diagram(title, snapshot.function.span, _LEGEND)
        self.items = self.diagram.items
        self.origins: dict[Var, Box] = {}
        self.in_kernel = False

    def function(self, function: ir.Function) -> None:
        """Scalar arguments are used all over, so they share a box that has no arrows."""
        show, params, results = self.show, function.body.params, function.body.results
        scalars = [param for param in params if not param.is_array]
        for param in params:
            if param.is_array:
                self.box(Box(Paint.VALUE, show.binders([param])), (), [param])
        if scalars:
            self.box(Box(Paint.VALUE, lines=[show.binders([param]) for param in scalars]), ())
        self.body(function.body)
        self.box(
            Box(Paint.VALUE, "return", textwrap.wrap(show.atoms(results), MAX_JOINED)), results
        )

    def box(self, box: Box, operands: Iterable[Atom], results: Iterable[Var] = ()) -> Box:
        self.items.append(box)
        self.wire(box, operands, results)
        return box

    def wire(self, box: Box, operands: Iterable[Atom], results: Iterable[Var]) -> None:
        for var in self.show.inputs(operands):
            if var in self.origins:
                self.diagram.connect(self.origins[var], box, _link([var]))
        self.origins.update(dict.fromkeys(results, box))

    def line(
        self, text: str, span: Span | None, operands: Iterable[Atom], results: Iterable[Var] = ()
    ) -> Box:
        """Adds a line to the listing of scalar work that ends the current group."""
        box = self.items[-1] if self.items else None
        if not (isinstance(box, Box) and box.paint is Paint.FORMULA):
            box = self.box(Box(Paint.FORMULA), ())
        box.lines.append(text)
        box.spans.append(span)
        self.wire(box, operands, results)
        return box

    @contextmanager
    def filling(self, items: list[Item]) -> Iterator[None]:
        outer, self.items = self.items, items
        yield
        self.items = outer

    @contextmanager
    def group(self, header: Box, is_card: bool = False) -> Iterator[None]:
        self.items.append(group := Group(header, is_card=is_card))
        with self.filling(group.items):
            yield

    def body(self, body: ir.Body) -> None:
        uses = local_uses(body)
        for statement in body.statements:
            op, results = statement.op, statement.results
            used = uses[results[0]] if len(results) == 1 else 0
            if isinstance(op, ir.Parallel):
                self.parallel(statement, op)
            elif isinstance(op, ir.Loop):
                self.loop(statement, op)
            elif isinstance(op, ir.If):
                self.branch(statement, op, used)
            else:
                operands = [part for part in parts(op) if isinstance(part, Var)]
                formula = self.show.expression(op)
                if is_formula(statement) or (self.in_kernel and isinstance(op, ir.Index)):
                    self.scalar(statement, formula, operands, used)
                else:
                    heading = self.show.binders(results)
                    box = Box(Paint.ARRAY, heading, [formula.text], [statement.span])
                    self.box(box, operands, results)

    def scalar(
        self, statement: ir.Statement, formula: Formula, operands: Sequence[Atom], uses: int
    ) -> None:
        results = statement.results
        if not (uses and self.show.fold(results[0], formula, operands, uses)):
            target = f"{self.show.atoms(results)} = " if results else ""
            self.line(target + formula.text, statement.span, operands, results)

    def branch(self, statement: ir.Statement, op: ir.If, uses: int) -> None:
        results = statement.results
        arms = [Group(Box(Paint.BRANCH, word)) for word in ("then", "else")]
        for arm, body in zip(arms, bodies_of(op)):
            with self.filling(arm.items):
                self.body(body)
        if len(results) == 1 and not (results[0].is_array or arms[0].items or arms[1].items):
            operands = (op.condition, *op.then.results, *op.otherwise.results)
            formula = self.show.conditional(*operands)
            if len(formula.text) <= 72:
                return self.scalar(statement, formula, operands, uses)
        spans = self.snapshot.spans(results, statement.span)
        test = Box(Paint.BRANCH, f"if {self.show.atom(op.condition)}", spans=spans)
        is_card = self.in_kernel or not _launches(op.then, op.otherwise)
        join = test if is_card else Box(Paint.CHOICE, self.show.binders(results) or "end")
        with self.group(test, is_card):
            for arm, body in zip(arms, bodies_of(op)):
                with self.filling(arm.items):
                    for result, value in zip(results, body.results):
                        assignment = f"{self.show.name(result)} = {self.show.atom(value)}"
                        self.line(assignment, None, [value])
                if arm.items:
                    arm.is_card = not _launches(body)
                    self.items.append(arm)
                    self.diagram.connect(test, arm.header, Link.SCALAR)
                    self.diagram.connect([*boxes(arm.items)][-1], join, _link(results))
            if not is_card:
                self.items.append(join)
        self.wire(test, [op.condition], ())
        self.wire(join, (), results)
        return None

    def loop(self, statement: ir.Statement, op: ir.Loop) -> None:
        show = self.show
        show.name_indices([op.counter] if op.count else [])
        if op.count:
            heading = f"loop for {show.name(op.counter)} < {show.atom(op.count)}"
        else:
            heading = f"loop while {show.name(op.state[op.condition or 0], 'going')}"
        # Each array gets boxes of its own, and the scalars share a pair.
        scalars = [k for k, param in enumerate(op.state) if not param.shape]
        arrays = [[k] for k, param in enumerate(op.state) if param.shape]
        shares = [*arrays, scalars] if scalars else arrays

        def state(word: str, share: list[int], values: Sequence[Atom], names: Sequence[Var]) -> Box:
            lines = [f"{show.name(op.state[k])} = {show.atom(values[k])}" for k in share]
            box = Box(Paint.STATE, lines=lines, note=word)
            return self.box(box, [values[k] for k in share], [names[k] for k in share])

        header = Box(Paint.LOOP, heading, spans=[statement.span])
        self.wire(header, [op.count] if op.count else [], ())
        with self.group(header, self.in_kernel or not _launches(op.body)):
            starts = [state("at first", share, op.initial, op.state) for share in shares]
            self.body(op.body)
            for start, share in zip(starts, shares):
                end = state("next", share, op.body.results, statement.results)
                self.diagram.connect(end, start, Link.BACK)
        for param, result in zip(op.state, statement.results):
            if result not in show.names and result.name in ("", param.name):
                show.names[result] = show.name(param)
            else:
                self.origins[result].note += f", in the end {show.name(result)}"

    def parallel(self, statement: ir.Statement, op: ir.Parallel) -> None:
        nested, show = self.in_kernel, self.show
        headings = [show.binders(channel.results) for channel in op.channels(statement.results)]
        with show.scope():
            show.name_indices(op.body.params)
            axes = [f"{show.name(i)} < {show.atom(n)}" for i, n in zip(op.body.params, op.space)]
            extent = f"over {', '.join(axes)}" if axes else "of one thread"
            kind = "loop" if op.sequential else "parallel" if nested else "kernel"
            paint = Paint.LOOP if op.sequential else Paint.KERNEL
            spans = self.snapshot.spans(statement.results, statement.span)
            header = Box(paint, f"{kind} {extent}", spans=spans)
            self.wire(header, op.space, ())
            with self.group(header, is_card=True):
                self.in_kernel = True
                self.body(op.body)
                for channel, heading in zip(op.channels(statement.results), headings):
                    self.output(channel, heading, statement.span)
                self.in_kernel = nested

    def output(self, channel: ir.Channel, heading: str, span: Span | None) -> None:
        output, show = channel.output, self.show
        lines = [f"{output_word(output)} {show.atoms(channel.values)}"]
        operands = [*channel.values, *output.into]
        if output.into:
            lines[0] += f" into {show.atoms(output.into)}"
        if isinstance(output, (ir.Reduce, ir.Scan, ir.Hist)):
            first, *rest = self.operator(output.operator)
            lines += [f"from {show.atoms(output.neutral)} by {first}", *rest]
            if len(joined := " ".join(lines)) <= MAX_JOINED:
                lines = [joined]
            operands += output.neutral
        spans = self.snapshot.spans(channel.results, span)
        self.box(Box(Paint.OUTPUT, heading, lines, spans), operands, channel.results)

    def operator(self, operator: ir.Body) -> list[str]:
        match operator.statements:
            case [ir.Statement(results, ir.Apply(prim, args))]:
                if results == operator.results and args == operator.params:
                    return [prim.name if prim.name.isalpha() else f"({prim.name})"]
        half = len(operator.params) // 2
        # Drawn aside, and then reduced to its text.
        aside = _Flow(self.snapshot, show := self.show)
        with show.scope():
            names = show.name_operands(operator)
            aside.body(operator)
            body = [
                line for box in boxes(aside.items) for line in (box.heading, *box.lines) if line
            ]
            body += [show.atom(result) + "," for result in operator.results]
        body[-1] = body[-1].removesuffix(",")
        sides = " ".join(f"({', '.join(side)})" for side in (names[:half], names[half:]))
        return [f"\\{sides} ->", *(f"  {line}" for line in body)]


def _link(values: Iterable[Atom]) -> Link:
    return Link.ARRAY if any(value.shape for value in values) else Link.SCALAR
