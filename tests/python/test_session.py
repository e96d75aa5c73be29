"""Running, stopping and ending programs. The fixture `user` fails a case that leaves a process behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import warpstop
from tests.harness import marked_line

pytestmark = pytest.mark.usefixtures("user")
SOURCE = Path(__file__).with_name("kernels.cu")
FILL = marked_line("fill", SOURCE)


def python(code: str) -> list[str]:
    return [sys.executable, "-S", "-c", f"import driver, os, sys\n{code}"]


@pytest.fixture
def usual(options) -> dict:
    return {"device": options.device, "timeout": options.timeout}


def test_the_program_keeps_its_streams(usual):
    code = "print(input(), os.listdir('/proc/self/fd'), flush=True); driver.launch('forge', 1, 1); driver.wait()"
    code += "; driver.launch('fill', 4, 4); driver.wait()"
    Path("in").write_text('{"type":"hello"}\n')
    with (
        open("in") as stdin,
        open("out", "w") as stdout,
        warpstop.launch(python(code), stdin=stdin, stdout=stdout, **usual) as session,
    ):
        session.breakpoint(FILL)
        assert [stop.across("threadIdx.x").tolist() for stop in session.stops()] == [[0, 1, 2, 3]]
        assert session.exit_status == 0
    forged = '{"type":"error","id":1,"error":"forged"}\nhalf a line'
    assert Path("out").read_text() == "{\"type\":\"hello\"} ['0', '1', '2', '3']\n" + forged


def test_breakpoints(usual):
    code = "for threads in range(1, 7): driver.launch('fill', threads, 8); driver.wait()\nsys.exit(5)"
    with warpstop.launch(python(code), **usual) as session:
        point = session.breakpoint(FILL, "threadIdx.x == 1")
        stop = session.run()
        assert (stop.reason, stop.breakpoints, stop.kernel.block) == ("breakpoint", [point.number], (2, 1, 1))
        assert session.stop is stop and session.wait() is stop and point.info()["hits"] == 1
        point.set_condition("threadIdx.x == 3")
        point.ignore(1)
        assert session.resume().kernel.block == (5, 1, 1)
        assert session.command("print blockDim.x").text == "$1 = 5\n"
        point.disable()
        with pytest.raises(warpstop.ProgramExited) as end:
            list(session.stops())
        assert end.value.status == session.exit_status == 5 and session.stop is None

        point.enable()
        assert session.run().kernel.block[0] >= 4
        point.delete()
        assert session.breakpoints() == []
        with pytest.raises(warpstop.NotFound):
            point.info()


def test_findings(usual):
    code = "driver.launch('fill', 8, 6); driver.wait(); driver.launch('collide', 64, 64); sys.exit(driver.wait())"
    with warpstop.launch(python(code), **usual) as session:
        session.catch("memory")
        session.catch("race in collide")
        stop = session.run()
        (bad,) = stop.findings
        assert (bad.kind, bad.count, bad.thread.index, bad.data["size"]) == ("memory", 2, (6, 0, 0), 4)
        assert f"{bad.place.file}:{bad.place.line}" == FILL
        assert int(bad.data["address"], 16) == bad.thread.eval("&out[6]")
        stop.skip()
        stop = session.resume()
        assert stop.findings[0].kind == "race" and stop.findings[0].related[0].place.line == stop.place.line
        stop.suppress()
        assert list(session.stops()) == []


def test_steps_and_snapshots(cubin, usual):
    arguments = ["f32[32]=iota", "f32[32]", "u8[128]", np.float64(1), "i64=0"]
    odd, twice, store = (int(marked_line(word, SOURCE).split(":")[1]) for word in ("odd", "twice", "store"))
    with warpstop.kernel(cubin, "values", grid=1, block=32, args=arguments, **usual) as session:
        session.breakpoint(f"kernels.cu:{odd}", temporary=True)
        session.run().thread_at(0, 3).focus()
        stop = session.step()
        assert (stop.place.line, stop.thread.index) == (twice, (3, 0, 0))
        assert session.finish().thread.place.function == "values"
        assert session.step(reverse=True).place.line == twice
        session.stop.snapshot("saved.wsnap")
        session.finish()
        assert session.until(f"kernels.cu:{store}").place.line == store
    with warpstop.open("saved.wsnap", **usual) as session:
        assert session.stop.thread.eval("value") == 3
        session.watch(f"*(float*){session.stop.thread.backtrace()[1].eval('&out[3]')}")
        assert session.run().findings[0].data["new"] == "6"


def test_a_kernel_that_never_ends(usual):
    with warpstop.launch(python("driver.launch('spin', 1, 1); driver.wait()"), **usual) as session:
        session.breakpoint("spin", temporary=True)
        session.command("set kernels spin")
        session.run()
        for timeout in (0, 0.1):
            with pytest.raises(warpstop.Timeout):
                session.resume(timeout=timeout)
        stop = session.interrupt()
        assert stop.reason == "interrupt"
        with pytest.raises(warpstop.Timeout):
            session.until("kernels.cu:" + str(stop.place.line + 2), timeout=0.1)
        session.interrupt().thread.set("*flag", 1)
        assert list(session.stops()) == []


def test_a_program_that_dies(box, usual):
    code = "open('pid', 'w').write(str(os.getpid())); driver.launch('fill', 1, 1); driver.wait(); os.abort()"
    with warpstop.launch(["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", *python(code)], **usual) as session:
        with pytest.raises(warpstop.ProgramExited, match="signal") as end:
            session.run()
        assert end.value.signal == signal.SIGABRT

        session.breakpoint(FILL)
        stop = session.run()
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        box.wait_until(lambda: session.exit_status is not None)
        for action in (lambda: stop.thread.eval("out"), session.resume, session.wait):
            with pytest.raises(warpstop.ProgramExited) as end:
                action()
            assert end.value.signal == signal.SIGKILL


def test_closing_ends_the_children_of_a_program_that_has_exited(usual, running):
    with warpstop.launch(["sh", "-c", "sleep 600 &"], **usual) as session:
        assert list(session.stops()) == [] and len(running()) == 2
    with pytest.raises(warpstop.DebuggerGone, match="closed"):
        session.run()


def test_a_debugger_that_dies(usual):
    with (
        warpstop.launch(["sh", "-c", "kill -KILL $PPID; sleep 600"], **usual) as session,
        pytest.raises(warpstop.DebuggerGone, match="died"),
    ):
        session.run()


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_script_that_never_closes_its_session(box, options, ending):
    code = f"""import warpstop
session = warpstop.launch(["sleep", "600"], device="{options.device}")
try: session.run(timeout=0.1)
except warpstop.Timeout: {ending}"""
    assert box.run(*python(code), status=None).stderr == ""


def test_attaching(box, options):
    program = box.start(
        *python("driver.launch('fill', 2, 2); driver.wait(); driver.launch('fill', 3, 3); print('end', driver.wait())"),
        CUDA_INJECTION64_PATH=box.build / "lib/libwarpstop.so",
        WARPSTOP_BREAK=FILL,
        **options.cuda_variables,
    )
    program.expect("warpstop attach")
    with warpstop.attach(program.process.pid, timeout=options.timeout) as session:
        assert session.stop.kernel.block == (2, 1, 1)
        assert session.run().across("threadIdx.x").tolist() == [0, 1, 2]
    program.expect("end 0")


def test_bad_targets(cubin, usual):
    for text, start in {
        "--block": lambda: warpstop.kernel(cubin, "fill", grid=1, block=2000, **usual),
        "nonesuch": lambda: warpstop.kernel(cubin, "nonesuch", grid=1, block=1, **usual),
        "double": lambda: warpstop.kernel(cubin, "values", grid=1, block=1, args=[*["u64=0"] * 3, *np.int64([1, 1])]),
        "int.*i64": lambda: warpstop.kernel(cubin, "fill", grid=1, block=1, args=[np.arange(4, dtype=np.int64)]),
        "absent.wsnap": lambda: warpstop.open("absent.wsnap", **usual),
        str(os.getpid()): lambda: warpstop.attach(os.getpid()),
    }.items():
        with pytest.raises(warpstop.StartFailed, match=text):
            start()
    with pytest.raises(TypeError, match="np.int32"):
        warpstop.kernel(cubin, "fill", grid=1, block=1, args=[5])
    with pytest.raises(ValueError, match="PIPE"):
        warpstop.launch(["true"], stdout=subprocess.PIPE)
    with warpstop.launch(["./absent"], **usual) as session:
        with pytest.raises(warpstop.InvalidRequest, match="Cannot start"):
            session.run()
        with pytest.raises(warpstop.InvalidRequest, match="nonsense"):
            session.catch("nonsense")
        with pytest.raises(warpstop.InvalidRequest, match="limited"):
            session.breakpoint("x" * 300_000)
