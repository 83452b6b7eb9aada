"""The JupyterLab extension, as a user meets it. One page serves all tests, in their order."""

import json
import re
from pathlib import Path

import pytest

import arrkernel
from arrkernel.api.display import PICTURE_TYPE

nbformat = pytest.importorskip("nbformat")
expect = pytest.importorskip("playwright.sync_api").expect

CLUSTER = (Path(__file__).parents[1] / "pictures" / "cluster.fut").read_text()
SPREAD = """\
def spread (v: []f32) =
  let squares = map (\\x -> x * x) v
  let lo = f32.minimum squares
  let hi = f32.maximum squares
  in map (\\i -> (v[i] - lo) / (hi - lo)) (indices v)"""
DEFINITION = """\
def step (r: i32) =
  let r' = r + 1
  let r'' =
    2 * r'
  in r'' + 1000
step 20"""


def unindented(code):
    return re.sub("(?m)^ +", "", code)


def stored(source, bundle):
    """A cell with an output from an earlier day."""
    output = nbformat.v4.new_output("display_data", bundle)
    return nbformat.v4.new_code_cell(source, outputs=[output], execution_count=1)


def shown(source, name, view):
    bundle = arrkernel.compile(source, "cpu")[name].show(view)._repr_mimebundle_()
    return stored(f"{name}.show({view!r})", bundle)


def colour(locator):
    return locator.first.evaluate("element => getComputedStyle(element).color")


def test_the_wheel_holds_the_extension_and_the_logos(installed):
    extension = installed / "share/jupyter/labextensions/jupyterlab-arr"
    manifest = json.loads((extension / "package.json").read_text())
    assert (extension / manifest["jupyterlab"]["_build"]["load"]).is_file()
    assert manifest["version"] == arrkernel.__version__
    kernel = {file.name for file in (installed / "share/jupyter/kernels/arr").iterdir()}
    assert {"kernel.json", "logo-svg.svg", "logo-64x64.png"} <= kernel


def test_the_launcher_makes_a_file_that_is_indented_as_it_is_typed(lab):
    cards = lab.page.locator(".jp-LauncherCard")
    logo = cards.filter(has_text="Futhark (arr)").first.locator("img")
    expect(logo).to_have_js_property("naturalWidth", 64)
    lab.screenshot("launcher")
    cards.filter(has_text="Futhark File").click()
    lab.page.locator(".jp-FileEditor [data-language=futhark]").wait_for()
    lab.edit(0)
    code = """\
def f (n: i64)
    (x: f32) =
  let y = loop s = x for i in 0..<n do
    s + 1 -- if
  in if y < 0
     then 'a'
     else if y < 1
     then 'b'
     else 'c'
def g s =
  match s
  case #a -> 1
  case #b ->
    2
def h xs =
  map (+ 1) xs
  |> sum
h []"""
    lab.type(unindented(code))
    assert lab.source() == code
    lab.type("\nmodule m = {\ndef a =\n1\ndef b = 2")
    assert lab.source().endswith("\nmodule m = {\n  def a =\n    1\n  def b = 2\n}")
    lab.screenshot("file")


@pytest.mark.parametrize("kernel", ["python3", "arr"])
def test_a_definition_is_typed_commented_and_run(lab, kernel):
    magic, python = ("%%arr\n", "") if kernel == "python3" else ("", "%%python\n")
    lab.open(f"{kernel}.ipynb", ["%load_ext arrkernel", ""], kernel)
    lab.edit(0)
    lab.press("Shift+Enter")
    lab.edit(1)
    lab.type(magic + unindented(DEFINITION))
    assert lab.source() == magic + DEFINITION

    editor = lab.page.locator(".cm-focused")
    keywords = [colour(editor.get_by_text(word, exact=True)) for word in ("def", "let", "in")]
    numbers = [colour(editor.get_by_text(word, exact=True)) for word in ("1", "1000")]
    assert len({*keywords}) == len({*numbers}) == 1 and colour(editor) not in keywords + numbers

    lab.press("Control+/")
    assert lab.source().endswith("\n-- step 20")
    lab.press("Control+/", "Home", "Enter", "End", *["ArrowLeft"] * 3, "Enter")
    assert lab.source().endswith("+ 1000\n\nstep\n  20")
    lab.press("Shift+Enter")
    expect(lab.document.locator(".jp-OutputArea").nth(1)).to_contain_text("1042", timeout=40_000)

    lab.edit(2)
    lab.type(python + "if True:\nprint('a')")
    lab.press("Control+/")
    assert lab.source() == python + "if True:\n    # print('a')"
    lab.press("Control+a")
    lab.type(magic + "map f32.sin")
    lab.press("Tab")
    lab.page.locator(".jp-Completer-item:visible", has_text="sinh").first.wait_for()
    lab.screenshot(f"editor-{kernel}")
    lab.press("Escape")


def test_the_passes_are_stepped_through(lab):
    lab.open("passes.ipynb", [f"%%arr --show passes\n{SPREAD}"], "arr")
    lab.edit(0)
    lab.press("Control+Enter")
    passes = lab.document.locator(".arr-passes")
    current = passes.locator(".arr-pipeline [aria-pressed=true]")
    passes.wait_for()
    expect(current).to_have_text("staged")
    expect(passes).to_contain_text("v[i₂?]")

    passes.get_by_label("Next pass").click()
    expect(current).to_have_text("simplify")
    expect(passes.locator(".arr-rules")).to_contain_text("drop bounds check")
    expect(passes.locator(".arr-removed").first).to_contain_text("iota n")
    lab.screenshot("simplify")

    lab.press("ArrowRight")
    expect(passes.locator(".arr-summary")).to_contain_text("4 → 2 parallel operations")
    expect(passes.locator(".arr-rules")).to_contain_text("2×vertical fusion")
    expect(passes.locator(".arr-added").first).to_contain_text("lo: f32, hi: f32")
    lab.screenshot("fuse")

    passes.get_by_label("Program").click()
    expect(passes.locator(".arr-listing")).not_to_contain_text("squares")
    passes.get_by_label("Picture").click()
    expect(passes.locator("svg")).to_contain_text("spread, after fuse")
    lab.screenshot("fuse-picture")
    passes.get_by_label("allocate", exact=True).click()
    expect(passes.locator("svg")).to_contain_text("1 array in 1 buffer")


def test_a_large_picture_in_an_untrusted_notebook_is_explored(lab):
    lab.open("large.ipynb", [shown(CLUSTER, "cluster", "ir")])
    page, picture = lab.page, lab.document.locator(".arr-picture")
    frame, drawing = picture.locator("svg"), picture.locator("[data-id=graph0]")
    area, fitted = frame.bounding_box(), drawing.bounding_box()
    assert fitted["width"] <= area["width"] <= 1100 and fitted["height"] <= area["height"] <= 900
    lab.screenshot("fitted")

    picture.get_by_label("Zoom in").click()
    assert drawing.bounding_box()["width"] == pytest.approx(1.5 * fitted["width"], rel=0.01)
    picture.get_by_label("Fit").click()

    word = picture.get_by_text("hi: f32", exact=True)
    word.hover()
    expect(picture.locator(".arr-tooltip")).to_contain_text("34    let hi = f32.maximum errors")
    before = word.bounding_box()
    page.keyboard.down("Control")
    for _ in range(3):
        page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(frame).not_to_have_attribute("viewBox", re.compile("^0 0 "))
    after = word.bounding_box()
    assert after["width"] > 1.3 * before["width"] and abs(after["y"] - before["y"]) < 20

    word.hover()
    page.mouse.down()
    page.mouse.move(area["x"] + 500, area["y"] + 300)
    page.mouse.up()
    moved = word.bounding_box()
    assert moved["y"] + moved["height"] / 2 == pytest.approx(area["y"] + 300, abs=3)
    lab.screenshot("zoomed", hovering=word)

    picture.get_by_label("Enlarge").click()
    enlarged = page.locator("dialog.arr-enlarged [data-id=graph0]")
    assert enlarged.bounding_box()["height"] > 1.1 * fitted["height"]
    lab.screenshot("enlarged")
    lab.press("Escape")
    expect(enlarged).to_have_count(0)


def test_markup_in_a_stored_picture_does_not_reach_the_page(lab):
    svg = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 99 40" onload="window.ran=1">
        <script>window.ran = 1</script><image href="nothing" onerror="window.ran=1"/>
        <a href="nothing"><text y="20" style="position:fixed" fill="url(nothing)">kept</text></a>
    </svg>"""
    bundle = {"image/svg+xml": svg, PICTURE_TYPE: {}}
    lab.open("markup.ipynb", [stored("", bundle), shown(CLUSTER, "cluster", "memory")])
    drawn = lab.document.locator(".arr-picture svg").first.evaluate("svg => svg.outerHTML")
    assert drawn == '<svg viewBox="0 0 99 40"><g><text y="20">kept</text></g></svg>'
    lab.screenshot("memory")


def test_without_the_extension_an_untrusted_notebook_has_pictures_and_passes(visit):
    with visit(with_extension=False) as lab:
        lab.open("plain.ipynb", [shown(SPREAD, "spread", view) for view in ("ir", "passes")])
        image = lab.document.locator(".jp-RenderedHTML img")
        expect(image).not_to_have_js_property("naturalWidth", 0)
        rule = lab.document.get_by_text("vertical fusion")
        expect(rule).to_be_hidden()
        lab.document.locator("summary", has_text="fuse").click()
        expect(rule).to_be_visible()
        lab.screenshot("plain")
