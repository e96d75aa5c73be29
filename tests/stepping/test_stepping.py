"""Walks through each kernel of the corpus by seeded random steps and changes of focus.

A walk must leave the bytes of a plain run. Its focus must move only when asked to or when its thread exits. Breakpoints
on lines that it visits must count as many hits as in a run with no steps, so no thread passed one unseen.
"""

import random

import pytest

from tests.corpus.manifest import Launch, read_manifest
from tests.harness import options_of
from tests.harness.sandbox import Sandbox, commands

MOVES = ["step", "step", "step 3", "next", "next", "stepi", "stepi 7", "nexti 3", "until", "finish"]
START = ["set cuda break_on_launch application", "run"]
EXPECTED_ERRORS = ("not being run", "outermost frame", "has exited", "There is no", "has no lane", "No kernel is stop")
WATCHED_LINES = 3


def pytest_generate_tests(metafunc):
    launches = [launch for launch in read_manifest(options_of(metafunc.config)) if launch.mark != "gpu"]
    metafunc.parametrize("launch", launches, ids=lambda launch: launch.name)


def debug(box: Sandbox, launch: Launch, seed: int, lines: list[str]) -> tuple[list[dict], bytes]:
    """The result of each command, and the kernel's output."""
    output = box.folder / "dump/arg1.bin"
    output.unlink(missing_ok=True)
    words = ["kernel", launch.cubin, launch.kernel, *launch.arguments, *box.options.device_words, "--seed", seed]
    finished = box.run(box.warpstop, *words, "--batch", "--json", "--dump", "dump", *commands(*lines), status=None)
    answers = finished.answers()
    results = [result for result, _ in answers]
    refused = [each for each in results if not each["ok"] and not any(t in each["error"] for t in EXPECTED_ERRORS)]
    if refused or len(results) != len(lines) or not output.exists():
        pytest.fail(f"{lines}\n{''.join(text for _, text in answers)}{finished.stderr}")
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
        assert shown.get("reason") != "error", f"`{result['line']}` could not go on: {shown['error']}"
        thread = (shown["focus"]["block"], shown["focus"]["thread"])
        if focus and result["command"] != "cuda" and "exited" not in shown:
            assert thread == focus, f"`{result['line']}` moved the focus"
        focus = thread


def test_walk(box, launch, seed):
    chance = random.Random(f"{launch.name} {seed}")
    moves = [*START, *random_moves(chance, box.options.moves), "continue"]
    results, walked = debug(box, launch, seed, moves)
    check_focus(results)
    places = [result["data"]["stop"]["place"] for result in results if "stop" in result["data"]]
    lines = sorted({f"{place['path']}:{place['line']}" for place in places if "line" in place})
    assert any(result["ok"] and result["line"] in MOVES for result in results), f"the walk went nowhere: {moves}"

    counters = []
    for number, line in enumerate(chance.sample(lines, min(WATCHED_LINES, len(lines))), start=1):
        counters += [f"break {line}", f"ignore {number} 1000000000"]
    hits, outputs = [], [walked]
    for way in (["run"], moves):
        results, output = debug(box, launch, seed, [*counters, *way, "info breakpoints"])
        hits.append({each["location"]: each["hits"] for each in results[-1]["data"]["breakpoints"]})
        outputs.append(output)
    assert hits[0] == hits[1], f"hits with no steps: {hits[0]}\n  with {moves}: {hits[1]}"
    assert set(outputs) == {debug(box, launch, seed, ["run"])[1]}, (
        f"the output differs from a plain run's, after {counters} and {moves}"
    )
