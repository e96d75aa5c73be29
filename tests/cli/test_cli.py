"""Tests the CLI's options, command files, exit statuses and terminal, with kernels on the simulator."""

import json
import struct

from tests.cli.launches import counter, dumped, kernel
from tests.harness.sandbox import commands, in_order

PROMPT = r"\(warpstop\) "


def test_buffers_of_every_form(box):
    (box.folder / "my data").write_bytes(struct.pack("<2d", 1.5, -2))
    cases = [
        ("i32[3]", "i", [0, 0, 0]),
        ("u8[258]=iota", "B", [*range(256), 0, 1]),
        ("f16[3]=iota", "e", [0, 1, 2]),
        ("f16[1]=65504", "e", [65504]),
        (" f32 [2] = -0.5f ", "f", [-0.5, -0.5]),
        ("f32[1]=-inf", "f", [float("-inf")]),
        ("i8[2]=-128", "b", [-128, -128]),
        ("i16[3]=1, -2, 0xffff", "h", [1, -2, -1]),
        ("i64[1]=-9223372036854775808", "q", [-(2**63)]),
        ("u64[1]=18446744073709551615", "Q", [2**64 - 1]),
        ("f64[2]=@my data", "d", [1.5, -2]),
    ]
    for argument, form, expected in cases:
        assert dumped(box, kernel(box, "keep", argument), form) == expected, argument


def test_a_batch_fails_at_what_the_environment_has_it_catch(box):
    box.run(*counter(box), "--batch", WARPSTOP_CATCH="nan; memory")
    finished = box.run(*kernel(box, "count_runs", "i8[3]"), "--batch", status=1, WARPSTOP_CATCH="nan; memory")
    in_order(finished.stdout, "Invalid 4-byte global load", "1 byte past the end of a 3-byte allocation")


def test_random_buffers_repeat(box):
    first, second = (dumped(box, [*kernel(box, "keep", "f32[500]=random"), "--seed", seed], "f") for seed in (1, 2))
    assert first == second and len(set(first)) > 490
    assert 0 <= min(first) < 0.05 and 0.95 < max(first) < 1


def test_scalars_reach_their_parameters(box):
    command = kernel(box, "store_scalars", "i8=7", "i16=-300", "i32=3,4", "i64=-5", "f32=0.25", "f64=1e300", "f64[7]")
    assert dumped(box, command, "d", 6) == [7, -300, 3, 4, -5, 0.25, 1e300]


def test_shapes_and_cpp_names(box):
    command = kernel(box, "extents<int>", "i32[6]", grid="2,1,3", block="(4, 2)")
    assert dumped(box, command, "i") == [2, 1, 3, 4, 2, 1]


def test_each_run_starts_afresh(box):
    assert dumped(box, [*counter(box), *commands("run", "break count_runs", "run", "kill", "run", "c")], "i") == [41]


def test_usage_errors_name_their_cause(box):
    (box.folder / "three").write_bytes(b"abc")
    (box.folder / "utf16").write_text("run", encoding="utf-16")
    shape = ["--grid", 1, "--block", 1]
    cases = [
        ([box.warpstop], "nothing to debug"),
        ([box.warpstop, "--bogus"], "--bogus"),
        ([box.warpstop, "kernl"], 'Did you mean "kernel"'),
        ([box.warpstop, "dap", "x"], "`dap` takes no argument"),
        ([box.warpstop, "--via", "ssh x", "--args", "true"], "--via is only for `warpstop attach`"),
        ([box.warpstop, "attach", "me"], "PID"),
        ([box.warpstop, "--grid", 1, "--args", "true"], "--grid is only for"),
        ([box.warpstop, "attach", 1, "--device", "sim"], "--device sim is for"),
        ([box.warpstop, "--device", "gpu", "--args", "true"], "auto, sim or"),
        ([box.warpstop, "verify", "--sample", 0, "--args", "true"], "at least 1"),
        ([box.warpstop, "-x", "absent", "--args", "true"], "absent"),
        ([box.warpstop, "-x", "utf16", "--args", "true"], "UTF-8"),
        ([box.warpstop, "kernel", "absent", "k", *shape], "absent"),
        ([box.warpstop, "kernel", "three", "k", *shape], "three"),
        (kernel(box, "kep"), 'Did you mean "keep"'),
        (kernel(box, "extents"), "extents<float>"),
        (kernel(box, "keep"), "one --arg for each parameter: 1, not 0"),
        (kernel(box, "keep", "i32=1"), "parameter 0 has 8 bytes"),
        (kernel(box, "keep", "float[1]"), "not a type"),
        (kernel(box, "keep", "i8[1]=128"), "does not fit"),
        (kernel(box, "keep", "u8[1]=-1"), "does not fit"),
        (kernel(box, "keep", "f16[1]=70000"), "does not fit"),
        (kernel(box, "keep", "f32[4]=0,5"), "2 values for 4"),
        (kernel(box, "keep", "f32[1]=one"), "not a number"),
        (kernel(box, "keep", "f32[1]=@three"), "the file has 3 bytes"),
        (kernel(box, "keep", "f32[99999999999999]"), "count"),
        (kernel(box, "keep", "u64=0", grid="0"), "--grid"),
        (kernel(box, "keep", "u64=0", block="64,64"), "4096 threads"),
        ([*kernel(box, "keep", "u64=0"), "--shared", 1 << 20], "cannot be launched"),
        ([*kernel(box, "keep", "u64=0"), "--dump", "three"], "--dump"),
    ]
    for command, cause in cases:
        in_order(box.run(*command, status=2).stderr, "warpstop: ", cause)


def test_help_and_version(box):
    in_order(box.run(box.warpstop, "--help").stdout, "--args PROGRAM", "--batch", "--grid")
    assert box.run(box.warpstop, "--version").stdout.startswith("warpstop 0.")


def test_auto_says_which_device(box):
    command = [word for word in counter(box) if word not in ("--device", "sim")]
    in_order(box.run(*command, "--batch", CUDA_VISIBLE_DEVICES="").stdout, "Using the simulator: ")


def test_a_fault_fails_and_says_where(box):
    finished = box.run(*kernel(box, "count_runs", "u64=16"), "--batch", status=1)
    in_order(finished.stdout, "faulted at kernels.cu:18", "thread (0,0,0)")


def test_a_failed_command_fails_the_batch_but_not_the_rest(box):
    (box.folder / "script").write_text("print 1\n\nfrobnicate\nprint 2\n")
    finished = box.run(*counter(box), "--batch", "-ex", "print 0", "-x", "script", "-ex", "print 3", status=1)
    assert finished.stdout == "$1 = 0\n$2 = 1\n$3 = 2\n$4 = 3\n", str(finished)
    in_order(finished.stderr, "script:3: ", "frobnicate")


def test_command_files_as_people_save_them(box):
    clean = "# é\nbreak count_runs\ncommands\n  print 6 * \\\n 7\n\n  continue\nend\n\nrun\n"
    outputs = set()
    other_ends = [clean.replace("\n", end) for end in ("\r\n", "\r", " \t\n")]
    for text in (clean, "\ufeff" + clean, clean.strip(), clean.replace("runs\n", "runs \\\n\n"), *other_ends):
        (box.folder / "script").write_bytes(text.encode())
        outputs.add(box.run(*counter(box), "--batch", "-x", "script").stdout)
        outputs.add(box.run(*counter(box), stdin=text).stdout)
    assert len(outputs) == 1, outputs
    in_order(outputs.pop(), "$1 = 42", "exited normally")


def test_paths_with_spaces_and_accents_and_full_paths(box):
    command = counter(box)
    site = json.loads(box.run(*command, "--batch", "--json", "-ex", "break count_runs").stdout.splitlines()[-1])
    path, line = (site["data"]["sites"][0][key] for key in ("path", "line"))
    folder = box.folder / "mes données"
    folder.mkdir()
    (folder / "noyau é.cubin").write_bytes(command[2].read_bytes())
    command[2] = folder / "noyau é.cubin"
    outputs = set()
    for file in ("kernels.cu", path, f'"{path}"'):
        (folder / "à faire").write_text(f"break {file}:{line}\nrun\ncontinue\n", encoding="utf-8")
        outputs.add(box.run(*command, "--batch", "-x", folder / "à faire").stdout)
    assert path.startswith("/") and len(outputs) == 1, (path, outputs)
    in_order(outputs.pop(), "Breakpoint 1, count_runs", f"kernels.cu:{line}", "exited normally")


def test_a_list_with_no_end_is_reported(box):
    finished = box.run(*counter(box), "--batch", *commands("break count_runs", "commands", "run"), status=1)
    in_order(finished.stderr, "no `end`")


def test_a_huge_command_is_refused_and_the_stop_survives(box):
    finished = box.run(*counter(box), stdin=f"break count_runs\nrun\nprint {'1' * 300_000}\nprint threadIdx.x\n")
    in_order(finished.stderr, "limited to")
    in_order(finished.stdout, "$1 = 0")


def test_json_is_one_object_a_line(box):
    lines = ["break count_runs", "commands\nprint 1\nend", "r", "frobnicate", "c"]
    finished = box.run(*counter(box), "--batch", "--json", *commands(*lines), status=1)
    messages = [json.loads(line) for line in finished.stdout.splitlines()]
    results = [(each["line"], each["command"], each["ok"]) for each in messages if each["type"] == "result"]
    names = ["break", "commands", "run", "", "continue"]
    assert results == [(line, name, bool(name)) for line, name in zip(lines, names, strict=True)], results
    in_order(" ".join(each.get("event", "") for each in messages), "stopped", "resumed", "exited")


def test_verify_leaves_one_plain_runs_result(box):
    command = counter(box)
    command.insert(1, "verify")
    assert dumped(box, command, "i") == [41]
    in_order(box.run(*command).stdout, "same as a plain run", "1 same, 0 different")


def test_the_terminal_edits_completes_and_remembers(box):
    cli = box.start(*counter(box), terminal=True, TERM="xterm")
    for keys, answer in [
        ("brea\tcount_r\t\n", "Breakpoint 1 at"),
        ("info cuda \t", r"blocks(?s:.*)threads"),
        ("\x03", "Quit"),
        ("run\n", r"\x1b\[\d+mcount_runs"),
        ("stepi\n", r"\+0x"),
        ("\n", r"\+0x"),
        ("rint 40 + 2\x01p\n", "= 42"),
        ("\x1b[A\n", "= 42"),
        ("break é.cu:1\n", r"\(é.cu:1\) pending"),
    ]:
        cli.expect(PROMPT)
        cli.send(keys)
        cli.expect(answer)
    cli.expect(PROMPT)
    cli.send("\x04")
    assert cli.finish() == 0

    again = box.start(*counter(box), *commands("break count_runs", "run"), terminal=True, TERM="xterm", NO_COLOR=1)
    again.expect(PROMPT)
    assert "\x1b[3" not in again.output
    again.send("\x1b[A\x1b[A\n")
    again.expect("= 42")


def test_ctrl_c_interrupts_a_spinning_kernel(box):
    script = commands("tbreak spin", "run")
    cli = box.start(*kernel(box, "spin", "i32[1]"), *script, terminal=True, NO_COLOR=1)
    cli.expect(PROMPT)
    cli.send("continue &\n")
    cli.expect(PROMPT)
    cli.send("continue\n")
    cli.expect("continue\r*\n")
    cli.send("\x03")
    cli.expect("Interrupted(?s:.*)" + PROMPT)
    cli.send("set var *(int*)arg0 = 1\n")
    cli.expect(PROMPT)
    cli.send("continue &\n")
    cli.expect("exited normally")  # printed while the prompt waits
