"""A program under `--args` has the signals of a plain run, and does not outlive a CLI that a signal ends."""

import os
import re
import signal
import sys
from pathlib import Path

from tests.agent.host import IN_THREAD_5, host
from tests.harness.sandbox import commands

SHOW_SIGNALS = ["grep", "^Sig[BI]", "/proc/self/status"]
UNUSUAL_START = """
import os, signal, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
signal.signal(signal.SIGHUP, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
os.execvp(sys.argv[1], sys.argv[1:])
"""


def state_of(process: str) -> str:
    """As `ps` shows it. A process that has gone counts as a zombie."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rsplit(") ", 1)[1][0]
    except OSError:
        return "Z"


def test_a_program_has_the_signals_of_a_plain_run(box):
    def signals(*command: object, terminal: bool) -> list[str]:
        live = box.start(*command, terminal=terminal)
        assert live.finish() == 0, live.output
        return re.findall(r"Sig\w+:\s+\w+", live.output)

    for start in ([], [sys.executable, "-c", UNUSUAL_START]):
        for terminal in (False, True):
            plain = signals(*start, *SHOW_SIGNALS, terminal=terminal)
            assert len(plain) == 2
            assert signals(*start, box.warpstop, "--batch", "--args", *SHOW_SIGNALS, terminal=terminal) == plain


def test_ctrl_c_is_the_programs_again_after_detach(box):
    lines = commands(f"break {IN_THREAD_5}", "run", "detach")
    cli = box.start(box.warpstop, "--batch", *lines, "--args", host(box), "launch", "serve", terminal=True)
    cli.expect("ready")
    cli.send("\x03")
    assert cli.finish() == 128 + signal.SIGINT, cli.output


def test_a_signal_that_ends_the_cli_ends_the_program(box):
    program = ["sh", "-c", 'echo "process $$"; exec "$0" start serve', host(box)]
    for sent, terminal in ((signal.SIGTERM, False), (signal.SIGHUP, True)):
        cli = box.start(box.warpstop, "--batch", "--args", *program, terminal=terminal)
        process = cli.expect(r"process (\d+)\s+ready")[1]
        cli.process.send_signal(sent)
        assert cli.process.wait(box.options.timeout) == -sent
        assert not list(box.folder.glob("*.sock"))
        box.wait_until(lambda process=process: state_of(process) == "Z")


def test_a_process_that_outlives_its_cli_says_how_to_attach(box):
    cli = box.start(box.warpstop, "--batch", "--args", "sh", "-c", '"$0" start serve; true', host(box))
    cli.expect("ready")
    cli.process.terminate()
    process = cli.expect(r"runs on.*warpstop attach (\d+)\n")[1]
    assert box.run(box.warpstop, "attach", process, "--batch", "-ex", "print 1").stdout.count("$1 = 1") == 1


def test_the_terminals_other_signals_reach_the_program(box):
    script = 'trap "echo resized" WINCH; echo ready; while :; do sleep 0.02; done'
    cli = box.start(box.warpstop, "--batch", "--args", "sh", "-c", script, terminal=True)
    cli.expect("ready")
    os.killpg(cli.process.pid, signal.SIGWINCH)
    cli.expect("resized")
    cli.process.terminate()
    assert cli.finish() == -signal.SIGTERM


def test_a_closed_pipe_ends_the_cli_and_the_program(box):
    lines = commands(f"break {IN_THREAD_5}", "run", *["help"] * 40, "continue")
    box.run(
        "sh",
        "-c",
        '"$@" | grep -q "Breakpoint 1,"',
        "sh",
        box.warpstop,
        "--batch",
        *lines,
        "--args",
        host(box),
        "launch",
    )
    assert not list(box.folder.glob("*.sock"))
