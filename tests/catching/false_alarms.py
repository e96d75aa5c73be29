#!/usr/bin/env python3
"""Runs sound kernels under `catch memory` and `catch nan`. Nothing may be caught, and no result may change.

They are the launches of the corpus and of the end-to-end scripts. The textbook's kernels have a test of their own.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "e2e")]

import harness
from corpus.run import read_manifest
from harness import Case, Failure
from harness.sandbox import commands
from script import all_scripts

MAKE_INFINITIES = ("float_division", "ratios")  # on purpose


def check(options: argparse.Namespace, launch: list, folder: Path) -> None:
    catches = ["catch memory"] + ([] if launch[1] in MAKE_INFINITIES else ["catch nan"])
    with tempfile.TemporaryDirectory() as scratch:
        for name, words in (("plain", commands("run")), ("checked", commands(*catches, "run"))):
            command = [options.build / "bin/warpstop", "kernel", *launch, "--device", options.device, "--batch"]
            finished = harness.run(
                [*command, "--dump", Path(scratch, name), *words], timeout=options.timeout, cwd=folder
            )
            if finished.status != 0 or "exited normally" not in finished.stdout or "untouched" in finished.stdout:
                raise Failure(str(finished))
        for plain in Path(scratch, "plain").glob("*"):
            if plain.read_bytes() != Path(scratch, "checked", plain.name).read_bytes():
                raise Failure(f"{plain.name} differs from a plain run's\n{finished}")


def main() -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_arch_option(parser)
    options = parser.parse_args()
    data = harness.data_folder(options, options.arch)
    device = "sim" if options.device == "sim" else "gpu"
    launches = {}
    for launch in read_manifest(options):
        if launch.mark != "gpu" or device == "gpu":
            launches[(launch.cubin, launch.kernel, *launch.arguments)] = (f"corpus/{launch.name}", TESTS)
    for script in all_scripts():
        for build in script.builds:
            tags = frozenset({build, device, f"sm_{options.arch}"})
            elsewhere = any(not setting.startswith(device) for setting in script.settings("only", tags))
            elsewhere |= script.excludes(options.arch) is not None
            if not elsewhere and not script.settings("verify", tags) and not script.name.startswith("catching/nan_"):
                launch = (data / script.cubin(build), *script.kernel_arguments(tags))
                launches.setdefault(launch, (f"e2e/{script.name}[{build}]", script.source.parent))
    cases = [Case(name, partial(check, options, list(launch), folder)) for launch, (name, folder) in launches.items()]
    return harness.run_cases(cases, options)


if __name__ == "__main__":
    sys.exit(main())
