"""The rows about how much slower a debugged kernel runs."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from bench import Bench, Row, geometric_mean, marked_lines
from rows_torch import FALSE_CONDITION, Times, torch_findings
from sessions import Failure, run

HOT_LINES = {mark.removeprefix("hot "): line for mark, line in marked_lines("kernels.cu").items()}


def same_results(plain: Mapping[str, float], other: Mapping[str, float]) -> Mapping[str, float]:
    if differing := [name for name in plain if name.endswith("checksum") and other[name] != plain[name]]:
        raise Failure(f"results differ from the plain run's: {', '.join(differing)}")
    return other


def ratio_rows(name: str, measure: str, ratios: Mapping[str, float], mean: float, worst: float) -> Iterator[Row]:
    yield Row(name, f"{measure}: geometric mean of {len(ratios)} kernels", "x", geometric_mean(ratios.values()), mean)
    slowest = max(ratios, key=lambda kernel: ratios[kernel])
    yield Row(f"{name}-worst", f"The worst of them (`{slowest}`)", "x", ratios[slowest], worst)


def kernel_rows(times: Mapping[str, Times]) -> Iterator[Row]:
    for kernel, each in times.items():
        ratio, details = each.condition / each.plain, {"interruptible": each.interruptible / each.plain}
        yield Row(kernel, f"`{kernel}`", "x", ratio, plain=each.plain, table="kernels", details=details)


def overhead(bench: Bench) -> Iterator[Row]:
    program = bench.program("kernels", "all", 15, 0)
    plain = run(program)

    def debug(commands: Iterable[str]) -> Mapping[str, float]:
        with bench.warpstop(program) as debugger:
            for command in (*commands, "run"):
                debugger.ask(command)
            if "exited" not in debugger.events or debugger.events["exited"]["unbound"]:
                raise debugger.failure("a kernel stopped, or a breakpoint never bound")
        return same_results(plain, debugger.findings)

    ready = debug([f"set kernels {' '.join(HOT_LINES)}"])
    tested = debug(f"break kernels.cu:{line} if {FALSE_CONDITION}" for line in HOT_LINES.values())
    times = {kernel: Times(plain[kernel], ready[kernel], tested[kernel]) for kernel in HOT_LINES}
    yield from kernel_rows(times)
    if bench.torch:
        times |= torch_findings(bench).kernels
        yield from kernel_rows(torch_findings(bench).kernels)

    conditions = {kernel: each.condition / each.plain for kernel, each in times.items()}
    readiness = {kernel: each.interruptible / each.plain for kernel, each in times.items()}
    measure = "Kernel time with a false condition on its hottest line"
    yield from ratio_rows("false-condition", measure, conditions, 1.15, 1.6)
    yield from ratio_rows("interruptible", "Kernel time when merely interruptible", readiness, 1.03, 1.15)


def dprintf(bench: Bench) -> Iterator[Row]:
    threads = 1 << 20
    place = f"printing.cu:{marked_lines('printing.cu')['print']}"
    index = "blockIdx.x * blockDim.x + threadIdx.x"
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = Path(folder, "printf.txt"), Path(folder, "dprintf.txt")
        plain = run(bench.program("printing", threads, theirs))["seconds"]
        setting = f'--output {ours} {place},"%d %f\\n",{index},((float*)arg0)[{index}]'
        debugged = run(bench.program("printing", threads), bench.injected(dprintf=setting))["seconds"]
        if sorted(ours.read_text().splitlines()) != sorted(theirs.read_text().splitlines()):
            raise Failure("dprintf and printf wrote different lines")
    measure = f"`dprintf` of two values from {threads:,} threads to a file; the plain run uses device `printf`"
    yield Row("dprintf", measure, "s", debugged, plain / 10, plain)


def slicing_rows(bench: Bench, name: str, waves: int, seconds: int, grid: str) -> Iterator[Row]:
    plain = run(bench.program("kernels", "long", waves, seconds, 0))
    with bench.warpstop(bench.program("kernels", "long", waves, seconds, int(plain["trips"]))) as debugger:
        debugger.ask("set slice 10")
        debugger.ask("run")
        sliced = same_results(plain, debugger.findings)
        launches = debugger.take_launches()
    ended = next(launch for launch in launches if launch["kernel"]["name"] == "long_run")
    measure = f"A {seconds} s kernel {grid}, sliced at 10 ms, with the same result"
    details = {"slices": ended["slices"]}
    yield Row(name, measure, "s", sliced["seconds"], 1.05 * plain["seconds"], plain["seconds"], details=details)
    yield Row(f"{name}-stay", "Its longest stay on the GPU", "s", ended["longest_stay_ms"] / 1000, 0.012)


def slicing(bench: Bench) -> Iterator[Row]:
    yield from slicing_rows(bench, "sliced", 1, 1 if bench.quick else 10, "whose blocks just fill the GPU")
    yield from slicing_rows(bench, "sliced-waves", 16, 1 if bench.quick else 3, "with 16 times as many blocks")
