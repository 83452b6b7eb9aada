"""Binds patterns, and tests whether they match."""

from __future__ import annotations

from typing import assert_never

from arrc.check import core
from arrc.ir.prims import EQ
from arrc.ir.types import TRUE, Atom, Const
from arrc.stage.emitter import Emitter
from arrc.stage.frames import Frame, measure
from arrc.stage.values import Sum, Value, atom, field_of, label, payload_of


def bind(pattern: core.Pattern, value: Value, frame: Frame) -> None:
    match pattern:
        case core.Bind(symbol=symbol) if symbol:
            frame.bound[symbol] = value
            if not pattern.span.source.library:
                label(value, symbol.name)
        case core.Annotated(pattern=inner):
            bind(inner, value, frame)
        case core.Fields(fields=fields):
            for name, inner in fields.items():
                bind(inner, field_of(value, name), frame)
        case core.Variant(constructor=constructor, payload=payload):
            for inner, item in zip(payload, payload_of(value, constructor)):
                bind(inner, item, frame)
    if pattern.exposes:
        frame.expose(pattern.exposes, value)
        for witness in pattern.exposes:
            name, span = witness.size.name, witness.size.span
            if name.isidentifier() and span and not (span.source.library or witness.size.unknown):
                label(measure(value, witness), name)


def matches(e: Emitter, pattern: core.Pattern, value: Value) -> Atom:
    match pattern:
        case core.Bind():
            return TRUE
        case core.Annotated(pattern=inner):
            return matches(e, inner, value)
        case core.Constant(value=literal):
            return e.apply(EQ, atom(value), Const(atom(value).scalar, literal))
        case core.Fields(fields=fields):
            return e.all(matches(e, p, field_of(value, name)) for name, p in fields.items())
        case core.Variant(constructor=constructor, payload=payload):
            assert isinstance(value, Sum)
            items = [matches(e, *pair) for pair in zip(payload, value.payloads[constructor])]
            return e.all([e.equal(value.tag, value.tag_of(constructor)), *items])
        case _:
            assert_never(pattern)
