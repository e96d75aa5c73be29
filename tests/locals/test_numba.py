"""Compares the stops and variables of random Numba kernels with CPython's run of the same text."""

import runpy
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests import harness
from tests.locals import numba_kernels
from tests.locals.python_trace import visits_of
from tests.python.conftest import cubin, user  # noqa: F401

sys.path.append(str(harness.ROOT / "python"))

import numpy as np

import warpstop

PYTHON = harness.ROOT / ".tools/numba/bin/python"

pytestmark = pytest.mark.usefixtures("user")


def inputs():
    return np.arange(100.0, 108), np.arange(200.0, 208), np.zeros(8), np.int64(3)


def launch(box, name):
    """Numba passes an array as two pointers of its own, its size, the size of an item, its data, shape and stride."""
    *arrays, n = inputs()
    eight = np.int64(8)
    args = [part for data in arrays for part in (np.uint64(0), np.uint64(0), eight, eight, data, eight, eight)]
    return warpstop.kernel(box.folder / f"{name}.cubin", name, grid=1, block=1, args=[*args, n], device="sim")


def build(box, text):
    """Gives the kernels as plain functions."""
    if not PYTHON.exists():
        pytest.skip(f"There is no {PYTHON}: tools/setup.sh --numba installs it")
    path = box.folder / "kernels.py"
    path.write_text(text)
    box.run(PYTHON, numba_kernels.__file__, path)
    kernels = {name: each for name, each in runpy.run_path(str(path)).items() if name.startswith("kernel")}
    for name in kernels:
        box.run(box.options.nvcc, "-G", "-w", "-arch=sm_90", "-cubin", f"{name}.ptx", "-o", f"{name}.cubin")
    return kernels


def trace(kernel):
    """Gives the output, and each line that CPython begins, with the values of the variables there."""
    args = inputs()

    def describe(variables):
        return {text: eval(text, {}, variables) for text in map(numba_kernels.element, variables)}

    visits = visits_of(kernel, args, describe)
    return args[2], visits


def values_at(stop, expressions):
    values = {}
    for text in expressions:
        with suppress(warpstop.Unavailable, warpstop.InvalidRequest):
            values[text] = stop.thread.eval(text)
    return values


def is_miscompiled(box, name, output):
    """With -g, ptxas sometimes reuses a live register in a kernel whose blocks are out of order."""
    with launch(box, name) as session:
        with pytest.raises(warpstop.ProgramExited):
            session.run()
        return not np.array_equal(session.result(18), output)


def stops_of(box, name, lines, expressions, stepping):
    """Gives the lines that have a breakpoint or were stepped to, and the stops at them."""
    with launch(box, name) as session:
        for location in [name] if stepping else [f"kernels.py:{line}" for line in lines]:
            session.breakpoint(location)
        stops = []
        with suppress(warpstop.ProgramExited):
            stop = session.run()
            while True:
                stops.append((stop.place.line, values_at(stop, expressions)))
                stop = session.next() if stepping else session.resume()
    return [each for each in stops if each[0] in lines]


def test_random_kernels(box, options, record_property):
    """A line that has code stops once each time that CPython begins it. The headers of loops are left out."""
    text = numba_kernels.source(range(options.first_seed, options.first_seed + options.kernels))
    statements = {
        number
        for number, line in enumerate(text.splitlines(), 1)
        if not line.strip().startswith(("for ", "while ", "def "))
    }
    counts: Counter[str] = Counter()
    for name, kernel in build(box, text).items():
        output, visits = trace(kernel)
        if is_miscompiled(box, name, output):
            counts["miscompiled"] += 1
            continue
        counts["kernels"] += 1
        lines = {line for _, _, line in kernel.__code__.co_lines()} & statements
        for stepping in (False, True):
            stops = stops_of(box, name, lines, {each for _, values in visits for each in values}, stepping)
            expected = [visit for visit in visits if visit[0] in dict(stops)]
            assert [line for line, _ in stops] == [line for line, _ in expected], (name, stepping, text)
            counts.update(lines=sum(line in lines for line, _ in visits), stops=len(stops))
            for (line, shown), (_, right) in zip(stops, expected, strict=True):
                compared = shown.keys() & right.keys()
                assert {each: shown[each] for each in compared} == {each: right[each] for each in compared}, (
                    name,
                    line,
                    text,
                )
                counts.update(values=len(right), right=len(compared))
    for name, number in sorted(counts.items()):
        record_property(name, number)
    assert counts["kernels"] > 3 * counts["miscompiled"], counts
    assert counts["stops"] > counts["lines"] * 2 / 3 and counts["right"] > counts["values"] / 3, counts


REASSIGNING = """\
def kernel(a, b, out, n):
    row = a
    out[n] = row[0]
    if (row := b)[0] > n:
        out[1] = row[0]
    out[2] = row[0] + a[0] + n
"""


def test_array_that_is_assigned_again(box):
    build(box, REASSIGNING)
    with launch(box, "kernel") as session:
        session.breakpoint("kernels.py:3")
        session.breakpoint("kernels.py:5")
        assert session.run().thread.eval("row[0]") == 100
        thread = session.resume().thread
        assert (thread.eval("out[n]"), thread.eval("a[0]")) == (100, 100)
        with pytest.raises(warpstop.Unavailable, match="assigned again"):
            thread.eval("row[0]")
        assert not any("is missing" in notice for notice in session.notices)


@pytest.mark.parametrize(
    "change", [Path.unlink, lambda path: path.write_text("import os\n")], ids=["missing", "edited"]
)
def test_variables_without_their_source(box, change):
    build(box, REASSIGNING)
    change(box.folder / "kernels.py")
    with launch(box, "kernel") as session:
        session.breakpoint("kernels.py:5")
        session.run().thread.eval("a[0]")
        assert sum("kernels.py is missing or has been edited" in notice for notice in session.notices) == 1
