"""Times the waits of a notebook on the CPU, beside JAX's, and prints a Markdown table.

Times are medians. The compile cache starts empty, and every round has another constant in its code.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import redirect_stdout
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from IPython.core.interactiveshell import InteractiveShell

import arrkernel

ROUNDS = 11

PRICES = """
def cdf (d: f32) =
  let t = 1 / (1 + 0.2316419 * f32.abs d)
  let poly = t * (0.3193815 + t * (-0.3565638 + t * (1.781478 + t * (-1.821256 + t * 1.330274))))
  let p = 0.39894228 * f32.exp (-0.5 * d * d) * poly
  in if d > 0 then 1 - p else p
def price (s: f32) (k: f32) =
  let d = (f32.log (s / k) + CONSTANT) / 0.3
  in s * cdf d - k * 0.98 * cdf (d - 0.3)
let prices = map2 price xs ys
f32.sum prices
"""
SCORES = """
let n = f32.i64 (length xs)
let mean = f32.sum xs / n
let centred = map (\\x -> x - mean) xs
let spread = f32.sqrt (f32.sum (map (\\x -> x * x) centred) / n)
let scores = map (/ spread) centred
let clipped = map (f32.min CONSTANT) scores
let weighted = map2 (*) clipped ys
let running = scan (+) 0 weighted
let highest = f32.maximum running
highest / n
"""
DIFFUSION = """
def step [n] (u: [n]f32) =
  tabulate n (\\i ->
    let left = u[i64.max 0 (i - 1)]
    let right = u[i64.min (n - 1) (i + 1)]
    in u[i] + CONSTANT * (left - 2 * u[i] + right))
let final =
  loop u = xs for _step < 20i32 do
    step u
let change = map2 (-) final ys
f32.sum (map f32.abs change)
"""
FIRST_CELL = """
import time, numpy, IPython
shell = IPython.InteractiveShell.instance()
shell.user_ns["xs"] = numpy.ones(1000, "f4")
start = time.perf_counter()
shell.run_line_magic("load_ext", "arrkernel")
shell.run_cell_magic("arr", "--backend cpu", "f32.sqrt (f32.sum (map2 (*) xs xs))")
print(time.perf_counter() - start)
"""


def prices(constant, xs, ys):
    def cdf(d):
        t = 1 / (1 + 0.2316419 * abs(d))
        poly = t * (0.3193815 + t * (-0.3565638 + t * (1.781478 + t * (-1.821256 + t * 1.330274))))
        p = 0.39894228 * jnp.exp(-0.5 * d * d) * poly
        return jnp.where(d > 0, 1 - p, p)

    d = (jnp.log(xs / ys) + constant) / 0.3
    each = xs * cdf(d) - ys * 0.98 * cdf(d - 0.3)
    return each, each.sum()


def scores(constant, xs, ys):
    centred = xs - xs.mean()
    scaled = centred / jnp.sqrt((centred * centred).mean())
    clipped = jnp.minimum(scaled, constant)
    running = jnp.cumsum(weighted := clipped * ys)
    return centred, scaled, clipped, weighted, running, running.max() / len(xs)


def diffusion(constant, xs, ys):
    def step(_, u):
        padded = jnp.pad(u, 1, "edge")
        return u + constant * (padded[:-2] - 2 * u + padded[2:])

    final = jax.lax.fori_loop(0, 20, step, xs)
    return final, final - ys, abs(final - ys).sum()


def timed(call, *args):
    start = time.perf_counter()
    result = jax.block_until_ready(call(*args))
    return result, time.perf_counter() - start


def new_cell(shell, cell, in_jax):
    """Seconds until the result of code that neither has seen, for arrkernel and for JAX."""
    rounds = []
    for constant in np.random.default_rng().uniform(0.1, 0.4, ROUNDS + 1).tolist():
        code = cell.replace("CONSTANT", str(constant))
        with redirect_stdout(None):
            ours, our_time = timed(shell.run_cell_magic, "arr", "--backend cpu", code)
        data = shell.user_ns["xs"], shell.user_ns["ys"]
        theirs, their_time = timed(jax.jit(partial(in_jax, constant)), *data)
        np.testing.assert_allclose(ours, theirs[-1], rtol=1e-2, atol=1e-4)
        rounds.append((our_time, their_time))
    return map(statistics.median, zip(*rounds[1:]))


def tiny_call():
    ours = arrkernel.compile("entry f (xs: []f32) = map (* 2) xs", "cpu").f
    theirs, xs = jax.jit(lambda xs: xs * 2), np.ones(8, "f4")
    placed = jax.device_put(xs)
    for call in (lambda: ours(xs), lambda: theirs(placed).block_until_ready()):
        yield statistics.median(timeit.repeat(call, number=2000, repeat=ROUNDS)) / 2000


def first_cell():
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, "-c", FIRST_CELL], {"ARR_CACHE_DIR": cache}
        return float(subprocess.check_output(command, env=os.environ | environment))


def compile_time(statements):
    """Of a function that alternates a reduction, scalar code and a map, none of which can go."""
    constant = np.random.default_rng().random()
    steps = [
        "let s = f32.sum xs",
        f"let s = f32.sqrt (s * s + {constant})",
        "let xs = map (\\x -> x / s + 1) xs",
    ]
    lines = [steps[k % 3] for k in range(statements)]
    source = "\n  ".join(["entry f (xs: []f32) =", *lines, "in xs"])
    return timed(arrkernel.compile, source, "cpu")[1]


def main():
    jax.config.update("jax_platforms", "cpu")
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "arrkernel")
    shell.user_ns.update(zip(("xs", "ys"), np.random.default_rng(0).random((2, 10**4), "f4") + 1))
    print("| wait | arrkernel | JAX |\n|---|--:|--:|")
    for cell, in_jax in ((PRICES, prices), (SCORES, scores), (DIFFUSION, diffusion)):
        times = " | ".join(f"{1e3 * each:.0f} ms" for each in new_cell(shell, cell, in_jax))
        print(f"| a new cell of ten lines: {in_jax.__name__} | {times} |")
    times = " | ".join(f"{1e6 * each:.1f} µs" for each in tiny_call())
    print(f"| a call on 8 elements | {times} |")
    first = statistics.median(first_cell() for _ in range(5))
    print(f"| `%load_ext` and a first cell | {first:.2f} s | |")
    for statements in (30, 300):
        seconds = statistics.median(compile_time(statements) for _ in range(3))
        print(f"| compiling {statements} statements | {seconds:.2f} s | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ARR_CACHE_DIR"]:
        main()
