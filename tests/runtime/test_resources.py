"""The thread count and the memory guard follow a container's limits, here in a mock file tree."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arrkernel
from arrc.runtime import host_memory, resources, threads

MEGABYTE = 2**20
VERSION_1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n0::/\n"
VERSION_2 = "0::/pods/mine\n"


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(groups, files):
        (tmp_path / "proc/self").mkdir(parents=True)
        (tmp_path / "proc/self/cgroup").write_text(groups)
        (tmp_path / "proc/self/statm").symlink_to("/proc/self/statm")
        for name, text in files.items():
            (path := tmp_path / "sys/fs/cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")

    monkeypatch.setattr(resources, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("ARR_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    return enter


@pytest.mark.parametrize(
    "groups, files, count",
    [
        ("", {}, 64),
        (VERSION_2, {"pods/mine/cpu.max": "max 100000"}, 64),
        (VERSION_2, {"pods/mine/cpu.max": "250000 100000"}, 3),
        (VERSION_2, {"pods/mine/cpu.max": "800000 100000", "pods/cpu.max": "5000 100000"}, 1),
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 4),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_a_cpu_quota_limits_the_threads(container, groups, files, count):
    container(groups, files)
    assert threads._first_count() == count


@pytest.mark.parametrize(
    "text, count", [("1", 1), (" 3 ", 3), ("4,2", 4), ("", 64), ("0", 64), ("many", 64)]
)
def test_omp_num_threads_counts_unless_ours_is_set(container, monkeypatch, text, count):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert threads._first_count() == count
    monkeypatch.setenv("ARR_THREADS", "5")
    assert threads._first_count() == 5


@pytest.mark.parametrize(
    "groups, files",
    [
        (
            VERSION_2,
            {
                "pods/mine/memory.max": "max",
                "pods/memory.max": 2**31,
                "pods/memory.stat": f"anon {2**31 - 5}\nfile {2**30}",
            },
        ),
        (
            VERSION_1,
            {
                "memory/docker/abc/memory.limit_in_bytes": 2**63 - 4096,
                "memory/memory.limit_in_bytes": 2**31,
                "memory/memory.stat": f"rss 7\ntotal_rss {2**31 - 5}",
            },
        ),
    ],
)
def test_a_memory_limit_and_what_other_processes_use_of_it(container, groups, files):
    container(groups, files)
    assert resources.Memory().limit == 2**31
    assert resources.Memory().left() <= 5


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_the_guard_counts_held_results_and_memory_not_yet_touched(container, monkeypatch):
    program = arrkernel.compile(
        """
        entry one (n: i64) = replicate n 1u8
        entry two (n: i64) = unzip (tabulate n (\\i -> (u8.i64 i, u8.i64 (i >> 8))))
        """,
        "cpu",
    )
    host_memory.POOL._trim(0)
    container(VERSION_2, {"pods/mine/memory.max": 2**62})
    memory = resources.Memory()
    used = memory.limit - memory.left()
    (resources.ROOT / "sys/fs/cgroup/pods/mine/memory.max").write_text(str(used + 160 * MEGABYTE))
    monkeypatch.setattr(host_memory, "MEMORY", resources.Memory())
    for function, megabytes in ((program.one, 200), (program.two, 100)):
        with pytest.raises(arrkernel.RunError, match="out of memory"):
            function(megabytes * MEGABYTE)
    held = [program.one(64 * MEGABYTE) for _ in range(2)]
    with pytest.raises(arrkernel.RunError, match="out of memory"):
        program.one(64 * MEGABYTE)
    held.clear()
    assert np.all(program.one(128 * MEGABYTE))


WINDOWS = """
import os, sys
import numpy, platformdirs
sys.platform = "win32"
del os.register_at_fork, os.sysconf
import arrkernel
print(arrkernel.compile("entry f (x: i32) = x + 1", "interp").f(1))
arrkernel.compile("entry f (x: i32) = x + 1")
"""


def test_windows_is_told_what_to_do():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", WINDOWS]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    warning, *_, error = done.stderr.splitlines()
    assert done.stdout == "2\n"
    assert "Warning" in warning and "wsl --install" in warning
    assert "BackendError" in error and "wsl --install" in error
