"""The rows that set warpstop's checks beside compute-sanitizer's tools."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bench import SOURCES, Bench, Figure, Row, geometric_mean
from rows_kernels import HOT_LINES, same_results
from sessions import Command, Overdue, Session, run

BUGS = SOURCES.parent / "tests/bugs"
TOOLS = {"memory": "memcheck", "race": "racecheck", "unwritten": "initcheck", "sync": "synccheck", "nan stored": None}
# As multiples of the plain time. The other checks are to take a fifth of their tool's.
TARGETS = {"memory": 2.0, "nan stored": 1.5}
HANG_PATIENCE = 8.0


def sanitized(tool: str, program: Command) -> Command:
    return ["compute-sanitizer", "--tool", tool, *program]


def check_times(bench: Bench) -> Iterator[Row]:
    def slowdown(plain: Mapping[str, float], found: Mapping[str, float]) -> float:
        same_results(plain, found)
        return geometric_mean(found[kernel] / plain[kernel] for kernel in HOT_LINES)

    for kind, tool in TOOLS.items():
        # Checks for races are by far the slowest, so they get a smaller problem.
        program = bench.program("kernels", "all", 1, 3 if kind == "race" else 1)
        plain = run(program)
        ours = slowdown(plain, run(program, bench.injected(catch=kind)))
        theirs = Figure(slowdown(plain, run(sanitized(tool, program), patience=300))) if tool else None
        target = TARGETS.get(kind, theirs.value / 5 if theirs else None)
        measure = f"Slowdown under `catch {kind}`" + (f" and {tool}" if tool else "")
        yield Row(tool or "nan-stored", measure, "x", ours, target, other=theirs, table="checks")


def peak_memory(program: Command, variables: Mapping[str, str] | None = None) -> float:
    """Of the whole GPU, since the debugger has cudaMemGetInfo count its own memory as free."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=20"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as meter:
        try:
            run(program, variables)
        finally:
            meter.terminate()
        return max(map(int, meter.communicate()[0].split())) * 2.0**20


def check_memory(bench: Bench) -> Iterator[Row]:
    program = bench.program("kernels", "all", 1, 2)
    plain, ours = peak_memory(program), peak_memory(program, bench.injected(catch="; ".join(TOOLS)))
    measure = "GPU memory under all of those checks, as a multiple of the program's"
    yield Row("check-memory", measure, "x", ours / plain, 1.5, table="checks", details={"plain": plain})


def planted_bugs() -> Iterator[tuple[str, str, list[str]]]:
    """Each case's program, its name and the `FILE:LINE` of its marks. Cases whose names begin alike may share one."""
    for source in sorted(BUGS.glob("*.cu")):
        text = source.read_text()
        lines = enumerate(text.splitlines(), 1)
        marks = [(found[1], number) for number, line in lines if (found := re.search(r"// @(\w+)$", line))]
        for case in re.findall(r"CASE\((\w+)\)", text):
            if places := [f"{source.name}:{number}" for mark, number in marks if case.startswith(mark)]:
                yield source.stem, case, places


def names_a_place(command: Command, places: list[str]) -> bool:
    with Session(command) as session, suppress(Overdue):
        while session.read(session.started + HANG_PATIENCE) is not None:
            pass
    return any(re.search(rf"\b{re.escape(place)}\b", line) for place in places for line in session.transcript)


def findings(bench: Bench) -> Iterator[Row]:
    finders: dict[str, list[str]] = {}
    for name, case, places in planted_bugs():
        program = [bench.build / "test-data/bugs" / name, case]
        commands = {tool: sanitized(tool, program) for tool in TOOLS.values() if tool}
        commands["warpstop"] = [bench.build / "bin/warpstop", "check", "--timeout", 1, "--args", *program]
        with ThreadPoolExecutor(len(commands)) as pool:  # nothing is timed here
            named = {tool: pool.submit(names_a_place, command, places) for tool, command in commands.items()}
        finders[case] = [tool for tool, answer in named.items() if answer.result()]
    ours = sum("warpstop" not in tools for tools in finders.values())
    theirs = sum(set(tools) <= {"warpstop"} for tools in finders.values())
    measure = f"Of {len(finders)} planted bugs, those whose line no check names"
    yield Row("findings", measure, "count", ours, 2, other=Figure(theirs), table="checks", details={"by": finders})
