#!/usr/bin/env python3
"""Checks batches of generated kernels, optimized and with -G: results against the host's, and a sampled `verify`.

On a GPU the simulator runs them too, so that all three are shown to agree. Batches after the first are built by the
target gpu_test_data.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from harness import Case, Failure


def check(batch: int, build: str, device: str, seed: int, sample: int, options: argparse.Namespace) -> None:
    expected = options.build / f"test-data/generated/batch{batch}.expected"
    cubin = harness.data_folder(options, options.arch) / f"generated/batch{batch}.{build}.cubin"
    command = [options.build / "bin/check_generated", expected, cubin, device, seed, sample]
    finished = harness.run(command, timeout=options.timeout)
    if finished.status != 0:
        raise Failure("\n".join(line for line in str(finished).splitlines() if not line.endswith(": ok")))
    if options.verbose:
        print(f"     batch{batch}[{build}] on {device}: {finished.stdout.splitlines()[-1]}")


def main() -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_arch_option(parser)
    parser.add_argument("--batches", type=int, default=1, help="how many batches of 30 kernels, up to 10")
    parser.add_argument("--sample", type=int, default=8, help="sites to stop at in each kernel")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="for the sample and the simulator's schedule")
    options = parser.parse_args()
    harness.limit_jobs_on_gpu(options)

    runs = [(options.device, seed, options.sample) for seed in options.seeds]
    if options.device != "sim":
        runs.append(("sim", options.seeds[0], 0))
    cases = [
        Case(
            f"batch{batch}[{build}] on {device} seed {seed}",
            partial(check, batch, build, device, seed, sample, options),
        )
        for device, seed, sample in runs
        for batch in range(options.batches)
        for build in ("O3", "G")
    ]
    return harness.run_cases(cases, options)


if __name__ == "__main__":
    sys.exit(main())
