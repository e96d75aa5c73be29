#!/usr/bin/env python3
"""Debugs, verifies and checks programs that use the driver in unusual ways. Each must print what a plain run prints."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parent / "programs")]

import harness
from harness import Failure, Skip
from session import Bench, Debugger, expect, line_of

Environment = dict[str, str] | None


def command_of(program: str) -> list[str]:
    return f"./{program}".split()


def only_simulated(bench: Bench, reason: str) -> None:
    if bench.options.device != "sim":
        raise Skip(reason)


def is_sanitized(bench: Bench) -> bool:
    return re.search(rb"lib[at]san\.so", Path(bench.library).read_bytes()) is not None


def run_to_end(bench: Bench, program: str, *commands: str, env: Environment = None) -> Debugger:
    """Gives the commands, which must include `run`, and continues from every stop after them."""
    debugger = bench.warpstop("--args", *command_of(program), env=env)
    debugger.ask(*commands)
    while not debugger.events("exited"):
        debugger.ask("continue")
    debugger.finish()
    expect("the program's status", debugger.events("exited")[0]["data"].get("status"), 0)
    plain = bench.start(command_of(program), env)
    expect("the status of a plain run", plain.finish(), 0)
    expect("the program's output", debugger.output, plain.output)
    return debugger


def refusals(debugger: Debugger) -> list[str]:
    return re.findall(r".* runs untouched: .*", "".join(event["text"] for event in debugger.events("notice")))


def expect_refusals(debugger: Debugger, *patterns: str) -> None:
    found = refusals(debugger)
    if len(found) != len(patterns) or not all(map(re.search, patterns, found)):
        raise Failure(f"the refusals are {found}, and should be like {patterns}")


def stops(bench: Bench, program: str, launches: int, kernel: str = "bump", env: Environment = None) -> None:
    debugger = run_to_end(bench, program, f"break {kernel}", "run", env=env)
    expect("the launches that stopped", len(debugger.places_by_launch()), launches)
    expect("what else was said", debugger.notices(), "")


def is_refused_only_if_accepted(bench: Bench) -> None:
    debugger = run_to_end(bench, "launches short_buffer", "break ignores_second", "run")
    accepted = "accepted" in debugger.output
    expect_refusals(debugger, *["ignores_second .* 8 bytes of parameters for 12"] * accepted)


def declared_block(bench: Bench) -> None:
    debugger = run_to_end(bench, "launches declared_block", "break declared", "run")
    expect("the launches that stopped", len(debugger.places_by_launch()), int("accepted" in debugger.output))
    expect_refusals(debugger)


def is_refused_when_failing(bench: Bench, call: str, mode: str, refusal: str) -> None:
    only_simulated(bench, "only the simulated driver can be made to fail")
    path = f"{bench.folder / 'failing' / call}:{harness.simulated_cuda(bench.options.build)}"
    debugger = run_to_end(bench, f"launches {mode}", "break bump", "run", env={"LD_LIBRARY_PATH": path})
    expect_refusals(debugger, f"{refusal}.*{call}")


def simulated_version(bench: Bench, version: int, program: str, launches: int) -> None:
    only_simulated(bench, "only the simulated driver can claim another version")
    stops(bench, program, launches, env={"WARPSTOP_SIM_CUDA_VERSION": str(version)})


def named_cupti(bench: Bench) -> None:
    if not bench.options.cupti:
        raise Skip("it needs --cupti FILE")
    for program, launches in [("launches simple", 1), ("launches graph_with_buffer", 1), ("launches green_stream", 2)]:
        stops(bench, program, launches, env={"WARPSTOP_CUPTI": str(bench.options.cupti)})


def old_driver(bench: Bench) -> None:
    only_simulated(bench, "only the simulated driver can claim another version")
    env = {"WARPSTOP_SIM_CUDA_VERSION": "12030"}
    debugger = bench.warpstop("--batch", "-ex", "break bump", "-ex", "run", "--args", "./launches", "simple", env=env)
    debugger.finish()
    expect("the output", debugger.output, "count 1\n")
    expect("the complaint", "for CUDA 12.3, and warpstop needs 12.4" in debugger.notices(), True)


def incomplete_driver(bench: Bench) -> None:
    """The library is started as a driver starts it, by one that claims CUDA 13."""
    if is_sanitized(bench):
        raise Skip("Python cannot load a sanitized library")
    start = f"import ctypes; ctypes.CDLL({bench.library!r}).InitializeInjection()"
    process = bench.start(
        [sys.executable, "-c", start], {"LD_LIBRARY_PATH": str(bench.folder / "../doctor/incomplete")}
    )
    expect("the status", process.finish(), 0)
    expect(
        "the complaint", "without the debugger: the CUDA driver is too old: it lacks cuFuncLoad" in process.errors, True
    )


def has_history(bench: Bench, program: str) -> None:
    """Going back to before the kernel's store must undo it, or the count comes out too high."""
    debugger = bench.warpstop("--args", *command_of(program))
    debugger.ask("break bump", "run", "delete")
    steps = 0
    while "STG" not in debugger.ask("x/i $pc")["text"]:
        debugger.ask("stepi")
        steps += 1
    debugger.ask("stepi", f"reverse-stepi {steps + 1}")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command_of(program))


def has_no_bad_access(bench: Bench, program: str) -> None:
    debugger = run_to_end(bench, program, "catch memory", "run")
    expect("the stops", debugger.stopped_kernels(), [])
    expect_refusals(debugger)


def use_after_free(bench: Bench) -> None:
    debugger = bench.warpstop("--args", "./memory", "use_after_free")
    debugger.ask("catch memory", "run")
    expect("the launches that ended", len(debugger.events("launch-ended")), 1)
    expect("the finding", "which has been freed" in debugger.events("stopped")[0]["text"], True)


def checked(bench: Bench, check: str, program: str, verdicts: Sequence[str], *options: str) -> Debugger:
    """Runs `verify` or `race`. Each verdict is a pattern for "VERDICT: REASON"."""
    effort = ["--sample", 3] if check == "verify" else ["--runs", 2]
    checker = bench.warpstop(check, *effort, *options, "--args", *command_of(program))
    checker.finish()
    reports = [event["data"] for event in checker.events("verified", "raced")]
    found = [f"{report['verdict']}: {report.get('reason', '')}" for report in reports]
    if len(found) != len(verdicts) or not all(map(re.match, verdicts, found)):
        raise Failure(f"the verdicts are {found}, and should be like {verdicts}")
    bench.expect_plain_output(checker, command_of(program))
    return checker


def spares_capture(bench: Bench, check: str) -> None:
    expect_refusals(
        checked(bench, check, "launches during_capture", ["same"]), "bump .*another stream is being captured"
    )


def host_heap(bench: Bench, check: str) -> None:
    if "count" not in bench.output_of(["./memory", "host_heap"]):
        raise Skip("kernels cannot use plain host memory here")
    checked(bench, check, "memory host_heap", [WRITES_OUTSIDE])


def surface(bench: Bench, check: str) -> None:
    checked(bench, check, "memory surface", ["refused: .*surface"])


def own_race(bench: Bench) -> None:
    """The simulator may give one warp many turns in a row, so there the other needs a longer lead."""
    command = ["./memory", "own_race", "1500" if bench.options.device == "sim" else "100"]
    checker = bench.warpstop("verify", "--args", *command)
    checker.finish()
    (report,) = (event["data"] for event in checker.events("verified"))
    expect("the verdict", report["verdict"], "unsteady")
    if bench.options.device == "sim":  # on a GPU, a plain run that competes with other work may already show it
        expect("the reason", "a race of its own" in report["reason"], True)
    bench.expect_plain_output(checker, command)


def gives_memory_back(bench: Bench, room_for_save_area: bool) -> None:
    """Without that room, the launch goes on with its save area in host memory."""
    if not room_for_save_area:
        only_simulated(bench, "a GPU does not give out its last bytes")
    spared_kib = 32 if not room_for_save_area else 8 << 10 if bench.options.device == "sim" else 100 << 10
    program = f"memory takes_all {spared_kib}"
    commands = (f"break {line_of('lingers', HERE)}", "run", "delete")
    debugger = run_to_end(bench, program, *commands, env={"WARPSTOP_SIM_MEMORY": "600M"})
    expect("the output", debugger.output, "still free: 1\nthe rest: cudaSuccess\ncount 2048\n")
    expect("the stops", debugger.stopped_kernels(), ["lingers"])


def survives_without_host_memory(bench: Bench, mode: str, word: str) -> None:
    """The larger grid has blocks that have yet to start at the stop."""
    if is_sanitized(bench):
        raise Skip("a sanitizer has its own allocator")
    env = {"LD_PRELOAD": str(bench.folder / "libshort_of_memory.so")}
    for blocks in (2, 40 if bench.options.device == "sim" else 2000):
        debugger = run_to_end(bench, f"memory {mode} {blocks}", f"break {line_of(word, HERE)}", "run", env=env)
        expect("the launch's end", [end["data"]["outcome"] for end in debugger.events("launch-ended")], ["finished"])
        expect_refusals(debugger, "the host has no memory")


WRITES_OUTSIDE = "refused: .*outside the allocations"
WRITTEN_MEMORY = ("mapped", "graph_allocation", "failed_free", "pool_after_reset")

CASES: dict[str, Callable[[Bench], object]] = {
    "cuLaunch and cuLaunchGrid": partial(stops, program="launches legacy", launches=3, kernel="staged"),
    "cuLaunchCooperativeKernelMultiDevice": partial(stops, program="launches multi_device", launches=1),
    "bad shapes": partial(stops, program="launches bad_shapes", launches=1),
    "bad buffers of parameters": partial(stops, program="launches bad_buffers", launches=1),
    "a launch that seems invalid": is_refused_only_if_accepted,
    "a block of one that stands for the declared block": declared_block,
    "a graph with a buffer of parameters": partial(stops, program="launches graph_with_buffer", launches=1),
    "green context's stream": partial(stops, program="launches green_stream", launches=2),
    "green context current": partial(stops, program="launches green_current", launches=2),
    "no context current": partial(stops, program="launches no_context", launches=1),
    "cuKernelSetAttribute": partial(stops, program="launches kernel_attribute", launches=1, kernel="staged"),
    "failing: a kernel cannot be identified": partial(
        is_refused_when_failing, call="cuFuncGetName", mode="simple", refusal="bump runs untouched"
    ),
    "failing: a graph's parameters cannot be read": partial(
        is_refused_when_failing, call="cuFuncGetParamInfo", mode="graph_with_buffer", refusal="bump runs untouched"
    ),
    "failing: a graph's nodes cannot be read": partial(
        is_refused_when_failing, call="cuGraphNodeGetType", mode="graph_with_buffer", refusal="A kernel runs untouched"
    ),
    "version: CUDA 12.8": partial(simulated_version, version=12080, program="launches graph_with_buffer", launches=1),
    "version: CUDA 12.4": partial(simulated_version, version=12040, program="launches simple", launches=1),
    "version: CUDA 12.3": old_driver,
    "version: a driver that lacks a function": incomplete_driver,
    "version: a CUPTI that is named": named_cupti,
    **{f"history: {mode}": partial(has_history, program=f"memory {mode}") for mode in ("unusable", *WRITTEN_MEMORY)},
    **{
        f"catch memory: {mode}": partial(has_no_bad_access, program=f"memory {mode}")
        for mode in ("graph_allocation", "captured_free", "pool_after_reset", "constant", "queued_free")
    },
    "catch memory: use_after_free": use_after_free,
    "verify: a race of the kernel's own": own_race,
    "GPU memory is given back": partial(gives_memory_back, room_for_save_area=True),
    "GPU memory is given back, and none is left": partial(gives_memory_back, room_for_save_area=False),
    "no host memory for a stop": partial(survives_without_host_memory, mode="no_host_memory", word="reverses"),
    "no host memory for a stop, with a counted barrier": partial(
        survives_without_host_memory, mode="no_host_memory_counted", word="reverses_counted"
    ),
}
for program, verdicts in {
    "launches bad_shapes": ["same"],
    "launches green_current": ["same"] * 2,
    "memory captured_free": ["same"] * 2,
    **{f"memory {mode}": ["same"] for mode in ("unusable", *WRITTEN_MEMORY)},
}.items():
    CASES[f"verify: {program.split()[1]}"] = partial(checked, check="verify", program=program, verdicts=verdicts)
for check in ("verify", "race"):
    for mode, verdicts in {
        "device_heap": ["refused: .*malloc", WRITES_OUTSIDE, "same", "refused: .*free"],
        "printing": ["same", "refused: it prints"],
        "managed": ["same"],
        "busy_pinned": ["same"],
    }.items():
        CASES[f"{check}: {mode}"] = partial(checked, check=check, program=f"memory {mode}", verdicts=verdicts)
    CASES |= {
        f"{check}: busy_stream": lambda bench, check=check: checked(
            bench, check, "memory busy_stream", ["same"], "--kernels", "bump"
        ),
        f"{check}: during_capture": partial(spares_capture, check=check),
        f"{check}: host_heap": partial(host_heap, check=check),
        f"{check}: surface": partial(surface, check=check),
    }


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--cupti", type=os.path.abspath, metavar="FILE", help="another CUPTI to try on a GPU")
    options = parser.parse_args()

    def attempt(case: Callable[[Bench], object]) -> None:
        with Bench(options) as bench:
            bench.folder = options.build / "test-data/driver"
            case(bench)

    return harness.run_cases([harness.Case(name, partial(attempt, case)) for name, case in CASES.items()], options)


if __name__ == "__main__":
    sys.exit(main())
