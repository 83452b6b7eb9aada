"""The flags of `%%arr` and `%arr`."""

from __future__ import annotations

import argparse
import re
import unicodedata
from dataclasses import dataclass, field
from typing import NoReturn

from arrc.driver import BACKENDS
from arrc.passes.names import NAMES, OPTIONAL
from arrkernel.api.display import VIEWS

# The values that each flag can take, for completion; None stands for the session's names.
CHOICES: dict[str, tuple[str, ...] | None] = {
    "--backend": BACKENDS,
    "--show": VIEWS,
    "--after": NAMES,
    "--disable": OPTIONAL,
    "-i": None,
    "-o": None,
}
SWITCHES = ("--fast-math", "--stats", "--profile", "--check")

_COMMENT = re.compile(r"(?:^|\s)(?:#|--(?:\s|$)).*")
_LEADING_FLAGS = re.compile(
    r"(?:\s*(?:--(?:fast-math|stats|profile|check)\b|--[a-z]+[=\s]+\S+|-i\s+[a-zA-Z_][\w',]*(?=\s+\S)))*"
)


@dataclass(slots=True)
class Flags:
    """`outputs` is None to export every name."""

    backend: str = "auto"
    show: list[str] = field(default_factory=list)
    after: str | None = None
    disable: list[str] = field(default_factory=list)
    fast_math: bool = False
    stats: bool = False
    profile: bool = False
    check: bool = False
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] | None = None


class FlagError(ValueError):
    """A flag is unknown, or does not fit the cell."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise FlagError(f"{message}\nCode starts on the next line; `%%arr?` lists the flags.")

    def add_list(self, flag: str, metavar: str, help: str, dest: str | None = None) -> None:
        def names(text: str) -> list[str]:
            found, choices = text.replace(",", " ").split(), CHOICES[flag]
            for name in found:
                if choices and name not in choices:
                    raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(choices)}")
            return found

        metavar = f"{metavar}[,{metavar}]"
        self.add_argument(flag, dest=dest, metavar=metavar, type=names, action="extend", help=help)


def _parser() -> _Parser:
    parser = _Parser("%%arr", argparse.SUPPRESS, add_help=False, allow_abbrev=False)
    passes = ", ".join(NAMES)
    parser.add_argument("--backend", choices=BACKENDS, help="where the cell runs")
    parser.add_list("--show", "VIEW", f"show the compiled code: {', '.join(VIEWS)}")
    parser.add_argument(
        "--after",
        choices=NAMES,
        metavar="PASS",
        help=f"show it (by default, ir) after this pass: {passes}",
    )
    parser.add_list("--disable", "PASS", f"compile without these: {', '.join(OPTIONAL)}")
    parser.add_argument(
        "--fast-math", action="store_true", help="trade the last digits of floats for speed"
    )
    parser.add_argument(
        "--stats", action="store_true", help="show times, kernels, device reads and memory"
    )
    parser.add_argument(
        "--profile",
        action="store_true",
        help="show each kernel's time, or on cuda-emu its memory traffic, lanes and atomics",
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="test each reduce, scan and histogram operator's laws on samples of its data",
    )
    parser.add_list("-i", "NAME", "take these from Python, even if the prelude has them", "inputs")
    parser.add_list("-o", "NAME", "export only these to Python", "outputs")
    return parser


PARSER = _parser()


def parse_flags(line: str, backend: str) -> Flags:
    """Reads the rest of a `%%arr` line. `backend` is the default."""
    if odd := re.search(r"[^\t-~]", text := _COMMENT.sub("", line)):
        raise FlagError(
            f"unexpected {unicodedata.name(odd[0], 'character').lower()} among the flags"
        )
    flags = PARSER.parse_args(re.sub(r"\s*,\s*", ",", text).split(), Flags(backend))
    if flags.after and not flags.show:
        flags.show = ["ir"]
    return flags


def split_line(line: str) -> tuple[str, str]:
    """The flags and the expression of a `%arr` line."""
    flags = _LEADING_FLAGS.match(line)
    assert flags is not None
    return flags[0], line[flags.end() :].strip()
