"""Runs a kernel's text in CPython, and notes what a debugger should show."""

import sys
from collections.abc import Callable


def visits_of(kernel: Callable, args: tuple, describe: Callable[[dict], dict]) -> list[tuple[int, dict]]:
    """Gives each line that CPython begins, with what `describe` makes of the variables there."""
    visits, before = [], sys.gettrace()

    def note(frame, event, _):
        if event == "line":
            visits.append((frame.f_lineno, describe(dict(frame.f_locals))))
        return note

    sys.settrace(lambda frame, *_: note if frame.f_code is kernel.__code__ else None)
    try:
        kernel(*args)
    finally:
        sys.settrace(before)
    return visits
