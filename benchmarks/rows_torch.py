"""The rows that need PyTorch. It is slow to start, so one process serves several."""

import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TextIO

from bench import SOURCES, Bench, Row
from sessions import CudaGdb, Session, Warpstop, run

# Optimized code has no variables to test. Unlike a test of threadIdx, this cannot be decided once for a whole loop.
FALSE_CONDITION = "$R4 == 0x7fedcba9"
KERNELS = ("cublas_sgemm", "torch_sigmoid")
RUNS = 9
TRACED_STEPS = 4000
MEBIBYTE = 1 << 20


@dataclass(frozen=True)
class Times:
    plain: float
    interruptible: float
    condition: float


@dataclass
class TorchFindings:
    kernels: dict[str, Times] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)


def torch_program(orders: object = os.devnull) -> list[object]:
    return [sys.executable, SOURCES / "torch_program.py", orders]


def start_time(session: Session, patience: float = 60) -> float:
    with session:
        return session.finding("started", patience) - session.started


def torch_start_up(bench: Bench) -> Iterator[Row]:
    under_cli = [bench.build / "bin/warpstop", "--batch", "--args", *torch_program()]
    pairs = [
        (start_time(Session(torch_program())), start_time(Session(under_cli))) for _ in range(1 if bench.quick else 3)
    ]
    plain, ours = map(statistics.median, zip(*pairs, strict=True))
    theirs = bench.cuda_gdb(lambda: start_time(CudaGdb(torch_program(), to_end=True), bench.patience))
    yield Row("start-torch", "`import torch` and a first kernel", "s", ours, 1.1 * plain, plain, theirs)


class DebuggedTorch:
    def __init__(self, debugger: Warpstop, orders: TextIO) -> None:
        self.debugger = debugger
        self.orders = orders

    def order(self, line: str) -> None:
        print(line, file=self.orders, flush=True)

    def time(self, kernel: str, runs: int = RUNS) -> float:
        self.order(f"{kernel} {runs}")
        return self.debugger.finding(kernel)

    def stop_in(self, kernel: str) -> None:
        self.order(f"{kernel} 1")
        self.debugger.stop("wait")

    def let_go(self, kernel: str) -> None:
        self.debugger.ask("continue &")
        self.debugger.finding(kernel)

    def first_breakpoint(self) -> Row:
        start = time.monotonic()
        self.debugger.ask("tbreak vectorized_elementwise_kernel")
        self.stop_in("torch_square")
        seconds = time.monotonic() - start
        self.debugger.ask("info modules")
        size = next(module["bytes"] for module in self.debugger.result["modules"] if module["current"])
        self.let_go("torch_square")
        measure = f"The first breakpoint, from `break` to the stop, in a PyTorch cubin of {size / 1e6:.1f} MB"
        return Row("first-breakpoint", measure, "s", seconds, 0.1)

    def hottest_instruction(self, kernel: str) -> tuple[str, int]:
        """These kernels have no lines, so it is the instruction that a thread's first steps visit most."""
        self.debugger.ask("set cuda break_on_launch application")
        self.stop_in(kernel)
        self.debugger.ask("set cuda break_on_launch none")
        symbol = ""
        visits: Counter[int] = Counter()
        for _ in range(TRACED_STEPS):
            self.debugger.stop("stepi")
            stop = self.debugger.events["stopped"]
            if "exited" in stop:
                break
            symbol = stop["kernel"]["symbol"]
            visits[int(stop["place"]["pc"].rpartition("+")[2], 16)] += 1
        self.let_go(kernel)
        most = [offset for offset, count in visits.items() if count == max(visits.values())]
        return symbol, most[len(most) // 2]

    def times(self, kernel: str, plain: float) -> Times:
        symbol, offset = self.hottest_instruction(kernel)
        self.debugger.ask(f"set kernels {symbol}")
        interruptible = self.time(kernel)
        self.debugger.ask("set kernels")
        self.debugger.ask(f"break {symbol}+{offset:#x} if {FALSE_CONDITION}")
        condition = self.time(kernel)
        self.debugger.ask("delete")
        return Times(plain, interruptible, condition)


def run_debugged(program: DebuggedTorch, plain: dict[str, float]) -> TorchFindings:
    debugger = program.debugger
    program.order("train")
    added = debugger.finding("resident") - plain["resident"]
    debugger.ask("info modules")
    cubins = sum(module.get("bytes", 0) for module in debugger.result["modules"])
    measure = f"Host memory added to a PyTorch training step, whose cubins have {cubins / MEBIBYTE:.0f} MiB"
    memory = Row("memory-torch", measure, "bytes", added, cubins + 20 * MEBIBYTE)
    added = debugger.finding("private") - plain["private"]
    private = Row("memory-torch-private", "The same, without the pages of mapped files", "bytes", added, memory.target)

    program.order("prepare")
    debugger.finding("prepared")
    for kernel in (*KERNELS, "torch_square"):
        program.time(kernel, 1)  # so that the library's own loading is not counted
    first = program.first_breakpoint()
    return TorchFindings({kernel: program.times(kernel, plain[kernel]) for kernel in KERNELS}, [first, memory, private])


@cache
def torch_findings(bench: Bench) -> TorchFindings:
    with tempfile.TemporaryDirectory() as folder:
        script, pipe = Path(folder, "script"), Path(folder, "pipe")
        script.write_text("train\nprepare\n" + "".join(f"{kernel} {RUNS}\n" for kernel in KERNELS))
        plain = run(torch_program(script))
        os.mkfifo(pipe)
        # Opened for reading too, so that this does not wait for the program.
        with bench.warpstop(torch_program(pipe)) as debugger, open(os.open(pipe, os.O_RDWR), "w") as orders:
            debugger.ask("run &")
            return run_debugged(DebuggedTorch(debugger, orders), plain)


def torch_costs(bench: Bench) -> Iterator[Row]:
    yield from torch_findings(bench).rows
