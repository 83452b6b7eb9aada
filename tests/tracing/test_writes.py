"""Writes are seen through every view and name, and by the caller, as under NumPy."""

from dataclasses import dataclass

import numpy as np
import pytest

from arrkernel import CompileError, RunError, jit, ops
from tracing.against_numpy import agree, assert_same, cases

X, M = np.arange(6.0), np.arange(12.0).reshape(3, 4)
CASES, case = cases()


@case([X])
def through_a_view(x):
    y = x * 1
    inner = y[1:-1]
    inner += 10
    return y


@case([X])
def through_a_second_name(x):
    y = x * 1
    z = y
    z += 1
    return y


@case([X])
def to_an_argument(x):
    x += 1


@case([X.astype("f4"), X])
def the_dtype_stays(x, z):
    y = x * 1
    y += z
    y[0] = 7.9
    return y


@case([X[:4]])
def a_constant_that_changes(x):
    w = np.ones(4)
    y = x * w
    w *= 2
    return y + x * w


@case([X])
def to_arrays_that_python_made(x):
    w, table = np.arange(3.0), {"v": np.zeros((2, 2))}
    tail = w[1:]
    tail[0] = x[5]
    table["v"][1] += x[:2]
    return w * 2, table["v"].sum(), tail


@case([M])
def through_views_of_views(m):
    t = m.T[::-1, None]
    t[1, 0, 1:] = -1
    m.reshape(2, 6)[1, ::2] *= 3
    m[1].reshape(2, 2).T[0] = [5, 6]
    m.ravel()[-1] = 0
    row = m[0]
    m[0, 0] = 9
    return row, m[:, 0][1:].copy()


@case([X])
def overlapping_sides(x):
    x[1:] = x[:-1]
    x[:-1] += x[::-1][:-1]
    x[0], x[1] = x[1], x[0]


@case([M, np.array([2, 0, 2, -1])])
def by_masks_and_indices(m, at):
    m[m > 9] = 0
    m[m < 3] = m[m < 3] * 10
    m[at, [0, 1, 0, 3]] = [1, 2, 3, 4]
    m[:, at] += m[:, :1]
    m[m[:, 0] > 5, 1:3] = -2
    counts = np.zeros(40)
    counts[at[:2] * 0] = m[0, :2]
    np.add.at(counts, at, 1)
    np.maximum.at(m, (at, at), 50)
    np.subtract.at(m[0], at, m[1])
    np.divide.at(m[1], at, 2)
    return counts, m[at][:, None, at], m[None, 0, ..., at], m[at[:, None], at]


@case([M])
def with_out(m):
    total = np.empty(4)
    np.multiply(m, m, m)
    np.add(m, 1, out=m, where=m > 20)
    np.sum(m, axis=0, out=total)
    np.dot(m[:, :3], m[:, 0], out=total[:3])
    m[0].fill(3)
    return total


@case([X, np.array(2.0)])
def to_an_array_of_rank_0(x, total):
    total += x.sum()
    total[...] *= 2


@case([X + 1j, 2 - 1j])
def to_complex_arrays(z, c):
    z[1:] *= c
    z.real[0] = 5
    z[abs(z) > 9] = 1j
    return np.sqrt(z) / np.exp(z / 9) + z.conj() ** 2, z @ z, np.angle(z), z.mean()


@case([X, X + 1, 5], [X, X + 1, 6], [X, X + 1, 0])
def to_buffers_that_change_places(u, v, steps):
    for _ in range(steps):
        v[1:-1] = u[:-2] + u[2:]
        u, v = v, u
    u[0] = -1
    return u


@case([X], [-X])
def to_one_array_or_another(x):
    y = x + 1
    z = x if x[1] > 0 else y
    z[0] = 100
    y[1] = 7
    return y, z


@case([[X.copy(), M.copy()], {"t": 0.0, "u": X.copy()}])
def inside_containers(layers, state):
    for layer in layers:
        layer *= 2
    state["t"] += 0.5
    state["u"] = state["u"] + layers[0]


@pytest.mark.parametrize(("f", "calls"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_writes(f, calls):
    agree(f, *calls)


def test_writes_in_native_code(backend):
    def f(m, at, u, v):
        through_views_of_views(m)
        return by_masks_and_indices(m, at), to_buffers_that_change_places(u, v, 5)

    agree(f, [M, np.array([2, 0, 2, -1]), X, X + 1], backend=backend)


def test_a_written_argument_is_returned_itself():
    x = X.copy()
    assert jit(lambda a: np.negative(a, out=a), backend="interp")(x[::2]).base is x
    assert x.tolist() == [0, 1, -2, 3, -4, 5]


def test_updates_in_a_loop_copy_nothing():
    def prefix_sums(x):
        for i in range(1, len(x)):
            before = x[i - 1]
            x[i] += 1
            if x[i] > 0:
                x[i] += before

    assert agree(prefix_sums, [np.ones(50)], backend="cpu").stats.allocations <= 1


@dataclass
class Rod:
    u: np.ndarray
    rate: float = 0.25
    time: float = 0.0
    name: str = "rod"

    def flow(self):
        return self.rate * (self.u[2:] - 2 * self.u[1:-1] + self.u[:-2])

    def advance(self, steps=5):
        for _ in range(steps):
            self.u[1:-1] += self.flow()
            self.time += 0.5

    compiled = jit(advance, backend="interp")


def test_a_method_changes_its_object():
    mine, theirs = Rod(X**2), Rod(X**2)
    for rate in (0.25, 0.1):
        mine.rate = theirs.rate = rate
        mine.compiled(steps=7)
        theirs.advance(7)
        assert_same(mine, theirs)
    assert type(mine.time) is float


def add_to(a, b):
    a += b


def test_arguments_that_cannot_be_written_are_refused():
    f, x = jit(add_to, backend="interp"), X.copy()
    f(x[::2], x[1::2])
    with pytest.raises(CompileError, match="writes to `a`, but it overlaps `b`"):
        f(x[1:], x[:-1])
    with pytest.raises(CompileError, match="read-only"):
        f(np.broadcast_to(x, 6), X)
    with pytest.raises(CompileError, match="float64 cannot be written in place to int64"):
        f(np.arange(6), X)
    assert x.tolist() == [1, 1, 5, 3, 9, 5]


def uncertain(m):
    flat = m[:, :2].reshape(-1)
    flat[0] = 1
    return m


@pytest.mark.parametrize(
    ("f", "kind", "complaint"),
    [
        (uncertain, CompileError, "may share memory"),
        (lambda m: np.add(m, 1, out=M), CompileError, "from outside the function"),
        (lambda m: M.fill(1) or m, CompileError, "from outside"),
        (lambda m: ops.map(lambda x: m.fill(x) or x, m), CompileError, "a lambda cannot write"),
        (lambda m: np.add.at(m, m[0].astype(int), 1), RunError, r"index \[3\] is out of bounds"),
    ],
)
def test_writes_that_fail(f, kind, complaint):
    with pytest.raises(kind, match=complaint):
        jit(f, backend="interp")(M.copy())
    assert M[0, 0] == 0


def test_a_slice_is_updated_without_a_temporary(compiled_backend):
    def sweep(m):
        m[1:, ::2] *= 2
        for j in range(1, m.shape[1]):
            m[1:, j] += m[:-1, j - 1]

    f = agree(sweep, [M], backend=compiled_backend)
    assert str(f.show("ir", "double-buffer")).count("alloc") == 1


def test_a_read_is_not_fused_past_the_first_of_two_writes(compiled_backend):
    def f(x, y):
        for _ in range(5):
            shifted = x[::-1] + 1
            x[1] = 0
            y[1:] += shifted[:-1]
            y[0] = 2

    agree(f, [X, X + 1], backend=compiled_backend)
