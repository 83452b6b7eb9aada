"""Python's branches, loops and jumps on traced values do what they do under NumPy."""

import itertools
import math

import numpy as np
import pytest

from arrkernel import CompileError, RunError, grad, jit
from tracing.against_numpy import agree, cases

X = np.array([3.0, -1, 4, 1, -5, 9, 2])
M = np.arange(30.0).reshape(5, 6) % 7
EITHER = [X], [-X], [abs(X)]
CASES, case = cases()


def sign(x):
    if x > 0:
        return 1
    if x < 0:
        return -1
    return 0


@case(*EITHER)
def branches(x):
    if x[0] > 0 and not x[1] > 0:
        y, k = x * 2, 1
    elif 0 < x[1] < 2 or x[9 * (x[0] > 99)] > 0:
        y, k = x[::-1], sign(x[4])
    else:
        y, k = x, 0
    return y + 0, k, x[0] if k else x[1], max(x[0], x[1], 0), min(x), x[1] or x[2]


@case(*EITHER, [X[:0]])
def jumps(x):
    total, last = 0, -1
    for i, value in enumerate(x):
        if value < 0:
            continue
        if total > 7:
            break
        total += value
        last = i
    else:
        last = 99
    return total, last


@case([M, 5.0], [M, 8.0])
def returns_from_loops(m, wanted):
    for i in range(len(m)):
        for j in reversed(range(m.shape[1])):
            if m[i, j] == wanted:
                return i, j
    return -1, -1


@case([27], [1])
def collatz(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


@case([X**2])
def until_it_converges(a):
    x = np.ones(7)
    while True:
        new = (x + a / x) / 2
        if abs(new - x).max() < 1e-9:
            return new
        x = new


@case([X.astype("i4"), 6], [X.astype("i4"), 0], [X.astype("i4"), 1])
def types_that_change(x, n):
    total, best, z = 0, None, 0
    for k in range(n):
        x = x / 2
        total = total + x
        best = x[k] if best is None else max(best, x[k])
        z = z * z / 9 + 1j
    return x, total, best, z


@case([X])
def sizes_that_change(x):
    at = np.arange(len(x))
    while len(x) > 2:
        keep = x > x.min()
        x, at = x[keep], at[keep]
    return x * at


@case([X, 5])
def loops_that_need_python(x, n):
    rows, names = [], {k: k * k for k in range(9)}
    for k in range(n):
        rows.append(x[k:].sum() * names[k])
    for k in range(70):
        x = x + 1 / 2**k
    factorial = 1
    for k in range(1, 25):
        factorial *= k
        x = x + 1 / factorial
    return np.array(rows), x, [x[k] for k in range(n)]


@case([X, 7, 2], [X, -1, -3])
def ranges_and_zips(x, stop, step):
    total, weights = 0.0, [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
    for i in range(3, stop, step):
        total += x[i - 4] * weights[i]
    for a, b in zip(x, x[2:]):
        total += math.hypot(a, b)
    for i, j in itertools.product(range(4), range(len(x))):
        total += x[j] * i
    for i, j in np.ndindex(2, 3):
        total -= x[i + j]
    return total, i, sum(x), any(v > 8 for v in x), int(total), isinstance(stop, int)


@case(*EITHER)
def closures_and_containers(x):
    count, seen = 0, {"low": 0.0}

    def note(value):
        nonlocal count
        count += 1
        seen["low"] = min(seen["low"], value)

    for value in x:
        if value != 1:
            note(value)
    return count, seen


@case([M])
def flat_and_enumerated(m):
    m.flat[::7] = m.flat[-2]
    for (i, j), value in np.ndenumerate(m):
        m[i, j] = value * i - j


@case([M, 0, False], [M, 1, True], [M, -1, True])
def parameters(m, axis, normalise):
    total = m.sum(axis=axis)
    if normalise:
        total = total / m.shape[axis]
    return total


@case([X, 64], [X, 3], [X, -2])
def python_integers(x, n):
    return x / 2**n, (n > 0) + (n > 1), ~(n > 0), n**20 % 7, [0] * 2 * (n % 3)


@pytest.mark.parametrize(("f", "calls"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_control_flow(f, calls):
    agree(f, *calls)


def test_control_flow_in_native_code(backend):
    def f(x, m):
        return branches(x), jumps(x), returns_from_loops(m, 5.0), sizes_that_change(x)

    agree(f, [X, M], [-X, M + 9], backend=backend)


def test_a_power_of_a_size_does_not_wrap():
    agree(lambda x: x.sum() / x.size**3, [np.ones(3_000_000, "i1")], backend="cpu")


def test_a_loop_stays_a_loop():
    traces = []

    def heat(u, steps=100):
        traces.append(1)
        for _ in range(steps):
            u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])

    f = jit(heat, backend="interp")
    for steps in (100, 7, 1):
        f(X.copy(), steps)
    assert len(traces) == 1 and f.show("sharing").operations < 50


def test_comprehensions_that_are_summed_or_stacked_stay_loops():
    def f(m):
        lower = [sum(m[i, j] for j in range(i) if m[i, j] > 1) for i in range(2)]
        return (
            lower,
            np.array([m[i, :i].sum() * v for i, v in enumerate(m[:, 0])]),
            sum(x > 2 for x in m[0]),
        )

    large = np.tile(M, (20, 20))
    assert agree(f, [M], [large]).show("sharing").operations < 60


def rows(m, out):
    for i in range(1, len(m)):
        for j in range(m.shape[1]):
            if m[i, j] > 3:
                out[j, i] = m[i - 1, j] + out[j, 0]


def recurrence(m, out):
    for i in range(1, len(m)):
        for j in range(1, m.shape[1]):
            out[j, i] = out[j - 1, i - 1] + out[j - 1, i] + m[i, j]


@pytest.mark.parametrize(("f", "loops"), [(rows, 0), (recurrence, 2)])
def test_only_independent_iterations_run_in_parallel(f, loops, backend):
    code = str(agree(f, [M, M.T + 1], backend=backend).show("sharing"))
    assert code.count("= loop") == loops


def checked(x):
    for value in x:
        assert value < 9, "too large"
    if x[0] < 0:
        raise ValueError(f"{x[0]} is negative")
    return x


def test_exceptions_that_data_decides(backend):
    f = agree(checked, [X / 2], backend=backend)
    with pytest.raises(RunError, match="AssertionError: too large"):
        f(X)
    with pytest.raises(RunError, match=r"ValueError: .* is negative\n.*raise ValueError"):
        f(-X)


def grows(x):
    kept = []
    for value in x:
        if value > 0:
            kept.append("yes")
    return kept


def catches(x):
    try:
        return checked(x)
    except Exception:
        return -x


def overflows(x):
    n = 1
    while n > x[1]:
        n *= 3
    return n


@pytest.mark.parametrize(
    ("f", "kind", "complaint"),
    [
        (grows, CompileError, "cannot hold a str"),
        (catches, CompileError, "inside a `try`"),
        (overflows, RunError, "more than 64 bits"),
        (lambda x: x[0] if x[0] > 0 else x.astype("f4")[0], CompileError, "float32 on another"),
    ],
)
def test_what_cannot_be_compiled_is_refused(f, kind, complaint):
    with pytest.raises(kind, match=complaint):
        jit(f, backend="interp")(X)


def test_a_function_without_source_is_still_traced():
    names = {"np": np}
    exec("def f(x, n):\n for i in range(n): x[i] += np.zeros(n).size\n return x", names)
    agree(names["f"], [X, 2], [X, 4])


def test_source_that_has_changed_is_not_used(tmp_path):
    path, names = tmp_path / "edited.py", {}
    exec(compile("def f(x):\n    return x + 1\n", path, "exec"), names)
    path.write_text("def f(x):\n    return x - 1\n")
    agree(names["f"], [X])


def test_a_gradient_through_loops_and_writes():
    def f(x):
        total, y, spare = 0.0, np.zeros_like(x), x * 1
        for i in range(len(x)):
            if x[i] > 0:
                y[i] = x[i] * x[i - 1]
            else:
                total += np.sin(x[i])
        for _ in range(5):
            spare[1:] = y[:-1] * x[1:] / 9
            y, spare = spare, y
        y[x > 2] *= 2
        return total + y.sum()

    differences = [(f(X + step) - f(X - step)) / 2e-6 for step in 1e-6 * np.eye(len(X))]
    np.testing.assert_allclose(grad(f)(X), differences, atol=1e-6)
