"""For suites whose cases are functions that start processes and talk to them."""

import argparse
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import Case, Failure, Finished, argument_parser, environment, run, run_cases
from harness.live import Live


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
        live = Live(command, self._with(env), self.folder, self.options.timeout, terminal)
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
