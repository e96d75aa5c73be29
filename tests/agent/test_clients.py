"""The socket: `warpstop attach`, and clients that speak the protocol well or badly."""

import contextlib
import json
import os
import random
import socket
import sys

import pytest

from tests.agent.host import RESULT, STORE, host, stopped_host
from tests.harness.live import Live
from tests.harness.sandbox import Sandbox, commands, in_order


class Client:
    def __init__(self, box: Sandbox, program: Live):
        self.socket = box.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        self.socket.settimeout(box.options.timeout)
        self.socket.connect(str(box.folder / f"{program.process.pid}.sock"))
        self.lines = box.cleanup.enter_context(self.socket.makefile("rb"))
        self.hello = json.loads(self.lines.readline())

    def ask(self, request: dict | bytes) -> dict:
        self.socket.sendall((request if isinstance(request, bytes) else json.dumps(request).encode()) + b"\n")
        return self.reply()

    def reply(self) -> dict:
        return next(message for message in map(json.loads, self.lines) if message["type"] != "event")


def finish_from_the_cli(box: Sandbox, program: Live, status: int = 0) -> None:
    script = commands("print scaled", "continue")
    finished = box.run(box.warpstop, "attach", program.process.pid, "--batch", *script, status=status)
    in_order(finished.stdout, f"Attached to process {program.process.pid}", STORE, " = 10\n", "exited")
    assert program.finish() == status
    in_order(program.output, RESULT)


def test_attach_lists_and_debugs(box):
    program = stopped_host(box, "fail", RANK=4)
    (box.folder / "999999999.sock").touch()  # as a killed program leaves
    listing = box.run(box.warpstop, "attach").stdout.splitlines()
    assert [line.split() for line in listing[1:]] == [[str(program.process.pid), "4", "stopped", str(host(box))]]
    finish_from_the_cli(box, program, status=7)
    assert json.loads(box.run(box.warpstop, "attach", "--json").stdout)["data"] == {"processes": []}


def test_attach_to_a_running_program(box):
    program = box.start(host(box), "start", "serve")
    program.expect("ready")
    cli = box.start(box.warpstop, "attach", program.process.pid)
    cli.send(f"break {STORE} if i == 5\ncontinue\nset var scaled = 1\nquit\n")
    cli.expect("Breakpoint 1")
    program.send("x")
    assert cli.finish() == 0
    program.send("x")  # quitting has detached
    assert program.finish() == 0
    in_order(program.output, "y[5] = 1\n", RESULT)


def test_attach_names_what_is_needed(box):
    in_order(box.run(box.warpstop, "attach", os.getpid(), status=1).stderr, str(os.getpid()), "libwarpstop.so")


def test_a_stop_outlives_its_client(box):
    program = stopped_host(box)
    cli = box.start(box.warpstop, "attach", program.process.pid)
    cli.send("print i\n")
    cli.expect(r"\$1 = 5")
    cli.process.kill()
    program.expect("warpstop attach")
    finish_from_the_cli(box, program)


def test_a_client_learns_that_the_program_died(box):
    program = box.start(host(box), "start", "serve")
    program.expect("ready")
    cli = box.start(box.warpstop, "attach", program.process.pid, "--batch", "-ex", "continue")
    cli.expect("Attached")
    program.process.kill()
    assert cli.finish() == 1
    in_order(cli.output, "has gone", "The program has ended.")


def test_each_method_of_the_protocol(box):
    program = stopped_host(box)
    client = Client(box, program)
    assert (client.hello["protocol"], client.hello["pid"], client.hello["stopped"]) == (1, program.process.pid, True)
    assert client.ask({"id": 1, "method": "attach", "protocol": 1}) == {"type": "done", "id": 1}
    assert client.ask({"id": 2, "method": "complete", "line": "disas"})["lines"] == ["disassemble"]
    for line in ("define show_index", "print i", "end"):
        client.ask({"id": 2, "method": "command", "line": line})
    assert client.ask({"id": 2, "method": "complete", "line": "show_i"})["lines"] == ["show_index"]
    failed = client.ask({"id": 3, "method": "command", "line": "print nonsense"})
    assert (failed["id"], failed["ok"], failed["command"]) == (3, False, "print")
    client.socket.sendall(b'{"id": 4, "method": "command", "line": "p i"}')  # no newline, and then no more
    client.socket.shutdown(socket.SHUT_WR)
    assert client.reply()["text"] == "$1 = 5\n"
    finish_from_the_cli(box, program)


def test_a_typed_request_names_its_thread_and_leaves_the_focus(box):
    program = stopped_host(box)
    client = Client(box, program)

    def evaluate(**scope: object) -> dict:
        return client.ask({"id": 1, "method": "evaluate", "expression": "threadIdx.x", "scope": scope})

    assert evaluate(thread={"block": [0, 0, 0], "thread": [9, 0, 0]})["data"]["value"] == "9"
    assert (evaluate()["data_type"], evaluate()["data"]["value"]) == ("Value", "5")
    assert evaluate(thread={"block": [0, 0, 0], "thread": [5000, 0, 0]})["error_kind"] == "not-found"
    assert evaluate(frame=99)["error_kind"] == "not-found"
    assert evaluate(frame="top")["error_kind"] == "syntax"
    finish_from_the_cli(box, program)


def test_memory_is_not_read_without_a_stop(box):
    program = box.start(host(box), "start", "serve")
    program.expect("ready")
    reply = Client(box, program).ask({"id": 1, "method": "access-memory", "address": "0x1000", "size": 4})
    assert reply["error_kind"] == "not-stopped"


def test_malformed_requests_get_errors(box):
    program = stopped_host(box)
    client = Client(box, program)
    complaints = {
        b"print 1": "JSON object",
        b"[" * 100_000 + b"]" * 100_000: "JSON object",
        b'{"id": 1, "method": "command", "line": "\xff"}': "JSON object",
        b'{"id": [], "method": "attach"}': '"id"',
        b'{"id": 1, "method": "command", "line": 5}': '"line"',
        b'{"id": 1, "method": "dance"}': "dance",
        b'{"id": 1, "method": "verify", "seed": -1}': '"seed"',
        b'{"id": 1, "method": "attach", "protocol": 2}': "protocol 1, not 2",
    }
    for request, complaint in complaints.items():
        in_order(client.ask(request)["error"], complaint)
    noise = random.Random(1)
    for _ in range(200):
        assert client.ask(noise.randbytes(noise.randrange(200)).replace(b"\n", b""))["type"] == "error"
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        client.socket.sendall(b"x" * 300_000)
    in_order(client.reply()["error"], "limited to 262144 bytes")
    finish_from_the_cli(box, program)


def test_flooding_and_stalling_hold_nobody_up(box):
    program = stopped_host(box)
    Client(box, program).socket.sendall(b'{"id": 1, "meth')
    flood = Client(box, program).socket
    flood.settimeout(0.5)
    requests = b'{"id": 1, "method": "command", "line": "help"}\n' * 1000
    try:
        for _ in range(1000):
            flood.sendall(requests)
        raise AssertionError("the library read 47 MB from a client that reads nothing")
    except TimeoutError:
        finish_from_the_cli(box, program)


def test_idle_connections_lock_nobody_out(box):
    program = stopped_host(box)
    working = Client(box, program)
    working.ask({"id": 1, "method": "attach"})
    idle = [Client(box, program) for _ in range(100)]
    assert all(json.loads(line)["type"] == "event" for line in idle[0].lines), "the oldest has been closed"
    assert working.ask({"id": 2, "method": "command", "line": "output i"})["text"] == "5\n"
    finish_from_the_cli(box, program)


def test_a_client_that_stalls_holds_up_no_launch(box):
    program = box.start(host(box), "start", "serve", WARPSTOP_BREAK=STORE, WARPSTOP_ON_STOP="print i")
    program.expect("ready")
    stalled = Client(box, program)  # it is sent each stop, and reads none
    stalled.socket.sendall(b"garbage\n" * 5000 + b'{"id": 1, "meth')
    program.send("x" * 20)
    assert (program.finish(), program.output.count(RESULT)) == (0, 20)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_is_turned_away(box):
    program = stopped_host(box)
    path = box.folder / f"{program.process.pid}.sock"
    script = "import os, socket, sys; os.setuid(65534); s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); "
    in_order(box.run(sys.executable, "-c", script, path, status=1).stderr, "PermissionError")
    # With the files opened up, only the check of the peer's credentials is left.
    box.folder.chmod(0o755)
    path.chmod(0o777)
    assert box.run(sys.executable, "-c", script + "print(s.recv(100))", path).stdout == "b''\n"
    box.folder.chmod(0o700)
    finish_from_the_cli(box, program)
