#!/usr/bin/env python3
"""Runs `warpstop verify` on every launch of the manifest, in each of its builds.

On a GPU, and on other architectures, the launch must also leave the very bytes that it leaves on a simulated sm_90.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from harness import Case, Failure

BUILDS = ["O3", "G", "rdc", "G-rdc"]
REQUIRED_BUILDS = ["O3", "G"]
SHARED_KIB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99, 121: 99}
FEWEST_SITES = 10  # even the shortest kernel runs more instructions than this


@dataclass(frozen=True)
class Launch:
    name: str
    cubin: Path
    kernel: str
    mark: str
    arguments: list[str]


def read_manifest(options: argparse.Namespace) -> list[Launch]:
    folder = harness.data_folder(options, options.arch) / "corpus"
    shared = SHARED_KIB[options.arch] * 1024
    launches = []
    for line in Path(__file__).with_name("manifest.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        file, kernel, mark, *arguments = line.format(shared=shared, shared_words=shared // 4).split()
        for build in BUILDS:
            cubin = folder / f"{file}.{build}.cubin"
            if build in REQUIRED_BUILDS or cubin.exists():
                name = f"{file}/{kernel}{'-large' if mark == 'gpu' else ''}[{build}]"
                launches.append(Launch(name, cubin, kernel, mark, arguments))
    return launches


class Runner:
    def __init__(self, options: argparse.Namespace):
        self.options = options
        self.reports: list[dict] = []

    def check(self, launch: Launch, seed: int) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self._verify(launch, seed, Path(scratch, "verified"))
            got = Path(scratch, "verified/arg1.bin").read_bytes()
            if not any(got):
                raise Failure("the kernel wrote nothing")
            if launch.mark == "-" and (self.options.device, self.options.arch) != ("sim", harness.DEFAULT_ARCH):
                folder = harness.data_folder(self.options, harness.DEFAULT_ARCH) / "corpus"
                reference = replace(launch, cubin=folder / launch.cubin.name)
                self._warpstop([], reference, ["--device", "sim", "--batch", "--dump", Path(scratch, "simulated")])
                _compare(got, Path(scratch, "simulated/arg1.bin").read_bytes())

    def _verify(self, launch: Launch, seed: int, dump: Path) -> None:
        sample = self.options.large_sample if launch.mark == "gpu" else self.options.sample
        words = ["--device", self.options.device, "--json", "--seed", seed, "--dump", dump]
        words += (["--sample", sample] if sample else []) + (["--strict"] if self.options.device == "sim" else [])
        finished = self._warpstop(["verify"], launch, words)
        (report,) = finished.events("verified")
        fewest = min(sample or FEWEST_SITES, FEWEST_SITES)
        if report["verdict"] != "same" or report["reached"] < fewest or report["stops"] < report["reached"]:
            raise Failure(f"expected no difference, and stops at {fewest} sites or more\n{finished}")
        self.reports.append(report)

    def _warpstop(self, before: list, launch: Launch, after: list) -> harness.Finished:
        target = ["kernel", launch.cubin, launch.kernel, *launch.arguments]
        finished = harness.run(
            [self.options.build / "bin/warpstop", *before, *target, *after], timeout=self.options.timeout
        )
        if finished.status != 0:
            raise Failure(str(finished))
        return finished


def _compare(got: bytes, reference: bytes) -> None:
    pairs = enumerate(zip(memoryview(got).cast("I"), memoryview(reference).cast("I"), strict=True))
    differences = [
        f"out[{i}] is {one:#x}, and {other:#x} on a simulated sm_90" for i, (one, other) in pairs if one != other
    ]
    if differences:
        raise Failure("\n  ".join([f"{len(differences)} words differ", *differences[:6]]))


def main() -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_arch_option(parser)
    parser.add_argument("--sample", type=int, help="sites to stop at in each launch (default: all)")
    parser.add_argument("--large-sample", type=int, help="the same for the launches that fill a GPU many times over")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="for the sample and the simulator's schedule")
    options = parser.parse_args()
    harness.limit_jobs_on_gpu(options)
    options.large_sample = options.large_sample or options.sample

    runner = Runner(options)
    launches = read_manifest(options)
    launches = [launch for launch in launches if launch.mark != "gpu" or options.device != "sim"]
    cases = [
        Case(f"{launch.name} seed {seed}", partial(runner.check, launch, seed))
        for launch in launches
        for seed in options.seeds
    ]
    status = harness.run_cases(cases, options)
    sites, reached, stops = (sum(report[key] for report in runner.reports) for key in ("sites", "reached", "stops"))
    print(f"{len(runner.reports)} launches verified: {sites} sites, {reached} reached, {stops} stops")
    return status


if __name__ == "__main__":
    sys.exit(main())
