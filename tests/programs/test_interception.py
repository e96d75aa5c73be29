"""Cases on how a program loads and launches its kernels, and on what they share with it."""

import re

import pytest

from tests.harness import cases
from tests.programs.session import line_of, place_of, stops_and_goes_on, verify_program

each_sharing_build = pytest.mark.parametrize("program", ["./sharing", "./sharing-G", "./sharing-rdc"])


@cases(
    "program, launches",
    {
        "PTX only": ("./reduce-ptx", ["store"]),
        "cuModuleLoad": ("./driver load_file", ["scale"]),
        "cuModuleLoadData": ("./driver load_data", ["scale"]),
        "cuModuleLoadDataEx": ("./driver load_ptx", ["scale"]),
        "cuModuleLoadFatBinary": ("./driver load_fat_binary", ["scale"]),
        "cuLibraryLoadData": ("./driver library", ["scale"] * 3),
        "module reloaded": ("./driver reload", ["scale", "other", "scale"]),
        "library reloaded": ("./driver library_reload", ["scale", "other", "scale"]),
        "one name in two modules": ("./driver same_name", ["scale", "other", "scale", "scale"]),
        "one name in two modules, one debugged": ("./driver same_name", ["other"]),
        "cuLaunchKernel with extra": ("./driver extra", ["scale"]),
        "cuLaunchKernelEx": ("./driver extended", ["scale"] * 2),
        "two contexts": ("./driver two_contexts", ["scale"] * 5),
        "cudaLaunchKernelEx": ("./launches extended", ["stir"] * 2),
        "cudaLaunchKernelEx, per-thread stream": ("./launches-per-thread extended", ["stir"] * 2),
        "default stream": ("./launches default_stream", ["stir"] * 2),
        "default stream, per-thread": ("./launches-per-thread default_stream", ["stir"] * 2),
        "order in streams": ("./launches ordering", ["stir"] * 4),
        "four threads": ("./launches four_threads", ["stir"] * 20),
        "two threads, one stream": ("./launches shared_stream", ["slowly_add"]),
        "four threads, per-thread stream": ("./launches-per-thread four_threads", ["stir"] * 20),
        "large parameters and shared memory": ("./launches large", ["roomy"]),
        "invalid launches": ("./launches invalid", ["stir"]),
        "device reset": ("./launches device_reset", ["stir"] * 2),
    },
)
def test_launches_stop(bench, program, launches):
    stops_and_goes_on(bench, program, launches)


@pytest.mark.parametrize("mode", ["LAZY", "EAGER"])
def test_module_loading(bench, mode):
    stops_and_goes_on(bench, "./reduce", ["add"], {"CUDA_MODULE_LOADING": mode})


@each_sharing_build
@cases(
    "mode, launches",
    {
        "variables": ("variables", ["count"] * 2),
        "pointers made by the debugged kernel": ("pointers", ["make"]),
        "pointers used by the debugged kernel": ("pointers", ["mix_first"]),
        "device printf": ("printf", ["talk"]),
        "device heap": ("heap", ["allocate"]),
    },
)
def test_what_a_kernel_shares(bench, program, mode, launches):
    stops_and_goes_on(bench, f"{program} {mode}", launches)


@pytest.mark.parametrize(("program", "launches"), [("./reduce", 1), ("./sharing variables", 6)])
def test_verify(bench, program, launches):
    verify_program(bench, program, launches)


def test_other_kernels_stay_asynchronous(bench):
    debugger = bench.debug(["./launches", "asynchronous"], "stir")
    debugger.expect_stop_at("stir")
    debugger.continue_to_end()
    assert debugger.output == "asynchronous: 1\n"


def test_child_process(bench):
    debugger = bench.debug(["sh", "-c", "./reduce; exit $?"], "store")
    debugger.expect_stop_at("store")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, ["./reduce"])


@each_sharing_build
def test_breakpoints_changed_in_callee(bench, program):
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


@pytest.mark.parametrize("mode", HARD_KERNELS)
def test_hard_kernel(bench, mode):
    command = ["./features", mode]
    debugger = bench.warpstop("--args", *command)
    debugger.ask(f"break {HARD_KERNELS[mode]}", "break ordinary", "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    assert set(debugger.stopped_kernels()) == {HARD_KERNELS[mode], "ordinary"}


def test_unbound_breakpoints(bench):
    debugger = bench.warpstop("--args", "./reduce")
    debugger.ask("break redoose", f"break {line_of('store')}", "break elsewhere.cu:7", "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, ["./reduce"])
    farewell = debugger.events("exited")[0]["text"]
    assert re.findall(r"\((.*)\) never bound", farewell) == ["redoose", "elsewhere.cu:7"], "the unbound"
    assert {place_of(stop) for stop in debugger.events("stopped")} == {line_of("store")}


def test_pending_condition(bench):
    """It names a variable of each kind before their module is loaded, and holds for one thread of the first launch."""
    command = ["./sharing-G", "variables"]
    debugger = bench.warpstop("--args", *command)
    debugger.ask(f"break {line_of('count')} if counters[threadIdx.x] == 10 * factors[0] && managed_total == 100", "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    hits = [
        (hit["thread"], hit["threads"]) for stop in debugger.events("stopped") for hit in stop["data"]["breakpoints"]
    ]
    assert hits == [([6, 0, 0], 1)], "the hits"
