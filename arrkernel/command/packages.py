"""`arr pkg`: fetches Futhark packages with git, into `lib/`.

A package's path is its repository without `https://`, a release is a tag `vX.Y.Z`, and its files
are those under `lib/PATH/` there. Versions are chosen by minimal version selection (Cox, 2018): of
each package, the highest that anything requires.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from arrkernel.command.manifest import NAME, RELEASE, Manifest, Requirement, check_path, precedence


class Repository:
    """A bare clone. Nothing is checked out, so the package's filters and links have no effect."""

    def __init__(self, path: str, scratch: Path) -> None:
        self.path, self.folder = path, Path(tempfile.mkdtemp(dir=scratch))
        self.git("clone", "--bare", "--quiet", "--", f"https://{path.partition('@')[0]}", ".")

    def git(self, *args: str) -> bytes:
        # A hook of the user's own repository that calls us would otherwise redirect these commands.
        env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
        env |= {"GIT_TERMINAL_PROMPT": "0", "TZ": "UTC"}
        if args[0] != "clone":
            env["GIT_DIR"] = str(self.folder)
        if not shutil.which("git"):
            raise OSError("`arr pkg` needs git, which is not installed")
        done = subprocess.run(["git", *args], cwd=self.folder, env=env, capture_output=True)
        if done.returncode:
            raise OSError(
                f"cannot fetch {self.path}: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout

    def releases(self) -> list[str]:
        """Oldest first. From version 2 on, a package's path ends in its major version, as `@2`."""
        majors = [self.path.partition("@")[2]] if "@" in self.path else ["0", "1"]
        tags = re.findall(
            rf"^v({RELEASE})$", self.git("tag").decode(errors="replace"), re.MULTILINE
        )
        return sorted((tag for tag in tags if tag.partition(".")[0] in majors), key=precedence)

    def newest(self) -> str:
        """The newest release, or if there is none a version that names the newest commit."""
        if releases := self.releases():
            return max(releases, key=lambda version: ("-" not in version, precedence(version)))
        stamp = "--date=format-local:%Y%m%d%H%M%S"
        return self.git("log", "-1", stamp, "--format=0.0.0-%cd+%H").decode().strip()

    def commit(self, wanted: Requirement) -> str:
        revision = wanted.version.partition("+")[2]
        if not revision and wanted.version not in self.releases():
            known = ", ".join(self.releases()) or "none"
            raise ValueError(f"{self.path} has no version {wanted.version}; it has {known}")
        name = f"{revision or f'refs/tags/v{wanted.version}'}^{{commit}}"
        found = self.git("rev-parse", "--verify", name).decode().strip()
        if not found.startswith(wanted.commit or ""):
            raise ValueError(
                f"version {wanted.version} of {self.path} is now the commit {found}, but was "
                f"{wanted.commit} when it was required; if you trust the change, add it again"
            )
        return found

    def requirements(self, commit: str) -> list[Requirement]:
        if not self.git("ls-tree", commit, "--", NAME):
            return []
        text = self.git("cat-file", "blob", f"{commit}:{NAME}").decode("utf-8-sig")
        return Manifest(f"{self.path}/{NAME}", text).requirements

    def files(self, commit: str) -> Iterator[tuple[Path, bytes]]:
        """The package's files, by their paths inside it."""
        root = f"lib/{self.path}/"
        entries = self.git("ls-tree", "-r", "-z", commit, "--", root).split(b"\0")[:-1]
        if not entries:
            raise ValueError(f"{self.path} is not a Futhark package: it has no files in {root}")
        for entry in map(os.fsdecode, entries):
            mode, _, blob, name = re.split("[ \t]", entry, maxsplit=3)
            parts = name.removeprefix(root).split("/")
            if not mode.startswith("100") or {"", ".", "..", ".git"} & set(map(str.lower, parts)):
                raise ValueError(f"{self.path} is refused: {name!r} is not a plain file inside it")
            yield Path(*parts), self.git("cat-file", "blob", blob)


def add(folder: Path, path: str, version: str | None) -> Requirement:
    """Requires a package in the folder's `futhark.pkg`, which it makes if there is none."""
    path = path.removeprefix("https://").removesuffix("/").removesuffix(".git")
    version = version and version.removeprefix("v")
    check_path(path)
    if version and not re.fullmatch(rf"{RELEASE}(\+[0-9a-f]{{7,64}})?", version):
        raise ValueError(f"{version!r} is not a version, such as 0.4.3")
    file = folder / NAME
    manifest = Manifest.read(file) if file.exists() else Manifest(NAME, "")
    with tempfile.TemporaryDirectory() as scratch:
        repository = Repository(path, Path(scratch))
        version = version or repository.newest()
        requirement = Requirement(path, version, repository.commit(Requirement(path, version)))
    file.write_text(manifest.requiring(requirement), encoding="utf-8")
    return requirement


def sync(folder: Path) -> list[Requirement]:
    """Replaces the required packages' folders in `lib/`, once all are fetched, and no others."""
    if not (folder / NAME).exists():
        raise FileNotFoundError(f"there is no {NAME} here; `arr pkg add` makes one")
    with tempfile.TemporaryDirectory() as scratch:
        chosen = _select(Manifest.read(folder / NAME).requirements, Path(scratch))
        files = {each: list(clone.files(clone.commit(each))) for each, clone in chosen}
    lib = (folder / "lib").resolve()
    for each in files:
        if (lib / each.path).resolve() != lib / each.path:
            raise ValueError(f"lib/{each.path} goes through a symbolic link; move that away first")
    for each, contents in files.items():
        if (lib / each.path).exists():
            shutil.rmtree(lib / each.path)
        for name, content in contents:
            (lib / each.path / name).parent.mkdir(parents=True, exist_ok=True)
            (lib / each.path / name).write_bytes(content)
    return list(files)


def _select(direct: Iterable[Requirement], scratch: Path) -> list[tuple[Requirement, Repository]]:
    clones: dict[str, Repository] = {}
    reached = list(direct)
    for each in reached:  # which grows
        if each.path not in clones:
            clones[each.path] = Repository(each.path, scratch)
        clone = clones[each.path]
        reached += [new for new in clone.requirements(clone.commit(each)) if new not in reached]
    highest = {each.path: each for each in sorted(reached, key=lambda r: precedence(r.version))}
    return [(highest[path], clones[path]) for path in sorted(highest)]
