"""Runs the benchmark's programs: plain, under warpstop and under cuda-gdb.

Both debuggers get commands through a pipe, and a command's time is from writing it until its answer has been read.
"""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
Command = Sequence[object]
AnySession = TypeVar("AnySession", bound="Session")

PATIENCE = 60.0  # seconds, for what is expected to end


class Failure(Exception):
    """A run went wrong, so it has no figure."""


class Overdue(Failure):
    """An answer did not come in time."""


class Session:
    """A process in a session of its own, which is killed on leaving the `with`. It gathers what programs report."""

    def __init__(self, command: Command, variables: Mapping[str, str] | None = None) -> None:
        own = {name: value for name, value in os.environ.items() if not name.startswith(("WARPSTOP_", "CUDA_INJECT"))}
        own["WARPSTOP_CACHE_DIR"] = "off"  # figures must not depend on earlier runs
        self.findings: dict[str, float] = {}
        self.transcript: list[str] = []
        self.started = time.monotonic()
        self._unread = b""
        self._process = subprocess.Popen(
            [str(word) for word in command],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**own, **(variables or {})},
            start_new_session=True,
        )

    def __enter__(self: AnySession) -> AnySession:
        return self

    def __exit__(self, *_: object) -> None:
        # Debuggers give their program a process group of its own, and one that is left would keep GPU memory.
        with self._process:
            for process in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(ProcessLookupError):
                    if os.getsid(int(process)) == self._process.pid:
                        os.kill(int(process), signal.SIGKILL)

    def failure(self, what: str) -> Failure:
        return Failure("\n".join([what, *(line[:400] for line in self.transcript[-12:])]))

    def write(self, line: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(f"{line}\n".encode())

    def read(self, deadline: float) -> str | None:
        """The next line of output, or None at its end."""
        assert self._process.stdout
        while b"\n" not in self._unread:
            if not select.select([self._process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                raise Overdue(self.failure("no answer in time"))
            if not (more := self._process.stdout.read(1 << 16)):
                return None
            self._unread += more
        raw, _, self._unread = self._unread.partition(b"\n")
        line = raw.decode(errors="replace")
        self.transcript.append(line)
        if "runs untouched" in line or "runs without the debugger" in line:
            raise self.failure("warpstop refused a kernel, or did not start")
        if '"finding"' in line:
            finding = json.loads(line[line.index("{") :])
            self.findings[finding["name"]] = finding["value"]
        return line

    def finding(self, name: str, patience: float = PATIENCE) -> float:
        """Waits for the program to report this, and takes it."""
        deadline = time.monotonic() + patience
        while name not in self.findings:
            if self.read(deadline) is None:
                raise self.failure(f"the program ended without reporting {name}")
        return self.findings.pop(name)

    def finish(self, patience: float = PATIENCE) -> dict[str, float]:
        """Waits for the end. To the findings it adds `whole`, the process's time."""
        deadline = time.monotonic() + patience
        while self.read(deadline) is not None:
            pass
        if self._process.wait() != 0:
            raise self.failure(f"it ended with status {self._process.returncode}")
        return {**self.findings, "whole": time.monotonic() - self.started}


def run(command: Command, variables: Mapping[str, str] | None = None, patience: float = PATIENCE) -> dict[str, float]:
    with Session(command, variables) as session:
        return session.finish(patience)


class Warpstop(Session):
    def __init__(self, cli: Path, program: Command) -> None:
        super().__init__([cli, "--json", "--args", *program])
        self.events: dict[str, Json] = {}  # the latest of each kind, since the last command began
        self.result: Json = {}

    def ask(self, command: str) -> float:
        """Gives the seconds that it took."""
        self.events = {}
        start = time.monotonic()
        self.write(command)
        while (line := self.read(start + PATIENCE)) is not None:
            seconds = time.monotonic() - start
            message = json.loads(line) if line.startswith("{") else {}
            if message.get("type") == "event":
                self.events[message["event"]] = message["data"]
            elif message.get("type") == "result":
                if not message["ok"]:
                    break
                self.result = message["data"]
                return seconds
        raise self.failure(f"`{command}` failed")

    def take_launches(self) -> list[Json]:
        """The debugged launches that have ended since the last call."""
        lines, self.transcript = self.transcript, []
        return [json.loads(line)["data"] for line in lines if '"launch-ended"' in line]

    def stop(self, command: str, line: int | None = None) -> float:
        """As ask(), for a command that must end in a stop."""
        seconds = self.ask(command)
        if "stopped" not in self.events or (line and self.events["stopped"]["place"]["line"] != line):
            raise self.failure(f"`{command}` did not stop where it should")
        return seconds


class CudaGdb(Session):
    """cuda-gdb, with its default settings. `to_end` runs the program with no prompt."""

    DONE = "<done>"

    def __init__(self, program: Command, to_end: bool = False) -> None:
        self._scratch = tempfile.TemporaryDirectory()  # for its lock, which it leaves behind if it is killed
        settings = ["set breakpoint pending on", "set confirm off", "set pagination off", "set width 0"]
        words = [word for setting in settings for word in ("-ex", setting)] + (
            ["-batch", "-ex", "run"] if to_end else []
        )
        super().__init__(["cuda-gdb", "-nx", "-q", *words, "--args", *program], {"TMPDIR": self._scratch.name})

    def __exit__(self, *_: object) -> None:
        super().__exit__()  # its program dies with it
        self._scratch.cleanup()

    def ask(self, command: str, patience: float = PATIENCE) -> float:
        self.transcript = []
        start = time.monotonic()
        self.write(f"{command}\necho {self.DONE}\\n")
        while (line := self.read(start + patience)) is not None:
            if line.endswith(self.DONE):
                return time.monotonic() - start
        raise self.failure(f"cuda-gdb ended during `{command}`")

    def stop(self, command: str, patience: float = PATIENCE) -> float:
        """As ask(), for a command that must end in a kernel."""
        seconds = self.ask(command, patience)
        self.ask("cuda kernel")
        if not any(re.search(r"kernel \d+", line) for line in self.transcript):
            raise self.failure(f"cuda-gdb is in no kernel after `{command}`")
        return seconds
