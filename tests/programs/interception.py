"""Cases on how a program loads and launches its kernels, and on what they share with it."""

import re
from functools import partial

from harness import Failure
from session import Bench, expect, line_of, place_of


def stops_and_goes_on(bench: Bench, program: str, launches: list[str], env: dict[str, str] | None = None) -> None:
    """With a breakpoint on each line that `launches` names, each of those launches stops there, and no other does."""
    command = program.split()
    debugger = bench.debug(command, *dict.fromkeys(launches), env=env)
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    expect("where launches stopped", debugger.places_by_launch(), [{line_of(word)} for word in launches])
    if "untouched" in debugger.notices():
        raise Failure("a kernel was refused")


def case(program: str, launches: list[str], **env: str) -> partial:
    return partial(stops_and_goes_on, program=program, launches=launches, env=env)


def stays_asynchronous(bench: Bench) -> None:
    debugger = bench.debug(["./launches", "asynchronous"], "stir")
    debugger.expect_stop_at("stir")
    debugger.continue_to_end()
    expect("the program's output", debugger.output, "asynchronous: 1\n")


def child_process(bench: Bench) -> None:
    debugger = bench.debug(["sh", "-c", "./reduce; exit $?"], "store")
    debugger.expect_stop_at("store")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, ["./reduce"])


def breakpoints_changed_in_callee(bench: Bench, program: str) -> None:
    """Each change makes new code, while return addresses and function pointers are live."""
    command = [program, "pointers"]
    debugger = bench.debug(command, "mix_first")
    debugger.expect_stop_at("mix_first")
    debugger.ask("delete", f"break {line_of('mix_second')}", "continue")
    debugger.expect_stop_at("mix_second")
    debugger.ask("delete", "stepi", f"break {line_of('use')}", "continue")
    debugger.expect_stop_at("use")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)


# The kernel of each mode of features.cu.
HARD_KERNELS = {
    "cooperative": "cooperating",
    "cluster": "clustered",
    "graph": "captured",
    "barrier": "counted_barrier",
    "stack": "recursing",
}


def hard_kernel(bench: Bench, mode: str) -> None:
    command = ["./features", mode]
    debugger = bench.warpstop("--args", *command)
    debugger.ask(f"break {HARD_KERNELS[mode]}", "break ordinary", "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    expect("the kernels that stopped", set(debugger.stopped_kernels()), {HARD_KERNELS[mode], "ordinary"})


def unbound_breakpoints(bench: Bench) -> None:
    debugger = bench.warpstop("--args", "./reduce")
    debugger.ask("break redoose", f"break {line_of('store')}", "break elsewhere.cu:7", "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, ["./reduce"])
    farewell = debugger.events("exited")[0]["text"]
    expect("the unbound", re.findall(r"\((.*)\) never bound", farewell), ["redoose", "elsewhere.cu:7"])
    expect("the stops", {place_of(stop) for stop in debugger.events("stopped")}, {line_of("store")})


def pending_condition(bench: Bench) -> None:
    """It names a variable of each kind before their module is loaded, and holds for one thread of the first launch."""
    command = ["./sharing-G", "variables"]
    debugger = bench.warpstop("--args", *command)
    debugger.ask(f"break {line_of('count')} if counters[threadIdx.x] == 10 * factors[0] && managed_total == 100", "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    hits = [
        (hit["thread"], hit["threads"]) for stop in debugger.events("stopped") for hit in stop["data"]["breakpoints"]
    ]
    expect("the hits", hits, [([6, 0, 0], 1)])


def verify_program(bench: Bench, program: str, launches: int, kernels: str = "*") -> None:
    command = program.split()
    verifier = bench.warpstop("verify", "--sample", 10, "--kernels", kernels, "--args", *command)
    expect("the status of verify", verifier.finish(), 0)
    expect("the verdicts", [event["data"]["verdict"] for event in verifier.events("verified")], ["same"] * launches)
    bench.expect_plain_output(verifier, command)


CASES = {
    "lazy loading": case("./reduce", ["add"], CUDA_MODULE_LOADING="LAZY"),
    "eager loading": case("./reduce", ["add"], CUDA_MODULE_LOADING="EAGER"),
    "PTX only": case("./reduce-ptx", ["store"]),
    "child process": child_process,
    "cuModuleLoad": case("./driver load_file", ["scale"]),
    "cuModuleLoadData": case("./driver load_data", ["scale"]),
    "cuModuleLoadDataEx": case("./driver load_ptx", ["scale"]),
    "cuModuleLoadFatBinary": case("./driver load_fat_binary", ["scale"]),
    "cuLibraryLoadData": case("./driver library", ["scale"] * 3),
    "module reloaded": case("./driver reload", ["scale", "other", "scale"]),
    "library reloaded": case("./driver library_reload", ["scale", "other", "scale"]),
    "one name in two modules": case("./driver same_name", ["scale", "other", "scale", "scale"]),
    "one name in two modules, one debugged": case("./driver same_name", ["other"]),
    "cuLaunchKernel with extra": case("./driver extra", ["scale"]),
    "cuLaunchKernelEx": case("./driver extended", ["scale"] * 2),
    "two contexts": case("./driver two_contexts", ["scale"] * 5),
    "cudaLaunchKernelEx": case("./launches extended", ["stir"] * 2),
    "cudaLaunchKernelEx, per-thread stream": case("./launches-per-thread extended", ["stir"] * 2),
    "default stream": case("./launches default_stream", ["stir"] * 2),
    "default stream, per-thread": case("./launches-per-thread default_stream", ["stir"] * 2),
    "order in streams": case("./launches ordering", ["stir"] * 4),
    "four threads": case("./launches four_threads", ["stir"] * 20),
    "two threads, one stream": case("./launches shared_stream", ["slowly_add"]),
    "four threads, per-thread stream": case("./launches-per-thread four_threads", ["stir"] * 20),
    "large parameters and shared memory": case("./launches large", ["roomy"]),
    "invalid launches": case("./launches invalid", ["stir"]),
    "device reset": case("./launches device_reset", ["stir"] * 2),
    "other kernels stay asynchronous": stays_asynchronous,
    "pending condition": pending_condition,
    "unbound breakpoints": unbound_breakpoints,
    "verify a program": partial(verify_program, program="./reduce", launches=1),
    "verify a program with variables": partial(verify_program, program="./sharing variables", launches=6),
    **{f"hard kernel: {mode}": partial(hard_kernel, mode=mode) for mode in HARD_KERNELS},
}
for build in ("sharing", "sharing-G", "sharing-rdc"):
    CASES |= {
        f"variables [{build}]": case(f"./{build} variables", ["count"] * 2),
        f"pointers made by the debugged kernel [{build}]": case(f"./{build} pointers", ["make"]),
        f"pointers used by the debugged kernel [{build}]": case(f"./{build} pointers", ["mix_first"]),
        f"breakpoints changed in a callee [{build}]": partial(breakpoints_changed_in_callee, program=f"./{build}"),
        f"device printf [{build}]": case(f"./{build} printf", ["talk"]),
        f"device heap [{build}]": case(f"./{build} heap", ["allocate"]),
    }
