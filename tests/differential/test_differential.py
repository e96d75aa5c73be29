"""Runs the same scripts under cuda-gdb and warpstop, and compares the lines visited, backtraces and values.

On a GPU both debuggers run the same program. On the simulator, or with --recorded, cuda-gdb's side is read from
recorded/. So is the rest of its answers where a live cuda-gdb loses the kernel in a step.
"""

import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator

import pytest

from tests import harness
from tests.differential import answers
from tests.differential.scripts import EXPLAINED, SCRIPTS, SOURCE, Script
from tests.harness import Options, sandbox

PROMPT = "(debugger) "  # in a transcript, each command follows this and is followed by its answer
HOST_NOISE = re.compile(r"^(#\d+ +0x\w+ in \S+ \(\).*|.*libthread_db.*|\[Detaching .*)\n", re.MULTILINE)
LOST_KERNEL = re.compile(r"^\[Switching to Thread ", re.MULTILINE)  # cuda-gdb's focus has gone to a host thread
RECORDINGS = SOURCE.with_name("recorded")
FEWEST_VALUES = 10  # a script that compares fewer has gone astray


def program(script: Script, options: Options) -> list:
    return [options.build / "test-data/differential/program", script.kernel, script.threads]


def recording(script: Script) -> str:
    transcript = (RECORDINGS / f"{script.kernel}.cuda-gdb.txt").read_text()
    assert not LOST_KERNEL.search(transcript), "cuda-gdb lost the kernel in this recording: record it again"
    return transcript


def ask_cuda_gdb(script: Script, options: Options) -> str:
    if options.recorded or options.simulated:
        return recording(script)
    if not shutil.which(options.cuda_gdb):
        pytest.skip(f"{options.cuda_gdb} is not installed")
    commands = ["set breakpoint pending on", "set width 0", "set confirm off", "set print thread-events off"]
    if script.by_instruction:
        commands.append("set cuda single_stepping_optimizations off")
    for command in script.for_cuda_gdb():
        commands += [f"echo {PROMPT}{command}\\n", command]
    words = sandbox.commands(*commands)
    errors_in_order = ["sh", "-c", 'exec "$@" 2>&1', "sh"]
    with tempfile.TemporaryDirectory() as scratch:  # cuda-gdb keeps a lock there, which would serialize the cases
        finished = harness.run(
            [*errors_in_order, options.cuda_gdb, "-nx", "-q", "-batch", *words, "--args", *program(script, options)],
            timeout=options.timeout,
            env={"TMPDIR": scratch},
            cwd=SOURCE.parent,
        )
    return re.sub(rf"\S*/{SOURCE.name}", SOURCE.name, HOST_NOISE.sub("", finished.stdout))


def ask_warpstop(script: Script, options: Options) -> str:
    commands = script.for_warpstop()
    words = ["--batch", "--json", *sandbox.commands(*commands)]
    if options.simulated:
        cubin = options.build / "test-data/differential/kernels.cubin"
        launch = ["--grid", 1, "--block", script.threads, "--arg", "i32[256]=iota", "--device", "sim"]
        words = ["kernel", cubin, script.kernel, *launch, *words]
    else:
        words += ["--args", *program(script, options)]
    finished = harness.run([options.build / "bin/warpstop", *words], timeout=options.timeout, cwd=SOURCE.parent)
    pairs = zip(commands, finished.answers(), strict=False)
    return "".join(f"{PROMPT}{command}\n{output}" for command, (_, output) in pairs) + finished.stderr


def exchanges(transcript: str, commands: list[str]) -> list[str]:
    """The answer to each of the commands."""
    parts = [part.partition("\n") for part in transcript.split(PROMPT)[1:]]
    assert [command for command, _, _ in parts] == commands, f"this transcript does not follow the script\n{transcript}"
    return [answer for _, _, answer in parts]


def cuda_gdb_answers(transcript: str, script: Script) -> list[str]:
    """cuda-gdb loses the kernel at steps that differ from run to run. warpstop is still held to the whole script."""
    commands = script.for_cuda_gdb()
    given = exchanges(transcript, commands)
    for number, (command, answer) in enumerate(zip(commands, given, strict=True)):
        if command in ("next", "step", "finish", "continue") and LOST_KERNEL.search(answer):
            warnings.warn(f"cuda-gdb lost the kernel at command {number}; its recording gives the rest", stacklevel=1)
            return given[:number] + exchanges(recording(script), commands)[number:]
    return given


class Comparison:
    def __init__(self, script: Script, theirs: str, ours: str):
        their_answers = iter(cuda_gdb_answers(theirs, script))
        self.steps = [
            (command, "" if command.extra_stop else next(their_answers), answer)
            for command, answer in zip(script.commands(), exchanges(ours, script.for_warpstop()), strict=True)
        ]
        self.equal_values = 0

    def disagreements(self) -> Iterator[str]:
        """Ends where the debuggers stand at different places, since nothing after that can be compared."""
        level, stack, move = 0, [], ""
        for number, (command, theirs, ours) in enumerate(self.steps):
            if command.text == "backtrace":
                line = command.extra_stop
                stack = [(stack[0][0], line), *stack[1:]] if line else answers.frames(theirs)
                our_stack = answers.frames(ours)
                if not stack or stack != our_stack:
                    yield f"after `{move}` (command {number}): warpstop is at {our_stack}, not at {stack}"
                    return
            elif command.text.startswith(("info", "print")):
                yield from self._compare_values(command.text, stack[level][1], theirs, ours)
            elif command.text != "delete":
                move = command.text
                level = {"up": level + 1, "down": level - 1}.get(move, 0)

    def _compare_values(self, command: str, line: int, their_answer: str, our_answer: str) -> Iterator[str]:
        theirs, ours = answers.values(their_answer), answers.values(our_answer)
        if command.startswith("print") and not theirs and not ours:
            yield f"line {line}, {command}: neither gave a value"
        for name in sorted(theirs | ours):
            if command == "info locals" and not answers.assigned(name, line):
                continue
            their_value, our_value = theirs.get(name, "<absent>"), ours.get(name, "<absent>")
            if not answers.same_value(their_value, our_value):
                yield f"line {line}, {command}: {name} is {their_value} in cuda-gdb, {our_value} in warpstop"
            elif our_value != answers.UNKNOWN:
                self.equal_values += 1


@pytest.mark.alone  # cuda-gdb loses its kernel, or hangs, while another process uses the GPU
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.kernel)
def test_the_debuggers_agree(options, kept, script, record_property):
    transcripts = []
    for debugger, ask in (("cuda-gdb", ask_cuda_gdb), ("warpstop", ask_warpstop)):
        transcripts.append(ask(script, options))
        (kept / f"{script.kernel}.{debugger}.txt").write_text(transcripts[-1])
    comparison = Comparison(script, *transcripts)
    unexplained = []
    for disagreement in comparison.disagreements():
        reasons = [reason for pattern, reason in EXPLAINED if re.search(pattern, f"{script.kernel}: {disagreement}")]
        if not reasons:
            unexplained.append(disagreement)
        else:
            print(f"{disagreement} ({reasons[0]})")
    assert not unexplained, "\n".join(unexplained)
    assert comparison.equal_values >= FEWEST_VALUES
    record_property("equal values", comparison.equal_values)
