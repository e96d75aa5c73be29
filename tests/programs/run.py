#!/usr/bin/env python3
"""Debugs whole CUDA programs. Unless a case changes something, the output must be that of a plain run."""

import sys
import threading
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
import interception
import ordering
import stops
from session import on_bench


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--stop-seconds", type=float, default=60, help="how long the long stop lasts")
    parser.set_defaults(timeout=40)
    options = parser.parse_args()

    # The long stop has the GPU to itself while it takes its measures. Then the other cases run alongside it.
    measured = threading.Event()
    if not harness.selected("long stop", options):
        measured.set()
    cases = [harness.Case("long stop", partial(on_bench, partial(stops.long_stop, measured=measured), options))]
    for name, case in (stops.CASES | interception.CASES | ordering.CASES).items():
        cases.append(harness.Case(name, partial(on_bench, case, options, measured)))
    return harness.run_cases(cases, options)


if __name__ == "__main__":
    sys.exit(main())
