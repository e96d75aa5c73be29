"""Processes that a test talks to while they run, and the bench on which one case starts them."""

import argparse
import json
import re
import shlex
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import harness
from harness import Failure
from harness.live import Live

SOURCES = Path(__file__).parent
MOST_STOPS = 500


def line_of(word: str, folder: Path = SOURCES) -> str:
    return harness.marked_line(word, *folder.glob("*.cu"), *folder.glob("*.py"))


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise Failure(f"{what}: got {got!r}, expected {wanted!r}")


class Process(Live):
    """Its standard output is sorted into JSON messages and the rest, which is the debugged program's."""

    def __init__(self, command: list, env: dict[str, str], cwd: Path, log: list[str], timeout: float):
        log.append(f"$ {shlex.join([*(f'{name}={value}' for name, value in env.items()), *map(str, command)])}\n")
        self.log, self.messages = log, []
        self._partial_lines = ["", ""]
        super().__init__(command, env, cwd, timeout, separate=True)

    def _arrive(self, is_error: bool, text: str | None) -> None:
        """Passes whole lines on, and logs them at once, so that the log has all processes in the order of events."""
        *lines, rest = (self._partial_lines[is_error] + (text or "")).split("\n")
        self._partial_lines[is_error] = rest
        for line in [f"{line}\n" for line in lines] + ([rest] if text is None and rest else []):
            self.log.append(line if len(line) < 600 else f"{line[:300]} ... {line[-300:]}")
            super()._arrive(is_error, line)
        if text is None:
            super()._arrive(is_error, None)

    def _take_output(self, text: str) -> None:
        if text.startswith('{"'):
            self.messages.append(json.loads(text))
        else:
            self.output += text

    def _failure(self, message: str) -> Failure:
        return Failure(message)  # the bench adds its log

    def wait_for_invitation(self) -> int:
        """Waits until the library says how to attach, and gives the process id that it names."""
        return int(
            self.wait_for("an invitation to attach", lambda: re.search(r"warpstop attach (\d+)", self.errors))[1]
        )


class Debugger(Process):
    """The CLI with --json, given one command at a time."""

    def send(self, line: str) -> None:
        self.log.append(f"(warpstop) {line}\n")
        self._answered = len(self._results())
        super().send(line + "\n")

    def answer(self) -> dict:
        result = self.wait_for("an answer", lambda: self._results()[self._answered :])[0]
        if not result["ok"]:
            raise Failure(f"`{result['line']}` failed: {result['error']}")
        return result

    def ask(self, *lines: str) -> dict:
        for line in lines:
            self.send(line)
            result = self.answer()
        return result

    def _results(self) -> list[dict]:
        return [message for message in self.messages if message["type"] == "result"]

    def events(self, *kinds: str) -> list[dict]:
        return [message for message in self.messages if message.get("event") in kinds]

    def notices(self) -> str:
        return "".join(notice["text"] for notice in self.events("notice")) + self.errors

    def expect_stop_at(self, word: str) -> None:
        latest = self.events("stopped", "resumed", "exited")[-1:]
        expect(
            "the stop", [place_of(event) if event["event"] == "stopped" else None for event in latest], [line_of(word)]
        )

    def continue_to_end(self) -> None:
        while not self.events("exited"):
            if len(self.events("stopped")) > MOST_STOPS:
                raise Failure(f"more than {MOST_STOPS} stops")
            self.ask("continue")
        expect("the program's status", self.events("exited")[0]["data"].get("status"), 0)
        expect("the CLI's status", self.finish(), 0)

    def stopped_kernels(self) -> list[str]:
        return [stop["data"]["kernel"]["name"] for stop in self.events("stopped")]

    def places_by_launch(self) -> list[set[str]]:
        """Where each launch stopped, leaving out those that never did."""
        launches = [set()]
        for event in self.events("stopped", "launch-ended"):
            if event["event"] == "stopped":
                launches[-1].add(place_of(event))
            else:
                launches.append(set())
        return [places for places in launches if places]


def place_of(stop: dict) -> str:
    place = stop["data"].get("place", {})
    return f"{place.get('file')}:{place.get('line')}"


class Bench:
    """One case's processes and scratch folder. Leaving it ends them, and adds all that they said to a Failure."""

    _plain_outputs: dict[tuple, str] = {}

    def __init__(self, options: argparse.Namespace):
        self.options = options
        self.folder = options.build / "test-data/programs"
        self.cli = options.build / "bin/warpstop"
        self.library = str(options.build / "lib/libwarpstop.so")
        self._scratch = tempfile.TemporaryDirectory()
        self.signal_file = Path(self._scratch.name, "signal")
        self._log: list[str] = []
        self._processes: list[Process] = []

    def __enter__(self) -> "Bench":
        return self

    def __exit__(self, _kind, error, _traceback) -> None:
        for process in self._processes:
            process.close()
        self._scratch.cleanup()
        if isinstance(error, Exception) and not isinstance(error, harness.Skip):
            log = self._log if len(self._log) < 80 else [*self._log[:40], "...\n", *self._log[-40:]]
            raise Failure(f"{error if isinstance(error, Failure) else repr(error)}\n{''.join(log)}") from None

    def start(self, command: list, env: dict[str, str] | None = None, kind: type = Process):
        env = {"WARPSTOP_SOCKET_DIR": self._scratch.name, **harness.cuda_variables(self.options), **(env or {})}
        self._processes.append(kind(command, env, self.folder, self._log, self.options.timeout))
        return self._processes[-1]

    def warpstop(self, *words: object, env: dict[str, str] | None = None) -> Debugger:
        return self.start([self.cli, "--json", *words], env, Debugger)

    def debug(self, program: list, *words: str, env: dict[str, str] | None = None) -> Debugger:
        """Starts the program with breakpoints at the lines that the words name, and waits for a stop or its end."""
        debugger = self.warpstop("--args", *program, env=env)
        debugger.ask(*(f"break {line_of(word)}" for word in words), "run")
        return debugger

    def output_of(self, program: list) -> str:
        process = self.start(program)
        expect("the status without the debugger", process.finish(), 0)
        return process.output

    def expect_plain_output(self, process: Process, program: list) -> None:
        if tuple(program) not in self._plain_outputs:
            self._plain_outputs[tuple(program)] = self.output_of(program)
        if not process.output:
            raise Failure("the program printed nothing")
        expect("the program's output", process.output, self._plain_outputs[tuple(program)])


def on_bench(case: Callable[[Bench], None], options: argparse.Namespace, after: threading.Event | None = None) -> None:
    if after:
        after.wait()
    with Bench(options) as bench:
        case(bench)
