"""`info launches`, and the summary at exit."""

import json

from tests.agent.host import STORE, host, library
from tests.harness.sandbox import commands, in_order

ROW = "sim  (1,1,1)  (32,1,1)  saxpy\n"


def test_launches_are_listed_before_during_and_after_a_run(box):
    lines = ["info launches", f"tbreak {STORE}", "run", "info launches", "continue", "info launches"]
    finished = box.run(box.warpstop, "--batch", *commands(*lines), "--args", host(box), "launch", "threads")
    in_order(finished.stdout, "No kernel has run.", ROW, "1 launch of 1 kernel.", "exited", "3 launches of 1 kernel.")


def test_launches_of_all_processes_are_summed_up(box):
    program = ["sh", "-c", '"$0" launch launch; "$0" start; "$0" launch', host(box)]
    finished = box.run(box.warpstop, "--batch", "--summary", "--json", "--args", *program)
    exited = next(json.loads(line) for line in finished.stdout.splitlines() if '"exited"' in line)
    row = {"name": "saxpy", "symbol": "saxpy", "count": 3, "device": None, "grid": [1, 1, 1], "block": [32, 1, 1]}
    assert exited["data"]["summary"]["launches"] == [row], exited
    assert exited["text"].count("launches of") == 1, exited


def test_launches_none_is_said_only_when_it_is_known(box):
    in_order(box.run(box.warpstop, "--batch", "--summary", "--args", "true").stdout, "No kernel has run.")
    lines = [f"break {STORE}", "run", "kill", "info launches"]
    finished = box.run(box.warpstop, "--batch", *commands(*lines), "--args", host(box), "launch")
    assert "No kernel has run" not in finished.stdout, str(finished)


def test_launches_are_summed_up_with_no_cli(box):
    in_order(box.run(host(box), "launch", "launch", WARPSTOP_SUMMARY=1).stderr, ROW, "2 launches of 1 kernel.")
    in_order(box.run(host(box), "start", WARPSTOP_SUMMARY="on").stderr, "No kernel has run.")
    in_order(box.run("true", LD_PRELOAD=library(box), WARPSTOP_SUMMARY=1).stderr, "true never initialized CUDA")
    in_order(box.run("true", LD_PRELOAD=library(box), WARPSTOP_SUMMARY="maybe").stderr, "expected 1, on, 0 or off")
