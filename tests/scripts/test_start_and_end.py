"""What a script gives the program, and the status that it ends with."""

import json
import random
import shlex
import sys

from tests.harness import cases
from tests.scripts.launches import STOP, line, run_script

SHOWS = "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ.get('GIVEN')]))"


def program(box, script: str, text: str, *arguments: str, status: int = 0):
    """Debugs a Python script that never uses CUDA."""
    file = box.folder / "program"
    file.write_text(f"#!{sys.executable} -S\n{text}\n")
    file.chmod(0o700)
    return run_script(box, script, "--args", file, *arguments, status=status, launch=[box.warpstop, "--device", "sim"])


def runs(finished) -> list:
    return [json.loads(each) for each in finished.stdout.splitlines() if each.startswith("[[")]


def test_arguments_and_variables_last_until_they_are_changed(box):
    script = "run\nset env GIVEN = a b\nrun 1 'two words'\nrun\nshow args\nset args\nset environment GIVEN\nrun\n"
    finished = program(box, script, SHOWS, "first")
    changed = [["1", "two words"], "a b"]
    assert runs(finished) == [[["first"], None], changed, changed, [[], ""]]
    assert "arguments are:\n  1\n  two words\n" in finished.stdout


def random_word(chance: random.Random) -> str:
    def piece() -> str:
        text = "".join(chance.choices("ab é=-*$<\\'\"#", k=chance.randrange(4)))
        escaped = "".join("\\" + each if each in '$"\\' else each for each in text)
        return chance.choice([shlex.quote(text), f'"{escaped}"', '"\\n"', "\\ x", "\\$", "a#~=-"])

    return "".join(piece() for _ in range(chance.randint(1, 3)))


def test_arguments_are_split_as_a_shell_splits_them(box, seed):
    chance = random.Random(seed)
    words = " ".join(random_word(chance) for _ in range(200))
    ours = runs(program(box, f"run {words}", SHOWS))
    assert ours == runs(box.run("sh", "-c", f"./program {words}")) and len(ours[0][0]) == 200


def test_what_needs_a_shell_is_refused_and_changes_nothing(box):
    refused = ["< input", "a > b", "*.txt", "$HOME", '"$HOME"', "`touch made`", "a; b", "~/x", "# remark", "'open"]
    script = "".join(f"run {each}\n" for each in refused) + "set environment LD_LIBRARY_PATH /x\nrun\n"
    finished = program(box, script, SHOWS, "kept", status=1)
    assert runs(finished) == [[["kept"], None]] and len(finished.stderr.splitlines()) == len(refused) + 1


def test_the_programs_status_is_that_of_its_latest_run(box):
    text = "import os, sys; code = int(sys.argv[1]); os.kill(os.getpid(), -code) if code < 0 else sys.exit(code)"
    shows = 'printf "void %d %d\\n", $_isvoid($_exitcode), $_isvoid($_exitsignal)\n'
    script = f"{shows}run 0\n{shows}run -15\n{shows}print $_exitsignal\nrun 7\n{shows}quit $_exitcode + 1\nprint 666"
    finished = program(box, script, text, status=8)
    voids = [each for each in finished.stdout.splitlines() if each.startswith(("void", "$"))]
    assert voids == ["void 1 1", "void 0 1", "void 1 0", "$1 = 15", "void 0 1"]


QUITTING = f"break {line('descend')}\ncommands\nif depth == 2\nquit 40 + depth\nend\ncontinue\nend\n"
ENDS = {
    "number": ("quit 3", 3),
    "negative": ("quit -1", 255),
    "after an error": ("print nosuch\nquit 0", 0),
    "plain": ("print nosuch\nquit", 1),
    "variable": (f"{STOP}define fail\nquit out[0] + $arg0\nend\nfail 2", 5),
    "kernel": (f"{STOP}while $_isvoid($_exitcode)\ncontinue\nend\nquit 9 + $_exitcode", 9),
    "breakpoint": (f"{QUITTING}run", 42),
    "breakpoint in a loop": (f"{STOP}{QUITTING}while 1\ncontinue\nprint 666\nend", 42),
}


@cases("script, status", ENDS)
def test_quit_gives_its_status(box, script, status):
    assert "666" not in run_script(box, f"{script}\nprint 666", status=status).stdout
