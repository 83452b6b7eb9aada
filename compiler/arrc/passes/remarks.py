"""Optimisation remarks, as in LLVM: a pass says which of its rules fired, and where.

They are kept only inside `recording`, for `--show passes`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from arrc.diagnostics import Span

# A rule is a phrase, or a function whose name and docstring say what it does.
RuleName: TypeAlias = str | Callable[..., object]
Remark: TypeAlias = tuple[RuleName, Span | None]

_remarks: ContextVar[list[Remark] | None] = ContextVar("remarks", default=None)


def remark(rule: RuleName, span: Span | None) -> None:
    if (remarks := _remarks.get()) is not None:
        remarks.append((rule, span))


@contextmanager
def recording() -> Iterator[list[Remark]]:
    remarks: list[Remark] = []
    token = _remarks.set(remarks)
    try:
        yield remarks
    finally:
        _remarks.reset(token)
