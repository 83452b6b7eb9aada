"""The memory bandwidth that basic kernels reach on a GPU, beside that of a plain copy."""

import statistics
import time

import cupy

import arrkernel

LENGTH = 1 << 28
SOURCE = """
entry scaled (xs: []f32) = map (* 2) xs
entry added [n] (xs: [n]f32) (ys: [n]f32) = map2 (+) xs ys
entry summed (xs: []f32) = f32.sum xs
entry row_sums (rows: [][]f32) = map f32.sum rows
entry scanned (xs: []f32) = scan (+) 0 xs
"""


def seconds(call):
    times = []
    for _ in range(21):
        start = time.perf_counter()
        call()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    program = arrkernel.compile(SOURCE, backend="cuda")
    xs, ys = (cupy.random.random(LENGTH, cupy.float32) for _ in range(2))
    rows = xs.reshape(-1, 4096)
    # Each call, with the number of whole arrays that it must read or write.
    cases = {
        "copy (`cudaMemcpy`)": (lambda: ys.data.copy_from_device(xs.data, xs.nbytes), 2),
        "`map (* 2)`": (lambda: program.scaled(xs), 2),
        "`map2 (+)`": (lambda: program.added(xs, ys), 3),
        "`f32.sum`": (lambda: program.summed(xs), 1),
        "`map f32.sum`, rows of 4,096": (lambda: program.row_sums(rows), 1),
        "`scan (+) 0`": (lambda: program.scanned(xs), 2),
    }
    rates = {name: arrays * xs.nbytes / seconds(call) for name, (call, arrays) in cases.items()}
    copy = next(iter(rates.values()))
    print("| operation | GB/s | of the copy |\n|---|---|---|")
    for name, rate in rates.items():
        print(f"| {name} | {rate / 1e9:,.0f} | {rate / copy:.0%} |")


if __name__ == "__main__":
    main()
