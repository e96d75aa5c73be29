#!/usr/bin/env python3
"""Runs the manual's transcripts, and follows its links.

A transcript is a block marked `console`; one that needs a GPU is marked `text`, and is not run. A line that starts with
`$ ` is a shell command, which may go on after a backslash. The `(warpstop) ` lines that follow it are typed into it. In
the output, `...` stands for any text. The blocks of one page run in order, in a folder that has `examples` and `build`.
"""

import difflib
import os
import re
import shlex
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import ROOT, Case, Failure, argument_parser, run_cases
from harness.sandbox import Sandbox, commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def check_command(box: Sandbox, transcript: str) -> None:
    command, expected = re.fullmatch(r"((?:.*\\\n)*.*)\n((?s:.*))", transcript).groups()
    if typed := re.findall(r"^\(warpstop\) (.*)", expected, re.MULTILINE):
        command += " --batch --echo " + shlex.join(commands(*typed))
    path = f"{box.warpstop.parent}:{os.environ['PATH']}"
    output = box.run("bash", "-c", f"{command} 2>&1; true", PATH=path, CUDA_VISIBLE_DEVICES="").stdout.expandtabs()
    expected = expected.expandtabs()
    if not re.fullmatch(".*?".join(map(re.escape, re.split(r"(?m)^\.\.\.\n|\.\.\.", expected))), output, re.DOTALL):
        changes = difflib.unified_diff(expected.splitlines(), output.splitlines(), "manual", "output", lineterm="")
        raise Failure("\n".join([f"$ {command}", *changes]))


def check_transcripts(options, blocks: list[str]) -> None:
    with ExitStack() as cleanup:
        box = Sandbox(options, cleanup)
        (box.folder / "examples").symlink_to(ROOT / "examples")
        (box.folder / "build").symlink_to(options.build)
        for block in blocks:
            for transcript in re.split(r"(?m)^\$ ", block)[1:]:
                check_command(box, transcript)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links() -> None:
    broken, linked = [], set()
    for page in PAGES:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / name).resolve() if name else page
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    broken += [f"nothing links to {page.name}" for page in PAGES[1:] if page not in linked]
    if broken:
        raise Failure("\n".join(broken))


def main() -> int:
    options = argument_parser(__doc__).parse_args()
    cases = [Case("links", check_links)]
    for page in PAGES:
        if blocks := re.findall(r"(?ms)^```console\n(.*?)^```", page.read_text()):
            cases.append(Case(page.stem, partial(check_transcripts, options, blocks)))
    return run_cases(cases, options)


if __name__ == "__main__":
    sys.exit(main())
