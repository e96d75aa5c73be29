"""Catches bugs in a whole program, mostly as a batch job would: by the environment, with no CLI."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest

from tests import harness
from tests.harness.sandbox import Sandbox, commands

SOURCE = Path(__file__).with_name("bugs.cu")
KILLED = -9
FEWEST_LAUNCHES = 30  # of a training step
ALLOCATIONS = {
    "device": "a 4,000-byte allocation",
    "pool": "a 4,000-byte allocation",
    "managed": "a 4,000-byte allocation",
    "pinned": "a 4,000-byte allocation",
    "registered": "a 4,000-byte allocation",
    "mapped": "a 2,097,152-byte allocation",
    "variable": "the 4,000-byte variable table",
    "heap": "a 4,000-byte block of the device heap",
}


def at(marker: str) -> str:
    return f"at {harness.marked_line(marker, SOURCE)}"


def expect(finished: harness.Finished, status: int, *parts: str) -> None:
    """The parts come in this order. `...` stands for any text."""
    pattern = ".*".join(re.escape(piece) for part in parts for piece in part.split("..."))
    assert finished.status == status and re.search(pattern, finished.stdout + finished.stderr, re.DOTALL), (
        f"expected status {status} and {parts}\n{finished}"
    )


def bugs(box: Sandbox) -> Path:
    return box.build / "test-data/catching/bugs"


def job(box: Sandbox, catch: str, *arguments: object) -> harness.Finished:
    variables = {
        "CUDA_INJECTION64_PATH": box.build / "lib/libwarpstop.so",
        "WARPSTOP_CATCH": catch,
        "WARPSTOP_ON_STOP": "backtrace; kill",
    }
    return box.run(bugs(box), *arguments, status=None, **variables, **box.options.cuda_variables)


def batch(box: Sandbox, lines: list[str], mode: str) -> harness.Finished:
    command = [box.warpstop, "--batch", *commands(*lines), "--args", bugs(box), mode]
    return box.run(*command, status=None, **box.options.cuda_variables)


@pytest.mark.parametrize("mode", [*ALLOCATIONS, "other-module"])
def test_in_bounds(box, mode):
    expect(job(box, "memory", mode, 0), 0, "filled")


@pytest.mark.parametrize("mode", ALLOCATIONS)
def test_overrun(box, mode):
    thread = "block (2048,0,0), thread (0,0,0)" if mode == "mapped" else "block (3,0,0), thread (232,0,0)"
    message = f"Invalid 4-byte global store at ...: 4 bytes past the end of {ALLOCATIONS[mode]}"
    expect(job(box, "memory", mode, 1), KILLED, message, thread, at("fill"), "#0", at("fill"))


@pytest.mark.parametrize("mode", ["freed", "freed-to-pool"])
def test_freed(box, mode):
    expect(job(box, "memory", mode, 0), KILLED, "0 bytes into a 4,000-byte allocation", "has been freed", at("fill"))


def test_hang(box):
    expect(job(box, "nan; hang 0.5", "spin"), KILLED, "has run for 0.5 s", "which holds 0", at("spin"))


def test_deadlock(box):
    if box.options.simulated:  # which sees a deadlock, where a GPU only hangs
        expect(job(box, "hang 0.2", "deadlock"), 1, "deadlock: a warp sync waits for lanes")
    else:
        expect(job(box, "hang 0.2", "deadlock"), KILLED, "deadlock does not leave the GPU")


def test_assertion(box):
    expect(job(box, "assert", "assert"), KILLED, 'Assertion "*value == 1" failed', at("insist"))


def test_fault(box):
    expect(job(box, "", "fault"), 1, "illegal memory access", "It was fill.", "WARPSTOP_CATCH=memory")


def test_batch_fails(box):
    expect(batch(box, ["catch memory", "run", "backtrace"], "fault"), 1, "the pointer is null", at("fill"))


def test_watch_across_launches(box):
    finished = batch(box, ["watch ((int*)arg0)[21] if $new != 2", "run", "continue", "continue"], "overwritten")
    first = ("Old value = 0\nNew value = 1", "kernel 0, innocent", "thread (21,0,0)")
    expect(finished, 0, *first, "Old value = 2\nNew value = -1", "kernel 2, fill", "thread (1,0,0)", at("fill"))


def test_not_interruptible(box, bench):
    debugger = bench.warpstop("--args", bugs(box), "spin")
    debugger.ask("run &")
    debugger.wait_for("the launch", lambda: "launched" in debugger.output)
    debugger.ask("interrupt &")
    debugger.wait_for("the kernel's name", lambda: "set kernels spin" in str(debugger.messages))


@pytest.mark.gpu("PyTorch needs one")
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.parametrize(
    ("workload", "allocator"), [("transformer", "plain"), ("convolution", "plain"), ("transformer", "caching")]
)
def test_training(options, workload, allocator):
    variables = {} if allocator == "caching" else {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    command = [options.build / "bin/warpstop", "--batch", "--json", "-ex", "catch memory", "-ex", "run"]
    command += ["--args", sys.executable, harness.ROOT / "tests/frameworks/workloads.py", workload]
    finished = harness.run(command, env=variables | options.cuda_variables, timeout=10 * options.timeout)
    checked = [ended["kernel"]["symbol"] for ended in finished.events("launch-ended")]
    said = "".join(line[:400] + "\n" for each in finished.messages() for line in each.get("text", "").splitlines())
    print(f"{len(checked)} launches of {len(set(checked))} kernels were checked\n{said}{finished.stderr}")
    assert finished.status == 0 and "loss " in finished.stdout and len(checked) >= FEWEST_LAUNCHES
