"""Times the programs of `peers.fut` beside their peers, and prints a Markdown table.

The peers are NumPy, JAX and hand-parallelised Numba on the CPU, and CuPy and JAX on a GPU. Results
are compared first. Times are medians, with the data already in place and compilation left out.
"""

import argparse
import math
import statistics
import time
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numba import get_num_threads, njit, prange

import arrkernel

F = np.float32


def shapes(scale):
    """The shapes of each program's arguments, which hold random numbers from 0 to 1."""
    n, side = scale * 10**7, round(math.sqrt(scale) * 1000)
    return {
        "correlation": [n, n],
        "damped_wave": [n],
        "drawdown": [n],
        "outliers": [n],
        "weighted_bins": [n, n],
        "standardise": [(n // 500, 500)],
        "column_peaks": [(n // 2000, 2000)],
        "density": [5 * side, 2 * side],
        "newton_steps": [n // 10],
        "blur": [(side, side)],
        "two_hops": [(side // 2, side // 2)],
        "power_method": [(side // 2, side // 2)],
    }


class Arrays:
    """The programs on whole arrays, for NumPy, CuPy or JAX as `xp`."""

    def __init__(self, xp):
        self.xp = xp

    def repeat(self, times, step, state):
        if self.xp is jnp:
            return jax.lax.fori_loop(0, times, lambda _, old: step(old), state)
        for _ in range(times):
            state = step(state)
        return state

    def correlation(self, xs, ys):
        return xs @ ys / self.xp.sqrt((xs @ xs) * (ys @ ys))

    def damped_wave(self, ts):
        return self.xp.exp(-ts) * self.xp.sin(9 * ts) + self.xp.tanh(ts)

    def drawdown(self, prices):
        return (jax.lax.cummax if self.xp is jnp else self.xp.maximum.accumulate)(prices) - prices

    def outliers(self, xs):
        return xs[abs(xs - 0.5) > 0.35]

    def weighted_bins(self, xs, weights):
        size = {"length" if self.xp is jnp else "minlength": 100}
        return self.xp.bincount((100 * xs).astype(np.int32), weights, **size)[:100].astype(F)

    def standardise(self, table):
        return (table - table.mean(1, keepdims=True)) / table.std(1, keepdims=True)

    def column_peaks(self, table):
        return table.max(0)

    def density(self, grid, samples):
        return self.xp.exp(-50 * (grid[:, None] - samples) ** 2).sum(1)

    def newton_steps(self, xs):
        def step(state):
            root, steps = state
            going = abs(root * root - xs) > 1e-3
            return self.xp.where(going, (root + xs / root) / 2, root), steps + going

        start = self.xp.full_like(xs, 1000), self.xp.zeros(len(xs), np.int32)
        return self.repeat(20, step, start)[1]

    def blur(self, image):
        def step(old):
            p = self.xp.pad(old, 1, "edge")
            return (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] + old) / 5

        return self.repeat(10, step, image)

    def two_hops(self, lengths):
        def from_one(row):
            return (row[:, None] + lengths).min(0)

        if self.xp is jnp:
            return jax.vmap(from_one)(lengths)
        return self.xp.stack([from_one(row) for row in lengths])

    def power_method(self, matrix):
        def step(v):
            w = matrix @ v
            return w / self.xp.sqrt(w @ w)

        return self.repeat(100, step, self.xp.ones(len(matrix), F))


def by_hand(function):
    return staticmethod(njit(parallel=True, fastmath=True, error_model="numpy")(function))


class Loops:
    """The programs as explicit loops for Numba, parallel wherever `prange` can express that."""

    @by_hand
    def correlation(xs, ys):
        xy = xx = yy = F(0)
        for i in prange(len(xs)):
            xy += xs[i] * ys[i]
            xx += xs[i] * xs[i]
            yy += ys[i] * ys[i]
        return xy / np.sqrt(xx * yy)

    @by_hand
    def damped_wave(ts):
        wave = np.empty_like(ts)
        for i in prange(len(ts)):
            wave[i] = math.exp(-ts[i]) * math.sin(F(9) * ts[i]) + math.tanh(ts[i])
        return wave

    @staticmethod
    @njit
    def drawdown(prices):
        losses, peak = np.empty_like(prices), prices[0]
        for i, price in enumerate(prices):
            peak = max(peak, price)
            losses[i] = peak - price
        return losses

    @staticmethod
    @njit
    def outliers(xs):
        kept, n = np.empty_like(xs), 0
        for x in xs:
            kept[n] = x
            n += abs(x - F(0.5)) > F(0.35)
        return kept[:n]

    @by_hand
    def weighted_bins(xs, weights):
        threads = get_num_threads()
        bins = np.zeros((threads, 128), F)
        for t in prange(threads):
            for i in range(t * len(xs) // threads, (t + 1) * len(xs) // threads):
                bins[t, int(F(100) * xs[i])] += weights[i]
        return bins.sum(0)[:100]

    @by_hand
    def standardise(table):
        scores, m = np.empty_like(table), table.shape[1]
        for i in prange(len(table)):
            mean = squares = F(0)
            for j in range(m):
                mean += table[i, j]
            mean /= F(m)
            for j in range(m):
                squares += (table[i, j] - mean) * (table[i, j] - mean)
            spread = np.sqrt(squares / F(m))
            for j in range(m):
                scores[i, j] = (table[i, j] - mean) / spread
        return scores

    @by_hand
    def column_peaks(table):
        threads, (n, m) = get_num_threads(), table.shape
        peaks = np.zeros((threads, m), F)
        for t in prange(threads):
            for i in range(t * n // threads, (t + 1) * n // threads):
                for j in range(m):
                    peaks[t, j] = max(peaks[t, j], table[i, j])
        for t in range(1, threads):
            peaks[0] = np.maximum(peaks[0], peaks[t])
        return peaks[0]

    @by_hand
    def density(grid, samples):
        heights = np.empty_like(grid)
        for i in prange(len(grid)):
            height = F(0)
            for s in samples:
                height += math.exp(F(-50) * (grid[i] - s) * (grid[i] - s))
            heights[i] = height
        return heights

    @by_hand
    def newton_steps(xs):
        counts = np.empty(len(xs), np.int32)
        for i in prange(len(xs)):
            root, steps = F(1000), 0
            while steps < 20 and abs(root * root - xs[i]) > F(1e-3):
                root, steps = (root + xs[i] / root) / F(2), steps + 1
            counts[i] = steps
        return counts

    @by_hand
    def blur(image):
        (n, m), old, new = image.shape, image.copy(), np.empty_like(image)
        for _ in range(10):
            for i in prange(n):
                above, row, below = (
                    old[max(np.int64(i) - 1, 0)],
                    old[i],
                    old[min(np.int64(i) + 1, n - 1)],
                )
                for j in range(m - 2):
                    around = above[j + 1] + below[j + 1] + row[j] + row[j + 2]
                    new[i, j + 1] = (around + row[j + 1]) / F(5)
                for j, inner in ((0, 1), (m - 1, m - 2)):
                    new[i, j] = (above[j] + below[j] + row[inner] + F(2) * row[j]) / F(5)
            old, new = new, old
        return old

    @by_hand
    def two_hops(lengths):
        best = np.full_like(lengths, 1e30)
        for i in prange(len(lengths)):
            for k, first in enumerate(lengths[i]):
                for j in range(len(lengths)):
                    best[i, j] = min(best[i, j], first + lengths[k, j])
        return best

    @by_hand
    def power_method(matrix):
        n = len(matrix)
        v, w = np.ones(n, F), np.empty(n, F)
        for _ in range(100):
            squares = F(0)
            for i in prange(n):
                entry = F(0)
                for j in range(n):
                    entry += matrix[i, j] * v[j]
                w[i] = entry
                squares += entry * entry
            for i in range(n):
                v[i] = w[i] / np.sqrt(squares)
        return v


def calls(name, data, ours, xp):
    """Each contender's call, on data that is where it wants it. Ours is the last."""
    placed = [xp.asarray(array) for array in data]
    with_jax = getattr(Arrays(jnp), name)
    if name != "outliers":  # The size of its result is not known when JAX compiles.
        with_jax = jax.jit(with_jax)
    found = {
        "NumPy" if xp is np else "CuPy": partial(getattr(Arrays(xp), name), *placed),
        "JAX": partial(with_jax, *map(jax.device_put, data)),
    }
    if xp is np:
        found["Numba"] = partial(getattr(Loops, name), *data)
    elif name == "drawdown":
        del found["CuPy"]  # It has no running maximum.
    return found | {"arrkernel": partial(ours, *placed)}


def fetched(result):
    return np.asarray(result.get() if hasattr(result, "get") else result, np.float64)


def milliseconds(call, xp, seconds):
    time.sleep(0.3)  # The threads of the contender before may still be spinning.
    times = []
    while len(times) < 6 or sum(times) < seconds:
        started = time.perf_counter()
        jax.block_until_ready(call())
        if xp is not np:
            xp.cuda.Device().synchronize()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to time (default: all)")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=0.5, help="spent on each measurement")
    options = parser.parse_args()
    on_gpu = options.backend == "cuda"
    sizes = shapes(10 if on_gpu else 1)
    if unknown := set(options.names) - set(sizes):
        parser.error(f"no program {', '.join(unknown)}; choose from {', '.join(sizes)}")
    jax.config.update("jax_platforms", options.backend)
    xp = __import__("cupy") if on_gpu else np
    program = arrkernel.load(Path(__file__).with_suffix(".fut"), backend=options.backend)
    columns = ["CuPy", "JAX", "arrkernel"] if on_gpu else ["NumPy", "JAX", "Numba", "arrkernel"]
    print(f"| program | {' | '.join(f'{who}, ms' for who in columns)} | speed-up |")
    print("|---|" + "--:|" * (len(columns) + 1))
    rng, ratios = np.random.default_rng(0), []
    for name in options.names or sizes:
        contenders = calls(name, [rng.random(shape, F) for shape in sizes[name]], program[name], xp)
        ours = fetched(contenders["arrkernel"]())
        for who, call in contenders.items():
            theirs = fetched(call())
            if theirs.shape != ours.shape or np.linalg.norm(theirs - ours) > 0.01 * np.linalg.norm(
                ours
            ):
                raise SystemExit(f"{name}: {who} and arrkernel disagree")
        times = {who: milliseconds(call, xp, options.seconds) for who, call in contenders.items()}
        cells = [f"{times[who]:.3g}" if who in times else "" for who in columns]
        ratios.append(min(t for who, t in times.items() if who != "arrkernel") / times["arrkernel"])
        print(f"| {name} | {' | '.join(cells)} | {ratios[-1]:.2f} |", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"\nThe speed-up is over the fastest peer; its geometric mean is {mean:.2f}.")


if __name__ == "__main__":
    main()
