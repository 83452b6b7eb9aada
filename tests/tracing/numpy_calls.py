"""Runs the calls in `numpy_calls.txt` under NumPy and under `jit`.

    python tests/tracing/numpy_calls.py [SECTION ...] [--backend cpu] [--gradients | --variants]

With `--variants`, each expression is also tried on other dtypes, on NaN, on empty arrays and on
other ranks, and its result is written to, which shows whether it is a view. There `jit` may refuse
what NumPy accepts, at the user's line, but may never differ. `--gradients` compares `grad` with
central differences.
"""

import argparse
import ast
import copy
import linecache
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.spatial
from scipy import special

from arrkernel import CompileError, RunError, grad, jit

DATA = {
    "n": 3,
    "k": np.array([2, 0, 1, 3, 0]),
    "v": np.array([1.5, -2, 0.25, 3, 1]),
    "z": np.array([1 + 2j, -0.5j, 3, -2 + 0.5j, 0.25 - 1j]),
    "m": np.array([[1, -2, 3, 0.5], [0, 4, -1, 1], [2.5, 1, -3, 2]]),
    "s": np.array([[4.0, 1, 2], [1, 5, -1], [2, -1, 6]]),
    "t": np.arange(24.0).reshape(2, 3, 4) * 5 % 7 - 2,
    "gaps": np.array([[1, np.nan, 3, np.nan], [np.nan, 2, -1, np.nan], [4, np.nan, 0.5, np.nan]]),
    "edges": np.array([-np.inf, -30.5, -1, -0.3, 0, 1e-300, 0.49, 0.9, 1, 8, np.inf, np.nan]),
}
SCOPE = {
    "np": np,
    "scipy": scipy,
    "special": special,
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
}
VARIANTS = {
    "int8": lambda a: a.astype("i1"),
    "uint8": lambda a: abs(a).astype("u1"),
    "bool": lambda a: a > 0,
    "float32": lambda a: a.astype("f4"),
    "complex": lambda a: a + 1j * a[::-1],
    "nan": lambda a: np.where(a == 1, np.nan, a),
    "empty": lambda a: a[:0],
    "single": lambda a: a[:1],
    "lower rank": lambda a: a[0, ...],
}
# Statements that change what is known of an array's sizes.
PREPARATIONS = {
    "fixed sizes": lambda a: f"{a} = {a}.reshape({DATA[a].shape}).copy()",
    "late sizes": lambda a: f"{a} = {a}[{a}.reshape(len({a}), -1)[:, 0] > -99]",
    "constant": lambda a: f"{a} = np.array({DATA[a].tolist()})",
}


def sections():
    found = {}
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line[1:-1].isalpha():
            calls = found[line[1:-1]] = []
        elif line and not line.startswith("#"):
            calls.append(line)
    return found


def function_of(call, writes=False, prepare=None):
    """The function that makes a call, and its arguments."""
    used = {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)}
    names = sorted(used & DATA.keys())
    source = f"def f({', '.join(names)}):\n"
    source += "".join(f"    {prepare(name)}\n" for name in names if prepare and name in "vmst")
    source += f"    result = {call}\n"
    source += "    result[...] = 9\n" * writes + "    return result\n"
    file, scope = f"<call {len(linecache.cache)}>", {"__name__": "calls", **SCOPE}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), scope)
    return scope["f"], {name: DATA[name] for name in names}


def assert_close(found, wanted, digits):
    if isinstance(wanted, tuple | list):
        assert type(found) is type(wanted) and len(found) == len(wanted)
        for pair in zip(found, wanted):
            assert_close(*pair, digits)
    elif wanted is None:
        assert found is None
    elif (wanted := np.asarray(wanted)).dtype.kind in "fc":
        rounding = max(300 * np.finfo(wanted.dtype).eps, 10.0**-digits)
        np.testing.assert_allclose(found, wanted, rounding, rounding, strict=True)
    else:
        np.testing.assert_array_equal(found, wanted, strict=True)


def outcome(f, arguments, backend="interp", digits=12):
    """Empty if they agree, "!" if both raise, or "?" if only `jit` does. A difference raises."""
    mine, theirs = (copy.deepcopy(list(arguments.values())) for _ in range(2))
    with warnings.catch_warnings(action="ignore"):
        try:
            wanted = f(*theirs)
        except Exception as error:
            wanted = error
    try:
        found = jit(f, backend=backend)(*mine)
    except (CompileError, RunError) as error:
        assert error.span.source.name.startswith("<call"), error
        outcome.error = error
        return "!" if isinstance(wanted, Exception) else "?"
    assert not isinstance(wanted, Exception), f"only NumPy raises: {wanted!r}"
    assert_close([found, mine], [wanted, theirs], digits)
    return ""


def check(line, backend="interp"):
    call = line.lstrip("!?")
    found = outcome(*function_of(call), backend)
    assert found == line.removesuffix(call), outcome.error if found else "no error"


def check_variant(call, variant, backend):
    f, arguments = function_of(call, variant == "written", PREPARATIONS.get(variant))
    if change := VARIANTS.get(variant):
        arguments |= {name: change(a) for name, a in arguments.items() if name in "vmst"}
    if outcome(f, arguments, backend, 4 if variant == "float32" else 10) == "?":
        print(f"refused  {call} [{variant}]: {outcome.error.message}")


def _numbers(result):
    if isinstance(result, tuple | list):
        return [x for part in result for x in _numbers(part)]
    kind = getattr(result, "dtype", np.dtype(int)).kind
    return [result.real, result.imag] if kind == "c" else [result] * (kind == "f")


def check_gradient(call, backend="interp"):
    f, arguments = function_of(call)
    rng = np.random.default_rng(0)
    varied = tuple(k for k, name in enumerate(arguments) if name in "vmst")
    point = list(arguments.values())
    steps = [rng.normal(size=np.shape(a)) if k in varied else 0 for k, a in enumerate(point)]

    def at(distance):  # away from ties and corners
        return [a + (0.01 + distance) * h if np.ndim(h) else a for a, h in zip(point, steps)]

    def loss(*args):
        return sum(np.sin(x).sum() for x in _numbers(f(*args))) + 0.0 * args[varied[0]].sum()

    wanted = (loss(*at(1e-6)) - loss(*at(-1e-6))) / 2e-6
    gradients = grad(jit(loss, backend=backend), argnums=varied)(*at(0))
    found = sum((g * steps[k]).sum() for k, g in zip(varied, gradients))
    np.testing.assert_allclose(found, wanted, 1e-5, 1e-5)


def trials(line, options):
    backend = options.backend
    if options.variants is None and not options.gradients:
        yield line, partial(check, line, backend)
    elif line[0] not in "!?":
        whole = ast.parse(line, mode="eval").body
        for call in map(ast.unparse, whole.elts if isinstance(whole, ast.Tuple) else [whole]):
            f, arguments = function_of(call)
            result = f(*copy.deepcopy(list(arguments.values())))
            varies = bool(set("vmst") & arguments.keys())
            if options.gradients:
                if varies and _numbers(result):
                    yield call, partial(check_gradient, call, backend)
                continue
            wanted = [*VARIANTS, *PREPARATIONS] * varies
            wanted += ["written"] * (isinstance(result, np.ndarray) and result.flags.writeable)
            for each in wanted:
                if not options.variants or each in options.variants:
                    yield f"{call} [{each}]", partial(check_variant, call, each, backend)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--backend", default="interp")
    parser.add_argument("--variants", nargs="*")
    parser.add_argument("--gradients", action="store_true")
    options, count, failures = parser.parse_args(), 0, 0
    warnings.simplefilter("ignore")
    for section, lines in sections().items():
        for line in lines:
            if not options.only or any(
                w == section or ("(" in w and w in line) for w in options.only
            ):
                for name, run in trials(line, options):
                    count += 1
                    try:
                        run()
                    except Exception as error:
                        failures += 1
                        text = " ".join(f"{type(error).__name__}: {error}".split())
                        print(f"FAILED   {name}\n         {text[:330]}", flush=True)
    print(f"{failures} of {count} failed")
    return bool(failures)


if __name__ == "__main__":
    raise SystemExit(main())
