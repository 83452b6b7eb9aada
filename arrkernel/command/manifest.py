"""Reads and edits `futhark.pkg`, in which a project lists the Futhark packages that it needs.

package github.com/user/project

require {
  github.com/diku-dk/sorts 0.4.3 #80a8d8b2...
}
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from arrc.diagnostics import CompileError, Source, Span

NAME = "futhark.pkg"
RELEASE = r"\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?"
_COMMIT = r"[0-9a-f]{7,64}"
# No part starts with a dot or a dash, so a path neither leaves `lib/` nor reads as git's option.
_PATH = r"[A-Za-z0-9][\w.-]*(?:/[\w~][\w.-]*)+(?:@\d+)?"
_REQUIREMENT = re.compile(
    rf"\s*({_PATH})[ \t]+({RELEASE}(?:\+{_COMMIT})?)(?:[ \t]+#({_COMMIT}))?(?=[\s}}])", re.ASCII
)
_OPENING = re.compile(r"\s*(?:package\s+\S+\s*)?(require\s*\{)?")


@dataclass(frozen=True, slots=True)
class Requirement:
    """At least this `version`. `commit` is what its tag pointed at when it was added."""

    path: str
    version: str
    commit: str | None = None

    def __str__(self) -> str:
        return f"{self.path} {self.version}" + (f" #{self.commit}" if self.commit else "")


def check_path(path: str) -> None:
    if not re.fullmatch(_PATH, path, re.ASCII):
        raise ValueError(f"{path!r} is not a package path, such as github.com/diku-dk/sorts")


def precedence(version: str) -> tuple[object, ...]:
    """Orders versions as Semantic Versioning does: a pre-release comes before its release."""
    numbers, _, early = version.partition("+")[0].partition("-")
    parts = [(0, int(p), "") if p.isdigit() else (1, 0, p) for p in early.split(".")]
    return *map(int, numbers.split(".")), not early, parts


class Manifest:
    """An edit keeps the comments and the layout of all other lines."""

    def __init__(self, name: str, text: str) -> None:
        self.text = text
        self.requirements: list[Requirement] = []
        self._places: dict[str, tuple[int, int]] = {}
        self._end: int | None = None  # of the `require` block
        code = re.sub(r"(?<!\S)--.*", lambda comment: " " * len(comment[0]), text)
        opening = _OPENING.match(code)
        assert opening
        at = opening.end()
        while opening[1] and (line := _REQUIREMENT.match(code, at)):
            self.requirements.append(Requirement(line[1], line[2], line[3]))
            self._places[line[1]] = line.start(1), (at := line.end())
        rest = code[at:].strip()
        if rest != ("}" if opening[1] else ""):
            at = len(code) - len(code[at:].lstrip())
            wanted = "`PATH X.Y.Z` or the closing `}`" if opening[1] else "`require {`"
            raise CompileError(f"expected {wanted}", Span(Source(name, text), at, at + bool(rest)))
        self._end = code.rindex("}") if opening[1] else None

    @staticmethod
    def read(file: Path) -> Manifest:
        return Manifest(str(file), file.read_text(encoding="utf-8-sig"))

    def requiring(self, requirement: Requirement) -> str:
        """The text with this requirement, in place of any other for its package."""
        if place := self._places.get(requirement.path):
            return f"{self.text[: place[0]]}{requirement}{self.text[place[1] :]}"
        if self._end is None:
            return f"{self.text.rstrip()}\n\nrequire {{\n  {requirement}\n}}\n".lstrip()
        return f"{self.text[: self._end].rstrip()}\n  {requirement}\n{self.text[self._end :]}"
