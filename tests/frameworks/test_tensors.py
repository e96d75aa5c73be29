"""Findings in PyTorch's own terms, on a GPU or on the simulated CUDA."""

from pathlib import Path

import pytest

from tests import harness
from tests.frameworks.running import needs, run_python
from tests.harness.sandbox import Sandbox, commands, in_order

SOURCE = Path(__file__).with_name("tensors.py")
# What is said, and then the markers of the lines that follow it.
BUGS = {
    "into_next": ("memory", "past the end of a 512-byte tensor", "out victim launch fill"),
    "captured": ("memory", "past the end of a 400-byte tensor", "captured captured fill"),
    "never_written": ("unwritten", "of the 400-byte tensor", "stale doubled"),
    "bad_token": ("assert", "Assertion", "lookup"),
}

pytestmark = needs("torch")


def run(box: Sandbox, case: str, *words: str, status: int) -> str:
    return run_python(box, list(words), SOURCE, case, status=status)


@pytest.mark.parametrize("case", BUGS)
def test_a_bug_is_traced_to_its_python_lines(box, case):
    kind, said, markers = BUGS[case]
    text = run(box, case, "--batch", *commands(f"catch {kind}", "run"), status=1)
    in_order(text, said, *(harness.marked_line(marker, SOURCE) for marker in markers.split()))


def test_the_ranks_of_torchrun_give_one_finding(box):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    text = run_python(box, ["check"], *torchrun, SOURCE, "into_next", status=1)
    in_order(
        text, "past the end of a 512-byte tensor", harness.marked_line("launch", SOURCE), "In ranks 0-1", "1 finding"
    )


def test_training_raises_no_alarm_and_gives_the_plain_losses(box):
    def losses(*words: str) -> list[str]:
        return [line for line in run(box, "training", *words, status=0).splitlines() if line.startswith("loss ")]

    plain = losses("--batch", "-ex", "run")
    assert len(plain) == 2 and losses("check") == plain
