"""`warpstop race` and `warpstop compare`."""

import struct

import pytest

from tests.harness.sandbox import commands, in_order
from tests.snapshot.launches import cubin, debug, kernel, launch, opened, results


def raced(box, target: list, *options: object, status: int) -> dict:
    (report,) = box.run(box.warpstop, "race", *target, "--json", *options, status=status).events("raced")
    return report


def compared(box, name: str, first: str, second: str, *options: str, status: int = 1):
    builds = [cubin(box, first), cubin(box, second)]
    return box.run(box.warpstop, "compare", "kernel", *builds, *launch(box, name), *options, status=status)


def test_race_flags_a_missing_barrier_and_a_missing_atomic(box):
    for name in ("reverse", "tally"):
        report = raced(box, kernel(box, name, "careless"), status=1)
        assert (report["verdict"], report["differences"][0]["buffer"]) == ("race", "arg1"), report
        again = raced(box, kernel(box, name, "careless"), "--seed", report["seed"], "--runs", 1, status=1)
        assert (again["verdict"], again["seed"]) == ("race", report["seed"]), again
    text = box.run(box.warpstop, "race", *kernel(box, "reverse", "careless"), status=1).stdout
    in_order(text, "reverse<<<", "RACE", "arg1[", "in a plain run", "i32", "--seed", "1 racy")


@pytest.mark.parametrize("schedule", [1, 2, 3, 4, 5])
def test_breakpoints_stop_under_a_schedule_and_do_not_change_it(box, schedule):
    def scheduled(name: str, build: str, *lines: str) -> tuple[bytes, str]:
        words = commands(f"set schedule {schedule}", *lines, "run")
        text = box.run(box.warpstop, *kernel(box, name, build), "--batch", "--dump", "out", *words).stdout
        return (box.folder / "out/arg1.bin").read_bytes(), text

    stops = ["commands", "continue", "end"]
    assert scheduled("reverse", "O3", "break reverse", *stops)[0] == results(box, kernel(box, "reverse", "O3"))
    if schedule % 3 == 0 and not box.options.simulated:
        return  # it orders only blocks, and a GPU lets the two warps of each race
    unstopped, _ = scheduled("tally", "careless", "break tally if blockIdx.x == 999")
    stopped, text = scheduled("tally", "careless", "break tally", *stops)
    assert stopped == unstopped and "Breakpoint 1, " in text
    report = raced(box, kernel(box, "tally", "careless"), "--seed", schedule, "--runs", 1, status=1)
    (difference,) = report["differences"]
    assert struct.unpack_from("i", stopped, 4 * difference["index"])[0] == int(difference["values"][1])


def test_race_passes_sound_kernels_and_leaves_their_results(box):
    for name, build in [("reverse", "O3"), ("reverse", "G"), ("tally", "O3"), ("accumulate", "O3"), ("blend", "O3")]:
        plain = results(box, kernel(box, name, build))
        assert raced(box, kernel(box, name, build), "--runs", 3, "--dump", "raced", status=0)["verdict"] == "same"
        assert (box.folder / "raced" / "arg1.bin").read_bytes() == plain


def test_race_lets_blocks_go_that_others_wait_for(box):
    assert raced(box, kernel(box, "relay", "O3"), "--runs", 3, status=0)["verdict"] == "same"


def test_race_tells_other_causes_apart(box):
    report = raced(box, kernel(box, "sum_floats", "O3"), status=1)
    (difference,) = report["differences"]
    assert report["verdict"] == "rounding" and difference["type"] == "f32" and 0 < difference["ulps"] < 100, report
    assert raced(box, kernel(box, "accumulate", "careless"), status=1)["verdict"] == "unwritten"
    in_order(raced(box, kernel(box, "use_heap"), status=3)["reason"], "device heap")


def test_race_takes_snapshots(box):
    for stop in ("set cuda break_on_launch all", "break reverse"):
        for build, verdict, status in [("careless", "race", 1), ("O3", "same", 0)]:
            debug(box, kernel(box, "reverse", build), stop, "run", "snapshot s")
            assert raced(box, opened(box, "s"), status=status)["verdict"] == verdict


def test_compare_explains_a_fused_multiply_add_as_rounding(box):
    fused, unfused = (results(box, kernel(box, "multiply_add", build), argument=2) for build in ("O3", "unfused"))
    pairs = list(zip(*(struct.unpack("<128i", data) for data in (fused, unfused)), strict=True))
    index = next(at for at, (a, b) in enumerate(pairs) if a != b)
    (parting,) = compared(box, "multiply_add", "O3", "unfused", "--json").events("parted")
    (found,) = parting["differences"]
    assert parting["cause"] == "rounding"
    assert (found["buffer"], found["index"], found["ulps"]) == ("arg2", index, abs(pairs[index][0] - pairs[index][1]))
    assert [struct.pack("<f", float(text)) for text in found["values"]] == [struct.pack("<i", x) for x in pairs[index]]
    assert found["differing"] == sum(a != b for a, b in pairs)
    in_order(compared(box, "multiply_add", "O3", "unfused").stdout, f"arg2[{index}]", "ULP", "rounding", "-fmad=false")


def test_compare_explains_other_causes(box):
    in_order(compared(box, "tally", "G", "careless").stdout, "inputs agree", "like a race", "careless", "warpstop race")
    in_order(compared(box, "offset", "O3", "careless").stdout, "arg0[0] is 1 in", " and 2 in", "more than rounding")
    if box.options.simulated:  # a GPU is often lucky with these in so small a launch
        in_order(compared(box, "reverse", "G", "careless").stdout, "like a race")
        in_order(compared(box, "accumulate", "careless", "O3").stdout, "never written", "careless")


def test_compare_finds_nothing_between_equal_builds(box):
    for name, first, second in [("multiply_add", "O3", "O3"), ("blend", "O3", "G"), ("reverse", "G", "O3")]:
        in_order(compared(box, name, first, second, status=0).stdout, "No difference in 1 pair")


def test_usage_errors(box):
    cases = [
        (["race"], "nothing to debug"),
        (["race", *kernel(box, "tally"), "--runs", "0"], "at least 1"),
        ([*kernel(box, "tally"), "--runs", "2"], "only for"),
        (["compare", "one"], "two programs"),
        (["open"], "one snapshot"),
    ]
    for words, message in cases:
        in_order(box.run(box.warpstop, *words, status=2).stderr, message)


def test_programs_are_compared_and_raced(box):
    host = box.build / "bin" / "agent_host"  # it launches on the simulator
    compare = box.run(box.warpstop, "compare", host, host, "--", "launch", "launch")
    in_order(compare.stdout, "y[5] = 10", "y[5] = 10", "y[5] = 10", "y[5] = 10", "No difference in 2 pairs")
    in_order(box.run(box.warpstop, "race", "--args", host, "launch").stdout, "same outputs", "1 same")
    in_order(box.run(box.warpstop, "compare", host, "false", "--", "launch", status=3).stdout, "false failed", "Only")
    in_order(box.run(box.warpstop, "race", "--kernels", "other", "--args", host, "launch", status=3).stdout, "Nothing")
