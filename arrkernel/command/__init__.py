"""The `arr` command: run a program, test programs, register the kernel, check the machine."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import arrkernel
from arrc import driver
from arrc.diagnostics import Located
from arrc.runtime import cache
from arrc.values.syntax import read_values, write_value
from arrkernel.api.display import NO_LAYOUT, lay_out
from arrkernel.api.routine import Target
from arrkernel.command import packages
from arrkernel.command.test_runner import Report, flatten, run_tests


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        return int(options.command(options))
    except (Located, OSError, TypeError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("arr", description="Compile and run Futhark programs.")
    parser.add_argument("--version", action="version", version=f"arrkernel {arrkernel.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    target = argparse.ArgumentParser(add_help=False)
    target.add_argument("--backend", choices=driver.BACKENDS, default="auto")
    target.add_argument("--disable", action="append", default=[], metavar="PASS[,PASS]")
    target.add_argument(
        "--fast-math", action="store_true", help="trade the last digits of floats for speed"
    )

    run = commands.add_parser(
        "run", parents=[target], help="call an entry point on the values in standard input"
    )
    run.add_argument("file", type=Path, metavar="FILE")
    run.add_argument("-e", "--entry", default="main", metavar="NAME", help="default: main")
    run.set_defaults(command=_run)

    test = commands.add_parser("test", parents=[target], help="run programs' `-- ==` test blocks")
    test.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="a file or a folder")
    test.set_defaults(command=_test)

    pkg = commands.add_parser("pkg", help="fetch Futhark packages into lib/, with git")
    actions = pkg.add_subparsers(required=True, metavar="ACTION")
    add = actions.add_parser("add", help="require a package in futhark.pkg")
    add.add_argument("path", metavar="PATH", help="such as github.com/diku-dk/sorts")
    add.add_argument("version", nargs="?", metavar="X.Y.Z", help="default: the newest")
    add.set_defaults(command=_add_package)
    sync = actions.add_parser("sync", help="install what futhark.pkg requires")
    sync.set_defaults(command=_sync_packages)

    install = commands.add_parser(
        "install-kernel", help="register the arr kernel for a Jupyter in another environment"
    )
    place = install.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="for this user (the default)")
    place.add_argument("--prefix", metavar="DIR", help="in the environment at DIR")
    place.add_argument(
        "--sys-prefix", dest="prefix", action="store_const", const=sys.prefix, help="in this one"
    )
    install.set_defaults(command=_install_kernel)

    doctor = commands.add_parser("doctor", help="say which back ends work here, and why not")
    doctor.set_defaults(command=_doctor)
    return parser


def _run(options: argparse.Namespace) -> int:
    program = arrkernel.load(
        options.file, options.backend, ",".join(options.disable), fastmath=options.fast_math
    )
    if options.entry not in program:
        raise ValueError(f"{options.file} defines no `{options.entry}`; name a function with -e")
    function = program[options.entry]
    parameters = function.__signature__.parameters.values()
    takes_input = any(parameter.default is parameter.empty for parameter in parameters)
    if takes_input and sys.stdin.isatty():
        print(f"Type the arguments of {function!r}, then Ctrl-D.", file=sys.stderr)
    arguments = read_values(sys.stdin.buffer.read()) if takes_input else []
    for result in flatten(function(*arguments)):
        plain = isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "biuf"
        print(write_value(result) if plain else result)
    return 0


def _test(options: argparse.Namespace) -> int:
    target = Target.of(options.backend, ",".join(options.disable), options.fast_math)
    passed = failed = skipped = skipped_cases = 0
    for path in list(_programs(options.paths)):
        try:
            report = run_tests(path, target.backend, target.disable)
        except (Located, ValueError) as error:
            report = Report([str(error)])
        for label, lines in (("FAILED", report.failures), ("SKIPPED", report.skipped)):
            for line in lines:
                print(f"{label} {path}: {line}", flush=True)
        failed += bool(report.failures)
        passed += report.ran and not report.failures
        skipped += not report.ran
        skipped_cases += report.ran * len(report.skipped)
    totals = f"{passed} passed, {failed} failed" + f", {skipped} skipped" * bool(skipped)
    partly = f"; cases skipped in programs that ran: {skipped_cases}" * bool(skipped_cases)
    print(f"{totals} on {target.backend}{partly}")
    return int(failed > 0)


def _programs(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = [path] if path.is_file() else sorted(path.rglob("*.fut"))
        if not found:
            raise FileNotFoundError(f"no .fut file at {path}")
        yield from (file for file in found if ".ipynb_checkpoints" not in file.parts)


def _add_package(options: argparse.Namespace) -> int:
    added = packages.add(Path(), options.path, options.version)
    print(f"Required {added.path} {added.version}. Run `arr pkg sync` to fetch it.")
    return 0


def _sync_packages(options: argparse.Namespace) -> int:
    for each in packages.sync(Path()):
        print(f"Installed {each.path} {each.version} in lib/")
    return 0


def _install_kernel(options: argparse.Namespace) -> int:
    from jupyter_client.kernelspec import KernelSpecManager

    from arrkernel.kernel import kernel_spec

    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "arr")  # a temporary folder itself is private to its owner
        shutil.copytree(Path(arrkernel.__file__).with_name("logos"), folder)
        (folder / "kernel.json").write_text(json.dumps(kernel_spec(sys.executable), indent=2))
        installed = KernelSpecManager().install_kernel_spec(
            str(folder), "arr", user=options.prefix is None, prefix=options.prefix
        )
    print(f"Installed the arr kernel in {installed}")
    return 0


def _doctor(options: argparse.Namespace) -> int:
    from jupyter_client.kernelspec import find_kernel_specs

    rows = {"arrkernel": f"{arrkernel.__version__} in {sys.executable}"}
    for backend in driver.BACKENDS[1:]:
        problem = driver.backend_problem(backend)
        rows[backend] = f"does not work: {problem}" if problem else "works"
    if extra := driver.cuda_extra():
        rows["extra"] = f"this machine's GPU needs arrkernel[{extra}]"
    try:
        rows["auto"] = f"uses {driver.resolve_backend('auto')}"
    except (Located, ValueError) as error:
        rows["auto"] = f"does not work: {error}"
    rows["pictures"] = "work" if lay_out("digraph {}") else NO_LAYOUT
    rows["kernel"] = find_kernel_specs().get("arr", "not registered; run `arr install-kernel`")
    rows["cache"] = str(cache.folder())
    for name, state in rows.items():
        print(f"{name:<10}{state}")
    return 0
