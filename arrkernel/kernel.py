"""The `arr` kernel: IPython's kernel, in which a cell is Futhark unless it says otherwise."""

from __future__ import annotations

import re
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from ipykernel.zmqshell import ZMQInteractiveShell

import arrkernel
from arrkernel.notebook.magic import install
from arrkernel.notebook.wrappers import MAGICS, TIMED_LINE, WRAPPER, timeit_call

_PYTHON = re.compile(r"\A(\s*)%%python[ \t]*(?:#.*)?(?=\r?\n|\Z)")


def kernel_spec(python: str) -> dict[str, Any]:
    """The contents of kernel.json. ipykernel's launcher keeps the user's files from hiding ours."""
    kernel_class = f"--IPKernelApp.kernel_class={__name__}.{ArrKernel.__name__}"
    return {
        "argv": [python, "-m", "ipykernel_launcher", kernel_class, "-f", "{connection_file}"],
        "display_name": "Futhark (arr)",
        "language": "futhark",
    }


def as_ipython(cell: str) -> str:
    """The IPython cell that does what this cell of the `arr` kernel means."""
    if _PYTHON.match(cell):
        return _PYTHON.sub(r"\1# %%python", cell)
    if wrapper := WRAPPER.match(cell):
        body = cell[wrapper.end() :]
        if wrapper["magic"] == "timeit" and _is_futhark(body):
            return timeit_call(wrapper["options"], "", body)
        return wrapper[0] + as_ipython(body)
    if _is_futhark(cell):
        return f"{MAGICS}.run('', {cell!r})"
    return cell if cell.lstrip().startswith("%%") else TIMED_LINE.sub(_time_line, cell)


def _is_futhark(cell: str) -> bool:
    return cell.lstrip()[:1] not in ("%", "")


def _time_line(line: re.Match[str]) -> str:
    return f"{line['indent']}{MAGICS}.time_line{line.group('magic', 'options', 'code')!r}"


class ArrShell(ZMQInteractiveShell):
    """Translates only `user_cell`, since magics such as `%timeit` pass Python through here too."""

    user_cell: str | None = None

    def transform_cell(self, raw_cell: str) -> str:
        translated = as_ipython(raw_cell) if raw_cell is self.user_cell else raw_cell
        return str(super().transform_cell(translated))  # type: ignore[no-untyped-call]


class ArrKernel(IPythonKernel):
    shell: ArrShell
    implementation = "arrkernel"
    implementation_version = arrkernel.__version__
    banner = (
        f"arrkernel {arrkernel.__version__}: cells are Futhark; start one with %%python for Python."
    )
    language_info = {  # noqa: RUF012 - the base class declares it
        "name": "futhark",
        "version": arrkernel.__version__,
        "mimetype": "text/x-futhark",
        # Without our extension, JupyterLab falls back on the MIME type. Haskell is the nearest.
        "codemirror_mode": {"name": "futhark", "mime": "text/x-haskell"},
        "pygments_lexer": "futhark",
        "file_extension": ".fut",
    }

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(shell_class=ArrShell, **kwargs)  # type: ignore[no-untyped-call]
        install(self.shell).futhark_by_default = True

    async def do_execute(self, code: str, *args: Any, **kwargs: Any) -> Any:
        self.shell.user_cell = code
        return await super().do_execute(code, *args, **kwargs)  # type: ignore[no-untyped-call]
