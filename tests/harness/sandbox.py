"""For suites whose cases are functions that start processes and talk to them."""

import argparse
import os
import pty
import re
import select
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import Case, Failure, Finished, argument_parser, environment, kill_group, run, run_cases


class Live:
    """A running process, whose standard output and error are read as one stream."""

    def __init__(self, command: list[str], env: Mapping[str, str], cwd: Path, timeout: float, terminal: bool):
        self.timeout = timeout
        self.output = ""
        self._read_up_to = 0
        if terminal:
            self._from, far = pty.openpty()
            self._to, streams = os.dup(self._from), (far, os.dup(far))
            command = ["setsid", "--ctty", *command]  # so that ^C becomes a signal
        else:
            (far_in, self._to), (self._from, far_out) = os.pipe(), os.pipe()
            streams = (far_in, far_out)
        self.process = subprocess.Popen(
            command,
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[1],
            env=environment(env),
            cwd=cwd,
            start_new_session=not terminal,
        )
        for stream in streams:
            os.close(stream)

    def send(self, text: str) -> None:
        os.write(self._to, text.encode())

    def expect(self, pattern: str) -> re.Match:
        """Waits for a match after the last one."""
        while not (found := re.compile(pattern).search(self.output, self._read_up_to)):
            if not self._read():
                raise Failure(f"the output ended with no {pattern!r}:\n{self.output}")
        self._read_up_to = found.end()
        return found

    def finish(self) -> int:
        """Closes its input and waits for its end."""
        self._close_input()
        while self._read():
            pass
        return self.process.wait(self.timeout)

    def close(self) -> None:
        kill_group(self.process)
        self.process.wait()
        self._close_input()
        os.close(self._from)

    def _close_input(self) -> None:
        if self._to >= 0:
            os.close(self._to)
        self._to = -1

    def _read(self) -> bool:
        if not select.select([self._from], [], [], self.timeout)[0]:
            raise Failure(f"nothing more came in {self.timeout} s after:\n{self.output}")
        try:
            data = os.read(self._from, 65536)
        except OSError:  # how a terminal ends
            data = b""
        self.output += data.decode(errors="replace")
        return bool(data)


class Sandbox:
    """What one case works in. Its folder is the current one, the home and the socket directory of its processes."""

    def __init__(self, options: argparse.Namespace, cleanup: ExitStack):
        self.options = options
        self.cleanup = cleanup
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.build: Path = options.build
        self.warpstop = self.build / "bin" / "warpstop"
        self._env = {"WARPSTOP_SOCKET_DIR": str(self.folder), "HOME": str(self.folder)}

    def run(self, *command: object, status: int = 0, stdin: str = "", **env: object) -> Finished:
        finished = run(command, timeout=self.options.timeout, env=self._with(env), cwd=self.folder, stdin=stdin)
        if finished.status != status:
            raise Failure(f"expected status {status}\n{finished}")
        return finished

    def start(self, *command: object, terminal: bool = False, **env: object) -> Live:
        live = Live([str(word) for word in command], self._with(env), self.folder, self.options.timeout, terminal)
        self.cleanup.callback(live.close)
        return live

    def environment(self, **env: object) -> dict[str, str]:
        """For a process that a case starts in its own way."""
        return environment(self._with(env))

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + self.options.timeout
        while not condition():
            if time.monotonic() > deadline:
                raise Failure("the awaited condition never held")
            time.sleep(0.01)

    def _with(self, env: Mapping[str, object]) -> dict[str, str]:
        return {**self._env, **{name: str(value) for name, value in env.items()}}


def in_order(text: str, *parts: str) -> None:
    """Fails unless the text holds each part, after the one before."""
    position = 0
    for part in parts:
        position = text.find(part, position)
        if position < 0:
            raise Failure(f"expected (next) {part!r} in:\n{text}")
        position += len(part)


def commands(*lines: str) -> list[str]:
    return [word for line in lines for word in ("-ex", line)]


def run_functions(description: str | None, modules: Sequence[object]) -> int:
    """A suite's main(): each function of the modules whose name begins with `test_` is a case, and takes a Sandbox."""
    options = argument_parser(description).parse_args()

    def attempt(function: Callable[[Sandbox], None]) -> None:
        with ExitStack() as cleanup:
            function(Sandbox(options, cleanup))

    functions = [item for module in modules for item in vars(module).items() if item[0].startswith("test_")]
    return run_cases([Case(name.removeprefix("test_"), partial(attempt, each)) for name, each in functions], options)
