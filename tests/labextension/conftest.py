"""JupyterLab in a real browser, with the project installed from a wheel.

`ARR_SCREENSHOTS=FOLDER` saves what the tests see, in the light and the dark theme.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
CHROMIUM = shutil.which("chromium")
SETTINGS = {
    "codemirror-extension/plugin": {"defaultConfig": {"autoClosingBrackets": True}},
    "apputils-extension/notification": {"fetchNews": "false"},
}


class Lab:
    """One page of JupyterLab, whose files are in `folder`."""

    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    @property
    def document(self):
        return self.page.locator("#" + self.page.evaluate("jupyterapp.shell.currentWidget.id"))

    def command(self, name, **args):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }",
            [name, args],
        )

    def open(self, name, cells, kernel=None):
        """Opens a new notebook, which Jupyter does not trust. Without a `kernel`, none starts."""
        import nbformat

        cells = [nbformat.v4.new_code_cell(c) if isinstance(c, str) else c for c in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), self.folder / name)
        preference = {"name": kernel} if kernel else {"shouldStart": False}
        self.command("docmanager:open", path=name, kernelPreference=preference)
        self.document.locator(".jp-Notebook .cm-content").first.wait_for()
        if kernel:
            self.page.wait_for_function(
                """() => jupyterapp.shell.currentWidget.model.getMetadata("language_info")?.version
                    && jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus == "idle"
                """
            )

    def edit(self, number):
        self.document.locator(".cm-content").nth(number).click()
        self.page.keyboard.press("Control+End")

    def type(self, text):
        """A word at a time, which is quicker, but a key for each quote and each new line."""
        for piece in re.findall(r"['\n]|[^'\n ]* ?", text):
            keyboard = self.page.keyboard
            (keyboard.type if piece in "'\n" else keyboard.insert_text)(piece)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def source(self):
        """The text in the editor that has the focus."""
        return "\n".join(self.page.locator(".cm-focused .cm-line").all_text_contents())

    def screenshot(self, name, hovering=None):
        if folder := os.environ.get("ARR_SCREENSHOTS"):
            for theme in ("Dark", "Light"):
                self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
                self.page.locator(f"body[data-jp-theme-name$={theme}]").wait_for(state="attached")
                self.page.locator("#jupyterlab-splash").wait_for(state="detached")
                if hovering:
                    hovering.hover()
                self.page.screenshot(path=Path(folder, f"{name}-{theme.lower()}.png"))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder in which pip has installed the project's wheel."""
    pytest.importorskip("hatchling")
    pytest.importorskip("pip")
    target = tmp_path_factory.mktemp("installed")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "install", *options]
    subprocess.run([*pip, "--target", target, PROJECT], check=True)
    return target


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("no chromium on PATH")
    pytest.importorskip("jupyterlab")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def visit(browser, installed, tmp_path_factory):
    """Starts a JupyterLab of its own, and gives a function that opens a page of it."""
    from jupyter_server.serverapp import list_running_servers

    home, folder = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("work")
    token = secrets.token_hex()
    names = ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
    environment = os.environ | {name: str(home / name) for name in names}
    environment |= {"JUPYTER_TOKEN": token, "JUPYTER_PATH": str(installed / "share" / "jupyter")}
    environment |= {"PYTHONPATH": str(installed), "ARR_BACKEND": "cpu"}
    for name, settings in SETTINGS.items():
        file = home / f"JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(settings))
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--log-level=WARN", "--expose-app-in-browser"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]

    @contextmanager
    def page_of(with_extension=True):
        with browser.new_page(viewport={"width": 1100, "height": 900}) as page:
            page.set_default_timeout(40_000)
            if not with_extension:
                page.route("**/jupyterlab-arr/**", lambda request: request.abort())
            page.goto(f"{running[0]['url']}lab/workspaces/{with_extension}?token={token}")
            page.locator(".jp-LauncherCard").first.wait_for()
            lab = Lab(page, folder)
            lab.command("application:toggle-left-area")
            yield lab

    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            while not (running := [*list_running_servers(environment["JUPYTER_RUNTIME_DIR"])]):
                assert server.poll() is None
                time.sleep(0.1)
            yield page_of
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def lab(visit):
    with visit() as lab:
        yield lab
