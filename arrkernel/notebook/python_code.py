"""Recognises Python where Futhark was expected."""

from __future__ import annotations

import ast
import builtins
import re
import shutil
import warnings
from collections.abc import Container, Mapping
from typing import Any


def _parsed(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code.strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _names_read(module: ast.Module) -> set[str]:
    names = [node for node in ast.walk(module) if isinstance(node, ast.Name)]
    assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    assigned |= {node.arg for node in ast.walk(module) if isinstance(node, ast.arg)}
    return {name.id for name in names} - assigned


def _is_command(name: str) -> bool:
    return name in ("pip", "conda") or shutil.which(name) is not None


def python_can_run(code: str, namespace: Mapping[str, Any]) -> bool:
    """Whether the code is Python whose names are all defined."""
    module = _parsed(code)
    return module is not None and _names_read(module) <= {*namespace, *vars(builtins)}


def looks_like_python(code: str, namespace: Mapping[str, Any], in_futhark: Container[str]) -> bool:
    """Whether it is Python that has a statement, a method call, or a name that only Python has."""
    module = _parsed(code)
    if module is None:
        command = re.match(r"\s*!([\w-]+)", code)
        return bool(command and command[1] not in in_futhark and _is_command(command[1]))
    if code.lstrip().startswith("# ") or any(not isinstance(s, ast.Expr) for s in module.body):
        return True
    python_only = {
        name
        for name in _names_read(module)
        if name not in in_futhark and (name in namespace or hasattr(builtins, name))
    }
    calls = (node for node in ast.walk(module) if isinstance(node, ast.Call))
    return bool(python_only) or any(call.keywords or not call.args for call in calls)
