"""What the Python test suites share: their options, running processes, and counting results.

A suite puts the tests/ folder on sys.path, makes a list of Case, and ends with `sys.exit(run_cases(cases, options))`.
A case passes by returning. It raises Failure (or any other exception) to fail, and Skip to be skipped.
"""

import argparse
import concurrent.futures
import contextlib
import json
import os
import shlex
import signal
import subprocess
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEFAULT_ARCH = 90


class Failure(Exception):
    """The product did something wrong. The message says what."""


class Skip(Exception):
    """The case cannot run here. The message says why."""


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[], object]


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


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """The options of every suite. A suite adds its own before it parses."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("filters", nargs="*", metavar="NAME", help="run only cases whose names contain one of these")
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), default=ROOT / "build", metavar="DIR")
    parser.add_argument("--device", default="sim", help="sim, or the number of a GPU (default: sim)")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases to run at once")
    parser.add_argument("--timeout", type=float, default=60, help="seconds allowed for each process")
    parser.add_argument("-v", "--verbose", action="store_true", help="name the cases that pass too")
    return parser


def add_arch_option(parser: argparse.ArgumentParser) -> None:
    """For a suite whose kernels are built for several architectures. `options.arch` is a number: 86 for sm_86."""

    def architecture(text: str) -> int:
        return int(text.removeprefix("sm_"))

    parser.add_argument("--arch", type=architecture, default=DEFAULT_ARCH, metavar="sm_N", help="(default: sm_90)")


def data_folder(options: argparse.Namespace, arch: int) -> Path:
    """Where the build puts the cubins of an architecture."""
    return options.build / "test-data" / ("" if arch == DEFAULT_ARCH else f"sm_{arch}")


def limit_jobs_on_gpu(options: argparse.Namespace) -> None:
    """More processes would only wait for each other's time slices."""
    if options.device != "sim":
        options.jobs = min(options.jobs, 3)


def simulated_cuda(build: Path) -> Path:
    return build / "lib/warpstop/sim"


def cuda_variables(options: argparse.Namespace) -> dict[str, str]:
    """What makes a whole program run on `--device`, and see no other."""
    if options.device != "sim":
        return {"CUDA_VISIBLE_DEVICES": options.device}
    return {"CUDA_VISIBLE_DEVICES": "0", "LD_LIBRARY_PATH": str(simulated_cuda(options.build))}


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
    """Runs a process to its end. `env` is added to the environment. Running out of time is a Failure."""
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
            raise Failure(f"no end after {timeout} s\n{Finished(words, process.returncode, stdout, stderr)}") from None
    return Finished(words, process.returncode, stdout, stderr)


def selected(name: str, options: argparse.Namespace) -> bool:
    return not options.filters or any(part in name for part in options.filters)


def _attempt(case: Case) -> tuple[str, str]:
    try:
        case.run()
    except Skip as reason:
        return "skipped", f"SKIP {case.name}: {reason}"
    except Failure as failure:
        return "failed", f"FAIL {case.name}: {failure}\n"
    except Exception:
        return "failed", f"FAIL {case.name}: {traceback.format_exc()}"
    return "passed", f"ok   {case.name}"


def run_cases(cases: Sequence[Case], options: argparse.Namespace) -> int:
    """Runs the selected cases in parallel, prints the counts, and returns the suite's exit status.

    A suite in which nothing passed has checked nothing, so it fails even if every case was only skipped.
    """
    chosen = [case for case in cases if selected(case.name, options)]
    counts: Counter[str] = Counter()
    with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        for verdict, report in pool.map(_attempt, chosen):
            counts[verdict] += 1
            if verdict != "passed" or options.verbose:
                print(report, flush=True)
    if not counts["passed"] and not counts["failed"]:
        print("every case was skipped" if chosen else "no case was selected")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0
