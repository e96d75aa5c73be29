"""`snapshot` and `warpstop open`."""

import shutil
import signal
import stat
import struct

from tests.harness.sandbox import commands, in_order
from tests.snapshot.launches import ARGUMENTS, FOLDER, debug, devices, kernel, line, opened, results

LOOKING = ["bt", "info locals", "info args", "info registers", "list", "info cuda blocks", "up", "across i", "p *out@4"]
STOP_IN_BLEND = [f"break {line('mix')} if blockIdx.x == 5 && threadIdx.x == 40", "run", "continue", "delete"]


def save_blend(box, build="G", name="stop.wsnap"):
    return debug(box, kernel(box, "blend", build), *STOP_IN_BLEND, f"snapshot {name}", "kill")


def test_a_saved_stop_finishes_with_the_plain_result(box):
    for build in ("O3", "G"):
        plain = results(box, kernel(box, "blend", build))
        save_blend(box, build)
        for device in devices(box):
            assert results(box, opened(box, "stop.wsnap", device), "continue") == plain, (build, device)


def test_kernels_that_wait_for_each_other_finish_too(box):
    shapes = {
        ("barriers", "named_barriers"): "--grid 3 --block 140",
        ("barriers", "grid_sync"): "--grid 6 --block 64 --cooperative",
        ("clusters", "cluster_exchange"): "--grid 4,2 --block 64 --cluster 2,2",
        ("copies", "bulk_copies"): "--grid 4 --block 128",
    }
    for (file, name), shape in shapes.items():
        arguments = f"{shape} --arg u32[4096]=random --arg u32[4096] --arg i32=2 --device {box.options.device}"
        target = ["kernel", box.build / "test-data" / "waiting" / f"{file}.O3.cubin", name, *arguments.split()]
        lines = [f"tbreak {name}", "run", "snapshot s0", "stepi 45", "snapshot s1", "rsi 45", "snapshot s2", "continue"]
        plain = results(box, target)
        assert results(box, target, *lines) == plain, name
        assert (box.folder / "s0").read_bytes() == (box.folder / "s2").read_bytes(), name
        for device in devices(box):
            assert results(box, opened(box, "s1", device), "continue") == plain, (name, device)


def test_a_gpus_stop_in_version_1_finishes_with_the_gpus_result(box):
    wanted = (FOLDER / "version1.result").read_bytes()
    # The first holds a generic pointer into shared memory. The second has lanes that wait at a warp sync.
    for name in ("version1.wsnap", "version1-optimized.wsnap"):
        for device in devices(box):
            assert results(box, opened(box, FOLDER / name, device), "continue") == wanted, (name, device)
    shown = debug(box, opened(box, FOLDER / "version1.wsnap", "sim"), "up", "print knobs", "print primes").stdout
    in_order(shown, "block (5,0,0), thread (40,0,0)", "way(*from);", "step = 9, rounds = 3", "{3, 5, 7, 11}")


def test_commands_show_what_they_did_at_the_stop(box):
    marker = "print 12345"
    live = debug(box, kernel(box, "blend"), *STOP_IN_BLEND, "snapshot s", marker, *LOOKING, "print visits").stdout
    saved = debug(box, opened(box, "s", "sim"), marker, *LOOKING, "print visits").stdout
    assert saved.split("= 12345")[1] == live.split("= 12345")[1], (saved, live)


def test_source_text_travels_with_it(box):
    (box.folder / "moved").mkdir()
    text = (FOLDER / "kernels.cu").read_text().replace("// @mix", "// @MIX")
    (box.folder / "moved" / "kernels.cu").write_text(text)
    rule = f"set substitute-path {FOLDER} moved"
    debug(box, kernel(box, "blend"), "directory moved", rule, *STOP_IN_BLEND, "snapshot s")
    shutil.rmtree(box.folder / "moved")
    in_order(debug(box, opened(box, "s"), "list").stdout, "// @MIX", "// @MIX")


def test_a_source_that_had_changed_is_still_said_to_have(box):
    (box.folder / "kernels.cu").write_text("// A new first line.\n" + (FOLDER / "kernels.cu").read_text())
    live = debug(box, kernel(box, "weigh"), f"set substitute-path {FOLDER} .", "break weigh", "run", "snapshot s")
    for finished in (live, debug(box, opened(box, "s"), "list")):
        in_order(finished.stdout, "kernels.cu has changed since it was compiled")


def test_a_stop_is_replayed_and_debugged_again(box):
    plain = results(box, kernel(box, "blend"))
    save_blend(box)
    lines = ["next", "finish", "set var out[700] = 1", f"tbreak {line('last')}", "continue", "snapshot later", "run"]
    assert results(box, opened(box, "stop.wsnap"), *lines, "run") == plain
    changed = results(box, opened(box, "later"), "continue")
    assert [at for at in range(768) if changed[4 * at : 4 * at + 4] != plain[4 * at : 4 * at + 4]] == [700]


def test_a_launch_is_saved_before_it_begins(box):
    plain = results(box, kernel(box, "blend"))
    debug(box, kernel(box, "blend"), "set cuda break_on_launch all", "run", "snapshot launch")
    for device in devices(box):
        assert results(box, opened(box, "launch", device)) == plain
    in_order(box.run(box.warpstop, "verify", *opened(box, "launch"), "--sample", 3).stdout, "same as a plain run")
    save_blend(box)
    in_order(box.run(box.warpstop, "verify", *opened(box, "stop.wsnap"), status=2).stderr, "launch's start")


def test_allocations_can_be_left_out(box):
    for option in ("--exclude weights", '--exclude "weights + 5"', "--exclude-over 1M"):
        saving = debug(box, kernel(box, "weigh"), f"break {line('weigh')}", "run", f"snapshot {option} s")
        in_order(saving.stdout, "Left out: 1 allocation, of 8 MiB.")
        reading = debug(box, opened(box, "s"), "print weights[3]", "print out[3]", status=1)
        in_order(reading.stderr, "Cannot access memory", "8 MiB", "was left out of the snapshot")
    assert results(box, opened(box, "s"), "continue") == struct.pack("<32f", *range(32))
    reading = [word if word != "i32=0" else "i32=1" for word in kernel(box, "weigh")]
    debug(box, reading, f"break {line('weigh')}", "run", "snapshot --exclude weights s")
    touching = debug(box, opened(box, "s"), "continue", status=1)
    in_order(touching.stdout, "faulted", "left out")


def test_what_a_file_cannot_carry_is_refused_by_name(box):
    saving = debug(box, kernel(box, "use_heap"), f"break {line('heap')}", "run", "snapshot s")
    in_order(saving.stdout, "inspected there but not continued", "device heap")
    shown = debug(box, opened(box, "s"), "continue", "print out[0]", status=1).stdout
    in_order(shown, "The kernel cannot go on", "device heap", "$1 = 0")


def test_file_names(box):
    names = {"my stop é.wsnap": "my stop é.wsnap", '"two  spaces"': "two  spaces", "~/rank%r": "rank0"}
    debug(box, kernel(box, "weigh"), "break weigh", "run", *(f"snapshot {typed}" for typed in names))
    for name in names.values():
        assert stat.S_IMODE((box.folder / name).stat().st_mode) == 0o600
        in_order(debug(box, opened(box, name, "sim"), "print weights[2000000]").stdout, "$1 = 2")


def test_bad_commands_lose_nothing(box):
    bad = {
        "snapshot": "Usage",
        "snapshot nowhere/s": "No such file",
        "snapshot .": "not a regular file",
        "snapshot --fast s": "no option --fast",
        "snapshot s --exclude out": "Usage",
        "snapshot --exclude 16 s": "in no allocation",
        "snapshot --exclude-over lots s": "not a size",
    }
    finished = debug(box, kernel(box, "weigh"), "snapshot s", "break weigh", "run", *bad, "continue", status=1)
    in_order(finished.stderr, "No kernel is stopped", *bad.values())
    in_order(finished.stdout, "exited normally")
    assert not list(box.folder.glob("s*"))


def test_a_failed_write_leaves_the_older_file(box):
    save_blend(box)
    older = (box.folder / "stop.wsnap").read_bytes()
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 8; exec "$@"', "sh", box.warpstop, *kernel(box, "blend"), "--batch"]
    finished = box.run(*limited, *commands("break mix", "run", "snapshot stop.wsnap", "delete", "continue"), status=1)
    in_order(finished.stderr, "cannot write", "File too large")
    in_order(finished.stdout, "exited normally")
    assert [path.read_bytes() for path in box.folder.glob("stop*")] == [older]


def test_damaged_files_get_clear_errors(box):
    whole = (FOLDER / "version1.wsnap").read_bytes()
    cases = [
        (b"", "not a warpstop snapshot"),
        (b"\x7fELF" + whole[4:], "not a warpstop snapshot"),
        (whole[: len(whole) // 2], "truncated"),
        (whole[:8] + struct.pack("<I", 2) + whole[12:], "version 2 of the format"),
        (whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:], "corrupt"),
        (whole[:-16] + struct.pack("<Q", 1 << 60) + whole[-8:], "corrupt"),
    ]
    for data, message in cases:
        (box.folder / "s").write_bytes(data)
        in_order(debug(box, opened(box, "s"), status=2).stderr, "cannot read s: ", message)
    in_order(debug(box, opened(box, "missing"), status=2).stderr, "cannot read missing: No such file")


def test_memory_is_read_only_when_it_is_asked_for(box):
    arguments = ARGUMENTS["weigh"].replace("=2", "=random").split()
    debug(box, [*kernel(box, "weigh")[:3], *arguments, "--device", box.options.device], "b weigh", "r", "snapshot s")
    data = bytearray((box.folder / "s").read_bytes())
    data[len(data) * 3 // 4] ^= 1  # in the second half of the weights
    (box.folder / "s").write_bytes(data)
    finished = debug(box, opened(box, "s"), "p weights[0] < 1", "p weights[2000000]", "continue", status=1)
    in_order(finished.stdout, "$1 = ", "The kernel cannot go on", "corrupt")
    in_order(finished.stderr, "Cannot access memory", "corrupt")
    in_order(debug(box, [*opened(box, "s"), "--dump", "dump"], status=1).stdout, "The kernel cannot go on")


def test_only_a_snapshot_is_replaced_and_links_are_followed(box):
    (box.folder / "keep.cu").write_text("int")
    (box.folder / "empty").touch()
    (box.folder / "deep/er").mkdir(parents=True)
    links = {"to source": "keep.cu", "latest": "deep/next", "deep/next": "first", "loop": "loop", "in": "deep/er"}
    for link, target in links.items():
        (box.folder / link).symlink_to(target)
    names = ["keep.cu", "to source", "loop", "latest", "latest", "empty", "in/../beside"]
    lines = ["break use_heap", "run", *(f"snapshot {name}" for name in names)]
    finished = debug(box, kernel(box, "use_heap"), *lines, status=1)
    in_order(finished.stderr, "keep.cu: it exists and is not a snapshot", "to source: it exists", "loop: Too many")
    assert (box.folder / "keep.cu").read_text() == "int" and finished.stdout.count("Saved") == 4, str(finished)
    assert all((box.folder / link).is_symlink() for link in links)
    for name in ("deep/first", "empty", "deep/beside"):
        assert (box.folder / name).read_bytes().startswith(b"WARPSNAP")


def test_a_snapshot_keeps_why_it_stopped(box):
    overrun = ["f32[16]" if word == "f32[32]" else word for word in kernel(box, "weigh")]
    cubin = box.build / "test-data" / "e2e" / "catching" / "others.G.cubin"
    buffers = ["--arg", "i32[64]=iota", "--arg", "i32[64]"]
    asserts = ["kernel", cubin, "asserts", "--grid", 2, "--block", 32, *buffers, "--device", box.options.device]
    cases = [
        (overrun, ["watch out[3]", "catch memory"], "skip", 1),
        (overrun, ["catch memory"], "redirect $address - (long)out + (long)weights", 1),
        (asserts, ["catch assert"], "skip", 1),
        (kernel(box, "weigh"), [f"tbreak {line('weigh')}"], "next", 0),
    ]
    for target, setup, remedy, status in cases:
        rest = [remedy, "delete", "continue"]
        live = debug(box, [*target, "--json", "--dump", "live"], *setup, "run", "snapshot s", *rest, status=status)
        saved = debug(box, [*opened(box, "s", "sim"), "--json", "--dump", "saved"], *rest, status=status)
        texts = [[each["text"] for each in run.messages() if each.get("event") == "stopped"] for run in (live, saved)]
        assert texts[0] == texts[1] and live.events("stopped")[0]["reason"] == saved.events("stopped")[0]["reason"], (
            texts
        )
        assert all(each["ok"] for each in saved.messages() if each["type"] == "result"), str(saved)
        assert (box.folder / "live/arg1.bin").read_bytes() == (box.folder / "saved/arg1.bin").read_bytes()


def test_a_saved_hit_is_not_taken_for_a_new_breakpoints(box):
    debug(box, kernel(box, "blend"), f"tbreak {line('mix')}", "run", "snapshot s")
    lines = [f"break {line('last')}", "stepi", "reverse-continue", "continue 1000000", "info breakpoints"]
    in_order(debug(box, opened(box, "s"), *lines).stdout, "Breakpoint 1, blend", line("last"), "already hit")


def test_ctrl_c_cancels_a_snapshot(box):
    large = ["f32[67108864]" if word == "f32[2097152]=2" else word for word in kernel(box, "weigh")]
    lines = commands("set record off", "break weigh", "run", "snapshot s", "print reads")
    cli = box.start(box.warpstop, *large, "--batch", *lines)
    box.wait_until(lambda: list(box.folder.glob("s.part-*")))
    cli.process.send_signal(signal.SIGINT)
    assert cli.finish() == 1, cli.output
    in_order(cli.output, "Interrupted", "was not written", "$1 = 0")
    assert not list(box.folder.glob("s*"))
