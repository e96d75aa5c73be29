"""Findings inside CuPy's memory pool."""

import sys
from pathlib import Path

import pytest

from tests import harness
from tests.frameworks.running import needs, run_python
from tests.harness.sandbox import commands, in_order

SOURCE = Path(__file__).with_name("arrays.py")
# What is said, and then the markers of the lines that follow it.
BUGS = {
    "first_array": ("memory", "4 bytes past the end of a 400-byte tensor", "short overrun"),
    "in_a_thread": ("memory", "4 bytes past the end of a 400-byte tensor", "short overrun"),
    "freed": ("memory", "into a 128-byte tensor", "gone free stale"),
    "never_written": ("unwritten", "of the 400-byte tensor", "reused doubled"),
}

pytestmark = [pytest.mark.gpu("CuPy holds a copy of the CUDA runtime"), needs("cupy")]


@pytest.mark.parametrize("case", BUGS)
def test_a_bug_is_traced_to_its_python_lines(box, case):
    kind, said, markers = BUGS[case]
    text = run_python(box, ["--batch", *commands(f"catch {kind}", "run")], SOURCE, case, status=1)
    in_order(text, said, *(harness.marked_line(marker, SOURCE) for marker in markers.split()))


def test_sound_uses_raise_no_alarm_and_the_programs_own_hook_works(box):
    plain = box.run(sys.executable, SOURCE, "healthy").stdout.splitlines()
    assert len(plain) == 17
    in_order(run_python(box, ["check"], SOURCE, "healthy", status=0), *plain, "No findings")
