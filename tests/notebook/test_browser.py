"""JupyterLab in a real browser. `ARR_SCREENSHOT=FILE` saves what it shows."""

import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest

playwright = pytest.importorskip("playwright.sync_api")
nbformat = pytest.importorskip("nbformat")
serverapp = pytest.importorskip("jupyter_server.serverapp")
pytest.importorskip("jupyterlab")

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")

CELLS = [
    "%load_ext arrkernel\nimport numpy as np\nxs = np.linspace(0, 1, 10**6, dtype='f4')",
    """%%arr --show migration
def centre (v: []f32) =
  let middle = (head v + last v) / 2
  in map (\\x -> x - middle) v
centre xs""",
    "%%arr\nmap f32.sin",
]


@pytest.fixture
def lab(jupyter_home, tmp_path):
    """The address of a notebook of CELLS, in a JupyterLab of its own."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "demo.ipynb")
    token = secrets.token_hex()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options, *offline]
    with subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | {"JUPYTER_TOKEN": token}
    ) as server:
        try:
            while not (running := list(serverapp.list_running_servers())):
                assert server.poll() is None
                time.sleep(0.1)
            yield f"{running[0]['url']}doc/tree/demo.ipynb?token={token}"
        finally:
            server.terminate()


def test_a_cell_shows_its_picture_and_names_are_completed(lab):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1000, "height": 1100})
        page.set_default_timeout(90_000)
        page.goto(lab)
        page.get_by_text("| Idle").wait_for()
        editors = page.locator(".jp-Notebook .cm-content")
        editors.first.click()
        page.keyboard.press("Shift+Enter")
        page.keyboard.press("Shift+Enter")
        page.get_by_text("dtype=float32").wait_for()

        picture = page.locator(".jp-RenderedSVG img")
        assert picture.evaluate("image => image.naturalWidth") > 100
        assert "middle" in picture.get_attribute("src")

        editors.last.click()
        page.keyboard.press("Control+End")
        page.keyboard.press("Tab")
        page.locator(".jp-Completer-item", has_text="sinh").first.wait_for()
        if path := os.environ.get("ARR_SCREENSHOT"):
            page.screenshot(path=path, clip={"x": 0, "y": 0, "width": 1000, "height": 780})
