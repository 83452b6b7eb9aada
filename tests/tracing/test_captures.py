"""A `jit` function sees the present values of what it captures, and its static arguments."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest

from arrkernel import CompileError, jit
from tracing.against_numpy import agree, assert_same

X = np.arange(4.0)
SCALE, WEIGHTS, SETTINGS = 2, np.ones(4), SimpleNamespace(shift=[1.0], unused=0)


def weighted(x):
    return x * WEIGHTS * 2 + SETTINGS.shift[0]


def test_changes_are_seen_for_every_dtype(monkeypatch):
    traces = 0

    def plain(x):
        nonlocal traces
        traces += 1
        return weighted(x) * SCALE

    f = jit(plain, backend="interp")
    changes = [
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "SCALE", 3),
        lambda: monkeypatch.setitem(globals(), "WEIGHTS", np.ones(4)),
        lambda: WEIGHTS.fill(5),
        lambda: monkeypatch.setattr(SETTINGS, "shift", [2.0]),
        lambda: SETTINGS.shift.insert(0, 7.0),
    ]
    for change in changes:
        change()
        for x in (X, X.astype("f4")):
            assert_same(f(x), weighted(x) * SCALE)
    monkeypatch.setattr(SETTINGS, "unused", 1)
    f(X)
    assert traces == 2 * len(changes)


def test_state_outside_the_function_is_refused():
    time = 0.0

    def tick(x):
        nonlocal time
        time += 1
        return x * time

    with pytest.raises(CompileError, match="assigns `time`"):
        jit(tick, backend="interp")(X)
    assert time == 0


def test_static_arguments():
    def f(x, digits, shape):
        return x.reshape(shape) * len(str(digits))

    agree(f, [X, 1.5, [2, 2]], [X, 1.25, [4, 1]], static_argnames=("digits", "shape"))
    with pytest.raises(ValueError, match="no parameter"):
        jit(f, static_argnames="size")


def walk(x, rng, steps):
    out = np.zeros((steps, len(x)))
    for t in range(steps):
        x = x + rng.normal(0, 2.0, x.shape) * np.random.rand()
        for i in range(len(x)):
            out[t, i] = x[i] + rng.integers(9)
    return out, np.random.default_rng(7).random(2)


def test_random_numbers_are_numpy_s_own_and_fresh():
    def twice(f):
        np.random.seed(1)
        return [f(X, rng, 5) for rng in [np.random.default_rng(2)] * 2 + [np.random.default_rng(3)]]

    assert_same(twice(jit(walk, backend="interp")), twice(walk))
    unseeded = jit(lambda x: x + np.random.default_rng().random(), backend="interp")
    assert unseeded(X)[0] != unseeded(X)[0]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_draws_from_data(make):
    def f(x):
        rng, order = make(5), np.arange(6)
        rng.shuffle(x)
        rng.shuffle(order)
        picked = rng.choice(x, 3, replace=False), rng.choice(x), rng.permutation(np.outer(x, x))
        return (
            order,
            picked,
            rng.normal(x, x[0] + 1),
            rng.uniform(x[1], size=2, high=9),
            rng.normal(x[2]),
        )

    agree(f, [X])


def until(x):
    while x[0] < 9:
        x = x + np.random.rand()
    return x


@pytest.mark.parametrize(
    ("f", "complaint"),
    [(until, "data decides"), (eval("lambda x: x + np.random.rand()"), "each call would repeat")],
)
def test_random_numbers_are_never_frozen(f, complaint):
    with pytest.raises(CompileError, match=complaint):
        jit(f, backend="interp")(X)


def test_an_installed_package_is_watched_only_if_it_is_called(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    (folder / "scaling.py").write_text("FACTOR = 2\ndef scaled(x):\n    return x * FACTOR\n")
    monkeypatch.syspath_prepend(folder)
    scaling, traces = importlib.import_module("scaling"), []

    def plain(x, scale):
        traces.append(scale)
        return scaling.scaled(x) if scale else x

    f = jit(plain, backend="interp")
    for scaling.FACTOR in (2, 3):
        assert_same(f(X, False), X)
        assert_same(f(X, True), X * scaling.FACTOR)
    assert traces.count(False) == 1
