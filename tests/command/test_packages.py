"""`arr pkg`, against local git repositories that stand in for a host."""

import subprocess
from pathlib import Path

import pytest

import arrkernel
from arrkernel.command import main

A, B, C = (f"example.test/user/{name}" for name in "abc")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Commits files to a package's repository. git may use nothing but local files."""
    settings = {
        f"url.{tmp_path.as_uri()}/hosts/.insteadOf": "https://",
        "user.name": "Test",
        "user.email": "test@example.test",
    }
    for k, (key, value) in enumerate(settings.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{k}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{k}", value)
    monkeypatch.setenv("GIT_CONFIG_COUNT", str(len(settings)))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")

    def publish(path, version, text="def v = 0", requires="", link=None):
        folder = tmp_path / "hosts" / path.partition("@")[0]
        (folder / "lib" / path).mkdir(parents=True, exist_ok=True)
        (folder / "lib" / path / "it.fut").write_text(text)
        (folder / "README.md").write_text("Not part of the package.")
        (folder / "futhark.pkg").write_text(f"package {path}\n\nrequire {{\n{requires}\n}}\n")
        if link:
            (folder / "lib" / path / "link").symlink_to(link)
        commands = ["init -q", "add -A", "commit -q --allow-empty -m change", f"tag -f v{version}"]
        for command in commands[: None if version else -1]:
            subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)

    return publish


def value_of(path):
    return arrkernel.compile(f'import "lib/{path}/it" def value = v', "interp").value()


def test_the_highest_required_version_is_installed(publish):
    for minor in (2, 9, 10, 11):
        publish(C, f"0.{minor}.0", f"def v = {minor}")
    publish(A, "1.0.0", 'module c = import "../c/it" def v = c.v + 100', f"{C} 0.10.0")
    publish(A, "1.1.0-rc1")
    publish(f"{A}@2", "2.0.0", "def v = 2")
    Path("lib").mkdir()
    Path("lib/mine.fut").write_text("def kept = true")
    for arguments in ([C, "v0.9.0"], [f"https://{A}.git"], [f"{A}@2"]):
        assert main(["pkg", "add", *arguments]) == 0
    assert main(["pkg", "sync"]) == 0
    assert (value_of(A), value_of(f"{A}@2")) == (110, 2)
    assert sorted(path.name for path in Path().rglob("*.*") if path.is_file()) == [
        "futhark.pkg",
        *["it.fut"] * 3,
        "mine.fut",
    ]


def test_a_package_without_releases_is_pinned_to_a_commit(publish):
    publish(A, None, "def v = 1")
    assert main(["pkg", "add", A]) == 0
    publish(A, None, "def v = 2")
    assert main(["pkg", "sync"]) == 0 and value_of(A) == 1


def test_adding_keeps_comments_and_replaces_the_old_version(publish):
    publish(A, "0.1.0")
    publish(A, "0.2.0")
    publish(B, "1.0.0")
    text = f"\ufeff-- Mine.\r\npackage x.test/me\r\nrequire {{\r\n  {A} 0.1.0 -- why\r\n}}"
    Path("futhark.pkg").write_bytes(text.encode())
    assert main(["pkg", "add", A]) == main(["pkg", "add", B]) == 0
    words = [word for word in Path("futhark.pkg").read_text().split() if word[0] != "#"]
    assert " ".join(words) == f"-- Mine. package x.test/me require {{ {A} 0.2.0 -- why {B} 1.0.0 }}"


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"version": "2.0.0", "requires": "../../outside 1.0.0"}, "expected `PATH X.Y.Z`"),
        ({"version": "2.0.0", "requires": f"{C}/../../../x 1.0.0"}, "expected `PATH X.Y.Z`"),
        ({"version": "2.0.0", "requires": f"{C} 1.0.0"}, f"cannot fetch {C}"),
        ({"version": "2.0.0", "requires": f"{A} 0.7.0"}, "no version 0.7.0; it has 1.0.0"),
        ({"version": "2.0.0", "link": "../../../.."}, "not a plain file"),
    ],
)
def test_a_refused_sync_changes_nothing(publish, capsys, change, phrase):
    publish(A, "1.0.0", "def v = 1")
    assert main(["pkg", "add", A]) == main(["pkg", "sync"]) == 0
    publish(f"{B}@2", **change)
    assert main(["pkg", "add", f"{B}@2"]) == 0
    before = sorted(Path().rglob("*"))
    assert main(["pkg", "sync"]) == 1 and phrase in capsys.readouterr().err
    assert sorted(Path().rglob("*")) == before and value_of(A) == 1


def test_a_moved_tag_and_a_link_out_of_lib_are_refused(publish, capsys, tmp_path):
    publish(A, "1.0.0")
    assert main(["pkg", "add", A]) == 0
    Path("lib").mkdir()
    Path("lib/example.test").symlink_to(tmp_path)
    assert main(["pkg", "sync"]) == 1 and "symbolic link" in capsys.readouterr().err
    publish(A, "1.0.0", "def v = 9")
    assert main(["pkg", "sync"]) == 1 and "is now the commit" in capsys.readouterr().err
    assert not (tmp_path / "user").exists()


@pytest.mark.parametrize(
    "arguments", [["add", "sorts"], ["add", A, "latest"], ["add", B], ["sync"]]
)
def test_mistakes_leave_no_file(publish, capsys, arguments):
    assert main(["pkg", *arguments]) == 1
    assert capsys.readouterr().err.startswith("error: ") and not list(Path().iterdir())
