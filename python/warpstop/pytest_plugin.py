"""`pytest --warpstop=check` fails each test whose kernels have a finding. Without that option this does nothing."""

from __future__ import annotations

import argparse
from collections.abc import Generator
from typing import Any

import pytest

from warpstop._checker import Checker, Round
from warpstop.errors import DebuggerGone, Error

INCOMPLETE_STATUS = 3  # as `warpstop check` has it
MOST_LISTED = 20
# Each is the option of `warpstop check` that has the same name.
OPTIONS = {
    "device": ("auto|sim|N", "where the kernels run (default: a GPU, or the simulator if there is none)"),
    "for": ("KIND,...", "memory, race, unwritten, sync, nan or assert (default: all)"),
    "kernels": ("PATTERNS", "check only these kernels"),
    "skip": ("PATTERNS", "leave these kernels out"),
    "suppressions": ("FILE", "findings to accept"),
    "timeout": ("SECONDS", "a kernel hangs if no block ends for so long"),
}

# One for the process, however often pytest is run in it.
started: dict[tuple[str, ...], Checker] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("warpstop", "checking CUDA kernels")
    group.addoption("--warpstop", choices=["check", "off"], default="off", help="fail tests whose kernels have bugs")
    for name, (value, text) in OPTIONS.items():
        group.addoption(f"--warpstop-{name}", metavar=value, help=text)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    """A conftest.py may initialize CUDA. This also comes before capturing, which would hide the CLI's complaints."""
    checker_for(early_config.known_args_namespace)
    yield


def pytest_configure(config: pytest.Config) -> None:
    if checker := checker_for(config.option):
        config.pluginmanager.register(Checking(checker), "warpstop-checking")


def checker_for(option: argparse.Namespace) -> Checker | None:
    if option.warpstop != "check":
        return None
    values = {name: getattr(option, f"warpstop_{name}") for name in OPTIONS}
    words = tuple(f"--{name}={value}" for name, value in values.items() if value is not None)
    if started and words not in started:
        raise pytest.UsageError("--warpstop=check: this process is being checked with other options already.")
    try:
        return started.get(words) or started.setdefault(words, Checker(words))
    except Error as error:
        raise pytest.UsageError(f"--warpstop=check: {error}") from None


class Checking:
    """Ends a round after each phase of each test. Its totals go by the reports, as xdist's workers send those."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._launches = self._findings = self._suppressed = 0
        self._gaps: dict[str, str] = {}  # with the first test that had each
        self._unchecked: dict[str, str] = {}
        self._library_bugs: dict[str, str] = {}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        ended = self._end_round()
        text, failure = "\n\n".join(ended.findings), None
        if text and call.excinfo is None:  # as if the test had raised it, so that `xfail` applies
            try:
                pytest.fail(text, pytrace=False)
            except pytest.fail.Exception:
                failure = call.excinfo = pytest.ExceptionInfo.from_current()
        report = (yield).get_result()
        report.warpstop = ended.summary
        if text and call.excinfo is not failure and not hasattr(report, "wasxfail"):
            add_failure(report, text)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        """What a module launches while it is imported is no test's."""
        report = (yield).get_result()
        ended = self._end_round()
        report.warpstop = ended.summary
        if ended.findings:
            add_failure(report, "\n\n".join(ended.findings))

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        summary = getattr(report, "warpstop", None)
        if summary is None:
            return
        self._launches += summary["launches"]
        self._findings += summary["findings"]
        self._suppressed += summary["suppressed"]
        for what in summary["unchecked"]:
            self._unchecked.setdefault(what, report.nodeid)
        for bug in summary["library_bugs"]:
            self._library_bugs.setdefault(bug, report.nodeid)
        for gap in [] if summary["findings"] else summary["gaps"]:
            self._gaps.setdefault(gap, report.nodeid)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._gaps and session.exitstatus == pytest.ExitCode.OK and not hasattr(session.config, "workerinput"):
            session.exitstatus = INCOMPLETE_STATUS

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("warpstop")
        lists = {
            "Known bugs in libraries, which are suppressed": self._library_bugs,
            "Unchecked instructions": self._unchecked,
            "Not checked": self._gaps,
        }
        for heading, items in lists.items():
            lines = [f"  {what} ({test})" for what, test in items.items()]
            if lines:
                more = [f"  And {len(lines) - MOST_LISTED} more."] if len(lines) > MOST_LISTED else []
                terminalreporter.line("\n".join([f"{heading}:", *lines[:MOST_LISTED], *more]))
        text = f"{counted(self._findings, 'finding', 'findings')} in {counted(self._launches, 'launch', 'launches')}"
        text += " on the simulator." if self._checker.simulated else "."
        text += f" {self._suppressed} suppressed." if self._suppressed else ""
        text += " The check is incomplete." if self._gaps else "" if self._launches else " No kernel was checked."
        terminalreporter.line(text, yellow=bool(self._gaps) or not self._launches)

    def _end_round(self) -> Round:
        try:
            return self._checker.end_round()
        except DebuggerGone as error:
            pytest.exit(f"{error} The remaining tests would not be checked.", INCOMPLETE_STATUS)


def add_failure(report: Any, text: str) -> None:
    """For a report that may have failed or been skipped for a reason of its own."""
    if report.failed and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("warpstop", text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{text}" if report.failed else text
    report.outcome = "failed"


def counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"
