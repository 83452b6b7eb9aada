"""FutharkScript, in which `script input { ... }` computes a test's arguments.

    let (xs, k) = $loaddata "small.in" in (shuffled xs, k)

It is the part of the language that only passes values between a program's functions. So the
language's parser reads it, and it is evaluated on Python's values, with no types to check.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from arrc.diagnostics import CompileError, Source
from arrc.syntax import tree
from arrc.syntax.parser import parse_cell
from arrc.values.syntax import read_values
from arrkernel.api.program import Program
from arrkernel.command.test_blocks import read_data

# What the parser does not know becomes a call: `$f` of `f'`, and `empty([0]t)` of `value' "..."`.
_EXTRAS = re.compile(r'"(?:[^"\\]|\\.)*"|\$(?P<builtin>\w+)|(?P<empty>\bempty\s*\([^)]*\))')


def evaluate_script(text: str, program: Program, folder: Path) -> Any:
    """The script's value. Its files are read from `folder`."""
    parsed = parse_cell(Source("script", f"({_EXTRAS.sub(_as_call, text)}\n)"))
    assert parsed.result is not None
    return _Script(program, folder).value(parsed.result, {})


def call(function: Any, args: list[Any]) -> Any:
    """A tuple that is the only argument is spread over several parameters."""
    spread = len(args) == 1 and isinstance(args[0], tuple)
    return function(*args[0] if spread and len(function.__signature__.parameters) > 1 else args)


def _as_call(match: re.Match[str]) -> str:
    if match["empty"]:
        return f'(value\' "{match[0]}")'
    return f"{match['builtin']}'" if match["builtin"] else match[0]


@dataclass(frozen=True, slots=True)
class _Script:
    program: Program
    folder: Path

    def value(self, exp: tree.Exp | tree.Slice, names: dict[str, Any]) -> Any:
        match exp:
            case tree.Literal() | tree.Negate() | tree.StringLiteral() | tree.Array():
                try:
                    return read_values(exp.span.text.encode())[0]
                except ValueError:
                    if not isinstance(exp, tree.Array):
                        raise
                    return [self.value(item, names) for item in exp.items]
            case tree.Tuple():
                return tuple(self.value(item, names) for item in exp.items)
            case tree.Record():
                return {name.name: self.value(item, names) for name, item in exp.fields}
            case tree.Var(parts=[name, *fields]) if name in names or name in self.program:
                value = names[name] if name in names else self.program[name]()
                for field in fields:
                    value = _field(value, field, exp)
                return value
            case tree.Project():
                return _field(self.value(exp.record, names), exp.field.name, exp)
            case tree.Index():
                value = self.value(exp.array, names)
                for index in (self.value(each, names) for each in exp.subscript.indices):
                    if not 0 <= index < len(value):
                        raise CompileError(f"index {index} is out of bounds", exp.span)
                    value = value[index]
                return value
            case tree.Apply(function=tree.Var(parts=[name])) if name in self.program:
                return call(self.program[name], [self.value(arg, names) for arg in exp.args])
            case tree.Apply(function=tree.Var(parts=[name]), args=[tree.StringLiteral() as arg]):
                return self.builtin(name, arg.value.decode(), exp)
            case tree.Let():
                names = dict(names)
                for binding in exp.bindings:
                    if not isinstance(binding, tree.PatternBinding):
                        raise CompileError("a script cannot define a function", binding.span)
                    _bind(binding.pattern, self.value(binding.value, names), names)
                return self.value(exp.body, names)
        raise CompileError("a script can only pass data to the program's functions", exp.span)

    def builtin(self, name: str, text: str, exp: tree.Exp) -> Any:
        if name == "value'":
            return read_values(text.encode())[0]
        if name == "loadbytes'":
            return np.fromfile(self.folder / text, np.uint8)
        if name == "loaddata'":
            values = read_data(self.folder / text)
            return values[0] if len(values) == 1 else tuple(values)
        raise CompileError("the builtins of a script are `$loaddata` and `$loadbytes`", exp.span)


def _field(record: Any, name: str, exp: tree.Exp) -> Any:
    try:
        return record[int(name) if name.isdigit() else name]
    except (LookupError, TypeError, ValueError):
        raise CompileError(f"this has no field `{name}`", exp.span) from None


def _bind(pattern: tree.Pattern, value: Any, names: dict[str, Any]) -> None:
    match pattern:
        case tree.NamePattern():
            names[pattern.name] = value
        case tree.TuplePattern(items=items) if type(value) is tuple and len(value) == len(items):
            for item, part in zip(items, value):
                _bind(item, part, names)
        case tree.WildcardPattern():
            pass
        case _:
            raise CompileError("the value does not fit this pattern", pattern.span)
