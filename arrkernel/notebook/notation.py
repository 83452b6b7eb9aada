"""Shows a cell's value as the language writes it, and an array of records as a table.

(np.int32(1), np.True_, array([104, 105], dtype=uint8))      ->      (1, true, "hi")
"""

from __future__ import annotations

import html
import json
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, assert_never

import numpy as np

from arrc import check
from arrc.check.types.nodes import Symbol
from arrc.ir.types import BOOL, U8, Scalar
from arrc.stage.signature import Abstract, ArrayOf, ComplexOf, Data, RecordOf, SumOf, take_leaves
from arrc.values.held import Held
from arrc.values.kinds import peel

WIDTH = 80
MAX_ROWS = 20  # of a longer array of records or sums, only the first and last `EDGE_ROWS` are shown
EDGE_ROWS = 5
MAX_STRING = 2000


def value_text(held: Held) -> str:
    """An array that is empty or cut short is followed by its type."""
    text = _text(held.data, held.leaves, 0)
    element, rank = peel(held.data)
    shape = np.shape(held.leaves[0])[:rank]
    limit = np.get_printoptions()["threshold"] if isinstance(element, Scalar) else MAX_ROWS
    if rank and not 0 < math.prod(shape) <= limit:
        return f"{text} : {''.join(f'[{n}]' for n in shape)}{_element_type(element)}"
    return text


def function_text(symbol: Symbol) -> str:
    """A final expression that is a function, with its type."""
    assert symbol.span
    text = textwrap.shorten(symbol.span.text, 40, placeholder=" …")
    bare = " " not in text or (text[0], text[-1], text.count("(")) == ("(", ")", 1)
    return (text if bare else f"({text})") + check.show_symbol(symbol).removeprefix(symbol.name)


def table_html(held: Held) -> str | None:
    """A table with a column for each field, if the value is a vector of records."""
    row, rank = peel(held.data)
    if rank != 1 or not isinstance(row, RecordOf) or row.is_tuple:
        return None
    count, columns = len(held.leaves[0]), list(_columns(row, held.leaves))

    def line(first: object, tag: str, cells: Sequence[str]) -> str:
        rest = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
        return f"<tr><th>{first}</th>{rest}</tr>"

    rows = [
        line("⋮", "td", ["⋮"] * len(columns))
        if k is None
        else line(k, "td", [_text(data, _row(leaves, k), 0) for _, data, leaves in columns])
        for k in _shown_rows(count)
    ]
    head = line("", "th", [name for name, _, _ in columns])
    size = html.escape(f"[{count}]{_element_type(row)}")
    # The classes give pandas' look, and keep MathJax from reading a `$` in a string.
    return (
        f'<table class="dataframe tex2jax_ignore mathjax_ignore"><thead>{head}</thead>'
        f"<tbody>{''.join(rows)}</tbody></table><code>{size}</code>"
    )


def _columns(row: RecordOf, leaves: Sequence[Any]) -> Iterator[tuple[str, Data, Sequence[Any]]]:
    rest = iter(leaves)
    for name, data in row.fields:
        own = take_leaves(data, rest)
        if isinstance(data, RecordOf) and not data.is_tuple:
            for inner, field, column in _columns(data, own):
                yield f"{name}.{inner}", field, column
        else:
            yield name, data, own


def _shown_rows(count: int) -> Sequence[int | None]:
    if count <= MAX_ROWS:
        return range(count)
    return [*range(EDGE_ROWS), None, *range(count - EDGE_ROWS, count)]


def _row(leaves: Sequence[Any], index: int) -> list[Any]:
    return [leaf[index] for leaf in leaves]


def _text(data: Data, leaves: Sequence[Any], column: int) -> str:
    """The value, with any lines after the first indented for a start at `column`."""
    rest = iter(leaves)
    match data:
        case Scalar():
            return _scalar_text(data, leaves[0])
        case ComplexOf(real_type):
            real, imaginary = (_scalar_text(real_type, number) for number in leaves[0])
            return f"{real}{'+' * (imaginary[0] != '-')}{imaginary}i"
        case ArrayOf(element):
            if isinstance(scalar := peel(data)[0], Scalar):
                return _strings(leaves[0], column) or _numbers(scalar, leaves[0], column)
            items = [
                "..." if k is None else _text(element, _row(leaves, k), column + 1)
                for k in _shown_rows(len(leaves[0]))
            ]
            return _bracketed("[", items, "]", column)
        case RecordOf(fields):
            labels = ["" if data.is_tuple else f"{name} = " for name, _ in fields]
            items = [
                label + _text(field, take_leaves(field, rest), column + 1 + len(label))
                for label, (_, field) in zip(labels, fields)
            ]
            opener, closer = "()" if data.is_tuple else "{}"
            return _bracketed(opener, items, closer, column)
        case SumOf(constructors):
            tag = int(next(rest))
            payloads = [[take_leaves(item, rest) for item in items] for _, items in constructors]
            text = f"#{constructors[tag][0]}"
            for item, own in zip(constructors[tag][1], payloads[tag]):
                part = _text(item, own, column + len(text.rpartition("\n")[2]) + 1)
                text += f" ({part})" if part[0] == "-" or part[0] == "#" else f" {part}"
            return text
        case Abstract(name):
            return f"<{name}>"
        case _:
            assert_never(data)


def _bracketed(opener: str, items: list[str], closer: str, column: int) -> str:
    line = ", ".join(items)
    if "\n" in line or column + len(line) > WIDTH:
        line = f",\n{' ' * (column + 1)}".join(items)
    return opener + line + closer


def _scalar_text(scalar: Scalar, value: Any) -> str:
    if scalar.is_float and not np.isfinite(value):
        return f"{'-' * bool(value < 0)}{scalar}.{abs(value)}"
    return str(value).lower() if scalar is BOOL else str(scalar.dtype.type(value))


def _numbers(scalar: Scalar, array: Any, column: int) -> str:
    """NumPy wraps and abbreviates. A matrix takes a second pass, to align its columns."""
    widths = [0]

    def number(value: Any) -> str:
        widths.append(len(text := _scalar_text(scalar, value)))
        return text.rjust(width)

    def layout() -> str:
        room = max(WIDTH, column + WIDTH // 2)
        formatter: Any = {"all": number}
        return np.array2string(
            array, room, separator=", ", prefix=" " * column, formatter=formatter
        )

    width = 0
    text = layout()
    width = max(widths)
    return layout() if array.ndim > 1 else text


def _strings(array: Any, column: int) -> str | None:
    """A string is an array of bytes, so such an array is shown as one if it reads as text."""
    if array.dtype != U8.dtype or array.size == 0 or array.ndim > 2:
        return None
    if array.ndim == 2:
        rows = [_strings(row, column) for row in array[:MAX_ROWS]]
        fits = len(array) <= MAX_ROWS and all(rows)
        return _bracketed("[", [row or "" for row in rows], "]", column) if fits else None
    try:
        text = array.tobytes().decode()
    except UnicodeDecodeError:
        return None
    if not text.strip() or not text.translate(dict.fromkeys(b"\t\n\r")).isprintable():
        return None
    return json.dumps(text[:MAX_STRING], ensure_ascii=False) + "..." * (len(text) > MAX_STRING)


def _element_type(data: Data) -> str:
    match data:
        case Scalar() | ComplexOf():
            return str(data)
        case ArrayOf(element):
            return f"[]{_element_type(element)}"
        case RecordOf(fields) if data.is_tuple:
            return f"({', '.join(_element_type(field) for _, field in fields)})"
        case RecordOf(fields):
            return f"{{{', '.join(f'{name}: {_element_type(field)}' for name, field in fields)}}}"
        case SumOf(constructors):
            cases = (" ".join([f"#{c}", *map(_element_type, items)]) for c, items in constructors)
            return f"({' | '.join(cases)})"
        case Abstract(name):
            return name
        case _:
            assert_never(data)
