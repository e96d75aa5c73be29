#!/usr/bin/env python3
"""Walks through each kernel of the corpus by seeded random steps and changes of focus.

A walk must leave the bytes of a plain run. Its focus must move only when asked to or when its thread exits. Breakpoints
on lines that it visits must count as many hits as in a run with no steps, so no thread passed one unseen.
"""

import argparse
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from corpus.run import Launch, read_manifest
from harness import Case, Failure, sandbox

MOVES = ["step", "step", "step 3", "next", "next", "stepi", "stepi 7", "nexti 3", "until", "finish"]
START = ["set cuda break_on_launch application", "run"]
EXPECTED_ERRORS = ("not being run", "outermost frame", "has exited", "There is no", "has no lane", "No kernel is stop")
WATCHED_LINES = 3


def debug(launch: Launch, commands: list[str], seed: int, options: argparse.Namespace) -> tuple[list[dict], bytes]:
    """The result of each command, and the kernel's output."""
    with tempfile.TemporaryDirectory() as dump:
        words = ["kernel", launch.cubin, launch.kernel, *launch.arguments, "--device", options.device, "--seed", seed]
        words += ["--batch", "--json", "--dump", dump, *sandbox.commands(*commands)]
        finished = harness.run([options.build / "bin/warpstop", *words], timeout=options.timeout)
        messages = finished.messages()
        results = [message for message in messages if message["type"] == "result"]
        refused = [each for each in results if not each["ok"] and not any(t in each["error"] for t in EXPECTED_ERRORS)]
        output = Path(dump, "arg1.bin")
        if refused or len(results) != len(commands) or not output.exists():
            shown = "".join(message.get("text", "") + message.get("error", "") for message in messages)
            raise Failure(f"{commands}\n{shown}{finished.stderr}")
        return results, output.read_bytes()


def random_moves(chance: random.Random, count: int) -> list[str]:
    focus = ["cuda lane {lane}", "cuda warp {warp}"]
    picks = (chance.choice(MOVES + focus) for _ in range(count))
    return [pick.format(lane=chance.randrange(32), warp=chance.randrange(2)) for pick in picks]


def check_focus(results: list[dict]) -> None:
    focus = None
    for result in results:
        shown = result["data"].get("stop", result["data"])
        if "focus" not in shown:
            continue
        if shown.get("reason") == "error":
            raise Failure(f"`{result['line']}` could not go on: {shown['error']}")
        thread = (shown["focus"]["block"], shown["focus"]["thread"])
        if focus and result["command"] != "cuda" and thread != focus and "exited" not in shown:
            raise Failure(f"`{result['line']}` moved the focus from {focus} to {thread}")
        focus = thread


def walk(launch: Launch, seed: int, options: argparse.Namespace) -> None:
    chance = random.Random(f"{launch.name} {seed}")
    moves = [*START, *random_moves(chance, options.moves), "continue"]
    results, walked = debug(launch, moves, seed, options)
    check_focus(results)
    places = [result["data"]["stop"]["place"] for result in results if "stop" in result["data"]]
    lines = sorted({f"{place['path']}:{place['line']}" for place in places if "line" in place})
    if not any(result["ok"] and result["line"] in MOVES for result in results):
        raise Failure(f"the walk went nowhere: {moves}")

    counters = []
    for number, line in enumerate(chance.sample(lines, min(WATCHED_LINES, len(lines))), start=1):
        counters += [f"break {line}", f"ignore {number} 1000000000"]
    hits, outputs = [], [walked]
    for commands in (["run"], moves):
        results, output = debug(launch, [*counters, *commands, "info breakpoints"], seed, options)
        hits.append({each["location"]: each["hits"] for each in results[-1]["data"]["breakpoints"]})
        outputs.append(output)
    if hits[0] != hits[1]:
        raise Failure(f"hits with no steps: {hits[0]}\n  with {moves}: {hits[1]}")
    if set(outputs) != {debug(launch, ["run"], seed, options)[1]}:
        raise Failure(f"the output differs from a plain run's, after {counters} and {moves}")


def main() -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_arch_option(parser)
    parser.add_argument("--moves", type=int, default=25, help="commands in each walk")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    harness.limit_jobs_on_gpu(options)
    launches = [launch for launch in read_manifest(options) if launch.mark != "gpu"]
    cases = [
        Case(f"{launch.name} seed {seed}", partial(walk, launch, seed, options))
        for launch in launches
        for seed in options.seeds
    ]
    return harness.run_cases(cases, options)


if __name__ == "__main__":
    sys.exit(main())
