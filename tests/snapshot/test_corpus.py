"""Saves each kernel of the corpus at its lines, and finishes some of those stops in new processes."""

import random

import pytest

from tests import harness
from tests.corpus.manifest import rows
from tests.snapshot.launches import opened, results

CORPUS = harness.ROOT / "tests" / "corpus"
STOPS_IN_SIMULATOR = 4


def launches():
    for file, name, mark, *arguments in rows(shared=4096):
        for build in ("O3", "G") if mark == "-" else ():
            yield pytest.param(file, name, build, arguments, id=f"{file}/{name}[{build}]")


@pytest.mark.parametrize(("file", "name", "build", "arguments"), list(launches()))
def test_saved_stops_finish(box, options, file, name, build, arguments):
    target = ["kernel", box.build / "test-data" / "corpus" / f"{file}.{build}.cubin", name, *arguments]
    plain = results(box, [*target, "--device", "sim"])
    lines = range(1, len((CORPUS / f"{file}.cu").read_text().splitlines()))
    script = "".join(f"tbreak {file}.cu:{at}\ncommands\nsnapshot {at}.wsnap\ncontinue\nend\n" for at in lines)
    (box.folder / "script").write_text(script + "run\n")
    assert results(box, [*target, "--device", options.device, "-x", "script"]) == plain

    stops = sorted(box.folder.glob("*.wsnap"))
    random.Random(name).shuffle(stops)
    assert stops
    for stop in stops[:STOPS_IN_SIMULATOR]:
        assert results(box, opened(box, stop, "sim")) == plain, stop.name
    if not options.simulated:
        assert results(box, opened(box, stops[0])) == plain, stops[0].name
