"""The standard library on the CPU, beside NumPy. Arguments choose cases by their names."""

import statistics
import sys
import time

import numpy as np

import arrkernel

LONG, ORDER, BATCH = 1 << 20, 1000, 100_000
rng = np.random.default_rng(0)


def reals(*shape):
    return rng.standard_normal(shape)


def complexes(*shape):
    return reals(*shape) + 1j * reals(*shape)


def option_price(paths, steps):
    walks = np.random.default_rng(0).standard_normal((paths, steps)).sum(axis=1)
    return np.maximum(np.exp(0.02 * walks) - 1, 0).mean()


# For each case: the function, a maker of its arguments, and the same in NumPy.
CASES = {
    "sort, 2^20": ("(xs: []f64) = sort xs", lambda: [reals(LONG)], np.sort),
    "argsort, 2^20": (
        "(xs: []f64) = argsort xs",
        lambda: [reals(LONG)],
        lambda xs: np.argsort(xs, kind="stable"),
    ),
    "median, 2^20": ("(xs: []f64) = median xs", lambda: [reals(LONG)], np.median),
    "FFT, 2^20": ("(zs: []complex128) = fft zs", lambda: [complexes(LONG)], np.fft.fft),
    "real FFT, 2^20": ("(xs: []f64) = rfft xs", lambda: [reals(LONG)], np.fft.rfft),
    "solve, 1,000 by 1,000": (
        "[n] (a: [n][n]f64) b = solve a b",
        lambda: [reals(ORDER, ORDER), reals(ORDER)],
        np.linalg.solve,
    ),
    "product, 1,000 by 1,000": (
        "[n] (a: [n][n]f64) (b: [n][n]f64) = matmul a b",
        lambda: [reals(ORDER, ORDER), reals(ORDER, ORDER)],
        np.matmul,
    ),
    "100,000 sorts of 32": ("(rows: [][]f64) = map sort rows", lambda: [reals(BATCH, 32)], np.sort),
    "100,000 FFTs of 64": (
        "(rows: [][]complex128) = map fft rows",
        lambda: [complexes(BATCH, 64)],
        np.fft.fft,
    ),
    "100,000 solves of 6 by 6": (
        "[k][n] (a: [k][n][n]f64) b = map2 solve a b",
        lambda: [reals(BATCH, 6, 6), reals(BATCH, 6)],
        lambda a, b: np.linalg.solve(a, b[..., None])[..., 0],
    ),
    "Monte Carlo, 100,000 paths of 100 normals": (
        """paths steps : f64 =
           let payoff key = f64.max 0 (f64.exp (0.02 * f64.sum (random.normal key steps)) - 1)
           in mean (map payoff (random.split (random.seed 0) paths))""",
        lambda: [BATCH, 100],
        option_price,
    ),
}


def milliseconds(function, args):
    time.sleep(0.15)  # lets the other side's spinning threads go to sleep
    times = []
    for _ in range(7):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main(words):
    print("| case | arrkernel, ms | NumPy, ms | NumPy's time over ours |\n|---|--:|--:|--:|")
    for name, (text, arguments, peer) in CASES.items():
        if words and not any(word in name for word in words):
            continue
        ours, args = arrkernel.compile(f'import "/stdlib" entry f {text}', "cpu").f, arguments()
        tolerance = 0.02 if peer is option_price else 1e-6  # the two draw different numbers
        np.testing.assert_allclose(ours(*args), peer(*args), rtol=tolerance, atol=1e-9)
        mine, theirs = milliseconds(ours, args), milliseconds(peer, args)
        print(f"| {name} | {mine:.1f} | {theirs:.1f} | {theirs / mine:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
