"""Pictures, and what is shown where they cannot be drawn."""

import sys
from xml.etree import ElementTree

import pytest

import arrkernel

pytest.importorskip("graphviz")


@pytest.fixture
def view():
    source = "def (<&>) (k: i32) (xs: []i32) = map (\\x -> x < k && x > -k) xs"
    return arrkernel.compile(source, "interp")["<&>"].show("ir")


def texts(svg):
    return " ".join(ElementTree.fromstring(svg).itertext())


def test_names_stay_text(view):
    assert "<&>" in texts(view._repr_mimebundle_()["image/svg+xml"])


def test_without_dot_pygraphviz_draws(view, monkeypatch):
    pytest.importorskip("pygraphviz")
    monkeypatch.setenv("PATH", "")
    svg = ElementTree.fromstring(view._repr_mimebundle_()["image/svg+xml"])
    parts = [g for g in svg.findall(".//{*}g") if "part" in g.get("id", "")]
    assert parts and all("x < k && x > -k" in part.find("{*}title").text for part in parts)


def test_with_neither_the_text_says_what_to_install(view, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    (text,) = view._repr_mimebundle_().values()
    assert text.startswith(str(view)) and "pip install pygraphviz" in text.split("\n")[-1]
