"""The `passes` view: the program after each pass, what changed, and which rules fired."""

from __future__ import annotations

import difflib
import inspect
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.traverse import walk
from arrc.passes.remarks import RuleName
from arrc.pictures.diagram import counted
from arrc.pictures.history import Snapshot
from arrc.pictures.lines import where
from arrc.pictures.listing import short_listing

MAX_MATCHED = 4000  # Longer listings are compared in a quicker way, which may mark too much.
_COUNTED = {"statement": ir.Node, "parallel operation": ir.Parallel, "buffer": ir.Alloc}


@dataclass(frozen=True, slots=True)
class FiredRule:
    name: str
    about: str
    count: int
    where: str


@dataclass(frozen=True, slots=True)
class Step:
    """Each line of `diff` starts with `+`, `-` or a space."""

    name: str
    about: str
    summary: str
    changed: bool
    rules: list[FiredRule]
    diff: list[str]


def steps(snapshots: Sequence[Snapshot], disabled: Collection[str]) -> Iterator[Step]:
    before, old = snapshots[0], short_listing(snapshots[0])
    for snapshot in snapshots:
        new = short_listing(snapshot)
        diff = [*_diff(old, new)]
        changed = snapshot.made_by is None or any(line[0] != " " for line in diff)
        about = "Disabled." if snapshot.name in disabled else _about_pass(snapshot)
        summary = _summary(before, snapshot) if changed else "no change"
        yield Step(snapshot.name, about, summary, changed, _rules(before, snapshot), diff)
        before, old = snapshot, new


def steps_text(title: str, steps: Sequence[Step]) -> str:
    lines = [title]
    for step in steps:
        lines += ["", f"== {step.name}: {step.summary}"]
        for rule in step.rules:
            lines.append(f"-- {rule.count}× {rule.name}{f' ({rule.where})' * bool(rule.where)}")
        lines += step.diff if step.changed else []
    return "\n".join(lines)


def _diff(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """A line whose temporaries were only renumbered has not changed."""
    old_keys, keys = (
        [re.sub("(?<![a-zA-Z_])t[₀-₉]+", "t", line) for line in side] for side in (old, new)
    )
    matcher = difflib.SequenceMatcher(None, old_keys, keys, autojunk=len(new) > MAX_MATCHED)
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        if kind != "equal":
            yield from (f"-{line}" for line in old[old_start:old_end])
        yield from ((" " if kind == "equal" else "+") + line for line in new[start:end])


def _statements(snapshot: Snapshot) -> Iterator[ir.Statement]:
    return (s for each in (snapshot, *snapshot.callees) for s in walk(each.function.body))


def _summary(before: Snapshot, after: Snapshot) -> str:
    counts = []
    for noun, kind in _COUNTED.items():
        old, new = (
            sum(isinstance(s.op, kind) for s in _statements(each)) for each in (before, after)
        )
        if old or new:
            counts.append(f"{old:,} → " * (old != new) + counted(new, noun))
    return ", ".join(counts) or "no statements"


def _rules(before: Snapshot, snapshot: Snapshot) -> list[FiredRule]:
    """In the order in which they first fired."""
    fused = (each for each in _statements(before) if isinstance(each.op, ir.Parallel))
    parts = {each.span: before.spans(each.results, each.span) for each in fused}
    remarks = [remark for each in (snapshot, *snapshot.callees) for remark in each.remarks]
    counts = Counter(rule for rule, _ in remarks)
    firings: dict[RuleName, list[Span | None]] = {rule: [] for rule in counts}
    for rule, span in remarks:
        firings[rule] += parts.get(span, [span])
    return [
        FiredRule(*_name_and_purpose(rule), counts[rule], where(spans, snapshot.function.span))
        for rule, spans in firings.items()
    ]


def _name_and_purpose(rule: RuleName) -> tuple[str, str]:
    if isinstance(rule, str):
        return rule, ""
    return rule.__name__.replace("_", " ").strip(), _first_line(rule)


def _about_pass(snapshot: Snapshot) -> str:
    """The opening of the pass's module."""
    if snapshot.made_by is None:
        return "The program as the front end leaves it, before any pass."
    run = getattr(snapshot.made_by.run, "func", snapshot.made_by.run)
    if inspect.getmodule(run) is inspect.getmodule(snapshot.made_by):
        return "This back end does not need it."
    return _first_line(inspect.getmodule(run)).replace("`", "")


def _first_line(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n\n")[0].replace("\n", " ")
