"""Lists, objects, None and Python's own numbers behave under `jit` as they do without it."""

import bisect
import cmath
import dataclasses
import itertools
import math

import numpy as np
import pytest

from arrkernel import CompileError, RunError, grad, jit
from tracing.against_numpy import agree, cases

X = np.array([3.0, -1, 4, 1, -5, 9, 2])
M = np.arange(120.0).reshape(40, 3) % 7 - 2
BYTES = np.arange(0, 256, 2, dtype="u1")
CASES, case = cases()


@case([X], [abs(X)])
def filtered(x):
    kept, pairs, signs = [], [], [0]
    for i, value in enumerate(x):
        if value > 0:
            kept.append(value * 1j)
            pairs.append((i, value))
        signs += [1 if value > 0 else -1]
    peaks = [i for i in range(1, len(x)) if x[i - 1] < x[i]]
    return (
        kept,
        pairs,
        np.array(pairs),
        signs[::-1],
        len(kept),
        np.mean(peaks),
        max(peaks),
        x[peaks],
    )


@case([X, 1.0], [X, 0.3])
def history(y, end):
    t, times, states = 0.0, [0.0], [y]
    while t < end:
        step = 1 / (1 + abs(y).max())
        t, y = t + step, y - step * y
        times.append(t)
        states.append(y)
    joined = np.stack(states, 1), np.vstack(states), np.hstack(states), np.column_stack(states)
    return np.diff(times), states[-2], *joined, np.concatenate(states), sum(states)


@case([M])
def a_list_holds_the_arrays_themselves(m):
    total, seen, copies = np.zeros(3), [], []
    for row in m:
        total += row
        seen.append(total)
        copies.append(total.copy())
    return np.array(seen), np.array(copies)


@case([M])
def an_item_that_is_written_to(m):
    rows = [row for row in m]  # noqa: C416
    rows[3][0] = 99
    return rows[3]


@case([M])
def items_that_differ(m):
    ragged, mixed = [], [0]
    for i in range(len(m)):
        ragged.append(m[:i, 0])
        mixed.append(m[i, 0].astype("f4"))
    return np.concatenate(ragged), np.array(mixed)


@case([np.array([2, 3, 1, 4]), X[:4], 6])
def lists_as_tables(weights, values, room):
    best, counts = [0] * (room + 1), [0] * 5
    for weight, value in zip(weights, values):
        counts[weight] += 1
        for c in range(room, weight - 1, -1):
            best[c] = max(best[c], best[c - weight] + value)
    return best[-1], counts


@case([M[:7, :1] > X])
def a_stack(adjacent):
    order, stack, seen = [], [6], np.zeros(7, bool)
    while stack:
        node = stack.pop()
        if node not in order:
            order.append(node)
            seen[node] = True
            for other in range(7):
                if adjacent[node, other]:
                    stack.append(other)
    return order, seen


def first_above(x, limit):
    for i, value in enumerate(x):
        if value > limit:
            return i, value
    return None


@case([X, M], [-abs(X), M])
def none_until_found(x, m):
    lowest, row = np.inf, None
    for each in m:
        if each @ x[:3] < lowest:
            lowest, row = each @ x[:3], each
    found = first_above(x, 3)
    at = -1 if found is None else found[0] + 1
    return row * 2, np.sum(row), row.shape, found, at, bool(found), found is not None


@dataclasses.dataclass
class Point:
    x: float
    y: float

    def __add__(self, other):
        return Point(self.x + other.x, math.fabs(other.y)) if other.x > 0 else self

    @property
    def larger(self):
        return self.x if self.x > self.y else self.y


@case([M])
def objects_that_are_replaced(m):
    point = Point(0.0, 0.0)
    for x, y, _ in m:
        point = point + Point(x, y)
    return point, point.larger


@case([X], [X[:2]])
def assigned_on_the_path_taken(x):
    for i, value in enumerate(x):
        if i > 0:
            gap = value - previous  # noqa: F821
        if value > 0:
            row = x * value
        previous = value  # noqa: F841
    return gap, row


@case([BYTES, 7])
def only_the_low_bits(data, seed):
    digest = 2166136261
    for byte in data:
        digest = (digest ^ int(byte)) * 2654435761 & 0xFFFFFFFF
        seed = (25214903917 * seed + 11) % 2**48
    return digest, seed


@case([BYTES, X], [BYTES, -X])
def a_python_integer_among_bytes(data, x):
    total = 0
    for byte in data:
        if byte > 9:
            total += byte
    return total + 200, int((data[99] if x[0] > 0 else 3) + 100)


@case([X.astype("f4"), [0.5, 2.0], [[1, 2], [3, 4]]])
def lists_as_arguments(x, factors, rows):
    copy = np.asarray(factors)
    copy += 1
    return x * factors[0], x * rows[1][0], x * sum(factors), copy, 1 if factors else 0


@case([X], [-X])
def identity_and_membership(x):
    positive = bool(x[0] > 0)
    return positive is True, 4 in x, x[1] not in (1, 2), int(x[0]) in range(4)


@case([M[:4, :3]])
def a_repeated_product(m):
    for i, j in itertools.product(range(3), repeat=2):
        m[i, j] += m[j, i]


@case([X % 3], [X])
def sorting(x):
    window = [x[2], x[0], x[1]]
    window.sort()
    ranks = sorted(range(7), key=lambda i: x[i], reverse=True)
    pairs = sorted([(v, -i) for i, v in enumerate(x) if v > 0])
    return window, ranks, pairs, sorted(x, key=abs), bisect.bisect(sorted(x), 1)


@case([np.array([84, 36, 2**62 + 5]), X], [np.array([0, 0, 2**54 - 1]), X / 200])
def the_standard_library(k, x):
    a, b, c = map(int, k)
    integers = math.gcd(a, b), math.lcm(a, b), math.isqrt(c), c.bit_length(), pow(c, a, 1009)
    z = cmath.exp(1j * x[0]) + cmath.sqrt(x[1])
    rounded = [round(float(value), 2) == value for value in x], round(float(x[4]), 2)
    return integers, z, cmath.polar(z), math.dist(x[:2], x[2:4]), math.isclose(x[0], 3), rounded


@case([X])
def an_assignment_in_a_condition(x):
    i = 0
    while (value := x[i]) < 5 and i < 6:
        i += 1
    return value


@case([[X, -X], [1, 2], [[1.0, 2.0], [3.0, 4.0]], [0.5, 1.5]])
def lists_that_are_used_as_lists(layers, sizes, rows, numbers):
    layers[0], layers[1] = layers[1], layers[0]
    rows[0], rows[1] = rows[1], rows[0]
    copy = numbers[:]
    copy[0] = numbers[1] = 9.0
    return np.zeros(sizes + [3]).shape, copy[1]  # noqa: RUF005


@case([np.zeros(3, [("x", "f8"), ("y", "f4")])])
def the_length_of_a_table(table):
    return len(table)


@case([X], [X[:1]], [X[:0]])
def iterators(x):
    total = 0.0
    for a, b in itertools.pairwise(x):
        total = total / 2 + a * b
    for (i, a), (j, b) in itertools.combinations(enumerate(x), 2):
        total = total / 2 + a * i - b * j
    for value in np.outer(x, x + 1).flat:
        total = total / 2 + value
    for step in [k / 7 for k in range(200)]:
        total = total / 2 + step
    for count in itertools.count(1):  # noqa: B007
        total /= 2
        if abs(total) < 1:
            break
    return total, count, min((v for v in x if v < 0), default=0.0)


@case([X])
def searches(x):
    found = next(i for i, v in enumerate(x) if v < -2), max(range(7), key=lambda i: x[i])
    return found, any(x[i] > 5 for i in range(99)), all(v > 0 for v in x)


@case([X])
def none_before_a_while_loop(x):
    last, gap = None, x[5]
    while gap > 1:
        if last is not None:
            x += last
        last, gap = gap, gap / 2


@case([X])
def lists_of_arrays_that_data_selects(x):
    a, b = map(np.array, ([1.0, 2.0], [3.0]))
    a[0] = x[0]
    return list(x[x > 0]), np.flatnonzero(x < 0).tolist(), a, b


@case([X], [-X])
def returns_a_list_before_it_grows(x):
    kept = []
    for value in x[:4]:
        if value < -3:
            return kept
    for value in x:
        if value > 0:
            kept.append(value)
    return kept


@case([X, 50], [X, 20], [X, 2])
def returns_its_history_early(x, steps):
    errors = []
    for _ in range(steps):
        x = x * 0.7
        errors.append(abs(x).max())
        if errors[-1] < 1e-3:
            return x, errors
    return x, errors


@pytest.mark.parametrize(("f", "calls"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_python_values(f, calls):
    agree(f, *calls)


def test_python_values_in_native_code(backend):
    def f(x, m):
        return filtered(x), history(x, 1.0)[:2], none_until_found(x, m)

    agree(f, [X, M], backend=backend)


def trajectory(x, steps):
    states = []
    for _ in range(steps):
        x = x + np.sin(x) / steps
        states.append(x)
    return np.array(states)


def test_a_loop_that_appends_stays_a_loop():
    assert agree(trajectory, [X, 20], [X, 30]).show("sharing").operations < 30
    assert jit(trajectory, backend="cpu")(X, 200_000).shape == (200_000, 7)


def test_printing_does_not_unroll_a_loop():
    def f(x):
        for i in range(50_000):
            x = x / 2
            print(f"step {i}", "%g" % x[0])  # noqa: UP031
        return x

    assert not jit(f, backend="cpu")(X).any()


def test_a_gradient_through_a_list():
    def f(x):
        return (trajectory(x, 20) ** 2).sum() + np.sum([v * v for v in x if v > 0])

    differences = [(f(X + step) - f(X - step)) / 2e-6 for step in 1e-6 * np.eye(len(X))]
    np.testing.assert_allclose(grad(f)(X), differences, atol=1e-5)


def never_assigned(x):
    for value in x:
        if value > 99:
            found = x * value
    return found


def extends_what_it_runs_over(x):
    queue = [v for v in x if v > 0]
    for value in queue:
        if value > 5:
            queue.append(value / 2)
    return queue


def changes_one_of_two(x):
    a, b = {"n": 0}, {"n": 0}
    chosen = a if x[0] > 0 else {"n": 1}
    chosen["n"] += 1
    return a, b


def halves(x):
    return x if x < 1 else halves(x / 2)


@pytest.mark.parametrize(
    ("f", "kind", "complaint"),
    [
        (never_assigned, RunError, "`found` is read before"),
        (extends_what_it_runs_over, CompileError, "the list that it runs over"),
        (changes_one_of_two, CompileError, "which dict"),
        (lambda x: first_above(x, 99)[0], RunError, "is None"),
        (lambda x: (np.uint8(x[0]) if x[0] < 0 else 200) + 100, RunError, "does not fit"),
        (lambda x: math.sqrt(x[1]), RunError, "`math.sqrt` is undefined"),
        (lambda x: math.log(x[3] - 1), RunError, "`math.log` is undefined"),
        (lambda x: 1 / float(x[3] - 1), RunError, "division by zero"),
        (lambda x: (x if x[0] else -x) is x, CompileError, "the same array"),
        (lambda x: halves(x[0]), CompileError, "how deep this recursion"),
        (lambda x: f"{x.mean():.2f}", CompileError, "text that shows a traced value"),
        (lambda x: list(np.nditer(x)), CompileError, "`np.nditer` is not available"),
    ],
)
def test_what_would_differ_is_an_error(f, kind, complaint):
    with pytest.raises(kind, match=complaint):
        jit(f, backend="interp")(X)
