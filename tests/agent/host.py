"""The program of host.cpp."""

from pathlib import Path

from tests.harness.live import Live
from tests.harness.sandbox import Sandbox

STORE = "saxpy.cu:4"
IN_THREAD_5 = f"{STORE} if i == 5"
RESULT = "y[5] = 10\n"


def host(box: Sandbox) -> Path:
    return box.build / "bin" / "agent_host"


def library(box: Sandbox) -> Path:
    return box.build / "lib" / "libwarpstop.so"


def stopped_host(box: Sandbox, *steps: str, **env: object) -> Live:
    program = box.start(host(box), "launch", *steps, WARPSTOP_BREAK=IN_THREAD_5, **env)
    program.expect(f"warpstop attach {program.process.pid}\n")
    return program
