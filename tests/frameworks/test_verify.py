"""Runs `warpstop verify` on the first launch of each distinct kernel of PyTorch, cuBLAS, cuDNN, CUB and Thrust.

It fails if a kernel differs, or if too few pass. It needs a GPU, nvcc, and PyTorch in this Python.
"""

import concurrent.futures
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from tests import harness
from tests.harness import Options

HERE = Path(__file__).resolve().parent
WORKLOADS = ("transformer", "convolution", "cublas", "attention", "primitives")
FEWEST_PASSES, SMALLEST_PREEMPTIBLE_SHARE = 60, 0.9
WORKLOADS_AT_ONCE = 3
MILDEST_FIRST = ("same", "unsteady", "refused", "different")


def program_of(workload: str, scratch: Path) -> list:
    if workload != "primitives":
        return [sys.executable, HERE / "workloads.py", workload]
    program = scratch / workload
    subprocess.run(["nvcc", "-arch=native", "-O3", HERE / "primitives.cu", "-o", program], check=True)
    return [program]


def verify_once(program: list, skipped: list[str], log: Path, options: Options) -> tuple[list[dict], bool]:
    """The reports of one run, and whether it came to its end."""
    command = [options.build / "bin/warpstop", "verify", "--json", "--launches=1", *options.sample_words]
    command += [f"--seed={options.seeds[0]}", *(f"--skip={symbol}" for symbol in skipped), "--args", *program]
    environment = harness.environment(options.cuda_variables)
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, start_new_session=True)
    try:
        process.wait(options.timeout)
    except subprocess.TimeoutExpired:
        harness.kill_group(process)
    messages = [json.loads(line) for line in log.read_text().split("\n")[:-1] if line.startswith('{"')]
    ended = any(each.get("event") == "exited" and each["data"].get("status") == 0 for each in messages)
    return [each["data"] for each in messages if each.get("event") == "verified"], ended


def verify_workload(workload: str, scratch: Path, options: Options) -> tuple[list[dict], bool]:
    """A kernel that faults ends its program, which then runs again for the kernels that are left."""
    program, reports, start = program_of(workload, scratch), [], time.monotonic()
    while True:
        log = scratch / f"{workload}-{len(reports)}.log"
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


@pytest.mark.gpu("the frameworks need one")
@pytest.mark.alone  # the time slices of other tests can hide faults
def test_library_kernels(options, kept, record_property):
    """One case, since the limits are on the kernels of all workloads together."""
    chosen = options.workloads.split(",") if options.workloads else WORKLOADS
    with concurrent.futures.ThreadPoolExecutor(WORKLOADS_AT_ONCE) as pool:
        results = dict(zip(chosen, pool.map(lambda each: verify_workload(each, kept, options), chosen), strict=True))
    reports = [report for more, _ in results.values() for report in more]
    reports.sort(key=lambda report: MILDEST_FIRST.index(report["verdict"]))
    kernels = {report["kernel"]["symbol"]: report for report in reports}.values()  # each with its gravest verdict
    for report in kernels:
        if options.verbose > 0 or report["verdict"] != "same":
            print(describe(report))
    counts = Counter(report["verdict"] for report in kernels)
    passes = sum(report["verdict"] == "same" and report["reached"] >= options.sample for report in kernels)
    for verdict in MILDEST_FIRST:
        record_property(verdict, counts[verdict])
    record_property("the same at the whole sample of sites", passes)
    assert [workload for workload, (_, ended) in results.items() if not ended] == []
    assert counts["different"] == 0 and passes > 0, counts
    if not options.workloads:
        assert passes >= FEWEST_PASSES, counts
        assert 1 - counts["refused"] / len(kernels) >= SMALLEST_PREEMPTIBLE_SHARE, counts
