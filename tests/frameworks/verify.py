#!/usr/bin/env python3
"""Runs `warpstop verify` on the first launch of each distinct kernel of PyTorch, cuBLAS, cuDNN, CUB and Thrust.

It fails if a kernel differs, or if too few pass. It needs a GPU, nvcc, and PyTorch in this Python.
"""

import argparse
import concurrent.futures
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness

HERE = Path(__file__).resolve().parent
WORKLOADS = ("transformer", "convolution", "cublas", "attention", "primitives")
FEWEST_PASSES, SMALLEST_PREEMPTIBLE_SHARE = 60, 0.9
MILDEST_FIRST = ("same", "unsteady", "refused", "different")


def program_of(workload: str, scratch: Path) -> list:
    if workload != "primitives":
        return [sys.executable, HERE / "workloads.py", workload]
    program = scratch / workload
    subprocess.run(["nvcc", "-arch=native", "-O3", HERE / "primitives.cu", "-o", program], check=True)
    return [program]


def verify_once(program: list, skipped: list[str], log: Path, options: argparse.Namespace) -> tuple[list[dict], bool]:
    """The reports of one run, and whether it came to its end."""
    command = [options.build / "bin/warpstop", "verify", "--json", "--launches=1", f"--sample={options.sample}"]
    command += [f"--seed={options.seed}", *(f"--skip={symbol}" for symbol in skipped), "--args", *program]
    environment = harness.environment({"CUDA_VISIBLE_DEVICES": options.device})
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, start_new_session=True)
    try:
        process.wait(options.timeout)
    except subprocess.TimeoutExpired:
        harness.kill_group(process)
    messages = [json.loads(line) for line in log.read_text().split("\n")[:-1] if line.startswith('{"')]
    ended = any(each.get("event") == "exited" and each["data"].get("status") == 0 for each in messages)
    return [each["data"] for each in messages if each.get("event") == "verified"], ended


def verify_workload(workload: str, scratch: Path, options: argparse.Namespace) -> tuple[list[dict], bool]:
    """A kernel that faults ends its program, which then runs again for the kernels that are left."""
    program, reports, start = program_of(workload, scratch), [], time.monotonic()
    while True:
        log = (options.logs or scratch) / f"{workload}-{len(reports)}.log"
        more, ended = verify_once(program, [each["kernel"]["symbol"] for each in reports], log, options)
        reports += more
        if not (more and more[-1].get("lost")):
            break
    outcome = "" if ended else f". It did not end well:\n{log.read_text()[-1500:]}"
    print(f"{workload}: {len(reports)} kernels in {time.monotonic() - start:.0f} s{outcome}", flush=True)
    return reports, ended


def describe(report: dict) -> str:
    causes = [f"{each['place']['pc']}: {each['what']}" for each in report["differences"]]
    details = "; ".join([report["reason"]] if "reason" in report else causes)
    return f"{report['verdict']:9} {report['reached']:3} of {report['sites']:5}  {report['kernel']['name'][:110]}" + (
        f"\n{'':10}{details}" if details else ""
    )


def conclude(reports: list[dict], options: argparse.Namespace) -> bool:
    reports.sort(key=lambda report: MILDEST_FIRST.index(report["verdict"]))
    kernels = {report["kernel"]["symbol"]: report for report in reports}.values()  # each with its gravest verdict
    for report in kernels:
        if options.verbose or report["verdict"] != "same":
            print(describe(report))
    counts = Counter(report["verdict"] for report in kernels)
    passes = sum(report["verdict"] == "same" and report["reached"] >= options.sample for report in kernels)
    share = 1 - counts["refused"] / max(len(kernels), 1)
    print(f"{len(kernels)} distinct kernels: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in MILDEST_FIRST))
    print(f"{passes} are the same at {options.sample} reached sites; {counts['same'] - passes} reach fewer.")
    print(f"{share:.1%} are preemptible.")
    enough = options.filters or (passes >= FEWEST_PASSES and share >= SMALLEST_PREEMPTIBLE_SHARE)
    return counts["different"] == 0 and passes > 0 and bool(enough)


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--sample", type=int, default=20, help="reached sites for each kernel")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep what each run printed, with every report")
    parser.set_defaults(device="0", timeout=300, jobs=3)
    options = parser.parse_args()
    chosen = [workload for workload in WORKLOADS if harness.selected(workload, options)]
    with tempfile.TemporaryDirectory() as scratch, concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda workload: verify_workload(workload, Path(scratch), options), chosen))
    good = conclude([report for reports, _ in results for report in reports], options)
    return 0 if good and all(ended for _, ended in results) else 1


if __name__ == "__main__":
    sys.exit(main())
