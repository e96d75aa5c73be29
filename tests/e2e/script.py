"""Reads an end-to-end script, tests/e2e/AREA/NAME.test.

    # A line that starts with # is a comment.
    source: saxpy.cu
    builds: O3 G
    kernel: saxpy --grid 2 --block 32 --arg f32=2 --arg f32[64]=iota --arg f32[64]
    result: plain
    result: arg2 = [2 * i for i in range(64)]

    > break saxpy.cu:{@store}
    Breakpoint 1 ...
    > run
    ...saxpy.cu:{@store}
    [G] > print a
    [G] $1 = 2
    >! print nonsense
    ...nonsense...
    > delete
    > continue

Settings come first:
    source: FILE       the kernel file, beside the script or in tests/e2e/kernels. Scripts should share them.
    builds: NAME...    each is a case: O3 (-O3 -lineinfo), G (-G), O3-rdc, G-rdc, none (no debug information)
    kernel: ARG...     what follows `warpstop kernel FILE.cubin`. It runs in the kernel file's folder.
    result: plain      at the end every buffer has the bytes of a run with no breakpoint
    result: argN = E   at the end buffer N equals the Python expression E; also argN[5] = E and argN[2:8] = E
    only: DEVICE WHY   gpu or sim; the case is skipped on the other one, with the reason
    since: sm_N WHY    the case is neither built nor run for earlier architectures
    verify: no WHY     leave this launch out of test_verify.py
    status: N          the exit status, if it is not 0 (or 1 after a `>!` command or a catchpoint's stop)

Then the commands, each with what its output must hold:
    > COMMAND          must succeed
    >! COMMAND         must fail; the lines after it are about its message
    >> LINE            a further line of the command above, as in `commands` ... `end`
    TEXT               a whole line of the output, after the line that matched before. Other lines may come between.
                       `...` stands for any text, and any run of blanks for any other.
    ~ REGEX            the same, with a regular expression that may match part of the line
    ! TEXT             no line of the output is like this
    json: VALUE        the command's structured result holds this; objects may have more members

Anywhere:
    {@name}            the number of the line that ends with the comment `// @name`, in the kernel file or in a header
                       that it includes with quotes
    {shared+8}         the address that many bytes into the kernel's own shared memory, in hexadecimal
    [G O3-rdc] LINE    the line counts only in these builds, on this device (sim, gpu) or on these architectures (sm_75
                       and so on). A command that does not count takes its expectations with it.
    [not sm_75] LINE   the line counts everywhere else

CMake runs this file with an architecture's number, to learn which cubins the scripts need.
"""

import re
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
BUILDS = {
    "O3": "-O3 -lineinfo",
    "G": "-G",
    "O3-rdc": "-O3 -lineinfo -rdc=true",
    "G-rdc": "-G -rdc=true",
    "none": "-O3",
}
DEVICES = ("sim", "gpu")
ARCHS = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_103", "sm_120", "sm_121")
SETTINGS = ("source", "builds", "kernel", "result", "only", "since", "verify", "status")


class ScriptError(Exception):
    """A script is malformed."""


@dataclass
class Step:
    command: str
    fails: bool
    expected: list[str] = field(default_factory=list)


class Script:
    def __init__(self, path: Path):
        self.path = path = path.resolve()
        self.name = str(path.relative_to(FOLDER).with_suffix(""))
        lines = [line.strip() for line in path.read_text(encoding="utf-8").splitlines()]
        self._lines = [line for line in lines if line and not re.match(r"#(?!\d)", line)]  # "#0" is a frame
        self._body = next(
            (at for at, line in enumerate(self._lines) if _split_tags(line)[1].startswith(">")), len(self._lines)
        )
        for line in self._lines[: self._body]:
            if _split_tags(line)[1].partition(":")[0] not in SETTINGS:
                raise ScriptError(f"{path}: not a setting: {line}")
        self.source = self._find_source(self._required("source"))
        self.builds = self._required("builds").split()
        if unknown := set(self.builds) - set(BUILDS):
            raise ScriptError(f"{path}: unknown builds {sorted(unknown)}; there are {list(BUILDS)}")

    def settings(self, key: str, tags: frozenset[str] = frozenset()) -> list[str]:
        lines = (_split_tags(line) for line in self._lines[: self._body])
        pairs = (text.partition(":") for wanted, text in lines if _counts(wanted, tags))
        return [value.strip() for name, _, value in pairs if name == key]

    def excludes(self, arch: int) -> str | None:
        """Why the script is not for that architecture, if it is not."""
        for setting in self.settings("since"):
            first, _, reason = setting.partition(" ")
            if arch < int(first.removeprefix("sm_")):
                return f"only from {first} on: {reason}"
        return None

    def kernel_arguments(self, tags: frozenset[str]) -> list[str]:
        return shlex.split(" ".join(self.settings("kernel", tags)))

    def cubin(self, build: str) -> Path:
        """Relative to the build's test-data folder."""
        return "e2e" / self.source.relative_to(FOLDER).with_suffix(f".{build}.cubin")

    def steps(self, tags: frozenset[str]) -> list[Step]:
        markers = _markers(self.source)
        shared_start = 0 if tags & set(ARCHS[: ARCHS.index("sm_90")]) else 0x400
        steps: list[Step] = []
        command_counts = True
        for line in self._lines[self._body :]:
            wanted, text = _split_tags(line)
            counts = _counts(wanted, tags)
            text = self._expand(text, markers)
            text = re.sub(r"\{shared\+(\d+)\}", lambda found: hex(shared_start + int(found[1])), text)
            if text.startswith(">") and not text.startswith(">>"):
                command_counts = counts
                if counts:
                    steps.append(Step(re.sub(r"^>!?\s*", "", text), fails=text.startswith(">!")))
            elif counts and command_counts and text.startswith(">>"):
                steps[-1].command += "\n" + text[2:].strip()
            elif counts and command_counts:
                steps[-1].expected.append(text)
        return steps

    def _required(self, key: str) -> str:
        values = self.settings(key)
        if len(values) != 1:
            raise ScriptError(f"{self.path}: needs one '{key}:' line")
        return values[0]

    def _find_source(self, name: str) -> Path:
        for folder in (self.path.parent, FOLDER / "kernels"):
            if (folder / name).is_file():
                return (folder / name).resolve()
        raise ScriptError(f"{self.path}: there is no kernel file {name}")

    def _expand(self, text: str, markers: dict[str, int]) -> str:
        try:
            return re.sub(r"\{@([\w-]+)\}", lambda found: str(markers[found[1]]), text)
        except KeyError as name:
            raise ScriptError(f"{self.path}: {self.source.name} has no marker {name}") from None


def _split_tags(line: str) -> tuple[set[str], str]:
    found = re.match(r"\[([\w -]+)\]\s+(.*)", line)
    if found and set(found[1].split()) <= {*BUILDS, *DEVICES, *ARCHS, "not"}:
        return set(found[1].split()), found[2]
    return set(), line


def _counts(wanted: set[str], tags: frozenset[str]) -> bool:
    return not wanted or bool(wanted & tags) != ("not" in wanted)


def _markers(source: Path) -> dict[str, int]:
    markers: dict[str, int] = {}
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if found := re.search(r"//.*@([\w-]+)\s*$", line):
            markers[found[1]] = number
        elif (found := re.match(r'#include "(.+)"', line)) and (source.parent / found[1]).is_file():
            markers.update(_markers(source.parent / found[1]))
    return markers


def all_scripts() -> list[Script]:
    return [Script(path) for path in sorted(FOLDER.glob("*/*.test"))]


if __name__ == "__main__":
    pairs = [
        (script, build) for script in all_scripts() if not script.excludes(int(sys.argv[1])) for build in script.builds
    ]
    print("\n".join(sorted({f"{script.cubin(build)}|{script.source}|{BUILDS[build]}" for script, build in pairs})))
