"""Debugs seeded random -G kernels on the simulator, and compares every stop and every local in every frame with a run
of the same text on the host.

It fails on a false or a missed stop, on garbage, if more than 1 value in 2,000 is wrong, or if fewer than four fifths
are shown (two thirds from sm_100 on, where the compiler keeps fewer). A wrong value is one that the variable has at
another time; garbage is one that it never has.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.harness.sandbox import Sandbox
from tests.locals import generate

HERE = Path(__file__).resolve().parent
BATCH = 50  # kernels in one file: starting the compilers is what costs


def check_batch(box: Sandbox, folder: Path, seeds: list[int]) -> list[str]:
    options = box.options
    stem = folder / f"from{seeds[0]}"
    host, device, cubin, trace = (stem.with_suffix(suffix) for suffix in (".cpp", ".cu", ".cubin", ".trace"))
    text = generate.source(seeds)
    host.write_text(text)
    device.write_text(generate.for_device(text))
    box.run("c++", "-std=c++17", "-w", f"-I{HERE}", host, "-o", stem)
    trace.write_text(box.run(stem).stdout)
    box.run(options.nvcc, "-G", "-w", f"-arch=sm_{options.arch}", f"-I{HERE}", "-cubin", device, "-o", cubin)
    reading = "without-source" if options.without_source else "with-source"
    return box.run(box.build / "bin/check_locals", cubin, device, trace, reading).stdout.splitlines()


def test_random_kernels(box, options, kept, record_property):
    """One case, since the limits are on the sums over all kernels."""
    seeds = [*range(options.first_seed, options.first_seed + options.kernels), *options.also]
    batches = [seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH)]
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for lines in pool.map(partial(check_batch, box, kept), batches):
            for line in lines:
                if line.startswith("count "):
                    _, name, number = line.split()
                    counts[name] += int(number)
                else:
                    print(line)
    for name, number in sorted(counts.items()):
        record_property(name, number)
    values = sum(counts[name] for name in ("right", "unavailable", "wrong", "garbage"))
    assert counts["kernels"] == len(seeds) and values > 0, counts
    assert counts["false-stops"] == counts["missed-stops"] == counts["garbage"] == 0, counts
    assert counts["right"] >= values * (4 / 5 if options.arch < 100 else 2 / 3), counts
    assert counts["wrong"] <= values / 2000, counts
