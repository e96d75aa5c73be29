"""Debugs, verifies and checks programs that use the driver in unusual ways. Each must print what a plain run prints."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from tests.harness import cases
from tests.programs.session import Bench, Debugger, line_of

HERE = Path(__file__).resolve().parent
WRITES_OUTSIDE = "refused: .*outside the allocations"
WRITTEN_MEMORY = ("unusable", "mapped", "graph_allocation", "failed_free", "pool_after_reset")

Environment = dict[str, str] | None

each_check = pytest.mark.parametrize("check", ["verify", "race"])
claims_a_version = pytest.mark.simulator("only the simulated driver can claim another version")


@pytest.fixture
def bench(bench: Bench) -> Bench:
    bench.folder = bench.options.build / "test-data/driver"
    return bench


def command_of(program: str) -> list[str]:
    return f"./{program}".split()


def is_sanitized(bench: Bench) -> bool:
    return re.search(rb"lib[at]san\.so", Path(bench.library).read_bytes()) is not None


def run_to_end(bench: Bench, program: str, *commands: str, env: Environment = None) -> Debugger:
    """Gives the commands, which must include `run`, and continues from every stop after them."""
    debugger = bench.warpstop("--args", *command_of(program), env=env)
    debugger.ask(*commands)
    while not debugger.events("exited"):
        debugger.ask("continue")
    debugger.finish()
    assert debugger.events("exited")[0]["data"].get("status") == 0
    plain = bench.start(command_of(program), env)
    assert plain.finish() == 0
    assert debugger.output == plain.output
    return debugger


def refusals(debugger: Debugger) -> list[str]:
    return re.findall(r".* runs untouched: .*", "".join(event["text"] for event in debugger.events("notice")))


def expect_refusals(debugger: Debugger, *patterns: str) -> None:
    found = refusals(debugger)
    assert len(found) == len(patterns) and all(map(re.search, patterns, found)), (
        f"the refusals are {found}, and should be like {patterns}"
    )


def stops(bench: Bench, program: str, launches: int, kernel: str = "bump", env: Environment = None) -> None:
    debugger = run_to_end(bench, program, f"break {kernel}", "run", env=env)
    assert len(debugger.places_by_launch()) == launches, "the launches that stopped"
    expected = ("The driver rejected", "Launched from")
    others = [line for line in debugger.notices().splitlines() if not line.startswith(expected)]
    assert others == [], "what else was said"
    assert ("The driver rejected" in debugger.notices()) == ("rejected with" in debugger.output)


@cases(
    "mode, launches, kernel",
    {
        "cuLaunch and cuLaunchGrid": ("legacy", 3, "staged"),
        "cuLaunchCooperativeKernelMultiDevice": ("multi_device", 1, "bump"),
        "bad shapes": ("bad_shapes", 1, "bump"),
        "a short buffer of parameters": ("short_buffer", 1, "ignores_second"),
        "bad buffers of parameters": ("bad_buffers", 1, "bump"),
        "a graph with a buffer of parameters": ("graph_with_buffer", 1, "bump"),
        "green context's stream": ("green_stream", 2, "bump"),
        "green context current": ("green_current", 2, "bump"),
        "no context current": ("no_context", 1, "bump"),
        "cuKernelSetAttribute": ("kernel_attribute", 1, "staged"),
    },
)
def test_launches_stop(bench, mode, launches, kernel):
    stops(bench, f"launches {mode}", launches, kernel)


def test_a_block_of_one_stands_for_the_declared_block(bench):
    debugger = run_to_end(bench, "launches declared_block", "break declared", "run")
    assert len(debugger.places_by_launch()) == int("accepted" in debugger.output), "the launches that stopped"
    expect_refusals(debugger)


@pytest.mark.simulator("only the simulated driver can be made to fail")
@cases(
    "call, mode, refusal",
    {
        "a kernel cannot be identified": ("cuFuncGetName", "simple", "bump runs untouched"),
        "a graph's parameters cannot be read": ("cuFuncGetParamInfo", "graph_with_buffer", "bump runs untouched"),
        "a graph's nodes cannot be read": ("cuGraphNodeGetType", "graph_with_buffer", "A kernel runs untouched"),
    },
)
def test_a_failing_call_gives_a_refusal(bench, call, mode, refusal):
    path = f"{bench.folder / 'failing' / call}:{bench.options.simulated_cuda}"
    debugger = run_to_end(bench, f"launches {mode}", "break bump", "run", env={"LD_LIBRARY_PATH": path})
    expect_refusals(debugger, f"{refusal}.*{call}")


@claims_a_version
@pytest.mark.parametrize(("version", "mode"), [(12080, "graph_with_buffer"), (12040, "simple")])
def test_older_version(bench, version, mode):
    stops(bench, f"launches {mode}", 1, env={"WARPSTOP_SIM_CUDA_VERSION": str(version)})


def test_named_cupti(bench):
    if not bench.options.cupti:
        pytest.skip("it needs --cupti=FILE")
    for program, launches in [("launches simple", 1), ("launches graph_with_buffer", 1), ("launches green_stream", 2)]:
        stops(bench, program, launches, env={"WARPSTOP_CUPTI": str(bench.options.cupti)})


@claims_a_version
def test_too_old_a_version(bench):
    env = {"WARPSTOP_SIM_CUDA_VERSION": "12030"}
    debugger = bench.warpstop("--batch", "-ex", "break bump", "-ex", "run", "--args", "./launches", "simple", env=env)
    debugger.finish()
    assert debugger.output == "count 1\n"
    assert "for CUDA 12.3, and warpstop needs 12.4" in debugger.notices()


def test_incomplete_driver(bench):
    """The library is started as a driver starts it, by one that claims CUDA 13."""
    if is_sanitized(bench):
        pytest.skip("Python cannot load a sanitized library")
    start = f"import ctypes; ctypes.CDLL({bench.library!r}).InitializeInjection()"
    process = bench.start(
        [sys.executable, "-c", start], {"LD_LIBRARY_PATH": str(bench.folder / "../doctor/incomplete")}
    )
    assert process.finish() == 0
    assert "without the debugger: the CUDA driver is too old: it lacks cuFuncLoad" in process.errors


@pytest.mark.parametrize("program", [f"memory {mode}" for mode in WRITTEN_MEMORY])
def test_history(bench, program):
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


@pytest.mark.parametrize("mode", ["graph_allocation", "captured_free", "pool_after_reset", "constant", "queued_free"])
def test_no_bad_access(bench, mode):
    debugger = run_to_end(bench, f"memory {mode}", "catch memory", "run")
    assert debugger.stopped_kernels() == []
    expect_refusals(debugger)


def test_use_after_free(bench):
    debugger = bench.warpstop("--args", "./memory", "use_after_free")
    debugger.ask("catch memory", "run")
    assert len(debugger.events("launch-ended")) == 1, "the launches that ended"
    assert "which has been freed" in debugger.events("stopped")[0]["text"]


def checked(bench: Bench, check: str, program: str, verdicts: Sequence[str], *options: str) -> Debugger:
    """Runs `verify` or `race`. Each verdict is a pattern for "VERDICT: REASON"."""
    effort = ["--sample", 3] if check == "verify" else ["--runs", 2]
    checker = bench.warpstop(check, *effort, *options, "--args", *command_of(program))
    checker.finish()
    reports = [event["data"] for event in checker.events("verified", "raced")]
    found = [f"{report['verdict']}: {report.get('reason', '')}" for report in reports]
    assert len(found) == len(verdicts) and all(map(re.match, verdicts, found)), (
        f"the verdicts are {found}, and should be like {verdicts}"
    )
    bench.expect_plain_output(checker, command_of(program))
    return checker


@cases(
    "program, launches",
    {
        "bad_shapes": ("launches bad_shapes", 1),
        "green_current": ("launches green_current", 2),
        "captured_free": ("memory captured_free", 2),
        **{mode: (f"memory {mode}", 1) for mode in WRITTEN_MEMORY},
    },
)
def test_verify(bench, program, launches):
    checked(bench, "verify", program, ["same"] * launches)


@each_check
@cases(
    "mode, verdicts",
    {
        "device_heap": ("device_heap", ["refused: .*malloc", WRITES_OUTSIDE, "same", "refused: .*free"]),
        "printing": ("printing", ["same", "refused: it prints"]),
        "managed": ("managed", ["same"]),
        "busy_pinned": ("busy_pinned", ["same"]),
    },
)
def test_check(bench, check, mode, verdicts):
    checked(bench, check, f"memory {mode}", verdicts)


@each_check
def test_check_beside_a_busy_stream(bench, check):
    checked(bench, check, "memory busy_stream", ["same"], "--kernels", "bump")


@each_check
def test_check_spares_a_capture(bench, check):
    expect_refusals(
        checked(bench, check, "launches during_capture", ["same"]), "bump .*another stream is being captured"
    )


@each_check
def test_check_host_heap(bench, check):
    if "count" not in bench.output_of(["./memory", "host_heap"]):
        pytest.skip("kernels cannot use plain host memory here")
    checked(bench, check, "memory host_heap", [WRITES_OUTSIDE])


@each_check
def test_check_surface(bench, check):
    checked(bench, check, "memory surface", ["refused: .*surface"])


def test_verify_a_race_of_the_kernels_own(bench):
    """The simulator may give one warp many turns in a row, so there the other needs a longer lead."""
    command = ["./memory", "own_race", "1500" if bench.options.simulated else "100"]
    checker = bench.warpstop("verify", "--args", *command)
    checker.finish()
    (report,) = (event["data"] for event in checker.events("verified"))
    assert report["verdict"] == "unsteady"
    if bench.options.simulated:  # on a GPU, a plain run that competes with other work may already show it
        assert "a race of its own" in report["reason"]
    bench.expect_plain_output(checker, command)


def expect_memory_given_back(bench: Bench, program: str, **variables: str) -> None:
    commands = (f"break {line_of('lingers', HERE)}", "run", "delete")
    debugger = run_to_end(bench, program, *commands, env={"WARPSTOP_SIM_MEMORY": "600M", **variables})
    assert debugger.output == "still free: 1\nthe rest: cudaSuccess\ncount 2048\n"
    assert debugger.stopped_kernels() == ["lingers"]


@pytest.mark.alone  # it takes all of the GPU's memory
def test_gpu_memory_is_given_back(bench):
    """What the program spares is less than the second context takes."""
    expect_memory_given_back(bench, f"memory takes_all {8 << 10 if bench.options.simulated else 100 << 10}")


@pytest.mark.simulator("a test must not put a GPU in exclusive mode")
@pytest.mark.parametrize("spared_kib", [8 << 10, 48])
def test_gpu_memory_is_given_back_by_a_running_launch(bench, spared_kib):
    """With no room for its save area, the launch goes on with that in host memory."""
    expect_memory_given_back(bench, f"memory takes_all_meanwhile {spared_kib}", WARPSTOP_SIM_EXCLUSIVE="1")


def test_large_stops_come_back_from_the_gpu(bench, box):
    """The budget has room for two of them. Two snapshots of one state have the same bytes."""
    first, second, again = (box.folder / name for name in ("first", "second", "again"))
    forward = ["continue", "continue", f"snapshot {first}", "continue", f"snapshot {second}", "continue"]
    commands = [f"break {line_of('deep', HERE)}", "set record 4M", "run", *forward, "reverse-continue 3"]
    debugger = run_to_end(bench, "memory large_stops", *commands, f"snapshot {again}", "delete")
    assert again.read_bytes() == first.read_bytes() != second.read_bytes()
    assert "the 2 oldest stops were dropped" in str(debugger.messages)


@pytest.mark.parametrize(
    ("mode", "word"), [("no_host_memory", "reverses"), ("no_host_memory_counted", "reverses_counted")]
)
def test_no_host_memory_for_a_stop(bench, mode, word):
    """The larger grid has blocks that have yet to start at the stop."""
    if is_sanitized(bench):
        pytest.skip("a sanitizer has its own allocator")
    env = {"LD_PRELOAD": str(bench.folder / "libshort_of_memory.so")}
    for blocks in (2, 40 if bench.options.simulated else 2000):
        debugger = run_to_end(bench, f"memory {mode} {blocks}", f"break {line_of(word, HERE)}", "run", env=env)
        assert [end["data"]["outcome"] for end in debugger.events("launch-ended")] == ["finished"], "the launch's end"
        expect_refusals(debugger, "the host has no memory")


def test_no_host_memory_at_any_point_of_a_step(bench):
    if is_sanitized(bench):
        pytest.skip("a sanitizer has its own allocator")
    env = {"LD_PRELOAD": str(bench.folder / "libshort_of_memory.so"), "FAIL_ANYWHERE": "1"}
    steps = ["next", "reverse-next", "stepi", "reverse-stepi"] * 20
    debugger = run_to_end(bench, "memory no_host_memory 2", "tbreak reverses", "run", *steps, env=env)
    assert debugger.errors.count("an allocation failed") > 20
