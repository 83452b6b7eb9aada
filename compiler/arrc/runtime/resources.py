"""The cores and the memory that this process may use: the machine's, or less in a container.

Linux limits a container through control groups (cgroups). Each group is a folder, and the limits of
all its ancestors apply too. Version 1 has a tree for each controller, and version 2 one for all.
"""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")


def cores() -> int:
    """The cores that the process may run on, or its CPU quota rounded up if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = [count or 1]
    for group in _groups("cpu"):
        match _words(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota.isdecimal():  # Else it is "max" or -1.
                counts.append(math.ceil(int(quota) / int(period)))
    return min(counts)


class Memory:
    """`limit` is the most bytes that the process could have, at the time that this is made."""

    def __init__(self) -> None:
        self._machine = mmap.PAGESIZE * os.sysconf("SC_PHYS_PAGES")
        self._group_limits = {
            group: int(word)
            for group in _groups("memory")
            for word in _words(group / "memory.max", group / "memory.limit_in_bytes")
            if word.isdecimal() and int(word) < self._machine
        }
        self.limit = min([self._machine, *self._group_limits.values()])

    def left(self) -> int | None:
        """The bytes that are not in use, or None if the system does not say.

        Cached files do not count, since the system drops them on demand.
        """
        if not (pages := _words(ROOT / "proc/self/statm")):
            return None
        own = (int(pages[1]) - int(pages[2])) * mmap.PAGESIZE
        left = self.limit - own
        for group, limit in self._group_limits.items():
            words = _words(group / "memory.stat")
            used = dict(zip(words[::2], words[1::2]))
            left = min(left, limit - int(used.get("anon") or used.get("total_rss") or 0))
        return left


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and their ancestors. A container sees only some."""
    for line in _text(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            tree = ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (tree / folder for folder in (group, *group.parents))


def _words(*paths: Path) -> list[str]:
    return [word for path in paths for word in _text(path).split()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
