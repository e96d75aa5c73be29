#!/usr/bin/env python3
"""Catches bugs in a whole program, mostly as a batch job would: by the environment, with no CLI."""

import argparse
import importlib.util
import re
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from harness import Case, Failure
from harness.sandbox import commands
from programs.session import Bench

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
    if finished.status != status or not re.search(pattern, finished.stdout + finished.stderr, re.DOTALL):
        raise Failure(f"expected status {status} and {parts}\n{finished}")


class Programs:
    def __init__(self, options: argparse.Namespace):
        self.options = options
        self.program = options.build / "test-data/catching/bugs"

    def job(self, catch: str, *arguments: object) -> harness.Finished:
        variables = {
            "CUDA_INJECTION64_PATH": str(self.options.build / "lib/libwarpstop.so"),
            "WARPSTOP_CATCH": catch,
            "WARPSTOP_ON_STOP": "backtrace; kill",
            **harness.cuda_variables(self.options),
        }
        return harness.run([self.program, *arguments], env=variables, timeout=self.options.timeout)

    def batch(self, lines: list[str], mode: str) -> harness.Finished:
        command = [self.options.build / "bin/warpstop", "--batch", *commands(*lines), "--args", self.program, mode]
        return harness.run(command, env=harness.cuda_variables(self.options), timeout=self.options.timeout)

    def in_bounds(self, mode: str) -> None:
        expect(self.job("memory", mode, 0), 0, "filled")

    def overrun(self, mode: str) -> None:
        thread = "block (2048,0,0), thread (0,0,0)" if mode == "mapped" else "block (3,0,0), thread (232,0,0)"
        message = f"Invalid 4-byte global store at ...: 4 bytes past the end of {ALLOCATIONS[mode]}"
        expect(self.job("memory", mode, 1), KILLED, message, thread, at("fill"), "#0", at("fill"))

    def freed(self, mode: str) -> None:
        expect(
            self.job("memory", mode, 0), KILLED, "0 bytes into a 4,000-byte allocation", "has been freed", at("fill")
        )

    def hang(self) -> None:
        expect(self.job("nan; hang 0.5", "spin"), KILLED, "has run for 0.5 s", "which holds 0", at("spin"))

    def deadlock(self) -> None:
        if self.options.device == "sim":  # which sees a deadlock, where a GPU only hangs
            expect(self.job("hang 0.2", "deadlock"), 1, "deadlock: a warp sync waits for lanes")
        else:
            expect(self.job("hang 0.2", "deadlock"), KILLED, "deadlock does not leave the GPU")

    def assertion(self) -> None:
        expect(self.job("assert", "assert"), KILLED, 'Assertion "*value == 1" failed', at("insist"))

    def fault(self) -> None:
        expect(self.job("", "fault"), 1, "illegal memory access", "It was fill.", "WARPSTOP_CATCH=memory")

    def batch_fails(self) -> None:
        expect(self.batch(["catch memory", "run", "backtrace"], "fault"), 1, "the pointer is null", at("fill"))

    def watch_across_launches(self) -> None:
        finished = self.batch(["watch ((int*)arg0)[21] if $new != 2", "run", "continue", "continue"], "overwritten")
        first = ("Old value = 0\nNew value = 1", "kernel 0, innocent", "thread (21,0,0)")
        expect(finished, 0, *first, "Old value = 2\nNew value = -1", "kernel 2, fill", "thread (1,0,0)", at("fill"))

    def training(self, workload: str, caching: bool) -> None:
        if self.options.device == "sim":
            raise harness.Skip("PyTorch needs a GPU")
        if importlib.util.find_spec("torch") is None:
            raise harness.Skip("PyTorch is not installed")
        variables = {} if caching else {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        command = [self.options.build / "bin/warpstop", "--batch", "--json", "-ex", "catch memory", "-ex", "run"]
        command += ["--args", sys.executable, harness.ROOT / "tests/frameworks/workloads.py", workload]
        finished = harness.run(command, env=variables, timeout=10 * self.options.timeout)
        checked = [ended["kernel"]["symbol"] for ended in finished.events("launch-ended")]
        said = "".join(line[:400] + "\n" for each in finished.messages() for line in each.get("text", "").splitlines())
        if finished.status != 0 or "loss " not in finished.stdout or len(checked) < FEWEST_LAUNCHES:
            raise Failure(f"status {finished.status} after {len(checked)} launches\n{said}{finished.stderr}")
        if self.options.verbose:
            print(f"{workload}: {len(checked)} launches of {len(set(checked))} kernels were checked\n{said}")

    def not_interruptible(self) -> None:
        with Bench(self.options) as bench:
            debugger = bench.warpstop("--args", self.program, "spin")
            debugger.ask("run &")
            debugger.wait_for("the launch", lambda: "launched" in debugger.output)
            debugger.ask("interrupt &")
            debugger.wait_for("the kernel's name", lambda: "set kernels spin" in str(debugger.messages))


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.set_defaults(timeout=30)
    options = parser.parse_args()
    programs = Programs(options)
    cases = [Case(f"in bounds: {mode}", partial(programs.in_bounds, mode)) for mode in [*ALLOCATIONS, "other-module"]]
    cases += [Case(f"overrun: {mode}", partial(programs.overrun, mode)) for mode in ALLOCATIONS]
    cases += [Case(mode, partial(programs.freed, mode)) for mode in ("freed", "freed-to-pool")]
    for name in ("hang", "deadlock", "not_interruptible", "assertion", "fault", "batch_fails", "watch_across_launches"):
        cases.append(Case(name, getattr(programs, name)))
    for workload, caching in (("transformer", False), ("convolution", False), ("transformer", True)):
        name = f"training: {workload}{', cached' if caching else ''}"
        cases.append(Case(name, partial(programs.training, workload, caching)))
    return harness.run_cases(cases, options)


if __name__ == "__main__":
    sys.exit(main())
