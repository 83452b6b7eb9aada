"""The compile cache saves time, and whatever goes wrong with it costs only time."""

import errno
import os
import pickle
import subprocess
import sys

import pytest

import arrkernel
from arrc import translate
from arrc.runtime import cache, llvm_jit
from arrkernel.api import program, program_cache

SOURCE = "entry main (xs: []i32) = map (* 7) xs"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ARR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compile_and_run():
    assert arrkernel.compile(SOURCE, backend="cpu").main([6]).tolist() == [42]


def test_the_second_compilation_makes_no_native_code(folder, monkeypatch):
    compile_and_run()
    monkeypatch.delattr(llvm_jit, "object_code")
    compile_and_run()


CALLS = """
#[noinline] def at (xs: []i32) (i: i64) = (scan (+) 0 xs)[i] + [10, 20, 30][i]
entry main (xs: []i32) (i: i64) = at xs i
"""


def test_a_warm_cache_skips_the_passes_and_keeps_the_places(folder, monkeypatch):
    monkeypatch.delenv("ARR_VERIFY")
    arrkernel.compile(CALLS, backend="cpu")
    monkeypatch.delattr(translate, "translate")
    source = CALLS.replace("entry", "\n\nentry")
    main = arrkernel.compile(source, backend="cpu").main
    assert main([1, 2, 3], 1) == 23
    with pytest.raises(arrkernel.RunError) as caught:
        main([1, 2, 3], 3)
    assert [span.line for span in (caught.value.span, *caught.value.span.callers())] == [2, 5]


def test_a_stored_file_is_not_checked_until_an_import_changes(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(program_cache, "WORTHWHILE_SECONDS", 0)
    (library := tmp_path / "step.fut").write_text("def step (x: i32) = x + 1")
    (file := tmp_path / "main.fut").write_text(
        'import "step"\ndef twice = step >-> step\nentry main x = step x'
    )
    arrkernel.load(file, backend="interp")
    with monkeypatch.context() as patch:
        for module in (program, program_cache):
            patch.delattr(module, "check_file")
        stored = arrkernel.load(file, backend="interp")
        assert stored.main(x=1) == 2 and "twice" in stored
    library.write_text("def step (x: i32) = x + 5")
    assert stored.twice(1) == 3 and pickle.loads(pickle.dumps(stored.main))(1) == 2
    assert arrkernel.load(file, backend="interp").main(1) == 6


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + b"!"])
def test_a_damaged_entry_is_made_again(folder, damage):
    compile_and_run()
    whole = {entry: entry.read_bytes() for entry in folder.iterdir()}
    for entry, content in whole.items():
        entry.write_bytes(damage(content))
    compile_and_run()
    assert any(entry.read_bytes() == content for entry, content in whole.items())


@pytest.mark.parametrize("problem", [errno.EROFS, errno.ENOSPC])
def test_a_folder_that_takes_nothing(folder, monkeypatch, problem):
    def refuse(*_):
        raise OSError(problem, os.strerror(problem))

    monkeypatch.setattr(os, "replace", refuse)
    compile_and_run()
    assert list(folder.iterdir()) == []


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file is in the way")
    compile_and_run()


def test_the_entries_used_longest_ago_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "SIZE_LIMIT", 5000)
    for k in range(20):
        cache.cached(str(k), lambda: bytes(1000))
        for entry in folder.iterdir():
            os.utime(entry, (0, entry.stat().st_mtime - 1))
    assert sum(entry.stat().st_size for entry in folder.iterdir()) <= 5000
    assert (cache.cached("19", bytes), cache.cached("0", bytes)) == (bytes(1000), b"")


def test_processes_share_it(folder):
    script = f"import arrkernel; print(arrkernel.compile({SOURCE!r}, backend='cpu').main([6]))"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script]
    runs = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(3)]
    assert [run.communicate()[0].strip() for run in runs] == [b"[42]"] * 3
