import re
import xml.etree.ElementTree as xml

import pytest

import arrkernel
from arrc.pictures.diagram import Box, Diagram, Group, Link, Paint
from arrc.pictures.dot import to_dot
from arrc.pictures.memory import MAX_COLUMNS, MAX_ROWS
from arrc.pictures.overview import MAX_ARROWS, MAX_BOXES
from arrkernel.api.display import lay_out

pytest.importorskip("graphviz")

VIEWS = ["ir", "migration", "memory"]
SOURCE = """\
def unit (xs: []f32) =
  let squares = map (\\x -> x * x) xs
  let total = f32.sum squares
  in map (/ total) xs

def repeat (a: []i64) =
  let first = a[0]
  let second = a[1]
  let count = first + second
  let twice = 2 * count
  in iota twice

def chain (xs: []i32) =
  let up = scan (+) 0 xs
  let down = scan (+) 0 (reverse up)
  let again = scan (+) 0 (reverse down)
  in again

def smooth (xs: []f32) (steps: i32) =
  let calm = loop u = xs for _step < steps do
    map2 (+) u (rotate 1 u)
  in if steps > 3 then scan (+) 0 calm else calm

def rows (grid: [][]i32) =
  map (\\row ->
    let sums = scan (+) 0 row
    in loop at = 0 for _ in row do sums[at % 2]) grid

def double (x: i32) = 2 * x
"""


def show(name, view, source=SOURCE, after=None, **options):
    return arrkernel.compile(source, "cpu", **options)[name].show(view, after)


def words(dot):
    """What a reader sees once Graphviz has laid it out, a string for each run of text."""
    texts = xml.fromstring(lay_out(dot)).findall(".//{*}text")
    return [each.text.replace("\N{NO-BREAK SPACE}", " ").strip() for each in texts]


def test_fusion_shows_as_fewer_kernels():
    before, after = (words(show("unit", "ir", after=stage).dot) for stage in ("simplify", "fuse"))
    assert (before.count("kernel over i < n"), after.count("kernel over i < n")) == (3, 2)
    assert {"squares: [n]f32", "line 2", "unit, after simplify"} <= set(before)
    assert "reduce x * x" in after


def test_loops_and_branches_are_clusters_with_their_lines():
    view = show("smooth", "ir")
    assert {"loop for _step < steps", "line 20", "branch", "if 3 < steps"} <= set(words(view.dot))
    assert re.search(r"calm: .* loop .* -- line 20", str(view))


def test_migration_names_the_cut_even_on_the_cpu():
    view = show("repeat", "migration")
    assert str(view).splitlines()[:7] == [
        "repeat: 2 reads before, 1 after",
        "moves to the device:",
        "  first = a[0]  -- source, line 7",
        "  second = a[1]  -- source, line 8",
        "computed on the device, and read once (the cut):",
        "  count = first + second  -- line 9",
        "stays on the host:",
    ]
    assert {"the cut", "stays on the host", "sink: size"} <= set(words(view.dot))
    for name, paint in {"first": Paint.DEVICE, "count": Paint.READ, "twice": Paint.HOST}.items():
        assert re.search(f">{name}&#160;=.*{paint.fill}", view.dot)
    assert view.dot.count("penwidth=2.6") == 1


def test_migration_says_when_it_is_disabled():
    assert "not disabled" in str(show("repeat", "migration", disable=["migrate"]))


def test_memory_shows_which_arrays_share_a_buffer():
    view = show("chain", "memory")
    assert str(view).splitlines() == [
        "chain: 3 arrays in 2 blocks",
        "block 1: [n]i32",
        "  up: [n]i32, from step 1 (scan, line 14) to step 2 (scan, line 15)",
        "  again: [n]i32, from step 3 (scan, line 16) to step 4 (result)",
        "block 2: [n]i32",
        "  down: [n]i32, from step 2 (scan, line 15) to step 3 (scan, line 16)",
    ]
    assert {"up", "down", "again", "line 15"} <= set(words(view.dot))
    assert "3 arrays in 3 blocks" in str(show("chain", "memory", after="allocate"))
    assert "3 arrays in 3 blocks" in str(show("chain", "memory", disable=["reuse-memory"]))


def test_memory_shows_both_buffers_of_a_loop_and_those_of_threads():
    assert len(re.findall(r"^  u: ", str(show("smooth", "memory")), re.MULTILINE)) == 2
    assert re.search(r"per-thread block .*\n  sums: ", str(show("rows", "memory")))


@pytest.mark.parametrize("view", VIEWS)
def test_a_function_with_nothing_to_show_still_has_a_picture(view):
    assert words(show("double", view).dot)[0].startswith("double")


@pytest.mark.parametrize("view", VIEWS)
def test_pictures_are_repeatable(view):
    assert show("smooth", view).dot == show("smooth", view).dot


@pytest.mark.parametrize("view", VIEWS)
def test_a_large_program_gets_an_overview(view):
    steps = (f"let a{k + 1} = scan (+) 0 (map (+ a{k}[0] * a{k}[1]) a{k})" for k in range(45))
    results = ", ".join(f"a{k}" for k in range(0, 46, 3))
    source = "\n".join(["def big (a0: []i32) =", *steps, f"in ({results})"])
    dot = show("big", view, source).dot
    assert "(overview" in " ".join(words(dot))
    assert dot.count("[label=") <= MAX_BOXES and dot.count("->") <= MAX_ARROWS
    assert view != "memory" or dot.count("<td") <= (MAX_ROWS + 2) * (MAX_COLUMNS + 1)


@pytest.mark.parametrize("view", VIEWS)
def test_operator_names_stay_text(view):
    source = "def (<&>) (xs: []i32) (k': i64) = let x' = xs[k'] in scan (+) 0 (map (& x') xs)"
    assert words(show("<&>", view, source).dot)[0].startswith("<&>")


@pytest.mark.parametrize(
    "text", ['"]; x -> y [', "<script>&amp;</script>", r"a\N\l\\", "${x}{a|b}", "naïve 数"]
)
def test_any_text_stays_text(text):
    inner, outer = Box(Paint.VALUE, text, [text], note=text), Box(Paint.VALUE)
    diagram = Diagram(
        text, [Group(Paint.LOOP, text, items=[inner]), outer], legend={Link.CUT: text}
    )
    diagram.connect(inner, outer, Link.ARRAY)
    assert words(to_dot(diagram)).count(text) == 6


def contrast(first, second):
    """As the Web Content Accessibility Guidelines define it."""

    def luminance(colour):
        channels = [value / 255 for value in bytes.fromhex(colour[1:])]
        linear = [c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.05 + sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear))

    darker, lighter = sorted(map(luminance, (first, second)))
    return lighter / darker


@pytest.mark.parametrize("view", VIEWS)
def test_colours_are_legible_on_light_and_dark_themes(view):
    dot = show("repeat" if view == "migration" else "smooth", view).dot
    inks = set(re.findall(r'<font [^>]*color="(#\w+)">(?!<b>→)', dot))
    fills = set(re.findall(r'(?:fillcolor|bgcolor)="(#\w+)"', dot))
    assert min(contrast(ink, fill) for ink in inks for fill in fills) >= 4.5
    arrows = re.findall(r'(?:edge|->) .*\bcolor="(#\w+)"', dot)
    assert min(contrast(arrow, page) for arrow in arrows for page in ("#ffffff", "#111111")) >= 3
