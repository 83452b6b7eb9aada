"""The `%%arr` and `%arr` magics: IPython's adapter over a `Session`."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core import magic, page
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from traitlets import Enum

from arrc import check
from arrc.diagnostics import CompileError, Located
from arrc.driver import BACKENDS
from arrc.runtime.borrowing import on_device
from arrc.values.held import Held
from arrkernel.api.progress import Progress
from arrkernel.notebook import assist, notation
from arrkernel.notebook.cell import Outcome
from arrkernel.notebook.editor_requests import EditorRequests
from arrkernel.notebook.flags import PARSER, FlagError, parse_flags, split_line
from arrkernel.notebook.python_code import looks_like_python, python_can_run
from arrkernel.notebook.session import Session
from arrkernel.notebook.wrappers import MAGICS, rewrite_timeit

_HELP = f"""Compile and run Futhark: `%%arr FLAGS` for a cell, `%arr FLAGS EXPR` for an expression.

Free names are Python's data and the definitions of earlier cells. Top-level values and functions
are exported to Python, unless their names start with `_`. A final expression is the output.

{PARSER.format_help()}
`%config ArrMagics.backend = "cpu"` sets the default back end.
"""


@magic.magics_class
class ArrMagics(magic.Magics):
    """Runs Futhark in a notebook."""

    shell: InteractiveShell
    backend = Enum(BACKENDS, "auto", help="The back end of cells that name none.").tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.session = Session(shell.user_ns)
        self.futhark_by_default = False
        self.timed: Callable[[], object] | None = None  # the statement that `%timeit` repeats
        self._latest: Outcome | None = None  # of the cell that is running

    @magic.no_var_expand
    @magic.needs_local_scope
    @magic.line_cell_magic
    def arr(self, line: str, cell: str | None = None, local_ns: Any = None) -> Any:
        if cell is None:
            return self._run(*split_line(line), local_ns).value
        return self.run(line, "\n" + cell)

    arr.__doc__ = _HELP

    def run(self, flags: str, code: str, local_names: Any = None) -> Any:
        """Runs a cell, or shows the help that `name?` asks for."""
        if name := assist.asked_name(code):
            text = assist.help_on(self.session, name)
            return page.page(text) if text else print(f"Nothing is named `{name}`.")
        return self._run(flags, self._as_in_editor(code), local_names).value

    def timeit(self, options: str, flags: str, code: str) -> Any:
        """`%%timeit`: runs the cell once, and then times its compiled code alone."""
        self.timed = self._run(flags, self._as_in_editor(code)).rerun
        if self.timed is None:
            return print("Nothing to time, since the cell computes no data.")
        try:
            with _without_traceback():
                return self.shell.run_cell_magic("timeit", options, f"{MAGICS}.timed()")  # type: ignore[no-untyped-call]
        finally:
            self.timed = None

    def time_line(self, magic: str, options: str, code: str) -> Any:
        """`%time` or `%timeit` in the `arr` kernel. Code that only Python can run is Python."""
        namespace = self.shell.user_ns
        if python_can_run(code, namespace) and not self.session.check(code):
            return self.shell.find_line_magic(magic)(options + code, local_ns=namespace)  # type: ignore[no-untyped-call]
        if magic == "timeit":
            return self.timeit(options, "", code)
        return self.shell.run_cell_magic("time", "", f"{MAGICS}.run('', {code!r})")  # type: ignore[no-untyped-call]

    def _run(self, flags: str, code: str, local_names: Any = None) -> Outcome:
        with _without_traceback():
            options = parse_flags(flags, self.backend)
            try:
                outcome = self.session.run(code, options, local_names or {})
            except CompileError as error:
                hints = (*error.hints, *self._python_hint(code))
                raise type(error)(error.message, error.span, *hints) from None
        for line in outcome.echo:
            print(line)
        for warning in outcome.warnings:
            print(warning, file=sys.stderr)
        for view in outcome.views:
            display(view)  # type: ignore[no-untyped-call]
        if outcome.profile:
            display(outcome.profile)  # type: ignore[no-untyped-call]
        for report in outcome.reports:
            print(report)
        self._latest = Outcome(value=outcome.value, result=outcome.result)
        return outcome

    def _python_hint(self, code: str) -> Iterator[str]:
        known = {*check.complete(self.session.scope, ""), *self.session.names.python_data()}
        if looks_like_python(code, self.shell.user_ns, known):
            fix = "start it with `%%python`" if self.futhark_by_default else "leave out `%%arr`"
            yield f"This looks like Python, but the cell is Futhark. To run Python, {fix}."

    def _inputs(self) -> list[str]:
        """Each cell as it was typed, at the index of its number."""
        return getattr(self.shell.history_manager, "input_hist_raw", [""])

    def _as_in_editor(self, code: str) -> str:
        """Adds an empty line for each line that magics have taken off the top of the cell."""
        typed, text = self._inputs()[-1].rstrip(), code.strip()
        if not (text and typed.endswith(text)):
            return code
        missing = typed.count("\n") - code.rstrip().count("\n")
        return "\n" * missing + code

    def end_cell(self) -> None:
        self._latest = None
        if number := len(self._inputs()) - 1:
            self.session.number_cells(number)
        self.session.forget_rebound()

    def format(self, in_python: Callable[[Any], Any], value: Any) -> Any:
        """The MIME bundle of a cell's output, with its metadata."""
        result = self._latest.result if self._latest and self._latest.value is value else None
        if result is None or (isinstance(result, Held) and any(map(on_device, result.leaves))):
            return in_python(value)
        if not self.futhark_by_default or self._inputs()[-1].lstrip().startswith("%%python"):
            bundle, metadata = in_python(value)
        elif isinstance(result, Held):
            bundle, metadata = {"text/plain": notation.value_text(result)}, {}
        else:
            bundle, metadata = {"text/plain": notation.function_text(result)}, {}
        if isinstance(result, Held) and (table := notation.table_html(result)):
            bundle["text/html"] = table
        return bundle, metadata

    def locate(self, cell: str, cursor: int) -> assist.Place | None:
        return assist.locate(cell, cursor, self.futhark_by_default)


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Has IPython show only the message of an error that is about the user's cell."""
    try:
        yield
    except (Located, FlagError, KeyboardInterrupt) as error:
        public = CompileError if isinstance(error, CompileError) else type(error)
        name = f"\x1b[31m{public.__name__}\x1b[0m"
        # As one item, since `%xmode Plain` puts no newline between items.
        text = f"{name}: {error}" if str(error) else name
        vars(error)["_render_traceback_"] = functools.partial(list, [text])
        raise error.with_traceback(None) from None


def install(shell: InteractiveShell) -> ArrMagics:
    """Adds the magics, and completion and help in their cells. A second call changes nothing."""
    magics = shell.magics_manager.registry.get(ArrMagics.__name__)
    if not isinstance(magics, ArrMagics):
        magics = ArrMagics(shell)
        shell.register_magics(magics)
        shell.input_transformers_cleanup.extend([_space_after_magic, rewrite_timeit])
        shell.events.register("post_execute", magics.end_cell)
        EditorRequests(magics.session, magics.locate, _HELP).install(shell)
        hook: Any = shell.displayhook
        hook.compute_format_data = functools.partial(magics.format, hook.compute_format_data)
        Progress.interactive = True
    return magics


def _space_after_magic(lines: list[str]) -> list[str]:
    """IPython ends a magic's name only at a space."""
    return [re.sub(r"^(\s*%?%arr)\t", r"\1 ", line) for line in lines]
