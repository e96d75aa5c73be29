"""`warpstop check` itself: its counts, limits, filters and files; and `suppress` and `not in` at the prompt."""

import json
import shlex
from pathlib import Path

import pytest

from tests.bugs.programs import check, marked, named_lines, program
from tests.harness.sandbox import commands, in_order

SEVERAL = "counting several"
LEFT, RIGHT, POSITIVE = (marked(SEVERAL, word)[0] for word in ("left", "right", "positive"))


def counts(finished) -> dict:
    """For each line, the kind, hits and launches of its one finding, and whether those are lower bounds."""
    findings = finished.events("finding")
    table = {
        line: (finding["kind"], finding["count"], finding["launches"], finding["at_least"])
        for finding in findings
        for line in named_lines(finding)
    }
    assert len(table) == len(findings), str(finished)
    return table


def batch(box, case: str, *lines: str, status: int):
    command = [box.warpstop, "--batch", *commands(*lines), "--args", *program(box, case)]
    return box.run(*command, status=status, **box.options.cuda_variables)


def test_each_finding_is_listed_once_with_its_count(box):
    finished = check(box, SEVERAL, "--json", status=1)
    assert counts(finished) == {
        LEFT: ("memory", 96, 3, False),
        RIGHT: ("memory", 96, 3, False),
        POSITIVE: ("assert", 2, 1, False),
    }
    in_order(finished.stdout, "cudaSuccess: got 5")
    (summary,) = finished.events("summary")
    assert (summary["findings"], summary["launches"], summary["gaps"]) == (3, 4, [])


def test_the_text_has_the_source(box):
    text = check(box, SEVERAL, "--for", "memory,assert", status=1).stdout
    in_order(text, f"two_sides at {LEFT}", ">", "array[count + threadIdx.x] = 1;", "Hit 96 times in 3 launches")
    in_order(text, "It may follow from an earlier finding", "3 findings in 4 launches checked for memory, assert.")
    assert text.count(LEFT) == 1


def test_nans_are_not_followed_as_they_spread(box):
    text = check(box, "counting spreading", status=1).stdout
    in_order(text, "Finding 1 (nan)", marked("counting", "quotient")[0], "Later stores were not", "4 findings")


QUOTIENTS = """
.version 8.0
.target sm_90
.address_size 64
.entry quotients(.param .u64 data) {
  .reg .u64 at;
  .reg .f32 a, b;
  ld.param.u64 at, [data];
  ld.global.v2.f32 {a, b}, [at];
  div.approx.f32 a, a, a;
  div.approx.f32 b, b, b;
  st.global.f32 [at + 12], a;
  st.global.f32 [at + 20], b;
}
"""


def test_the_nans_of_a_function_without_lines_are_one_finding(box):
    (box.folder / "quotients.ptx").write_text(QUOTIENTS)
    launch = ["kernel", "quotients.ptx", "quotients", "--grid=1", "--block=1", "--arg=f32[8]", "--device=sim"]
    (finding,) = box.run(box.warpstop, "check", "--json", *launch, status=1).events("finding")
    assert (finding["kind"], finding["count"]) == ("nan", 2)


def test_a_known_bug_of_a_library_is_told_and_hides_no_other(box):
    known = ["Known bugs in libraries", "PyTorch's embedding_backward_feature_kernel has a race"]
    in_order(check(box, "counting library", status=0).stdout, *known, "No findings (and 1 suppressed)")
    assert known[0] not in check(box, "counting library sound", status=0).stdout
    misused = check(box, "counting library_misused", status=1).stdout
    in_order(misused, "Finding 1 (memory)", marked("counting", "embedding")[0], *known, "1 finding")


def test_the_findings_of_several_processes_are_merged(box):
    one = shlex.join(map(str, program(box, SEVERAL)))
    command = [box.warpstop, "check", "--json", "--for", "memory,assert", "--args", "sh", "-c", f"{one} & {one}; wait"]
    assert counts(box.run(*command, status=1, **box.options.cuda_variables))[LEFT] == ("memory", 192, 6, False)


def test_a_million_bad_accesses_cut_their_launch_short(box):
    finished = check(box, "counting million", "--json", "--for", "memory,assert", status=1)
    table = counts(finished)
    kind, hits, launches, at_least = table[marked(SEVERAL, "scatter")[0]]
    assert (kind, launches, at_least) == ("memory", 1, True) and 0 < hits < 1 << 20
    assert table[POSITIVE] == ("assert", 2, 1, False)
    in_order(" ".join(finished.events("summary")[0]["gaps"]), "scatter was cut short")


def test_a_line_that_stops_often_is_passed_over(box):
    finished = check(box, "counting repeated", "--json", "--for", "nan", status=1)
    (finding,) = finished.events("finding")
    assert finding["at_least"] and 0 < finding["count"] < 200 * 32
    in_order(finished.stdout, "cudaSuccess: got inf")


def test_a_kernel_that_hangs_again_ends_the_program(box):
    finished = check(box, "counting endless", "--timeout", "0.2", status=1)
    spin = marked(SEVERAL, "spin")[0]
    in_order(finished.stdout, "(hang)", "0.2 s", spin, "which holds 0", "2 launches", "rest of the program was not run")


def test_a_fault_is_a_finding(box):
    finished = check(box, SEVERAL, "--json", "--for", "memory", status=1)
    assert [finding["kind"] for finding in finished.events("finding")] == ["memory", "memory", "fault"]


def test_ctrl_c_lists_what_was_found(box):
    command = [box.warpstop, "check", "--timeout", 1000, "--args", *program(box, "counting endless")]
    live = box.start(*command, terminal=True, **box.options.cuda_variables)
    live.expect("Checking: 0 launches ended")
    live.expect("launching")
    live.send("\x03")
    live.expect("It was interrupted")
    assert live.finish() == 3


def test_what_could_not_be_checked_gives_3(box):
    in_order(check(box, "counting refused", status=3).stdout, "Not checked", "runs untouched", "%smid")
    in_order(check(box, f"{SEVERAL} sound", "--kernels", "other", status=3).stdout, "No kernel ran that --kernels")
    in_order(box.run(box.warpstop, "check", "--args", "true", status=3).stdout, "never initialized CUDA")
    in_order(box.run(box.warpstop, "check", "--args", "./missing", status=3).stderr, "missing")


@pytest.mark.parametrize("flags", [["--kernels", "pos*, other"], ["--skip", "other", "--skip", "two_sides"]])
def test_kernels_are_picked(box, flags):
    in_order(check(box, f"{SEVERAL} sound", *flags, status=0).stdout, "No findings in 1 launch ")


def test_suppressions_as_an_editor_on_windows_saves_them(box):
    lines = [
        "\ufeff# known",
        "",
        f"memory {LEFT}  # ours",
        f"race, memory\tbugs/{RIGHT}",
        "all posi*",
        "nan other.cu:3",
    ]
    (box.folder / "known.txt").write_bytes("\r\n".join(lines).encode())
    text = check(box, SEVERAL, "--suppressions", "known.txt", status=0).stdout
    in_order(text, "matched nothing", "known.txt:6: nan other.cu:3", "No findings (and 3 suppressed)")


def test_a_suppression_is_for_its_kind_and_line(box):
    (box.folder / "known.txt").write_text(f"race {LEFT}\nmemory {RIGHT}\nassert x{POSITIVE}\n")
    findings = check(box, SEVERAL, "--json", "--suppressions", "known.txt", status=1).events("finding")
    assert [named_lines(finding) for finding in findings if "suppressed_by" in finding] == [{RIGHT}]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"\nrase a.cu:3\n", 'known.txt:2: "rase" is not one of'),
        (b"a.cu:3\n", "known.txt:1: An entry is a kind and a place"),
        (b"race 3\n", "known.txt:1: An entry is a kind and a place"),
        (b"race a.cu:x\n", "known.txt:1: A line number"),
        ("race a.cu:3".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_suppressions_file(box, contents, words):
    (box.folder / "known.txt").write_bytes(contents)
    in_order(check(box, SEVERAL, "--suppressions", "known.txt", status=2).stderr, words)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--for", "memroy"], 'Did you mean "memory"'),
        (["--timeout", "0"], "--timeout takes"),
        (["--suppressions", "missing"], "missing"),
        (["--sarif", "missing/log.sarif"], "missing/log.sarif"),
        (["--runs", "2"], "only for"),
    ],
)
def test_bad_options(box, flags, words):
    in_order(check(box, SEVERAL, *flags, status=2).stderr, words)


def test_sarif(box):
    (box.folder / "known.txt").write_text("assert positive\n")
    options = ["--sarif", box.folder / "log.sarif", "--suppressions", box.folder / "known.txt"]
    command = [box.warpstop, "check", *options, "--args", *program(box, SEVERAL)]
    box.run(*command, status=1, cwd=Path(__file__).parents[1], **box.options.cuda_variables)
    log = json.loads((box.folder / "log.sarif").read_text())
    (run,) = log["runs"]
    assert log["version"] == "2.1.0" and run["invocations"][0]["exitCode"] == 1
    rows = set()
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        where = result["locations"][0]["physicalLocation"]
        line = f"{where['artifactLocation']['uri']}:{where['region']['startLine']}"
        rows.add((line, result["ruleId"], result["occurrenceCount"], len(result["suppressions"])))
    assert rows == {
        (f"bugs/{LEFT}", "memory", 96, 0),
        (f"bugs/{RIGHT}", "memory", 96, 0),
        (f"bugs/{POSITIVE}", "assert", 2, 1),
    }


def test_a_rejected_launch_is_told_once_and_unasked(box):
    finished = batch(box, "values grid_too_tall", "run", status=1)
    assert finished.stdout.count("gridDim.y is 131072, and the limit is 65535") == 1


def test_suppress_passes_over_a_line(box):
    lines = ["catch nan not in other", "run", "suppress", "info breakpoints", "continue"]
    text = batch(box, "counting repeated", *lines, status=1).stdout
    passes = f"passes over {marked(SEVERAL, 'quotient')[0]}"
    in_order(
        text, f"Catchpoint 1 (nan) now {passes}", "catch nan not in other", passes, "got inf", "exited with code 1"
    )


def test_suppress_passes_over_both_sides_of_a_race(box):
    case = "missing_syncwarp"
    text = batch(box, f"ordering {case}", "catch race", "run", "suppress", "continue", status=1).stdout
    said = next(line for line in text.splitlines() if "now passes over" in line)
    assert all(line in said for line in marked("ordering", case)), text
    in_order(text, said, "got", "exited normally")


def test_a_snapshot_keeps_both_sides_of_a_race(box):
    live = batch(box, "ordering missing_syncwarp", "catch race", "run", "snapshot race.wsnap", status=1).stdout
    earlier = next(line for line in live.splitlines() if line.startswith("  the earlier store: "))
    in_order(earlier, marked("ordering", "missing_syncwarp")[0], "thread (")
    opened = box.run(box.warpstop, "open", "race.wsnap", "--batch", "-ex", "bt", "--device", "sim", status=1)
    in_order(opened.stdout, earlier)


def test_suppress_needs_a_caught_stop(box):
    finished = batch(box, "counting repeated", "suppress", "break quotients", "run", "suppress", status=1)
    in_order(finished.stderr, "No kernel is stopped", "No catchpoint or watchpoint has caused this stop")


def test_not_in_leaves_kernels_out(box):
    lines = [
        "catch nan not in quot*",
        "catch nan in q* not in f<int, 2> not in quotients if 1",
        "catch nan not in",
        "run",
    ]
    finished = batch(box, "counting repeated", *lines, status=1)
    in_order(finished.stdout, "Catchpoint 2 (nan in q* not in f<int, 2> not in quotients).", "got inf")
    in_order(finished.stderr, 'must follow "not in"')
