"""What both debuggers are asked to do, and where their answers are known to differ."""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.harness import marked_line

SOURCE = Path(__file__).with_name("kernels.cu")
SOURCE_LINES = SOURCE.read_text().splitlines()
LOOK = ["backtrace", "info args", "info locals"]


@dataclass(frozen=True)
class Command:
    text: str
    extra_stop: int = 0  # if not 0, only warpstop gets this command, and must arrive at this line


@dataclass(frozen=True)
class Script:
    """Moves are commands, separated by `;`. `next*3` stands for three of them.

    `extra 25` is a `next` for warpstop alone, to a line that cuda-gdb passes over. docs/testing.md explains each.
    """

    kernel: str
    start: str  # the `@word` of the line at which to stop first
    moves: str
    threads: int = 32
    # cuda-gdb's default way of stepping lost the kernel at a jump or a return of these scripts. The other is slow.
    by_instruction: bool = False

    def commands(self) -> list[Command]:
        """Thread 5 is followed, since thread 0's values are mostly 0. Each move is followed by a look around."""
        start = f"break {marked_line(self.start, SOURCE)}"
        commands = [Command(text) for text in (start, "run", "cuda thread 5,0,0", *LOOK)]
        for move in self.moves.split("; "):
            if move.startswith("extra "):
                commands += [Command(text, int(move.removeprefix("extra "))) for text in ("next", "backtrace")]
                continue
            command, times = re.fullmatch(r"(.*?)(?:\*(\d+))?", move).groups("1")
            looks = [] if command.startswith(("print", "delete")) else LOOK
            commands += [Command(text) for text in (command, *looks)] * int(times)
        return commands

    def for_warpstop(self) -> list[str]:
        return [command.text for command in self.commands()]

    def for_cuda_gdb(self) -> list[str]:
        return [command.text for command in self.commands() if not command.extra_stop]


SCRIPTS = [
    Script("scalars", "scalars", "delete; next*8; print index * 2 + negative; print third + 1; print data[7]"),
    Script("loops", "loops", "delete; next*13; extra 25; next", by_instruction=True),
    Script("branches", "branches", "delete; next*6; cuda thread 2,0,0"),
    Script("switches", "switches", "delete; next*6", by_instruction=True),
    Script("aggregates", "aggregates", "delete; next*6; print particle.position; print table[1]; print particle.age"),
    Script("pointers", "bump", "delete; print *counter; next; print *counter; up; down; finish"),
    Script("calls", "calls", "delete; next; step*3; up; up; frame 0; finish; next*5"),
    Script("recursion", "factorial", "delete; up*4; frame 0; next*4", by_instruction=True),
    Script("inlining", "clamp", "delete; up*2; frame 0; next*2", by_instruction=True),
    Script(
        "templates",
        "add",
        "print *this; up; continue; cuda thread 5,0,0; print *this; delete; next*2",
        by_instruction=True,
    ),
    Script("barriers", "barriers", "delete; next*2; extra 169; next*2; print sums[2]"),
    Script("scopes", "scopes", "delete; next*6; print weights; print bias; print threadIdx.x"),
]

# Pairs of a pattern for "KERNEL: DISAGREEMENT" and the reason why it is no fault. docs/testing.md has each.
EXPLAINED = [
    (
        r"inlining: line 130, info args: limit is 9 in cuda-gdb, <unknown>",
        "the DWARF names the register of the conditional's result, which is `limit` on one path only",
    ),
    (r"^branches: line 37, info locals: value is <unknown> in cuda-gdb, 5 in warpstop$", "only warpstop finds it"),
    (r"^switches: line 56, info locals: weight is <unknown> in cuda-gdb, 5 in warpstop$", "only warpstop finds it"),
    (r"^loops: line 22, info locals: sum is -?\d+ in cuda-gdb, 5 in warpstop$", "cuda-gdb reads an unset register"),
]
