#!/usr/bin/env python3
"""Debugs seeded random -G kernels on the simulator, and compares every stop and every local in every frame with a run
of the same text on the host.

It fails on a false or a missed stop, on garbage, if more than 1 value in 2,000 is wrong, or if fewer than four fifths
are shown (two thirds from sm_100 on, where the compiler keeps fewer). A wrong value is one that the variable has at
another time; garbage is one that it never has.
"""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import generate
import harness
from harness import Case, Failure

HERE = Path(__file__).resolve().parent
BATCH = 50  # kernels in one file: starting the compilers is what costs


def output_of(command: list[object], options: argparse.Namespace) -> str:
    finished = harness.run(command, timeout=options.timeout)
    if finished.status != 0:
        raise Failure(str(finished))
    return finished.stdout


def check_batch(seeds: list[int], folder: Path, options: argparse.Namespace) -> list[str]:
    stem = folder / f"from{seeds[0]}"
    host, device, cubin, trace = (stem.with_suffix(suffix) for suffix in (".cpp", ".cu", ".cubin", ".trace"))
    text = generate.source(seeds)
    host.write_text(text)
    device.write_text(generate.for_device(text))
    output_of(["c++", "-std=c++17", "-w", f"-I{HERE}", host, "-o", stem], options)
    trace.write_text(output_of([stem], options))
    output_of(
        [options.nvcc, "-G", "-w", f"-arch=sm_{options.arch}", f"-I{HERE}", "-cubin", device, "-o", cubin], options
    )
    reading = "without-source" if options.without_source else "with-source"
    return output_of([options.build / "bin/check_locals", cubin, device, trace, reading], options).splitlines()


def check(options: argparse.Namespace) -> None:
    seeds = [*range(options.first_seed, options.first_seed + options.kernels), *options.also]
    batches = [seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH)]
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(options.jobs) as pool:
        for lines in pool.map(partial(check_batch, folder=options.keep or Path(temporary), options=options), batches):
            for line in lines:
                if line.startswith("count "):
                    _, name, number = line.split()
                    counts[name] += int(number)
                else:
                    print(line)
    print(", ".join(f"{number} {name}" for name, number in sorted(counts.items())))
    values = sum(counts[name] for name in ("right", "unavailable", "wrong", "garbage"))
    faults = [f"{counts[name]} {name}" for name in ("false-stops", "missed-stops", "garbage") if counts[name]]
    if counts["kernels"] != len(seeds):
        faults.append(f"only {counts['kernels']} kernels ran")
    if counts["right"] < values * (4 / 5 if options.arch < 100 else 2 / 3) or not values:
        faults.append(f"only {counts['right']} of {values} values are shown")
    if counts["wrong"] > values / 2000:
        faults.append(f"{counts['wrong']} of {values} values are wrong")
    if faults:
        raise Failure("; ".join(faults))


def main() -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_arch_option(parser)
    parser.add_argument("--kernels", type=int, default=25)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--also", type=int, nargs="+", default=[], metavar="SEED", help="seeds outside that range")
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--without-source", action="store_true", help="debug as if the source file were gone")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the sources, cubins and traces in this folder")
    options = parser.parse_args()
    return harness.run_cases([Case(f"{options.kernels} random kernels", partial(check, options))], options)


if __name__ == "__main__":
    sys.exit(main())
