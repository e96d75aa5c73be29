"""The rows about stopping and stepping, in kernels that are built with -G."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import cache, partial

from bench import Bench, Row, marked_lines, median_of
from sessions import PATIENCE, CudaGdb, Failure, Warpstop, run

LINES = marked_lines("stops.cu")
MILLION = 1 << 20


def place(mark: str) -> str:
    return f"stops.cu:{LINES[mark]}"


def time_condition(bench: Bench, threads: int, others: int = 0, record: bool = True) -> float:
    """From a stop in the kernel before, to the last thread. Each run has a new condition, and so needs a new shadow."""
    runs = 9
    with bench.warpstop(bench.program("stops", "streaming", threads, runs)) as debugger:
        debugger.ask("break marker")
        debugger.ask(f"break {place('store')}")
        if not record:
            debugger.ask("set record off")
        for number in range(others):
            debugger.ask(f"break streaming+{16 * (1 + number % 25)} if blockIdx.x == {MILLION + number}")
        times = []
        for number in range(runs):
            debugger.stop("continue" if number else "run")
            debugger.ask(f"condition 2 i == {threads - 1} && n != {number}")
            times.append(debugger.stop("continue", LINES["store"]))
            if debugger.events["stopped"]["focus"]["block"][0] != threads // 256 - 1:
                raise debugger.failure("the wrong block stopped")
        return statistics.median(times)


def time_condition_in_cuda_gdb(bench: Bench, threads: int, patience: float) -> float:
    with CudaGdb(bench.program("stops", "streaming", threads, 1)) as debugger:
        debugger.ask("break marker")
        debugger.stop("run")
        debugger.ask(f"break {place('store')} if i == {threads - 1}")
        return debugger.stop("continue", patience)


def condition(bench: Bench) -> Iterator[Row]:
    for name, threads, target, patience in (
        ("condition", 1 << 16, 0.005, 2 * bench.patience),
        ("condition-16m", 16 * MILLION, 0.025, bench.patience / 2),
    ):
        yield Row(
            name,
            f"`continue` to a condition that is true only in the last of {threads:,} threads",
            "s",
            time_condition(bench, threads),
            target,
            other=bench.cuda_gdb(partial(time_condition_in_cuda_gdb, bench, threads, patience), patience),
        )
        # Leaving the stop before copies the program's memory, so that `reverse-continue` could come back.
        unrecorded = time_condition(bench, threads, record=False)
        yield Row(f"{name}-unrecorded", "The same, after `set record off`", "s", unrecorded, target)


def time_steps(debugger: Warpstop | CudaGdb, counts: dict[str, int]) -> dict[str, list[float]]:
    debugger.ask(f"tbreak {place('load')}")
    debugger.stop("run")
    return {command: [debugger.stop(command) for _ in range(count)] for command, count in counts.items()}


def time_warpstop_steps(bench: Bench, threads: int, record: bool = True) -> dict[str, list[float]]:
    with bench.warpstop(bench.program("stops", "stepping", threads, 1)) as debugger:
        if not record:
            debugger.ask("set record off")
        return time_steps(debugger, {"stepi": 101, "next": 101})


def steps(bench: Bench) -> Iterator[Row]:
    @cache
    def theirs() -> dict[str, list[float]]:
        with CudaGdb(bench.program("stops", "stepping", MILLION, 1)) as debugger:
            return time_steps(debugger, {"next": 5, "stepi": 9})

    def their_median(command: str) -> float:
        return statistics.median(theirs()[command])

    ours = time_warpstop_steps(bench, MILLION)
    for command, target in (("stepi", 0.001), ("next", 0.003)):
        yield Row(
            command,
            f"`{command}`, in a grid of {MILLION:,} threads",
            "s",
            statistics.median(ours[command]),
            target,
            other=bench.cuda_gdb(partial(their_median, command), PATIENCE),
            details={"first": ours[command][0]},
        )
    unrecorded = statistics.median(time_warpstop_steps(bench, MILLION, record=False)["stepi"])
    yield Row("stepi-unrecorded", "`stepi` after `set record off`", "s", unrecorded)


def time_interrupt(debugger: Warpstop) -> tuple[float, float]:
    """Until the GPU is idle, and until the prompt."""
    debugger.ask("continue &")
    time.sleep(0.05)
    whole = debugger.stop("interrupt")
    debugger.ask("show slice")
    return debugger.result["launch"]["leaving_ms"] / 1000, whole


def full_gpu(bench: Bench) -> Iterator[Row]:
    with bench.warpstop(bench.program("stops", "full")) as debugger:
        debugger.ask(f"break {place('full')}")
        debugger.stop("run", LINES["full"])
        threads, size, copies = (debugger.finding(name) for name in ("threads", "bytes", "copies"))
        across = median_of(5, lambda: debugger.ask("across i"))
        if debugger.result["saved"] != threads:
            raise debugger.failure("the GPU was not full")
        yield Row("across", f"`across` over {threads:,} threads", "s", across, 0.05)

        cycle = median_of(21, lambda: debugger.stop("continue"))
        measure = f"Resume a full GPU and stop it again, with {size / MILLION:.0f} MiB of state"
        yield Row("stop-resume", measure + " (plain: copying it to the host and back)", "s", cycle, 3 * copies, copies)
        debugger.ask("set record off")
        unrecorded = median_of(21, lambda: debugger.stop("continue"))
        yield Row("stop-resume-unrecorded", "The same, after `set record off`", "s", unrecorded, plain=copies)

        debugger.ask("disable")
        debugger.ask("set kernels endless")
        idle, prompt = zip(*(time_interrupt(debugger) for _ in range(11)), strict=True)
        yield Row("interrupt", "Interrupt of a full GPU, until it is idle", "s", statistics.median(idle), 0.0003)
        yield Row("interrupt-prompt", "The same, until the prompt", "s", statistics.median(prompt))


def neighbour(bench: Bench) -> Iterator[Row]:
    def latency() -> float:
        return run(bench.program("host", "latency"))["seconds"]

    def latency_during_stop(debugger: Warpstop | CudaGdb) -> float:
        with debugger:
            time_steps(debugger, {})
            return latency()

    program = bench.program("stops", "stepping", MILLION, 1)
    yield Row(
        "neighbour",
        "Another process's short kernel, during a stop",
        "s",
        latency_during_stop(bench.warpstop(program)),
        plain=latency(),
        other=bench.cuda_gdb(lambda: latency_during_stop(CudaGdb(program)), PATIENCE),
    )


def growth_row(name: str, measure: str, unit: str, usual: float, tenfold: float) -> Row:
    return Row(f"growth-{name}", measure, unit, tenfold, table="growth", details={"usual": usual})


def grid_growth(bench: Bench) -> Iterator[Row]:
    def memory(threads: int) -> float:
        program = bench.program("stops", "streaming", threads, 1)
        variables = bench.injected(on_stop="continue", **{"break": f"{place('store')} if i == 0"})
        return run(program, variables)["resident"] - run(program)["resident"]

    sizes = (MILLION, 10 * MILLION)
    yield growth_row("condition", "1M threads: a condition", "s", *(time_condition(bench, size) for size in sizes))
    stepi = (statistics.median(time_warpstop_steps(bench, size)["stepi"]) for size in sizes)
    yield growth_row("stepi", "1M threads: `stepi`", "s", *stepi)
    yield growth_row("grid-memory", "1M threads: host memory added by a stop", "bytes", *map(memory, sizes))


def breakpoint_growth(bench: Bench) -> Iterator[Row]:
    times = (time_condition(bench, 1 << 16, count - 2) for count in (10, 100))
    yield growth_row("breakpoints", "10 breakpoints: a condition", "s", *times)


def stop_growth(bench: Bench) -> Iterator[Row]:
    stops = 10000
    with tempfile.NamedTemporaryFile("r") as log:
        variables = bench.injected(
            on_stop="continue", log=f"error:{log.name}", **{"break": place("store") + " if i == 0"}
        )
        found = run(bench.program("stops", "many", stops), variables)
        if (counted := log.read().count("Breakpoint 1, ")) != stops:
            raise Failure(f"there were {counted} stops")
    for name, what, unit in (("seconds", "time", "s"), ("resident", "host memory", "bytes")):
        yield growth_row(f"stops-{name}", f"1,000 stops: {what}", unit, found[f"tenth {name}"], found[f"all {name}"])
