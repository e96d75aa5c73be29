"""Cases on CUDA graphs, on kernels that wait for others, on several devices, and on launch attributes."""

import re
from functools import partial

from interception import case, verify_program
from session import Bench, expect, line_of


def is_refused(bench: Bench, program: str, kernel: str, reason: str) -> None:
    command = program.split()
    debugger = bench.debug(command, kernel)
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    expect("the stops", debugger.stopped_kernels(), [])
    expect("the refusals", len(re.findall(f"{kernel} runs untouched: .*{reason}", debugger.notices())), 1)


def graph_is_refused(bench: Bench, mode: str, reason: str) -> None:
    is_refused(bench, f"./graphs {mode}", "fold", reason)


def breakpoint_set_inside_graph(bench: Bench) -> None:
    command = ["./graphs", "captured"]
    debugger = bench.debug(command, "fold")
    debugger.ask("delete", f"tbreak {line_of('merge')}")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    expect("the stops", debugger.stopped_kernels(), ["fold", "merge"])


def verify_spares_capture(bench: Bench) -> None:
    command = ["./graphs", "during_capture"]
    verifier = bench.warpstop("verify", "--sample", 2, "--args", *command)
    expect("the status of verify", verifier.finish(), 0)
    verified = [event["data"]["kernel"]["name"] for event in verifier.events("verified")]
    expect("the verified kernels", verified, ["square", "merge"] * 3)
    expect("the refusal", "fold runs untouched: another stream is being captured" in verifier.notices(), True)
    bench.expect_plain_output(verifier, command)


def stops_in_order(bench: Bench, program: str, locations: list[str], kernels: list[str]) -> None:
    """`kernels` has each launch that stops. A location is a marked line if it begins with @."""
    command = program.split()
    debugger = bench.warpstop("--args", *command)
    debugger.ask(*(f"break {line_of(each[1:]) if each[0] == '@' else each}" for each in locations), "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    expect("the stops", debugger.stopped_kernels(), kernels)


def stops(program: str, locations: list[str], kernels: list[str]) -> partial:
    return partial(stops_in_order, program=program, locations=locations, kernels=kernels)


def wait_is_explained(bench: Bench, mode: str, word: str, explanation: str) -> None:
    debugger = bench.warpstop("--args", "./waiting", mode)
    debugger.ask(f"break {line_of(word)}")
    debugger.send("run")
    debugger.wait_for("an explanation", lambda: re.search(explanation, debugger.notices()))


def waiter_made_interruptible(bench: Bench) -> None:
    command = ["./waiting", "for_kernel"]
    debugger = bench.warpstop("--args", *command)
    debugger.ask("set kernels listen", "break call_out", "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    expect("the stops", debugger.stopped_kernels(), ["call_out"])


def clusters_by_attribute(bench: Bench) -> None:
    command = ["./attributes", "clusters"]
    debugger = bench.warpstop("--args", *command)
    debugger.ask("break tell_cluster", "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)
    expect("the launches that stopped", len(debugger.places_by_launch()), 4)


def unsteady_kernels(bench: Bench) -> None:
    verifier = bench.warpstop("verify", "--sample", 3, "--args", "./attributes", "unsteady")
    expect("the status of verify", verifier.finish(), 3)
    expect("the verdicts", [event["data"]["verdict"] for event in verifier.events("verified")], ["unsteady"] * 2)
    expect("the output", verifier.output, "300 tickets\n")


def each_context_stops(bench: Bench) -> None:
    """Two contexts stand for two GPUs: the debugger treats them alike."""
    command = ["./driver", "contexts_at_once"]
    debugger = bench.debug(command, "scale")
    debugger.wait_for("the second stop", lambda: "has stopped too" in debugger.notices())
    first = debugger.events("stopped")[0]["data"]["kernel"]["number"]
    debugger.ask(f"cuda kernel {1 - first}")
    debugger.send("continue &")
    debugger.wait_for("the end of that launch", lambda: debugger.events("launch-ended"))
    kernels = debugger.answer() and debugger.ask("info cuda kernels")["data"]["kernels"]
    expect("the launches", [(each["number"], each["state"]) for each in kernels], [(first, "stopped")])
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, command)


def other_device_selected(bench: Bench) -> None:
    debugger = bench.debug(["./reduce"], "store", env={"WARPSTOP_DEVICES": "1"})
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, ["./reduce"])
    expect("the stops", debugger.stopped_kernels(), [])
    expect("whether the missing GPU is named", "names GPU 1" in debugger.notices(), True)


CASES = {
    "devices: each context has its own stop": each_context_stops,
    "devices: this one selected": case("./reduce", ["store"], WARPSTOP_DEVICES="0"),
    "devices: another selected": other_device_selected,
    "library opened late": case("./driver late_library", ["scale", "store"]),
    "graph, captured": case("./graphs captured", ["fold", "merge"] * 2),
    "graph, built": case("./graphs built", ["fold"] * 3),
    "graph, updated": case("./graphs updated", ["fold"] * 4),
    "graph, breakpoint set inside": breakpoint_set_inside_graph,
    "graph, stops during a capture": case("./graphs during_capture", ["fold", "fold", "merge"] * 3),
    "graph, verify during a capture": verify_spares_capture,
    "graph, verify captured": partial(verify_program, program="./graphs captured", launches=8),
    "graph, verify built": partial(verify_program, program="./graphs built", launches=4),
    "graph, verify updated": partial(verify_program, program="./graphs updated", launches=6),
    "graph, conditional": partial(graph_is_refused, mode="conditional", reason="conditional node"),
    "graph, device launch": partial(graph_is_refused, mode="device_launch", reason="launched from the device"),
    "graph, allocating": partial(graph_is_refused, mode="allocating", reason="allocates"),
    **{
        f"waiting {mode}": stops(f"./waiting {mode}", ["@listening", "@heard"], ["listen"] * 2)
        for mode in ("for_host", "for_kernel", "for_copy", "in_graph")
    },
    "waiting for a debugged kernel": stops("./waiting for_kernel", ["@heard", "@call_out"], ["call_out", "listen"]),
    "waiting, an untouched kernel for a debugged one": partial(
        wait_is_explained, mode="for_kernel", word="call_out", explanation="call_out is held up .*set kernels"
    ),
    "waiting, with the kernel made interruptible": waiter_made_interruptible,
    "waiting, past the end of main": case("./waiting until_exit", ["lingered"]),
    "waiting behind its own stream": partial(
        wait_is_explained, mode="behind_own_stream", word="heard", explanation="listen is still running.*cuLaunchKernel"
    ),
    "attributes: clusters": clusters_by_attribute,
    "attributes: __block_size__": partial(
        is_refused, program="./attributes block_size", kernel="counted_in_clusters", reason="__block_size__"
    ),
    "attributes: dependent launch, first": case("./attributes dependent", ["lead"] * 2),
    "attributes: dependent launch, second": case("./attributes dependent", ["depend"] * 2),
    "attributes: verify dependent launch": partial(verify_program, program="./attributes dependent", launches=4),
    "attributes: textures and surfaces": case("./attributes textures", ["paint", "sample"]),
    "attributes: verify textures": partial(
        verify_program, program="./attributes textures", launches=1, kernels="sample"
    ),
    "attributes: 32 KB of parameters": case("./attributes huge", ["look_up"]),
    "attributes: verify 32 KB of parameters": partial(verify_program, program="./attributes huge", launches=1),
    "attributes: demangled name": stops(
        "./attributes templates", ["maths::multiply<float>"], ["maths::multiply<float>"]
    ),
    "attributes: pattern": stops("./attributes templates", ["*ply<i*"], ["maths::multiply<int>"]),
    "attributes: unsteady kernels": unsteady_kernels,
}
