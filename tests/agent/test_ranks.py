"""One CLI attached to several processes, directly and through bridges."""

import json
import re
import signal

from tests.agent.host import IN_THREAD_5, RESULT, STORE, host, stopped_host
from tests.harness.live import Live
from tests.harness.sandbox import Sandbox, commands, in_order


def stopped_ranks(box: Sandbox, count: int, *steps: str) -> list[Live]:
    return [stopped_host(box, *steps, OMPI_COMM_WORLD_RANK=rank) for rank in range(count)]


def idle_rank(box: Sandbox, rank: int) -> Live:
    """It launches a kernel for each letter that it is sent."""
    program = box.start(host(box), "start", "serve", OMPI_COMM_WORLD_RANK=rank)
    program.expect("ready")
    return program


def results(programs: list[Live]) -> list[str]:
    assert [program.finish() for program in programs] == [0] * len(programs)
    return [line + "\n" for program in programs for line in program.output.splitlines() if line.startswith("y[5]")]


def test_ranks_are_merged_and_chosen(box):
    programs = stopped_ranks(box, 4)
    lines = ["rank 2 set var scaled = 7", "print scaled", "rank 0-1,3", "info ranks", "continue", "rank all", "c"]
    finished = box.run(box.warpstop, "attach", "all", "--batch", *commands(*lines))
    in_order(finished.stdout, "Attached to ranks 0-3.", f"ranks 0-3 at {STORE}\n", "[ranks 0-1,3] $1 = 10\n")
    in_order(finished.stdout, "[rank 2] $1 = 7\n", "Commands go to ranks 0-1,3.", f"   2     {programs[2].process.pid}")
    in_order(finished.stdout, f"ranks 0-1,3 exited; rank 2 at {STORE}\n", "ranks 0-3 exited\n")
    assert finished.stdout.count("Breakpoint 1, ") == 1, str(finished)
    assert results(programs) == [RESULT, RESULT, "y[5] = 7\n", RESULT]


def test_ranks_that_stop_do_not_wait_for_one_that_runs(box):
    programs = [idle_rank(box, rank) for rank in range(3)]
    cli = box.start(box.warpstop, "attach", *(program.process.pid for program in programs))
    cli.send(f"break {IN_THREAD_5}\nrank 0-1 wait\ncontinue\n")
    cli.expect(r"\[ranks 0-2\] Breakpoint 1 .* pending")
    programs[0].send("x")
    programs[1].send("x")
    cli.expect(f"ranks 0-1 at {STORE}; rank 2 running\n")
    for program in programs[:2]:
        program.expect(re.escape(RESULT))  # so `continue` has arrived, and will not end the next stop
        program.send("x")
    cli.expect("rank 2 running\n")
    cli.send("rank 0-1 wait\nprint i\nwait\n")
    cli.expect(rf"ranks 0-1 at {STORE}; rank 2 running\n\[ranks 0-1\] \$1 = 5\n\[rank 2\] .+\n")
    programs[2].send("x")
    cli.expect(f"ranks 0-2 at {STORE}\n")
    assert cli.finish() == 0  # which detaches
    assert results(programs) == [RESULT] * 5


def test_ranks_go_on_when_one_dies_or_is_suspended(box):
    programs = stopped_ranks(box, 3)
    cli = box.start(box.warpstop, "attach", "all")
    cli.expect("ranks 0-2 at")
    programs[0].process.kill()
    cli.expect(r"\[rank 0\] The process has gone")
    programs[1].process.send_signal(signal.SIGSTOP)
    box.wait_until(lambda: "T (stopped)" in open(f"/proc/{programs[1].process.pid}/status").read())  # noqa: SIM115
    cli.send("print i\n")
    cli.expect(r"\[rank 2\] \$1 = 5\n\[rank 1\] No answer yet")
    programs[1].process.send_signal(signal.SIGCONT)
    cli.expect(r"\[rank 1\] \$1 = 5")
    cli.send("continue\n")
    cli.expect("rank 0 gone; ranks 1-2 exited\n")
    assert results(programs[1:]) == [RESULT] * 2


def test_ranks_take_lists_of_commands_and_give_json(box):
    programs = stopped_ranks(box, 2, "launch", "fail")
    lines = ["print scaled", "commands 1\nset var scaled = 3\ncontinue\nend", "continue"]
    finished = box.run(box.warpstop, "attach", "all", "--batch", "--json", *commands(*lines), status=7)
    messages = [json.loads(line) for line in finished.stdout.splitlines()]
    printed, *_, continued = [message["data"]["ranks"] for message in messages if message["type"] == "result"]
    assert [(each["rank"], each["data"]["value"]) for each in printed] == [(0, "10"), (1, "10")]
    assert [(each["state"], each["status"]) for each in continued] == [("exited", 7)] * 2
    assert next(each for each in messages if each.get("event") == "stopped")["data"]["ranks"] == [0, 1]
    for program in programs:
        program.expect(r"y\[5\] = 10\n(?s:.*)y\[5\] = 3\n")


def test_enter_goes_on_with_a_listing_in_every_rank(box):
    stopped_ranks(box, 2)
    cli = box.start(box.warpstop, "attach", "all", terminal=True, NO_COLOR=1)
    for line, answer in [("list 1,2", r"\[ranks 0-1\] 2\t"), ("", r"\[ranks 0-1\] 3\t")]:
        cli.expect(r"\(warpstop\) ")
        cli.send(line + "\n")
        cli.expect(answer)


def test_ranks_bad_choices_are_named(box):
    programs = [stopped_host(box), stopped_host(box)]
    lines = ["rank 5", "rank 1-0", "rank x", "rank 0,", "rank 0-4000000000", "frobnicate"]
    finished = box.run(box.warpstop, "attach", "all", "--batch", *commands(*lines), status=1)
    in_order(finished.stdout, "no distinct ranks", "Commands go to ranks 0-1.", "[ranks 0-1] [Detached]")
    in_order(finished.stderr, "no rank 5, only ranks 0-1", "backwards", '"x"', "A rank", "[ranks 0-1] Undefined")
    assert results(programs) == [RESULT] * 2
    in_order(box.run(box.warpstop, "attach", "all", status=1).stderr, "no process of yours")


def other_host(box: Sandbox, name: str) -> str:
    """All that sets a host apart, for warpstop, is its own sockets."""
    (box.folder / name).mkdir(mode=0o700)
    return str(box.folder / name)


def test_bridges_lead_to_other_hosts(box):
    hosts = [other_host(box, "a"), other_host(box, "b b")]
    programs = [stopped_host(box, RANK=rank, WARPSTOP_SOCKET_DIR=hosts[rank // 2]) for rank in range(4)]
    login = box.folder / "login"
    login.write_text('#!/bin/sh\necho Welcome\nexport WARPSTOP_SOCKET_DIR="$1"\nshift\nexec "$@"\n')
    login.chmod(0o755)
    via = ["--via", f"./login {hosts[0]}", "--via", f"./login '{hosts[1]}' '{box.warpstop}' bridge"]
    listing = json.loads(box.run(box.warpstop, "attach", "--json", *via).stdout.splitlines()[-1])["data"]["processes"]
    assert sorted((each["rank"], each["state"], "host" in each) for each in listing) == [
        (rank, "stopped", True) for rank in range(4)
    ]
    lines = ["rank 3 set var scaled = 1" + " + 0" * 40 + " " * 3000 + "+ 1", "help", "continue"]
    finished = box.run(box.warpstop, "attach", "all", "--batch", *via, *commands(*lines))
    in_order(finished.stdout, "Welcome", f"ranks 0-3 at {STORE}", "[ranks 0-3]", "backtrace", "ranks 0-3 exited\n")
    assert results(programs) == [RESULT] * 3 + ["y[5] = 2\n"]


def test_bridges_can_share_their_streams_as_under_srun(box):
    hosts = [other_host(box, "a"), other_host(box, "b")]
    programs = [stopped_host(box, RANK=rank, WARPSTOP_SOCKET_DIR=hosts[rank]) for rank in range(2)]
    launcher = box.folder / "launcher"
    launcher.write_text(
        "#!/bin/bash\nexport SLURM_STEP_NUM_TASKS=2\n"
        'task() { WARPSTOP_SOCKET_DIR=$1 "${@:2}"; cat >/dev/null; }\n'
        f'{{ tee >(task {hosts[0]} "$@" >&3) | task {hosts[1]} "$@"; }} 3>&1\n'
    )
    launcher.chmod(0o755)
    lines = ["rank 1 set var scaled = 4", "info registers", "print scaled", "continue"]
    finished = box.run(box.warpstop, "attach", "all", "--batch", "--via", "./launcher", *commands(*lines))
    in_order(finished.stdout, "UP6", "[rank 0] $1 = 10\n[rank 1] $1 = 4\n", "ranks 0-1 exited\n")
    assert results(programs) == [RESULT, "y[5] = 4\n"]


def test_a_bridge_that_fails_is_named_and_loses_no_stop(box):
    program = stopped_host(box)
    in_order(box.run(box.warpstop, "attach", "--via", "false", status=1).stderr, "false ended before")
    in_order(box.run(box.warpstop, "attach", "--via", "./absent", status=1).stderr, "./absent", "No such file")
    box.run(box.warpstop, "bridge", stdin="garbage\n@warpstop \n@warpstop x .y\n")
    finished = box.run(box.warpstop, "attach", program.process.pid, "--via", "env", "--batch", "-ex", "print i")
    in_order(finished.stdout, "$1 = 5")
    assert results([program]) == [RESULT]


def test_a_number_means_one_breakpoint_in_every_rank(box):
    programs = stopped_ranks(box, 2)
    lines = ["rank 1 break nowhere", "break saxpy", "delete 3", "rank 1 info breakpoints", "rank 0 info breakpoints"]
    finished = box.run(box.warpstop, "attach", "all", "--batch", *commands(*lines))
    in_order(finished.stdout, "[ranks 0-1] Breakpoint 3 at", "nowhere")
    assert results(programs) == [RESULT] * 2


def test_a_bug_that_a_rank_has_caught_fails_the_batch(box):
    programs = stopped_ranks(box, 2)
    lines = ["catch nan", "rank 1 set var scaled = 3e38", "rank 1 set var y[5] = 3e38", "continue"]
    box.run(box.warpstop, "attach", "all", "--batch", *commands(*lines), status=1)
    assert results(programs) == [RESULT, "y[5] = inf\n"]
