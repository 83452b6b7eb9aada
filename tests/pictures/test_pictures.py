import re
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

import arrkernel
from arrc.diagnostics import Source, Span
from arrc.pictures.diagram import Box, Diagram, Group, Link, Paint
from arrc.pictures.dot import to_dot
from arrc.pictures.memory import MAX_COLUMNS, MAX_ROWS
from arrc.pictures.overview import MAX_ARROWS, MAX_BOXES
from arrkernel.api.display import PASSES_TYPE, lay_out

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

def extent (v: []f32) =
  let lo = f32.minimum v
  let hi = f32.maximum v
  in map (\\i -> (v[i] - lo) / (hi - lo)) (indices v)
"""
CLUSTER = Path(__file__).with_name("cluster.fut").read_text()


def show(name, view, source=SOURCE, after=None, **options):
    return arrkernel.compile(source, "cpu", **options)[name].show(view, after)


def words(dot):
    """What a reader sees once Graphviz has laid it out, a string for each run of text."""
    return words_in(xml.fromstring(lay_out(dot)))


def words_in(element):
    texts = element.findall(".//{*}text")
    return [each.text.replace("\N{NO-BREAK SPACE}", " ").strip() for each in texts]


def svg_of(view):
    return xml.fromstring(view._repr_mimebundle_()["image/svg+xml"])


def elements(svg, prefix):
    return [g for g in svg.findall(".//{*}g") if g.get("id", "").startswith(prefix)]


def points(element):
    shape = next(each for each in element if each.get("d") or each.get("points"))
    pairs = re.findall(r"(-?[\d.]+),(-?[\d.]+)", shape.get("d") or shape.get("points"))
    return [complex(float(x), float(y)) for x, y in pairs]


@pytest.fixture(scope="module", params=["cpu", "cuda-emu"])
def cluster(request):
    return arrkernel.compile(CLUSTER, request.param)["cluster"]


def test_fusion_shows_as_fewer_kernels():
    before, after = (words(show("unit", "ir", after=stage).dot) for stage in ("simplify", "fuse"))
    assert (before.count("kernel over i < n"), after.count("kernel over i < n")) == (3, 2)
    assert {"squares: [n]f32", "line 2", "unit, after simplify"} <= set(before)
    assert "reduce x * x from 0.0 by (+)" in after


def test_loops_and_branches_are_clusters_with_their_lines():
    view = show("smooth", "ir")
    assert {"loop for _step < steps", "line 20", "if 3 < steps"} <= set(words(view.dot))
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
        "chain: 3 arrays in 2 buffers",
        "buffer 1: [n]i32",
        "  up: [n]i32, from step 1 (scan, line 14) to step 2 (scan, line 15)",
        "  again: [n]i32, from step 3 (scan, line 16) to step 4 (return)",
        "buffer 2: [n]i32",
        "  down: [n]i32, from step 2 (scan, line 15) to step 3 (scan, line 16)",
    ]
    assert {"up", "down", "again", "line 15"} <= set(words(view.dot))
    assert "3 arrays in 3 buffers" in str(show("chain", "memory", after="allocate"))
    assert "3 arrays in 3 buffers" in str(show("chain", "memory", disable=["reuse-memory"]))


def test_memory_shows_both_buffers_of_a_loop_and_those_of_threads():
    assert len(re.findall(r"^  u′: ", str(show("smooth", "memory")), re.MULTILINE)) == 2
    assert re.search(r"per-thread buffer .*\n  sums: ", str(show("rows", "memory")))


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
    assert dot.count("[label=") <= MAX_BOXES and dot.count("id=edge") <= MAX_ARROWS
    assert view != "memory" or dot.count("<td") <= (MAX_ROWS + 3) * (MAX_COLUMNS + 1)


@pytest.mark.parametrize("view", VIEWS)
def test_operator_names_stay_text(view):
    source = "def (<&>) (xs: []i32) (k': i64) = let x' = xs[k'] in scan (+) 0 (map (& x') xs)"
    assert words(show("<&>", view, source).dot)[0].startswith("<&>")


@pytest.mark.parametrize(
    "text", ['"]; x -> y [', "<script>&amp;</script>", r"a\N\l\\", "${x}{a|b}", "naïve 数"]
)
def test_any_text_stays_text(text):
    span = Span(Source("In[1]", text), 0, 1)
    inner, outer = Box(Paint.ARRAY, text, [text, text], [span], text), Box(Paint.FORMULA)
    diagram = Diagram(text, span, {Link.CUT: text}, [Group(Box(Paint.LOOP, text), [inner]), outer])
    diagram.connect(inner, outer, Link.CUT)
    graph = to_dot(diagram)
    svg = xml.fromstring(graph.with_tooltips(lay_out(graph.dot)))
    assert words_in(svg).count(text) == 6 and f"{text} · line 1" in words_in(svg)
    assert [title.text for title in svg.findall(".//{*}title")] == [f"-- In[1]\n1  {text}"]


def test_fused_outputs_keep_their_own_lines():
    view = show("extent", "ir")
    outputs = {words_in(g)[0]: g for g in elements(svg_of(view), "a_part")}
    for name, line in (("lo", 32), ("hi", 33)):
        assert words_in(outputs[f"{name}: f32"])[-1] == f"line {line}"
        assert f"{line}    let {name} = " in outputs[f"{name}: f32"].find("{*}title").text
    assert re.findall("-- (.*)", str(view))[:3] == ["lines 32–33", "line 32", "line 33"]


def test_a_line_of_another_source_is_cited_with_its_name(tmp_path):
    (tmp_path / "sums.fut").write_text("\ndef prefixes (v: []i32) = scan (+) 0 v")
    (tmp_path / "main.fut").write_text('import "sums"\n\ndef f v = prefixes (reverse (prefixes v))')
    f = arrkernel.load(tmp_path / "main.fut", "cpu")["f"]
    for view in ("ir", "memory", "passes"):
        assert "sums.fut:2" in f.show(view) and "line 2" not in f.show(view)


def test_an_array_has_one_name_in_all_views(cluster):
    def arrays(text):
        return set(re.findall(r"([^\s,(]+): ((?:\[\w+\])+\w+)", text))

    in_memory = set(re.findall(r"(?m)^  (\S+):", str(cluster.show("memory"))))
    in_text = {name for name, _ in re.findall(r"([^\s,(]+): (\[|device)", str(cluster.show("ir")))}
    assert {"sums", "errors", "centres'", "cumulative"} <= in_memory
    assert len(in_memory - in_text) <= 1  # the copy that `allocate` makes of a strided result
    drawn = " ".join(words(cluster.show("ir", "fuse").dot))
    assert arrays(drawn) <= arrays(str(cluster.show("passes"))) and len(arrays(drawn)) > 10
    assert set(re.findall(r"(\S+)\[\]", str(cluster.show("migration")))) <= in_text


def test_a_view_leaves_the_function_s_own_names_alone():
    f = arrkernel.compile(SOURCE, "cpu")["smooth"]
    before = str(f.show("llvm"))
    assert "u′" in f.show("ir") and str(f.show("llvm")) == before


@pytest.mark.parametrize("view", ["ir", "migration"])
def test_the_legend_has_every_colour_and_kind_of_arrow(cluster, view):
    banner, body = cluster.show(view).dot.split("\n\tnode [")
    fills = set(re.findall(r'(?:fillcolor|bgcolor)="(#\w+)"', body))
    assert len(fills) > 2 and fills <= set(re.findall(r'bgcolor="(#\w+)"', banner))
    assert ("next&#160;iteration" in banner) == ("dashed" in body)


def test_a_large_picture_is_compact_and_no_arrow_crosses_a_box(cluster):
    svg = svg_of(cluster.show("ir"))
    _, _, width, height = map(float, svg.get("viewBox").split())
    assert width * height < 2.6e6  # in points
    outlines = [points(node) for node in elements(svg, "node")]
    frames = [
        (min(xs), max(xs), min(ys), max(ys))
        for xs, ys in (([p.real for p in each], [p.imag for p in each]) for each in outlines)
    ]
    assert len(frames) > 15
    for edge in map(points, elements(svg, "edge")):
        for a, b, c, d in zip(edge[::3], edge[1::3], edge[2::3], edge[3::3]):
            for t in (k / 20 for k in range(21)):
                p = (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d
                assert not any(
                    left + 5 < p.real < right - 5 and top + 5 < p.imag < bottom - 5
                    for left, right, top, bottom in frames
                )


def test_the_passes_say_what_changed_and_which_rules_fired():
    bundle = show("extent", "passes", after="fuse")._repr_mimebundle_()
    steps = bundle[PASSES_TYPE]["steps"]
    fuse = steps[bundle[PASSES_TYPE]["start"]]
    simplify = next(step for step in steps if step["name"] == "simplify")
    assert [(rule["name"], rule["where"]) for rule in fuse["rules"]] == [
        ("horizontal fusion", "line 33")
    ]
    assert "3 → 2 parallel operations" in fuse["summary"]
    assert "extent, after fuse" in words_in(xml.fromstring(fuse["svg"]))
    assert "-    map (v[i₂?] - lo) / (hi - lo)" in simplify["diff"]
    assert {"index iota", "drop bounds check"} <= {rule["name"] for rule in simplify["rules"]}
    assert all(step["about"] for step in steps)
    for form in ("text/plain", "text/html"):
        assert "horizontal fusion" in bundle[form] and "+  lo: f32, hi: f32" in bundle[form]


def test_a_called_function_is_shown_as_optimised_as_its_caller():
    source = """
    #[noinline] def energy (v: []f32) = f32.sum (map (\\x -> x * x) v)
    def halve [n] (v: [n]f32): f32 = if n < 2 then energy v else halve v[::2] + halve v[1::2]"""
    view = show("halve", "ir", source)
    assert str(view).count("= parallel") == 1
    assert {"def energy", "reduce x * x from 0.0 by (+)"} <= set(words(view.dot))
    assert "1× vertical fusion (line 2)" in show("halve", "passes", source)
    for other in ("migration", "memory"):
        assert words(show("halve", other, source).dot)[0].startswith("halve")


def test_an_entry_point_that_only_calls_its_function_shows_that_function():
    source = """def sums [n] (k: i32) (v: [n]i32): [n]i32 =
      if k == 0 then copy v else scan (+) 0 (sums (k - 1) v)"""
    assert "(scan, line 2)" in show("sums", "memory", source)
    assert str(show("sums", "ir", source)).count("def ") == 1


def test_a_recursive_function_on_scalars_is_drawn_with_its_body():
    source = "def power (x: f64) (n: i32) : f64 = if n == 0 then 1 else x * power x (n - 1)"
    view = arrkernel.compile(source, "cpu").power.show("ir")
    assert str(view).count("def power") == 1 and "==" in view.dot


def test_a_disabled_pass_changes_nothing():
    assert "== fuse: no change" in show("extent", "passes", disable=["fuse"])


def test_the_passes_keep_a_user_s_text_as_text():
    source = "def (<&>) (x: i32) (y: i32) = assert (x <y || y> 0) x"
    html = show("<&>", "passes", source)._repr_mimebundle_()["text/html"]
    assert "<&>" not in html and "&lt;&amp;&gt;" in html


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
    inks = set(re.findall(r'<font [^>]*color="(#\w+)">(?![━─╌▮])', dot))
    fills = set(re.findall(r'(?:fillcolor|bgcolor)="(#\w+)"', dot))
    assert min(contrast(ink, fill) for ink in inks for fill in fills) >= 4.5
    arrows = re.findall(r'(?:edge|->) .*\bcolor="(#\w+)"', dot)
    assert min(contrast(arrow, page) for arrow in arrows for page in ("#ffffff", "#111111")) >= 3
