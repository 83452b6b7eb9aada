"""The `%%arr` and `%arr` magics: IPython's adapter over a `Session`."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core import completer, magic
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from traitlets import Enum

from arrc.diagnostics import Located
from arrc.driver import BACKENDS
from arrkernel.api.progress import Progress
from arrkernel.notebook import assist
from arrkernel.notebook.flags import PARSER, FlagError, parse_flags, split_line
from arrkernel.notebook.session import Session

_HELP = f"""Compile and run Futhark: `%%arr FLAGS` for a cell, `%arr FLAGS EXPR` for an expression.

Free names are Python's data and the definitions of earlier cells. Top-level values and functions
are exported to Python, unless their names start with `_`. A final expression is the output.

{PARSER.format_help()}
`%config ArrMagics.backend = "cpu"` sets the default back end.
"""


@magic.magics_class
class ArrMagics(magic.Magics):
    """Runs Futhark in a notebook."""

    backend = Enum(BACKENDS, "auto", help="The back end of cells that name none.").tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.session = Session(shell.user_ns)
        self.futhark_by_default = False

    @magic.no_var_expand
    @magic.needs_local_scope
    @magic.line_cell_magic
    def arr(self, line: str, cell: str | None = None, local_ns: Any = None) -> Any:
        if cell is None:
            return self.run(*split_line(line), local_ns)
        return self.run(line, "\n" + cell)  # so that lines are numbered as in the editor

    arr.__doc__ = _HELP

    def run(self, flags: str, code: str, local_names: Any = None) -> Any:
        with _without_traceback():
            outcome = self.session.run(code, parse_flags(flags, self.backend), local_names or {})
        for line in outcome.echo:
            print(line)
        for view in outcome.views:
            display(view)  # type: ignore[no-untyped-call]
        for report in outcome.reports:
            print(report)
        return outcome.value

    def locate(self, cell: str, cursor: int) -> assist.Place | None:
        return assist.locate(cell, cursor, self.futhark_by_default)

    @completer.context_matcher(priority=100)  # type: ignore[untyped-decorator]
    def matcher(self, context: completer.CompletionContext) -> completer.SimpleMatcherResult:
        """Completion for an IPython that has no kernel, as in a terminal."""
        lines = context.full_text.split("\n")[: context.cursor_line]
        cursor = sum(len(line) + 1 for line in lines) + context.cursor_position
        place = self.locate(context.full_text, cursor)
        typed, found = assist.complete(self.session, place) if place else ("", {})
        completions = [completer.SimpleCompletion(name, type=kind) for name, kind in found.items()]
        return {"completions": completions, "matched_fragment": typed, "suppress": True}


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Has IPython show only the message of an error that is about the user's cell."""
    try:
        yield
    except (Located, FlagError, KeyboardInterrupt) as error:
        name = f"\x1b[31m{type(error).__name__}\x1b[0m"
        lines = (f"{name}: {error}" if str(error) else name).split("\n")
        vars(error)["_render_traceback_"] = functools.partial(list, lines)
        raise error.with_traceback(None) from None


def install(shell: InteractiveShell) -> ArrMagics:
    """Adds the magics, and completion and help in their cells. A second call changes nothing."""
    magics = shell.magics_manager.registry.get(ArrMagics.__name__)
    if not isinstance(magics, ArrMagics):
        magics = ArrMagics(shell)
        shell.register_magics(magics)
        shell.Completer.custom_matchers.append(magics.matcher)
        shell.input_transformers_cleanup.append(_space_after_magic)
        shell.events.register("post_execute", magics.session.forget_rebound)
        if hasattr(shell, "kernel"):
            _wrap_editor_requests(shell.kernel, magics)
        Progress.interactive = True
    return magics


def _space_after_magic(lines: list[str]) -> list[str]:
    """IPython ends a magic's name only at a space."""
    return [re.sub(r"^(\s*%?%arr)\t", r"\1 ", line) for line in lines]


def _wrap_editor_requests(kernel: Any, magics: ArrMagics) -> None:
    """Patches the kernel's complete, inspect and is_complete handlers, which have no hooks."""
    complete_python, inspect_python = kernel.do_complete, kernel.do_inspect
    python_is_complete = kernel.do_is_complete

    async def do_complete(code: str, cursor_pos: int) -> Any:
        place = magics.locate(code, cursor_pos)
        if place is None:
            return await _awaited(complete_python(code, cursor_pos))
        typed, found = assist.complete(magics.session, place)
        start, end = cursor_pos - len(typed), cursor_pos
        kinds = [{"start": start, "end": end, "text": name, "type": found[name]} for name in found]
        return {
            "status": "ok",
            "matches": list(found),
            "cursor_start": start,
            "cursor_end": end,
            "metadata": {"_jupyter_types_experimental": kinds},
        }

    async def do_inspect(code: str, cursor_pos: int, *options: Any) -> Any:
        place = magics.locate(code, cursor_pos)
        if place is None:
            return await _awaited(inspect_python(code, cursor_pos, *options))
        text = _HELP if place.in_flags else assist.explain(magics.session, place)
        data = {"text/plain": text} if text else {}
        return {"status": "ok", "found": bool(text), "data": data, "metadata": {}}

    async def do_is_complete(code: str) -> Any:
        place = magics.locate(code, len(code))
        if place is None or place.in_flags:
            return await _awaited(python_is_complete(code))
        # As with any cell magic, only an empty line ends a `%%arr` cell.
        open_magic = code.lstrip().startswith("%%") and code.rpartition("\n")[2].strip()
        if open_magic or not assist.is_finished(place.code):
            return {"status": "incomplete", "indent": "" if open_magic else "  "}
        return {"status": "complete"}

    kernel.do_complete, kernel.do_inspect = do_complete, do_inspect
    kernel.do_is_complete = do_is_complete


async def _awaited(reply: Any) -> Any:
    return await reply if inspect.isawaitable(reply) else reply
