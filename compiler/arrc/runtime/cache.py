"""The compile cache: IR and machine code on disk, under a hash of all that went into it.

An entry is a checksum followed by the code. The least recently used entries are evicted. A damaged
entry or an unwritable folder only costs a compilation.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

SIZE_LIMIT = 256 * 2**20
DIGEST_SIZE = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("ARR_CACHE_DIR"):
        return Path(chosen)
    import platformdirs  # Only here, so that `.ci/gpu` runs on an image that lacks it.

    return Path(platformdirs.user_cache_dir("arrkernel"))


@cache
def compiler() -> str:
    """A part of the key for whatever skips our own code: a hash of that, the library included."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.rglob("*.py"), *package.rglob("*.fut")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, from the cache if `key` has been built before."""
    if (code := read(key)) is None:
        write(key, code := build())
    return code


def _path(key: str) -> Path:
    return folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.code"


def read(key: str) -> bytes | None:
    with suppress(OSError):
        entry = (path := _path(key)).read_bytes()
        if hashlib.sha256(entry[DIGEST_SIZE:]).digest() == entry[:DIGEST_SIZE]:
            with suppress(OSError):
                path.touch()
            return entry[DIGEST_SIZE:]
    return None


def write(key: str, code: bytes) -> None:
    with suppress(OSError):
        _write(path := _path(key), hashlib.sha256(code).digest() + code)
        # Listing the folder is slow, so only about one new entry in 256 does it.
        if path.name.startswith("00") or len(code) > SIZE_LIMIT // 256:
            trim(path.parent)


def _write(path: Path, content: bytes) -> None:
    """Renames a whole file into place, so that no other process reads half of it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(".code", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def trim(root: Path) -> None:
    """Removes the entries that were used longest ago, down to SIZE_LIMIT."""
    entries = [(path.stat(), path) for path in root.glob("*.code")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > SIZE_LIMIT:
            path.unlink(missing_ok=True)
