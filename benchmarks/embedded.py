"""Times Black-Scholes written with `ops` against the same function written in Futhark.

    python benchmarks/embedded.py FILE.fut [--backend cpu] [--size 10000000] [--rounds 31]

The file must define `black_scholes (spots: [n]f32) (strikes: [n]f32) : [n]f32`. The two versions
take turns, on NumPy arrays, and their median times are compared.
"""

import argparse
import statistics
import time
from typing import Any

import numpy as np

import arrkernel
from arrkernel import jit, ops


def normal_cdf(d: Any) -> Any:
    t = 1 / (1 + 0.2316419 * abs(d))
    poly = 1.330274429
    for coefficient in (-1.821255978, 1.781477937, -0.356563782, 0.31938153):
        poly = coefficient + t * poly
    p = 0.39894228 * np.exp(-0.5 * d * d) * (t * poly)
    return ops.cond(d > 0, 1 - p, p)


def black_scholes(spots: Any, strikes: Any) -> Any:
    def price(s: Any, k: Any) -> Any:
        d = (np.log(s / k) + 0.065) / 0.3
        return s * normal_cdf(d) - k * 0.98 * normal_cdf(d - 0.3)

    return ops.zip_with(price, spots, strikes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--size", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=31)
    args = parser.parse_args()

    versions = {
        "futhark": arrkernel.load(args.file, args.backend).black_scholes,
        "ops": jit(black_scholes, args.backend),
    }
    spots, strikes = np.random.default_rng(0).uniform(5, 100, (2, args.size)).astype("f4")
    np.testing.assert_allclose(*(f(spots, strikes) for f in versions.values()), atol=1e-4)
    seconds: dict[str, list[float]] = {name: [] for name in versions}
    for _ in range(args.rounds):
        for name, f in versions.items():
            start = time.perf_counter()
            f(spots, strikes)
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, f in versions.items():
        print(f"{name:8} {medians[name] * 1e3:8.3f} ms on {f.backend}, {f.stats.kernels} kernel(s)")
    print(f"ops / futhark = {medians['ops'] / medians['futhark']:.3f}")


if __name__ == "__main__":
    main()
