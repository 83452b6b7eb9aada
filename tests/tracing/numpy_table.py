"""Makes the tables at the end of docs/numpy-functions.md from the registry."""

import inspect
import textwrap
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.spatial
import scipy.special

from arrc.tracing import registry, scalars, trace
from arrc.tracing.numpy import complexes

PAGE = Path(__file__).parents[2] / "docs" / "numpy-functions.md"
MARK = "<!-- `python tests/tracing/numpy_table.py` makes the rest of this page. -->\n"
NAMESPACES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.ufunc": np.ufunc,
    "np.lib.stride_tricks": np.lib.stride_tricks,
    "np.polynomial.polynomial": np.polynomial.polynomial,
    "scipy.special": scipy.special,
    "scipy.fft": scipy.fft,
    "scipy.linalg": scipy.linalg,
    "scipy.spatial.distance": scipy.spatial.distance,
    "scipy.integrate": scipy.integrate,
}


def implementations():
    """By the names that users write. Refusals are left out."""
    trace._load_implementations()
    registry.resolve_names()
    found = {
        f"{prefix}.{name}": run
        for prefix, namespace in NAMESPACES.items()
        for name, value in vars(namespace).items()
        if callable(value) and name[0] != "_" and (run := registry.FUNCTIONS.get(value))
    }
    return {name: run for name, run in found.items() if run.__module__ != registry.__name__}


def ufuncs(namespace, rules):
    found = vars(namespace).items()
    return sorted(name for name, f in found if isinstance(f, np.ufunc) and f.__name__ in rules)


def real_ufuncs(namespace):
    return ufuncs(namespace, scalars._RULES | registry.COMPOSITE_UFUNCS)


def _row(name, run):
    parameters = inspect.signature(run).parameters.values()
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    names = [stars.get(p.kind, "") + p.name.rstrip("_") for p in parameters]
    return f"| `{name}` | `{', '.join(names[name.startswith('np.ufunc') :])}` |"


def _listed(names):
    return textwrap.fill(" ".join(f"`{name}`" for name in sorted(names)), 100)


def page():
    functions = implementations()
    scalar_types = {name for name in functions if name[3:] in np.sctypeDict}
    parts = [
        PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK.strip(),
        "## Ufuncs",
        _listed(real_ufuncs(np)),
        "These take complex numbers too:",
        _listed(ufuncs(np, complexes._RULES)),
        "From `scipy.special`:",
        _listed(real_ufuncs(scipy.special)),
        "## Methods and attributes of arrays",
        _listed({*registry.METHODS, *registry.ATTRIBUTES, "dtype", "ndim", "real"}),
        "## Scalar types",
        _listed(scalar_types),
        "## Functions",
    ]
    rows = [_row(name, functions[name]) for name in sorted(functions.keys() - scalar_types)]
    return (
        "\n\n".join([*parts, "\n".join(["| Function | Parameters |", "|---|---|", *rows])]) + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
