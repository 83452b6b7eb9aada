"""Compares back ends with the interpreter on random programs: `python tests/fuzz --help`."""

import argparse
import math
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from os import environ
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(ROOT / "tests"), str(ROOT / "compiler")]

from fuzz import campaign, derivatives  # noqa: E402
from fuzz.sabotage import SABOTAGES  # noqa: E402


def main():
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--programs", type=int, default=1000, help="stop after this many, in all")
    add("--seconds", type=float, default=math.inf, help="or after this time")
    add("--seed", type=int, default=1, help="of the first process; the others count on from it")
    add("--jobs", type=int, default=1, help="processes")
    add("--backends", default="cpu,cuda-emu", help="also cuda, cpu-passes and gpu-passes")
    add("--shrink", type=float, default=60, help="seconds to spend on each new kind of fault")
    add("--sabotage", choices=SABOTAGES, help="break this, and stop at the first fault")
    add("--library", action="store_true", help="call the standard library too")
    add("--nests", action="store_true", help="write nests that a GPU tiles or flattens")
    add("--derivatives", action="store_true", help="check jvp and vjp of smooth programs")
    options = parser.parse_args()
    share = partial(
        derivatives.run if options.derivatives else campaign.run,
        backends=options.backends.split(","),
        programs=math.ceil(options.programs / options.jobs),
        seconds=options.seconds,
        shrink_seconds=options.shrink,
        show=partial(print, flush=True),
        sabotage=SABOTAGES.get(options.sabotage),
        library=options.library,
        nested=options.nests,
    )
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(options.jobs) as pool:
        environ["ARR_CACHE_DIR"] = cache
        counts = Counter()
        for each in pool.map(share, range(options.seed, options.seed + options.jobs)):
            counts.update(each)
    print(", ".join(f"{count:,} {what}" for what, count in counts.items()))
    return counts["faulty"] > 0


if __name__ == "__main__":
    sys.exit(main())
