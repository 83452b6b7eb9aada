"""Routes an editor's requests about Futhark cells to `assist`, and all others to IPython."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from IPython.core import completer
from IPython.core.interactiveshell import InteractiveShell

from arrkernel.notebook import assist
from arrkernel.notebook.session import Session

Locate = Callable[[str, int], assist.Place | None]


class EditorRequests:
    """Each handler gives a reply of Jupyter's protocol, or None if the cursor is in Python."""

    def __init__(self, session: Session, locate: Locate, help_on_flags: str) -> None:
        self.session, self.locate, self.help_on_flags = session, locate, help_on_flags

    def install(self, shell: InteractiveShell) -> None:
        """Patches the kernel's handlers, which have no hooks."""
        if hasattr(shell, "kernel"):
            for ours in (self.do_complete, self.do_inspect, self.do_is_complete):
                python = getattr(shell.kernel, ours.__name__)
                setattr(shell.kernel, ours.__name__, _first_of(ours, python))
        if hasattr(completer, "context_matcher"):  # from IPython 8.6
            matcher = completer.context_matcher(priority=100)(lambda context: self.match(context))
            shell.Completer.custom_matchers.append(matcher)

    def match(self, context: Any) -> dict[str, Any]:
        """Completion for an IPython that has no kernel, as in a terminal."""
        lines = context.full_text.split("\n")[: context.cursor_line]
        cursor = sum(len(line) + 1 for line in lines) + context.cursor_position
        place = self.locate(context.full_text, cursor)
        typed, found = assist.complete(self.session, place) if place else ("", {})
        completions = [completer.SimpleCompletion(name, type=kind) for name, kind in found.items()]
        return {"completions": completions, "matched_fragment": typed, "suppress": True}

    def do_complete(self, code: str, cursor_pos: int) -> dict[str, Any] | None:
        if (place := self.locate(code, cursor_pos)) is None:
            return None
        typed, found = assist.complete(self.session, place)
        start, end = cursor_pos - len(typed), cursor_pos
        kinds = [{"start": start, "end": end, "text": name, "type": found[name]} for name in found]
        return {
            "status": "ok",
            "matches": list(found),
            "cursor_start": start,
            "cursor_end": end,
            "metadata": {"_jupyter_types_experimental": kinds},
        }

    def do_inspect(self, code: str, cursor_pos: int, *_: Any, **__: Any) -> dict[str, Any] | None:
        if (place := self.locate(code, cursor_pos)) is None:
            return None
        text = self.help_on_flags if place.in_flags else assist.explain(self.session, place)
        data = {"text/plain": text} if text else {}
        return {"status": "ok", "found": bool(text), "data": data, "metadata": {}}

    def do_is_complete(self, code: str) -> dict[str, Any] | None:
        place = self.locate(code, len(code))
        if place is None or place.in_flags:
            return None
        # As with any cell magic, only an empty line ends a `%%arr` cell.
        open_magic = code.lstrip().startswith("%%") and code.rpartition("\n")[2].strip()
        if open_magic or not assist.is_finished(place.code):
            return {"status": "incomplete", "indent": "" if open_magic else "  "}
        return {"status": "complete"}


def _first_of(ours: Callable[..., Any], python: Callable[..., Any]) -> Callable[..., Any]:
    """It is a coroutine only if `python` is one, since a kernel's subclass may not await it."""

    def handler(*args: Any, **kwargs: Any) -> Any:
        return ours(*args, **kwargs) or python(*args, **kwargs)

    async def async_handler(*args: Any, **kwargs: Any) -> Any:
        return ours(*args, **kwargs) or await python(*args, **kwargs)

    return async_handler if inspect.iscoroutinefunction(python) else handler
