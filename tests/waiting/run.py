#!/usr/bin/env python3
"""Runs each case of test_waiting, and `verify` on each mode of launches.cu, on a GPU. A hang ends only its own case."""

import re
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from harness import Case, Failure

KERNELS_OF_MODE = {"tensor_map": 1, "dependent_launch": 2}
ON_GPU = {"TEST_DEVICE": "gpu"}


def check_case(program: Path, name: str, timeout: float) -> None:
    finished = harness.run([program, f"--test-case={name}"], env=ON_GPU, timeout=timeout)
    if finished.status != 0 or "MESSAGE" not in finished.stdout:
        raise Failure(str(finished))
    print("\n".join(re.findall(r"MESSAGE: (.*)", finished.stdout)))


def check_mode(build: Path, mode: str, timeout: float) -> None:
    program = [build / "test-data/waiting/launches", mode]
    plain = harness.run(program, timeout=timeout)
    verified = harness.run([build / "bin/warpstop", "verify", "--json", "--args", *program], timeout=timeout)
    verdicts = [report["verdict"] for report in verified.events("verified")]
    if plain.status != 0 or plain.stdout not in verified.stdout or verdicts != ["same"] * KERNELS_OF_MODE[mode]:
        raise Failure(f"{plain}\n{verified}")


def main() -> int:
    options = harness.argument_parser(__doc__).parse_args()
    options.jobs = 1  # a switch to another process empties the cache of mbarriers, which hides faults in restoring them
    program = options.build / "bin/test_waiting"
    listing = harness.run([program, "--list-test-cases"], env=ON_GPU, timeout=options.timeout).stdout
    names = [line for line in listing.splitlines() if not line.startswith(("[doctest]", "="))]
    cases = [Case(name, partial(check_case, program, name, options.timeout)) for name in names]
    cases += [Case(mode, partial(check_mode, options.build, mode, options.timeout)) for mode in KERNELS_OF_MODE]
    return harness.run_cases(cases, options)


if __name__ == "__main__":
    sys.exit(main())
