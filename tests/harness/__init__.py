"""What the suites share: the options, and running a process to its end."""

import argparse
import contextlib
import json
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DEFAULT_ARCH = 90


class Options(argparse.Namespace):
    """The values of the options in conftest.py, and what follows from them."""

    @property
    def simulated(self) -> bool:
        return self.device == "sim"

    @property
    def device_words(self) -> list[str]:
        """What makes `warpstop kernel` run on the device. The simulator then checks the scoreboards too."""
        return ["--device", self.device, *(["--strict"] if self.simulated else [])]

    @property
    def sample_words(self) -> list[str]:
        return ["--sample", str(self.sample)] if self.sample else []

    @property
    def simulated_cuda(self) -> Path:
        return self.build / "lib/warpstop/sim"

    @property
    def cuda_variables(self) -> dict[str, str]:
        """What makes a whole program run on the device, and see no other."""
        if self.simulated:
            return {"CUDA_VISIBLE_DEVICES": "0", "LD_LIBRARY_PATH": str(self.simulated_cuda)}
        return {"CUDA_VISIBLE_DEVICES": self.device}

    def data_folder(self, arch: int | None = None) -> Path:
        """Where the build puts the cubins of an architecture, by default the chosen one."""
        arch = arch or self.arch
        return self.build / "test-data" / ("" if arch == DEFAULT_ARCH else f"sm_{arch}")


def options_of(config: pytest.Config) -> Options:
    return Options(**{**vars(config.option), "build": Path(config.option.build).resolve()})


@dataclass(frozen=True)
class Finished:
    """A process that has ended. Its str() is a transcript for a failure's message."""

    command: list[str]
    status: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return f"$ {shlex.join(self.command)}\n{self.stdout}{self.stderr}[status {self.status}]"

    def messages(self) -> list[dict]:
        """What --json printed, without the debugged program's own lines."""
        return [json.loads(line) for line in self.stdout.splitlines() if line.startswith('{"')]

    def events(self, kind: str) -> list[dict]:
        """The data of each event of a kind."""
        return [message["data"] for message in self.messages() if message.get("event") == kind]

    def answers(self) -> list[tuple[dict, str]]:
        """Each command's result under --json, with the text that a terminal would have shown since the one before."""
        answers, output = [], ""
        for line in self.stdout.splitlines():
            message = json.loads(line) if line.startswith('{"') else {"text": line}  # a kernel's printf is not JSON
            output += "".join(message[key].rstrip("\n") + "\n" for key in ("text", "error") if message.get(key))
            if message.get("type") == "result":
                answers.append((message, output))
                output = ""
        return answers


def cases(names: str, table: Mapping[str, tuple]) -> pytest.MarkDecorator:
    """`parametrize`, for a table from each case's name to its arguments."""
    return pytest.mark.parametrize(names, table.values(), ids=list(table))


def marked_line(word: str, *sources: Path) -> str:
    """`FILE:LINE` of the first line that ends with the comment `@word`."""
    for source in sources:
        for number, text in enumerate(source.read_text().splitlines(), 1):
            if text.endswith((f"// @{word}", f"# @{word}")):
                return f"{source.name}:{number}"
    raise KeyError(word)


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment without the developer's own debugger settings, plus `extra`."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("WARPSTOP_", "CUDA_INJECTION"))}
    return {**kept, **(extra or {})}


def kill_group(process: subprocess.Popen) -> None:
    """Ends a process that was started in a session of its own, and whatever it started."""
    for other in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(other) == process.pid:
                os.killpg(os.getpgid(other), signal.SIGKILL)


def run(
    command: Sequence[object],
    *,
    timeout: float = 60,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
) -> Finished:
    """Runs a process to its end. `env` is added to the environment. Running out of time fails the case."""
    words = [str(word) for word in command]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        words,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=cwd,
        env=environment(env),
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(stdin, timeout=timeout)
        except subprocess.TimeoutExpired:
            kill_group(process)
            stdout, stderr = process.communicate()
            pytest.fail(
                f"no end after {timeout} s\n{Finished(words, process.returncode, stdout, stderr)}", pytrace=False
            )
    return Finished(words, process.returncode, stdout, stderr)
