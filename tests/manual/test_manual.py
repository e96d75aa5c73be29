"""Runs the manual's transcripts, and follows its links.

A transcript is a block marked `console`; one that needs a GPU is marked `text`, and is not run. A line that starts with
`$ ` is a shell command, which may go on after a backslash. The `(warpstop) ` lines that follow it are typed into it. In
the output, `...` stands for any text. The blocks of one page run in order, in a folder that has `examples` and `build`,
and the simulator runs in strict mode.
"""

import difflib
import os
import re
import shlex
from pathlib import Path

import pytest

from tests.harness import ROOT
from tests.harness.sandbox import Sandbox, commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DESIGNS = [page for part in ("instrumentation", "runtime", "tests") for page in (ROOT / part).rglob("README.md")]
STRICT = 'warpstop() { command warpstop --strict "$@"; }\n'


def blocks(page: Path, language: str) -> list[str]:
    return [text for marked, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text()) if marked == language]


def check_command(box: Sandbox, transcript: str) -> None:
    command, expected = re.fullmatch(r"((?:.*\\\n)*.*)\n((?s:.*))", transcript).groups()
    if typed := re.findall(r"^\(warpstop\) (.*)", expected, re.MULTILINE):
        options, mark, program = command.partition(" --args ")
        command = f"{options} --batch --echo {shlex.join(commands(*typed))}{mark}{program}"
    path = f"{box.warpstop.parent}:{os.environ['PATH']}"
    finished = box.run("bash", "-c", f"{STRICT}{command} 2>&1; true", PATH=path, CUDA_VISIBLE_DEVICES="")
    output = finished.stdout.expandtabs()
    expected = expected.expandtabs()
    if not re.fullmatch(".*?".join(map(re.escape, re.split(r"(?m)^\.\.\.\n|\.\.\.", expected))), output, re.DOTALL):
        changes = difflib.unified_diff(expected.splitlines(), output.splitlines(), "manual", "output", lineterm="")
        pytest.fail("\n".join([f"$ {command}", *changes]))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.stem)
def test_transcripts(box, page):
    (box.folder / "examples").symlink_to(ROOT / "examples")
    (box.folder / "build").symlink_to(box.build)
    for block in blocks(page, "console"):
        assert block.startswith("$ "), "a transcript begins with a shell command"
        for transcript in re.split(r"(?m)^\$ ", block)[1:]:
            check_command(box, transcript)


def test_every_transcript_is_marked():
    unmarked = [block for page in PAGES for block in blocks(page, "") if re.search(r"(?m)^\(warpstop\) ", block)]
    assert unmarked == [], "mark each `console`, to have it run, or `text` if it needs a GPU"


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    broken, linked = [], set()
    for page in PAGES + DESIGNS:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / name).resolve() if name else page
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    broken += [f"nothing links to {page.name}" for page in PAGES[1:] if page not in linked]
    assert broken == []
