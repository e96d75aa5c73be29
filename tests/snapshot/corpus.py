#!/usr/bin/env python3
"""Saves each kernel of the corpus at its lines, and finishes some of those stops in new processes."""

import random
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from harness.sandbox import Sandbox
from launches import opened, results

CORPUS = harness.ROOT / "tests" / "corpus"
STOPS_IN_SIMULATOR = 4


def check(options, file: str, name: str, build: str, arguments: list[str]) -> None:
    with ExitStack() as cleanup:
        box = Sandbox(options, cleanup)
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
        if options.device != "sim":
            assert results(box, opened(box, stops[0])) == plain, stops[0].name


def main() -> int:
    options = harness.argument_parser(__doc__).parse_args()
    cases = []
    for line in (CORPUS / "manifest.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        file, name, mark, *arguments = line.format(shared=4096, shared_words=1024).split()
        for build in ("O3", "G") if mark == "-" else ():
            cases.append(harness.Case(f"{file}/{name}[{build}]", partial(check, options, file, name, build, arguments)))
    return harness.run_cases(cases, options)


if __name__ == "__main__":
    sys.exit(main())
