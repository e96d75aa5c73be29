"""`info values`, `why` and the reverse steps that a replay makes: what they show, and what they refuse to."""

import struct
from pathlib import Path

import pytest

from tests.harness import ROOT, marked_line
from tests.harness.sandbox import Sandbox, commands, in_order

LOWPASS = "lowpass --grid 4 --block 64 --arg f32[255] --arg f32[1] --arg i32=255 --arg f32=0.125"
ARGUMENTS = {
    "saxpy": "--grid 2 --block 32 --arg f32=2.5 --arg f32[64]=iota --arg f32[64]=3",
    "dot": "--grid 1 --block 32 --arg f32[64]=iota --arg f32[64]=4 --arg f32[32] --arg i32=50",
    "exchange": "--grid 1 --block 64 --arg i32[64]=iota --arg i32[64]",
    "ticket": "--grid 2 --block 64 --arg i32[1]=1000 --arg i32[64]=iota --arg i32[64]",
    "racy": "--grid 1 --block 128 --arg i32[128]=iota --arg i32[128]",
    "spin": "--grid 1 --block 32 --arg i32[1]",
    "formats": "--grid 1 --block 32 --arg f16[32]=1.5 --arg f64[32]=7 --arg f32[128]=0.5 --arg f64[32] --arg i32=4",
    "chatty": "--grid 1 --block 1 --arg i32[1]=3 --arg i32[1]",
}
each_build = pytest.mark.parametrize("build", ["O3", "G"])


def line(marker: str) -> str:
    return marked_line(marker, Path(__file__).with_name("kernels.cu"))


def launch(box: Sandbox, build: str, words: str) -> list:
    cubin = box.build / f"test-data/replay/{build}.cubin"
    return ["kernel", cubin, *words.split(), *ARGUMENTS.get(words, "").split(), *box.options.device_words]


def debug(box: Sandbox, target: list, *lines: str, **env: object) -> list[tuple[dict, str]]:
    """Each command's result, and its text or its error."""
    finished = box.run(box.warpstop, "--batch", "--json", *commands(*lines), *target, status=None, **env)
    answers = finished.answers()
    assert len(answers) >= len(lines), str(finished)
    return answers[: len(lines)]


def texts(box: Sandbox, target: list, *lines: str, **env: object) -> list[str]:
    return [text for _, text in debug(box, target, *lines, **env)]


def operations(result: dict) -> list[dict]:
    return [operation for each in result["data"]["lines"] for operation in each["operations"]]


def test_why_leads_from_the_demos_nan_to_its_cause(box):
    _, stop, operands = texts(box, launch(box, "lowpass", LOWPASS), "catch nan", "run", "why")
    in_order(stop, "0 / 0", "Where the operands come from", "sin(0) = 0", "0 * 3.1415927 = 0")
    in_order(operands, "lowpass.cu:11", "127 - 127 = 0", "threadIdx.x (63) = 127", "255 >> 1 = 127")

    shown = texts(box, launch(box, "lowpass", LOWPASS), "catch nan stored", "run", "why")[-1]
    in_order(shown, "* nan = nan", "lowpass.cu:6", "0 / 0 = nan", "127 - 127 = 0")
    assert "cos(" not in shown, "the window has no part in the NaN"


def test_a_kernel_with_no_lines_is_shown_by_offset(box):
    *_, (result, shown) = debug(box, launch(box, "bare", LOWPASS), "catch nan", "run", "info values")
    in_order(shown, "lowpass+0x", "127 - 127 = 0")
    (place,) = [each["place"]["pc"] for each in operations(result) if each["text"] == "127 - 127 = 0"]
    in_order(texts(box, launch(box, "bare", LOWPASS), "catch nan", "run", f"info values {place}")[-1], place, "=0x0]")


@each_build
def test_what_the_launch_has_overwritten_is_shown_as_it_was(box, build):
    lines = [f"break {line('saxpy_end')}", "run", "cuda thread 9", "info values", "why ((float*)arg2)[9]"]
    *_, (result, _), (_, chain) = debug(box, launch(box, build, "saxpy"), *lines)
    accesses = sorted((each["kind"], each["value"]) for each in operations(result) if "address" in each)
    assert accesses == [("loaded", "3"), ("loaded", "9"), ("stored", "25.5")]
    in_order(chain, "stored 25.5 to", "+36", "= 25.5", "loaded 3 from")
    assert "(2.5)" in chain
    assert result["data"]["notes"] == []


@each_build
def test_passes_of_a_loop(box, build):
    lines = [f"break {line('dot_store')}", "run", f"info values/2 {line('trip')}", "next", "why/14 ((float*)arg2)[0]"]
    *_, passes, _, chain = texts(box, launch(box, build, "dot"), *lines)
    assert ("48 / 4 = ~12" in passes) != box.options.simulated, "a division begins with the GPU's approximation"
    passes, chain = passes.replace("~", ""), chain.replace("~", "")
    in_order(passes, "pass 49", "48 / 4 = 12", "= 294", "pass 50", "49 / 4 = 12.25", "= 306.25")
    in_order(chain, "stored 306.25", "46 more that carry it along", "More links lead back to loads")
    assert "49 / 4 = 12.25" in chain


@each_build
def test_a_chain_goes_through_other_threads(box, build):
    shown = texts(box, launch(box, build, "exchange"), f"break {line('exchange_end')}", "run", "why *(int*)arg1")[-1]
    in_order(shown, "received 186 from lane 1", "loaded 186 from shared", "thread (1,0,0)", "stored 186 to shared")
    in_order(shown, "62 * 3 = 186", "loaded 62 from", "+248, in thread (62,0,0)")


@each_build
def test_halves_doubles_vectors_and_library_functions(box, build):
    lines = [f"break {line('formats_end')}", "run", "info values", "why *(double*)arg3"]
    *_, values, chain = texts(box, launch(box, build, "formats"), *lines)
    for part in ("1.5 * 1.5 = 2.25", "7 / 4 = 1.75", "f(2) = 0.6931472"):
        assert part in values.replace("~", "")
        assert part in chain.replace("~", "")
    assert "loaded {0.5, 0.5, 0.5, 0.5} from" in values


def test_what_depends_on_an_atomic_is_not_given_as_known(box):
    lines = [f"break {line('ticket_store')} if threadIdx.x == 40", "run", "info values/100i"]
    result, shown = debug(box, launch(box, "G", "ticket"), *lines)[-1]
    in_order(shown, "atomically added 1 to counter, and got", "loaded 40 from in+160", "= 200")
    (atomic,) = [each for each in operations(result) if each["kind"] == "atomic"]
    mine = texts(box, launch(box, "G", "ticket"), *lines[:2], "output mine")[-1].strip()
    assert atomic["text"].endswith(("got ?", f"got {mine}"))


@pytest.mark.simulator("its seed picks who wins the race")
@pytest.mark.parametrize("race", [1, 2, 3])
def test_a_racy_load_is_never_shown_wrong(box, race):
    target = [*launch(box, "G", "racy"), "--seed", race]
    *_, (result, _) = debug(box, target, f"break {line('racy_end')}", "run", f"info values {line('racy_load')}")
    (load,) = [each for each in operations(result) if each["kind"] == "loaded"]
    assert (load["value"], "no barrier" in load["doubt"], "bits" in load) == ("?", True, False)


def test_a_programs_launch_has_no_copy_of_its_start_unless_it_stops_there(box):
    program, stop = ["--args", box.build / "test-data/replay/program"], f"break {line('clamp_end')}"
    ask = f"info values {line('clamp')}"
    shown = texts(box, program, stop, "run", ask, **box.options.cuda_variables)[-1]
    in_order(shown, "pass 1", "loaded ? from", "stored ? to", "pass 2", "overwritten since", "break_on_launch")
    lines = ["set cuda break_on_launch application", "run", stop, "continue", ask]
    in_order(texts(box, program, *lines, **box.options.cuda_variables)[-1], "loaded -16.5 from", "stored 0 to")


def test_stops_that_a_gpu_saved_are_replayed(box):
    for name in ("version1.wsnap", "version1-optimized.wsnap"):
        target = ["open", ROOT / "tests/snapshot" / name, "--device", "sim"]
        in_order(texts(box, target, "info values 25")[-1], "from", "+1440", "to shared 0x4a0")


def test_it_says_why_there_is_no_answer(box):
    start = [f"break {line('saxpy_store')}", "run"]
    cases = {
        "why 1 + 2": "in no register and no memory",
        "why $R0 = 1": "assignment is not allowed",
        "why nonsense": "nonsense",
        "why/0 $R0": "The count must be",
        "info values/x": "Undefined modifier",
        "info values saxpy": "Give a line",
        "info values saxpy+0x100000": "no instruction at",
        "info values other.cu:3": "no lines of other.cu",
        f"info values {line('trip')}": "has run no instruction of",
        "set var $R0 = 12345": "",
        "info values": "a command has changed",
        "stepi": "",
        "why $R0": "a command has changed",
    }
    for shown, wanted in zip(texts(box, launch(box, "O3", "saxpy"), *start, *cases)[2:], cases.values(), strict=True):
        assert wanted in shown
    assert "No kernel is stopped" in texts(box, launch(box, "O3", "saxpy"), "why $R0")[0]
    spinning = texts(box, launch(box, "O3", "spin"), "catch hang 0.05", "run", "info values", "kill")[2]
    # On a GPU, a register holds one of the driver's constants.
    assert ("comes here again with the same" if box.options.simulated else "loop whose trips differ only") in spinning


@each_build
def test_reverse_steps_undo_a_store_where_no_stop_was(box, build):
    lines = [f"tbreak {line('saxpy_end')}", "run", "output ((float*)arg2)[1]", "rn", "output ((float*)arg2)[1]"]
    target = [*launch(box, build, "saxpy"), "--dump", "dump"]
    *_, after, step, before, _ = texts(box, target, *lines, "continue")
    assert (after.strip(), before.strip()) == ("5.5", "3")
    assert line("saxpy_store") in step
    assert struct.unpack("64f", (box.folder / "dump/arg2.bin").read_bytes()) == tuple(2.5 * i + 3 for i in range(64))


def test_reverse_stepi_goes_back_one_instruction_of_a_line(box):
    lines = [f"tbreak {line('sum')}", "run", "next", "info registers", "rsi 3", "stepi 3", "info registers"]
    answers = debug(box, launch(box, "G", "saxpy"), *lines)
    pcs = [int(result["data"]["stop"]["place"]["pc"].split("+")[1], 16) for result, _ in answers[2:5:2]]
    assert pcs[0] - pcs[1] == 3 * 16
    assert answers[3][1] == answers[6][1]


def test_what_other_warps_have_seen_is_not_undone(box):
    shown = texts(box, launch(box, "O3", "exchange"), f"break {line('exchange_end')}", "run", "rsi 100")[-1]
    in_order(shown, "A replay cannot step back from here: BAR cannot be undone")
    shown = texts(box, launch(box, "O3", "chatty"), f"break {line('chatty_store')}", "run", "rsi 100", "info values")
    in_order(shown[-2], "a call to the driver cannot be undone")
    in_order(shown[-1], "3 * 7 = 21")
