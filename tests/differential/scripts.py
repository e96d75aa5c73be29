"""What both debuggers are asked to do, and where their answers are known to differ."""

import re
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).with_name("kernels.cu")
SOURCE_LINES = SOURCE.read_text().splitlines()
LOOK = ["backtrace", "info args", "info locals"]


@dataclass(frozen=True)
class Script:
    kernel: str
    start: str  # the `@word` of the line at which to stop first
    moves: str  # commands, separated by `;`. `next*3` stands for three of them
    threads: int = 32

    def commands(self) -> list[str]:
        """Thread 5 is followed, since thread 0's values are mostly 0. Each move is followed by a look around."""
        line = next(number for number, text in enumerate(SOURCE_LINES, 1) if text.endswith(f"// @{self.start}"))
        commands = [f"break {SOURCE.name}:{line}", "run", "cuda thread 5,0,0", *LOOK]
        for move in self.moves.split("; "):
            command, times = re.fullmatch(r"(.*?)(?:\*(\d+))?", move).groups("1")
            looks = [] if command.startswith(("print", "delete")) else LOOK
            commands += [command, *looks] * int(times)
        return commands


SCRIPTS = [
    Script("scalars", "scalars", "delete; next*8; print index * 2 + negative; print third + 1; print data[7]"),
    Script("loops", "loops", "delete; next*18"),
    Script("branches", "branches", "delete; next*6; cuda thread 2,0,0"),
    Script("switches", "switches", "delete; next*6"),
    Script("aggregates", "aggregates", "delete; next*6; print particle.position; print table[1]; print particle.age"),
    Script("pointers", "bump", "delete; print *counter; next; print *counter; up; down; finish"),
    Script("calls", "calls", "delete; next; step*3; up; up; frame 0; finish; next*5"),
    Script("recursion", "factorial", "delete; up*4; frame 0; next*4"),
    Script("inlining", "clamp", "delete; up*2; frame 0; next*2"),
    Script("templates", "add", "print *this; up; continue; cuda thread 5,0,0; print *this; delete; next*2"),
    Script("barriers", "barriers", "delete; next*4; print sums[2]"),
    Script("scopes", "scopes", "delete; next*6; print weights; print bias; print threadIdx.x"),
]

# Pairs of a pattern for "KERNEL: DISAGREEMENT" and the reason why it is no fault. docs/testing.md has each.
EXPLAINED = [
    (r"^(branches: line 37|switches: line 56), .* is <unknown> in cuda-gdb, 5 in warpstop", "only warpstop finds it"),
    (
        r"^barriers: .* at \[\('barriers', (170.*169|171.*170)\)\]$",
        "cuda-gdb passes over a line after a divergent `if`",
    ),
    (
        r"^(loops|switches|recursion|inlining|templates): after `next`.* cuda-gdb has left the kernel, .* at \[\(",
        "cuda-gdb's `next` runs to the kernel's end",
    ),
]
