"""A batch exits with 0 only if it has met no bug, and has done and written all that it was asked to."""

import signal

from tests.cli.launches import counter, kernel
from tests.harness.sandbox import Sandbox, commands, in_order


def overrun(box: Sandbox) -> list:
    """Threads 16 to 31 write past the buffer."""
    return kernel(box, "scale", "f32[16]", "i32=32", "f32=2", block="32")


def redirected(redirection: str, *command: object) -> list:
    return ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]


def test_a_watchpoint_does_not_hide_a_caught_bug(box):
    finished = box.run(*overrun(box), "--batch", *commands("watch arg0[3]", "catch memory", "run"), status=1)
    in_order(finished.stdout, "Watchpoint 1", "Invalid 4-byte global store")
    box.run(*kernel(box, "scale", "f32[4]", "i32=4", "f32=2"), "--batch", *commands("watch arg0[0]", "run"))


def test_a_caught_bug_fails_the_batch_though_the_kernel_ends_well(box):
    finished = box.run(*overrun(box), "--batch", *commands("catch memory", "run", "skip", "continue"), status=1)
    in_order(finished.stdout, "Invalid 4-byte global store", "exited normally")


def test_a_catchpoint_with_no_run_has_checked_nothing(box):
    in_order(box.run(*overrun(box), "--batch", "-ex", "catch memory", status=3).stderr, "Nothing was run")


def test_a_fault_under_catch_memory_says_how_it_got_past(box):
    wild = [*kernel(box, "count_runs", "u64=16"), "--batch"]
    advice = {
        ("catch memory if threadIdx.x == 9", "run"): "does not check: threads in which its condition is false",
        ("catch memory", "run", "continue"): "The last stop caught this",
        ("catch memory in keep", "set kernels *", "run"): 'run again with "catch memory"',
    }
    for lines, words in advice.items():
        said = box.run(*wild, *commands(*lines), status=1).stdout
        in_order(said, "faulted", words)
        assert ("run again" in said) == ("run again" in words), said


def test_output_that_is_lost_fails(box):
    batch = [*counter(box), "--batch", "-ex", "print 1"]
    verify = [box.warpstop, "verify", *counter(box)[1:]]
    for command, status in ((batch, 1), ([*batch, "--json"], 1), (verify, 3), ([box.warpstop, "--help"], 1)):
        in_order(box.run(*redirected(">/dev/full", *command), status=status).stderr, "cannot write to standard output")
    in_order(box.run(*redirected(">&-", *batch), status=1).stderr, "cannot write to standard output")


def test_a_closed_input_is_an_empty_one(box):
    assert box.run(*redirected("<&-", *counter(box), "-ex", "print 1")).stdout == "$1 = 1\n"
    assert box.run(*redirected("<&-", box.warpstop, "dap")).stdout == ""


def test_ctrl_c_ends_a_kernel_that_cannot_stop(box):
    cli = box.start(*kernel(box, "announce", grid="2000000000"), "--batch")
    cli.expect("running")
    cli.process.send_signal(signal.SIGINT)
    assert cli.finish() == 128 + signal.SIGINT, cli.output


def test_ctrl_c_stops_a_huge_grid(box):
    cli = box.start(*kernel(box, "announce", grid="30000000"), *commands("run", "print gridDim.x"))
    cli.expect("running")
    cli.process.send_signal(signal.SIGINT)
    cli.expect(r"Interrupted(?s:.*)\$1 = 30000000")
