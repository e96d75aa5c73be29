"""The options, markers and fixtures of every suite. README.md says how to use them."""

import fcntl
import os
import site
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import DEFAULT_ARCH, ROOT, Options, options_of
from tests.harness.sandbox import Sandbox
from tests.programs.session import Bench


def architecture(text: str) -> int:
    return int(text.removeprefix("sm_"))


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def sample(text: str) -> int:
    return 0 if text == "all" else int(text)


def pytest_addoption(parser):
    add, path = parser.getgroup("warpstop").addoption, os.path.abspath
    add("--build", type=path, default=str(ROOT / "build"), metavar="DIR", help="the build folder (default: build)")
    add("--device", default="sim", metavar="sim|N", help="the simulator (default), or the number of a GPU")
    add("--arch", type=architecture, default=DEFAULT_ARCH, metavar="sm_N", help="of the kernels (default: sm_90)")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="allowed for each process (default: 60)")
    add("--seeds", type=numbers, default=[1], metavar="S,...", help="for samples, walks and the simulator's schedule")
    add("--sample", type=sample, default=3, metavar="N|all", help="sites at which `verify` stops (default: 3)")
    add("--keep", type=path, metavar="DIR", help="differential, frameworks, locals: leave their files in this folder")
    add("--nvcc", default="nvcc", metavar="PROGRAM", help="locals: the compiler")

    add("--cuda-gdb", default="cuda-gdb", metavar="PROGRAM", help="differential: the other debugger")
    add("--recorded", action="store_true", help="differential: compare with the recordings on a GPU too")
    add("--cupti", type=path, metavar="FILE", help="driver: another CUPTI to try on a GPU")
    add("--wheel", type=path, metavar="FILE", help="python: the wheel of `make wheel`, instead of one of this build")
    add("--workloads", metavar="NAME,...", help="frameworks: verify only these")
    add("--batches", type=int, default=1, metavar="N", help="generator: batches of 30 kernels, up to 10 (default: 1)")
    add("--kernels", type=int, default=25, metavar="N", help="locals: how many random kernels (default: 25)")
    add("--first-seed", type=int, default=0, metavar="S", help="locals, streams: the first seed")
    add("--also", type=numbers, default=[], metavar="S,...", help="locals, streams: seeds outside that range")
    add("--without-source", action="store_true", help="locals: debug as if the source file were gone")
    add("--stop-seconds", type=float, default=2, metavar="S", help="streams: how long the long stop lasts")
    add("--programs", type=int, default=20, metavar="N", help="streams: how many random programs (default: 20)")
    add("--moves", type=int, default=25, metavar="N", help="stepping: commands in each walk (default: 25)")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.option.seeds, ids="seed{}".format)


def pytest_runtest_setup(item):
    needed, place = ("gpu", "a GPU") if item.config.option.device == "sim" else ("simulator", "the simulator")
    for marker in item.iter_markers(needed):
        pytest.skip(f"only on {place}: {marker.args[0]}")


def pytest_sessionfinish(session):
    """A run in which every case was skipped has checked nothing, so it fails."""
    config = session.config
    if session.exitstatus != pytest.ExitCode.OK or not session.testscollected or config.option.collectonly:
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not hasattr(config, "workerinput") and not reporter.stats.get("passed"):
        reporter.write_line("\nNo case has passed, so nothing was checked.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    """Adds up the counts that cases gave to `record_property`."""
    totals = Counter()
    for report in terminalreporter.stats.get("passed", []):
        totals.update(dict(report.user_properties))
    if totals:
        terminalreporter.write_line("In all: " + ", ".join(f"{count} {name}" for name, count in totals.items()))


@pytest.fixture(scope="session")
def options(pytestconfig) -> Options:
    return options_of(pytestconfig)


@pytest.fixture(scope="session", autouse=True)
def own_home():
    """Keeps the processes that run outside a sandbox away from the developer's cache and ~/.warpstopinit."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONUSERBASE", site.getuserbase())  # frameworks may be installed there
        patch.setenv("HOME", folder)
        patch.setenv("XDG_CACHE_HOME", folder)
        yield


@pytest.fixture(autouse=True)
def share_gpu(request, options):
    """Keeps other cases, of any pytest, off the GPU while one marked `alone` runs. Calling it lets them in early."""
    if options.simulated:
        yield lambda: None
        return
    stem = Path(tempfile.gettempdir(), f"warpstop-tests-{os.getuid()}-gpu{options.device}")
    with open(f"{stem}.lock", "a") as lock:
        with open(f"{stem}.queue", "a") as queue:  # without it, a steady flow of sharers would starve an `alone` case
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
        yield lambda: fcntl.flock(lock, fcntl.LOCK_SH)


@pytest.fixture
def box(options):
    with ExitStack() as cleanup:
        yield Sandbox(options, cleanup)


@pytest.fixture
def bench(box) -> Bench:
    return Bench(box)


@pytest.fixture
def kept(options, box) -> Path:
    """A folder for files that a developer may want to see: the one of --keep, or else one that is removed."""
    folder = Path(options.keep or box.folder)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
