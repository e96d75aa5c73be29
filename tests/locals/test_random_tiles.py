"""Compares the tiles of random Triton kernels with NumPy's run of the same text."""

import runpy
import sys
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests import harness
from tests.locals import random_tiles
from tests.locals.python_trace import visits_of
from tests.python.conftest import cubin, user  # noqa: F401

sys.path.append(str(harness.ROOT / "python"))

import numpy as np

import warpstop

pytestmark = pytest.mark.usefixtures("user")


class Tile(np.ndarray):
    to = np.ndarray.astype
    __iadd__ = np.ndarray.__add__  # it leaves other names of the old tile as they are


class Pointer:
    def __init__(self, memory, offset=0):
        self.memory, self.offset = memory, offset

    def __add__(self, distance):
        return Pointer(self.memory, self.offset + distance)


def giving_tile(function):
    return lambda *args, **options: np.asarray(function(*args, **options)).view(Tile)


FUNCTIONS = ("arange", "maximum", "minimum", "where", "abs", "cumsum", "sum", "max")
IN_NUMPY = {
    "triton": SimpleNamespace(jit=lambda function: function),
    "tl": SimpleNamespace(
        float16=np.float16,
        float32=np.float32,
        load=giving_tile(lambda at, mask=True, other=0: np.where(mask, at.memory[at.offset], other)),
        store=lambda at, tile: np.put(at.memory, at.offset, tile),
        **{name: giving_tile(getattr(np, name)) for name in FUNCTIONS},
    ),
}


def inputs():
    a, b = np.random.default_rng(1).integers(-9, 10, (2, 2048)).astype(np.float32)
    return a, b, np.zeros(2048, np.float32), np.int32(3), np.int32(4)


def tiles_by_line(kernel):
    """Gives the output, and the variables at each visit of each line."""
    *buffers, n, m = inputs()
    lines = {}
    for line, variables in visits_of(kernel, (*map(Pointer, buffers), int(n), int(m)), dict):
        lines.setdefault(line, []).append({k: v for k, v in variables.items() if not isinstance(v, Pointer)})
    return buffers[2], lines


def shown_at(frame, names):
    shown = {}
    for name in names:
        with suppress(warpstop.Unavailable, warpstop.InvalidRequest):
            shown[name] = frame.eval(name)
    return shown


def differing(shown, right):
    """Halves round differently after a fused multiply-add."""
    return [name for name in shown.keys() & right.keys() if not np.allclose(shown[name], right[name], 2e-3, 2e-3)]


def stops_in(session):
    with suppress(warpstop.ProgramExited):
        yield session.run()
        yield from session.stops()


def wrong_in(session, lines, counts):
    """Warps stop at a line in any order, so what is shown must be that of one of its trips."""
    wrong = set()
    for line in lines:
        session.breakpoint(f"kernels.py:{line}")
    for stop in stops_in(session):
        frame = stop.thread.backtrace()[-1]
        trips = lines.get(frame.place.line, [{}])
        shown = shown_at(frame, trips[0])
        counts.update(values=len(trips[0]), shown=len(shown))
        wrong |= {(frame.place.line, name) for name in min((differing(shown, right) for right in trips), key=len)}
    return wrong


@pytest.mark.parametrize("version", ["3.6", "newest"])
def test_random_kernels(box, options, record_property, version):
    triton = harness.ROOT / ".tools/triton" / version
    if not triton.is_dir():
        pytest.skip(f"Triton is not in {triton}: tools/setup.sh --triton installs it")
    path = box.folder / "kernels.py"
    text = random_tiles.source([*range(options.first_seed, options.first_seed + options.kernels), *options.also])
    path.write_text(text)
    listing = box.run(sys.executable, random_tiles.__file__, path, PYTHONPATH=triton).stdout.splitlines()
    kernels, counts, wrong = runpy.run_path(str(path), IN_NUMPY), Counter(), {}
    for name, built, shared, warps in map(str.split, listing):
        output, lines = tiles_by_line(kernels[name])
        lines = {line: trips for line, trips in lines.items() if "for " not in text.splitlines()[line - 1]}
        launch = {"grid": 1, "block": 32 * int(warps), "shared": int(shared), "device": "sim"}
        with warpstop.kernel(built, name, args=[*inputs(), np.uint64(0), np.uint64(0)], **launch) as session:
            found = wrong_in(session, lines, counts)
            if differing({"c": session.result(2)}, {"c": output}):
                counts["ill-conditioned"] += 1
            elif found:
                wrong[name] = sorted(f"{variable} at {text.splitlines()[line - 1].strip()}" for line, variable in found)
    for name, number in counts.items():
        record_property(name, number)
    assert not wrong, "\n".join(map(str, wrong.items()))
    assert counts["shown"] > counts["values"] / 2 and counts["ill-conditioned"] < len(listing) / 4, counts
