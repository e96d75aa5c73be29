"""The reverse commands. Two snapshots of one state have the same bytes, which is how states are compared."""

import re

import pytest

from tests.harness.sandbox import in_order
from tests.snapshot.launches import debug, kernel, line, opened, results


def state(box, name: str) -> bytes:
    return (box.folder / name).read_bytes()


def there_and_back(box, target: list, start: list[str], forward: str, backward: str, count: int = 10) -> None:
    lines = list(start)
    for step in range(count):
        lines += [f"snapshot before{step}", forward]
    for step in reversed(range(count)):
        lines += [backward, f"snapshot after{step}"]
    debug(box, target, *lines)
    before = [state(box, f"before{step}") for step in range(count)]
    assert len(set(before)) == count
    assert [state(box, f"after{step}") for step in range(count)] == before, (forward, backward)


def test_ten_steps_forward_and_ten_back(box):
    start = [f"tbreak {line('round')} if blockIdx.x == 3", "run"]
    there_and_back(box, kernel(box, "blend"), start, "next", "reverse-next")
    there_and_back(box, kernel(box, "blend"), start, "step", "reverse-step")
    there_and_back(box, kernel(box, "blend", "O3"), start, "stepi", "reverse-stepi")


def beside_a_model(box, name: str, build: str = "G") -> list:
    """The first buffer is larger than a budget of 4 MiB."""
    return [re.sub(r"^u32\[\d+\]=random$", "u32[2097152]=random", str(word)) for word in kernel(box, name, build)]


@pytest.mark.parametrize("build", ["G", "O3"])
def test_a_program_that_exceeds_the_budget_has_only_its_writes_kept(box, build):
    target = beside_a_model(box, "blend", build)
    start = ["set record 4M", f"break {line('round')}", "run"]
    there_and_back(box, target, start, "stepi", "reverse-stepi", count=4)
    there_and_back(box, target, start, "continue", "reverse-continue", count=4)
    again = [*start, "continue 3", "rc", "next 3", "info record", "delete", "continue"]
    assert results(box, target, *again) == results(box, target)


def test_scattered_writes_are_undone_or_exceed_the_budget(box):
    def scatter(stride: int) -> list:
        return [str(word).replace("STRIDE", str(stride)) for word in kernel(box, "scatter", "O3")]

    there = ["set record 4M", "tbreak scatter", "run", "snapshot before", f"tbreak {line('scattered')}", "continue"]
    debug(box, scatter(1021), *there, "snapshot later", "reverse-continue", "snapshot after")
    assert state(box, "before") == state(box, "after") != state(box, "later")
    finished = debug(box, scatter(32749), *there, "reverse-continue", status=1)
    in_order(finished.stderr, "No more reverse-execution history", "budget of 4 MiB")


def test_bulk_stores_beside_a_model_leave_no_history_and_say_why(box):
    cubin = box.build / "test-data/waiting/copies.O3.cubin"
    arguments = ["--arg=u32[4096]", "--arg=u32[2097152]=random", "--arg=i32=2"]
    target = ["kernel", cubin, "bulk_copies", "--grid=1", "--block=128", *arguments, "--device", box.options.device]
    lines = ["set record 4M", "tbreak bulk_copies", "run", "stepi", "info record", "reverse-continue"]
    finished = debug(box, target, *lines, status=1)
    assert all("may write anywhere" in text for text in (finished.stdout, finished.stderr)), str(finished)


def test_ten_stops_forward_and_ten_back_in_a_racy_kernel(box):
    there_and_back(box, kernel(box, "tally", "careless"), [f"tbreak {line('tally')}", "run"], "stepi", "reverse-stepi")
    there_and_back(box, kernel(box, "blend"), [f"break {line('mix')}", "run"], "continue", "reverse-continue")


def test_going_forward_again_gives_the_plain_result(box):
    plain = results(box, kernel(box, "blend"))
    lines = [
        f"break {line('round')}",
        "run",
        "continue",
        "next 4",
        "continue",
        "rc",
        "rc",
        "stepi 5",
        "rsi 2",
        "delete",
    ]
    assert results(box, kernel(box, "blend"), *lines, "continue") == plain


def test_what_commands_changed_is_undone(box):
    changes = ["set var out[9] = 5", "set var visits = 9", "set var primes[1] = 1", "cuda block 2", "set var $R8 = 1"]
    lines = [f"tbreak {line('round')}", "run", "snapshot before", "next", *changes, "next"]
    debug(box, kernel(box, "blend"), *lines, "reverse-continue", "snapshot after")
    assert state(box, "before") == state(box, "after")


def test_where_each_command_goes(box):
    start = [f"tbreak {line('round')}", "run", "next", "step", "step", "finish", "stepi", "snapshot s"]
    for command, place in [("reverse-next", "blend"), ("reverse-step 2", "mix "), ("rsi 6", "first stop")]:
        shown = debug(box, kernel(box, "blend"), *start, "print 12345", command).stdout
        in_order(shown, "12345", place)
    shown = debug(box, opened(box, "s"), "next", "next", "reverse-continue", "info record").stdout
    in_order(shown, "No more reverse-execution history", "0 earlier stops")


def test_a_budget_drops_the_oldest_stops(box):
    lines = [f"tbreak {line('round')}", "run", "set record 100K", "stepi 30", "info record", "reverse-continue"]
    shown = debug(box, kernel(box, "blend"), *lines).stdout
    in_order(shown, "budget of 100 KiB", "oldest stops were dropped", "No more reverse-execution history", "dropped")


def test_it_says_why_history_is_off(box):
    cases = [
        ("weigh", "set record off", "it was turned off"),
        ("use_heap", "record", "device heap"),
    ]
    for name, setting, reason in cases:
        finished = debug(box, kernel(box, name), setting, f"break {name}", "run", "stepi", "rsi", "c", status=1)
        in_order(finished.stderr, "history is off", reason)
        in_order(finished.stdout, "exited normally")
