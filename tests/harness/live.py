"""A process that a test talks to while it runs."""

import codecs
import os
import pty
import queue
import re
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tests.harness import environment, kill_group


class Live:
    """Its standard output and error are read as one stream, unless `separate` is set. They never fill up."""

    def __init__(
        self,
        command: Sequence[object],
        env: Mapping[str, str],
        cwd: Path,
        timeout: float,
        terminal: bool = False,
        separate: bool = False,
    ):
        self.timeout = timeout
        self.output, self.errors = "", ""
        self._read_up_to = 0
        self._chunks: queue.Queue = queue.Queue()
        words = [str(word) for word in command]
        if terminal:
            near, far = pty.openpty()
            self._input, far_input, streams = os.dup(near), os.dup(far), [(near, far)]
            words = ["setsid", "--ctty", *words]  # so that ^C becomes a signal
        else:
            far_input, self._input = os.pipe()
            streams = [os.pipe() for _ in range(2 if separate else 1)]
        ends = {"stdin": far_input, "stdout": streams[0][1], "stderr": streams[-1][1]}
        self.process = subprocess.Popen(words, env=environment(env), cwd=cwd, start_new_session=not terminal, **ends)
        os.close(far_input)
        self._open_streams = len(streams)
        for index, (near, far) in enumerate(streams):
            os.close(far)
            threading.Thread(target=self._read, args=(near, index == 1), daemon=True).start()

    def send(self, text: str) -> None:
        os.write(self._input, text.encode())

    def wait_for(self, what: str, holds: Callable[[], object]):
        """Takes output until `holds` gives something true, and gives that."""
        deadline = time.monotonic() + self.timeout
        while not (found := holds()):
            if self._open_streams == 0:
                raise self._failure(f"the output ended (status {self.process.poll()}) before {what}")
            try:
                is_error, text = self._chunks.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise self._failure(f"waited {self.timeout} s for {what}") from None
            if text is None:
                self._open_streams -= 1
            elif is_error:
                self.errors += text
            else:
                self._take_output(text)
        return found

    def expect(self, pattern: str) -> re.Match:
        """Waits for a match after the last one."""
        found = self.wait_for(repr(pattern), lambda: re.compile(pattern).search(self.output, self._read_up_to))
        self._read_up_to = found.end()
        return found

    def finish(self) -> int:
        """Closes its input and waits for its end."""
        self._close_input()
        self.wait_for("its end", lambda: self._open_streams == 0)
        return self.process.wait(self.timeout)

    def close(self) -> None:
        kill_group(self.process)
        self.process.wait()
        self._close_input()

    def _close_input(self) -> None:
        if self._input >= 0:
            os.close(self._input)
        self._input = -1

    def _read(self, stream: int, is_error: bool) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        try:
            while data := os.read(stream, 65536):
                self._arrive(is_error, decoder.decode(data))
        except OSError:  # how a terminal ends
            pass
        os.close(stream)
        self._arrive(is_error, None)

    def _arrive(self, is_error: bool, text: str | None) -> None:
        """On a stream's own thread. None is its end."""
        self._chunks.put((is_error, text))

    def _take_output(self, text: str) -> None:
        self.output += text

    def _failure(self, message: str) -> AssertionError:
        return AssertionError(f"{message}:\n{self.output}{self.errors}")
