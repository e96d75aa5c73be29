"""Errors, limits, and what gdb on the host cannot show."""

import json
import re

from tests.harness import cases
from tests.harness.sandbox import commands, in_order
from tests.scripts.launches import STOP, kernel, line, run_script

ERRORS = {
    "if 1\nelse if 2\nprint 666\nend": '"else" stands alone',
    "while 1\nelse\nprint 666\nend": 'An "else" has no "if"',
    "if\nprint 666\nend": "Argument required",
    "if shape\nprint 666\nend": 'shape is a "Shape", not a number',
    "if sum\nprint 666\nend": "sum is unavailable: not assigned yet",
    "end": 'This "end" belongs to no block',
    "loop_break": 'only inside a "while"',
    "define few\nprint $arg1\nprint 666\nend\nfew 1": "Missing argument 1 in user function",
    "define hook-stop\nend": "There are no hooks",
    "define while\nend": "cannot be defined",
    "document nobody\nend": "must be defined before",
    "define deep\ndeep\nend\ndeep": "Max user call depth exceeded",
    "define grow\ngrow $arg0$arg0\nend\ngrow x": "limited to 16384 bytes",
    "if 1\n" * 65 + "print 666\n" + "end\n" * 65: "nested at most 64 deep",
    "source missing": "cannot read missing",
    "source /dev/null": "not a regular file",
    "shell echo source self > self\nsource self": "at most 32 deep",
    'printf "%d %d\\n", 666': "Wrong number of arguments",
    'printf "%n", out': "Unrecognized format specifier",
    'printf "666 %s", 1.5': "not a string",
    'printf "666 %s", (char*)8': "Cannot access memory at address 0x8",
    'eval "%s", "print 666"': "must begin with the name of a command",
    "set $i = 0\nprint 0 && $i++": "cannot be used after &&",
    "break descend\ncommands\nshell touch made\nend": 'cannot hold "shell"',
    "commands\nif 1\nprnit 1\nend\nend": 'Undefined command: "prnit"',
    "rbreak a\\(": "Invalid regular expression",
    "rbreak a\\{99\\}": "back-reference",
    "find out, +4": "Usage: find",
    "find out + 1, out, 3": "end precedes start",
    "set cuda memcheck on": 'Give "catch memory" instead',
    "set cuda api_failures stop": "does not stop the program",
    "set language fortran": "cannot be changed",
    "set $half = 0.5\ndelete $half": 'whole number, not "0.5"',
    "frame $nothing": "has not been given a value",
    "print $_isvoid(1)": "takes one $name",
    "quit 256": "An exit status",
    "quit $nothing": "has not been given a value",
    "run 1024": "Only a program that the CLI starts",
    "set args 1024": "Only a program that the CLI starts",
    "advance": "Argument required",
    "info cuda lanes warp 1": "There is no warp 1",
    "set logging file no/such\nset logging on": "Cannot open no/such",
}


def test_errors_are_named_and_the_stop_survives(box):
    finished = run_script(box, STOP + "\n".join(ERRORS) + "\nprint *out", status=1)
    in_order(finished.stderr, *ERRORS.values())
    assert "666" not in finished.stdout and finished.stdout.endswith("$1 = 3\n"), str(finished)


def test_an_error_ends_its_block_and_its_sourced_file_but_not_the_script(box):
    (box.folder / "a b").write_bytes(b"\xef\xbb\xbfprint 1\r\nif 1\r\n  print nosuch\r\nend\r\nprint 666\r\n")
    script = "source a b\nwhile 1\nprint 2\nprint 1 / 0\nend\nprint 3\nif 1\nquit\nend\nprint 666\n"
    finished = run_script(box, script, status=1)
    assert finished.stdout == "$1 = 1\n$2 = 2\n$3 = 3\n"
    in_order(finished.stderr, "a b:3:", "nosuch", "script:4:")


def test_names_stand_for_numbers(box):
    loop = "set $i = 1\nwhile $i < 4\ncuda thread ($i,0,0)\noutput threadIdx.x\nset $i++\nend\n"
    finished = run_script(box, f"{STOP}{loop}stepi $i\nframe $i", status=1, launch=kernel(box, block=4))
    assert re.findall(r"(?m)^\d$", finished.stdout) == ["1", "2", "3"]
    assert "level 4" in finished.stderr


@cases(
    "statement", {each: each for each in ("k += 2", "k<<=2", "s *= 2", "a |= 2", "args.n = 2", "slice = 2", "e[0] = 2")}
)
def test_a_variable_is_not_taken_for_the_setting_that_it_spells(box, statement):
    name = re.match(r"\w+", statement)[0]
    assert f'No symbol "{name}"' in run_script(box, f"{STOP}set {statement}", status=1).stderr


def test_json_has_an_event_for_each_inner_line_and_one_result(box):
    finished = run_script(box, 'if 1\nprint 5\nprintf "%d", 6\nend\n', "--json")
    assert [(each["type"], each["text"]) for each in finished.messages()] == [
        ("event", "$1 = 5\n"),
        ("event", "6"),
        ("result", ""),
    ]
    assert finished.events("output")[0]["data"]["value"] == "5" and finished.messages()[-1]["command"] == "if"


def test_the_init_file(box):
    (box.folder / ".warpstopinit").write_text("define five\nprint 5\nend\nnonsense\nprint 666\n")
    finished = box.run(*kernel(box), "--batch", "-ex", "five")
    assert finished.stdout == "$1 = 5\n"
    in_order(finished.stderr, ".warpstopinit:4: Undefined command")
    in_order(box.run(*kernel(box), "-nx", "--batch", "-ex", "five", status=1).stderr, 'command: "five"')
    assert "exited normally" in box.run(*kernel(box), "--batch").stdout
    (box.folder / ".warpstopinit").write_text("while 1\n")
    assert box.run(*kernel(box), "--batch", "-ex", "print 5").stdout == "$1 = 5\n"
    assert "warpstopinit" not in box.run(box.warpstop, "verify", *kernel(box)[1:], "--sample", 1).stderr


def doubling(levels: int) -> str:
    """Commands that make no request, and would take for ever."""
    return "define d0\nend\n" + "".join(f"define d{n + 1}\nd{n}\nd{n}\nend\n" for n in range(levels))


@cases(
    "script",
    {
        "loop": "if 1\necho going\\n\nwhile 1\nend\nend\n",
        "calls": doubling(60) + "if 1\necho going\\n\nd60\nend\n",
        # One process prints and waits, since a shell can miss a signal while it starts its next command.
        "shell": "shell echo going >word\nwhile 1\nshell exec tail -f word\nend\n",
        "commands": "break descend\ncommands\necho going\\n\nwhile 1\nend\nend\ncontinue\n",
    },
)
def test_ctrl_c_ends_a_script_and_keeps_the_stop(box, script):
    (box.folder / "script").write_text(STOP + script)
    cli = box.start(*kernel(box), "-x", "script", terminal=True, TERM="dumb")
    cli.expect("going")
    cli.send("\x03")
    cli.expect(r"Quit|at most 100000 rounds")  # a slow test may let a breakpoint's commands come to their limit
    cli.expect(r"\(warpstop\) ")
    cli.send("print digits[5]\n")
    cli.expect(r"\$1 = 9")


def test_at_the_prompt(box):
    cli = box.start(*kernel(box), "-ex", "set $n = 0", terminal=True, TERM="dumb")
    for typed, awaited in (
        ("", r"\(warpstop\) "),
        ("define tick\n", "\n>"),
        ("print ++$n\n", "\n>"),
        ("end\n", r"\(warpstop\) "),
        ("tic\t\n", r"\$1 = 1\s+\(warpstop\) "),
        ("\n", r"\$2 = 2\s+\(warpstop\) "),
        ("while 1\n", "\n>"),
        ("\x03", r"Quit\s+\(warpstop\) "),
        ("tick\n", r"\$3 = 3"),
    ):
        cli.send(typed)
        cli.expect(awaited)


def test_a_breakpoints_endless_loop_is_limited(box):
    finished = run_script(box, "break descend\ncommands\nwhile 1\nend\ncontinue\nend\nrun\nprint depth\n")
    in_order(finished.stdout, "at most 100000 rounds", "$1 = 3")


def test_a_call_puts_its_arguments_into_a_breakpoints_commands(box):
    script = 'define trace\nbreak $arg0\ncommands\nsilent\nprintf "$arg0 %d\\n", $arg1\ncontinue\nend\nend\n'
    finished = run_script(box, script + "trace give_long n\ntrace descend depth\ninfo breakpoints 2\nrun\n")
    in_order(finished.stdout, '"descend %d\\n", depth', "give_long 3\ndescend 3\ndescend 2\ndescend 1\ndescend 0\n")


def test_text_from_the_device_cannot_drive_the_terminal(box):
    script = STOP + 'set var greeting[1] = 27\nset var greeting[2] = 10\nprintf "%.4s%c|", greeting, 7\n'
    assert run_script(box, script).stdout.endswith("h\\x1b\nl\\x07|")


def test_echo_can_end_with_a_space(box):
    assert run_script(box, "echo a\\ \necho \\033[2Jb\n").stdout == "a \x1b[2Jb"


def test_finish_says_why_it_knows_no_value(box):
    script = STOP + "".join(f"tbreak hide_{name}\ncontinue\nfinish\n" for name in ("forty", "counted", "inlined"))
    finished = run_script(box, script + "print 1")
    in_order(finished.stdout, *["is not known: it may be in memory"] * 2, "is not known: an inlined function", "$1 = 1")


def test_a_function_is_found_only_in_its_own_file(box):
    finished = run_script(box, "break other.cu:give_char\nbreak kernels.cu:give_bool\nrun\nlist kernels.cu:give_long")
    in_order(
        finished.stdout, "1 (other.cu:give_char) pending", "2 at give_bool", "Breakpoint 2, give_bool", "give_long("
    )


def test_rbreak(box):
    script = "rbreak kernels.cu:^give_[bc]\ncommands\nsilent\nprint n\ncontinue\nend\nrbreak other.cu:give\n"
    finished = run_script(box, script + "rbreak inl.ned$\nrun\n")
    in_order(finished.stdout, "Breakpoint 1 at give_bool", "Breakpoint 2 at give_char", "3 (rbreak other.cu:give) pend")
    in_order(finished.stdout, "$1 = 3\n$2 = 3\n", "Breakpoint 4, hide_inlined (n=3)")


def test_frames_scopes_symbols_and_offsets(box):
    looks = ["info frame", "info frame 1", "info scope descend", "info symbol $pc", "info symbol give_char"]
    looks += ["info symbol &digits[2]", "info symbol &primes[1]", "info symbol out", "info watchpoints"]
    looks += ["watch digits[0]", "info watchpoints", "break *(descend+96)", "break *(&descend + 0x70)"]
    text = box.run(*kernel(box), "--batch", *commands("break descend", "run", "up", *looks)).stdout
    in_order(text, "Stack level 1,", "in calls (", "caller of frame at", "Stack level 1,", "Scope for descend:\n")
    in_order(text, "Symbol depth is an argument", "length 4.", "Symbol below is a variable with no place here")
    in_order(text, "calls + ", "give_char in section .text.", "digits + 8 in section .nv.global.init")
    in_order(text, "primes + 2 in section .nv.constant3", "No symbol matches out.", "No watchpoints.", "watch digits")
    in_order(text, "Breakpoint 3 at descend+0x60", "Breakpoint 4 at descend+0x70")
    assert "in descend at" not in text[text.index("No watchpoints.") :]


def test_a_frames_saved_registers_hold_the_callers(box):
    start = commands(f"break {line('ascend')}", "run", "info frame", "up", "print $pc")
    frame, _, pc = (answer["data"] for answer, _ in box.run(*kernel(box), "--batch", "--json", *start).answers()[2:])
    assert frame["return_pc"] in pc["value"] and int(frame["caller_address"], 16) > int(frame["address"], 16)
    assert frame["saved"], json.dumps(frame)
    tests = [f"print *(@local int*){slot['address']} == ${slot['name']}" for slot in frame["saved"]]
    text = box.run(*kernel(box), "--batch", *start, *commands(*tests)).stdout
    assert len(re.findall(r"= (1|true)$", text, re.MULTILINE)) == len(tests), text


def test_lanes_sms_and_shared_memory(box):
    script = f"break {line('even')} if own == 34\nrun\ninfo cuda lanes\ninfo cuda sms\n"
    script += "find tile, +sizeof(tile), 21\nprint $numfound\n"
    script += "info symbol &tile[3]\nfind out, +1000, 666\n"
    text = run_script(box, script, launch=kernel(box, "parted", 40)).stdout
    lanes = re.findall(r"^([* ]) +(\d+) +(\w+) +\((\d+),0,0\)", text, re.MULTILINE)
    assert [(int(lane), int(thread)) for _, lane, _, thread in lanes] == [(lane, 32 + lane) for lane in range(8)]
    assert lanes[2][::2] == ("*", "active") and lanes[1][2] != "active" and lanes[3][2] != "active", text
    in_order(text, "warp 1\n", "is on none of them", "<tile+28>\n1 pattern found.\n$1 = 1\n", "tile + 12 in section")
    in_order(text, "warning: Cannot access memory at", "halting search.\nPattern not found.")
