"""The four ways to begin a session."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpstop._connection import Connection, PathLike, Stream
from warpstop._session import Session
from warpstop._stop import Coordinates, dim3
from warpstop.errors import InvalidRequest

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Argument = str | np.generic | NDArray[Any]

Device = str | int


def launch(
    command: Sequence[PathLike],
    *,
    device: Device = "auto",
    seed: int = 0,
    env: Mapping[str, str] | None = None,
    cwd: PathLike | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    timeout: float | None = None,
) -> Session:
    """A program, which starts at `run`. The environment, the folder and the streams are as for `subprocess`."""
    if isinstance(command, str | os.PathLike):
        raise TypeError("The command is a list of words, such as ['python', 'train.py'].")
    words = [*device_words(device, seed), "--args", *(os.fspath(word) for word in command)]
    return Session(Connection(words, timeout, env, cwd, (stdin, stdout, stderr)), timeout)


def attach(pid: int, *, timeout: float | None = None) -> Session:
    """A running process that has the library loaded. Attaching stops nothing."""
    session = Session(Connection(["attach", str(int(pid))], timeout), timeout, under_way=True)
    session.breakpoints()  # the answer comes behind the news of a stop that is already there
    return session


def open(
    snapshot: PathLike, *, device: Device = "auto", seed: int = 0, stdout: Stream = None, timeout: float | None = None
) -> Session:
    """A saved stop, which is `session.stop`."""
    words = [*device_words(device, seed), "open", os.path.abspath(snapshot)]
    return Session(Connection(words, timeout, streams=(None, stdout, None)), timeout, under_way=True)


def kernel(
    cubin: PathLike,
    name: str,
    *,
    grid: Coordinates,
    block: Coordinates,
    args: Sequence[Argument] = (),
    shared: int = 0,
    cluster: Coordinates | None = None,
    cooperative: bool = False,
    device: Device = "auto",
    seed: int = 0,
    stdout: Stream = None,
    timeout: float | None = None,
) -> KernelSession:
    """One kernel with no host program. An argument is a NumPy array or scalar, or a text as for `--arg`."""
    words = [*device_words(device, seed), "kernel", os.path.abspath(cubin), name, f"--shared={shared}"]
    for option, extent in {"grid": grid, "block": block, "cluster": cluster}.items():
        if extent is not None:
            words.append("--{}={},{},{}".format(option, *dim3(extent, rest=1)))
    return KernelSession([*words, *(["--cooperative"] if cooperative else [])], args, stdout, timeout)


class KernelSession(Session):
    """Each run starts from copies of the arrays as they were given, and leaves the caller's unchanged."""

    def __init__(self, words: list[str], args: Sequence[Argument], stdout: Stream, timeout: float | None) -> None:
        self._files = tempfile.TemporaryDirectory(prefix="warpstop-")
        self._arrays: dict[int, tuple[np.dtype[Any], tuple[int, ...]]] = {}
        try:
            words = words + [f"--arg={self._argument(number, value)}" for number, value in enumerate(args)]
            words += [f"--dump={self._files.name}"] if self._arrays else []
            super().__init__(Connection(words, timeout, streams=(None, stdout, None)), timeout)
        except BaseException:
            self._files.cleanup()
            raise

    def result(self, number: int) -> NDArray[Any]:
        """What the finished kernel has left in the array that was argument `number`, counting from 0."""
        import numpy as np

        if number not in self._arrays:
            raise InvalidRequest(f"Argument {number} was not given as a NumPy array.")
        if self.exit_status != 0:
            raise InvalidRequest("The kernel has not run to its end.")
        dtype, shape = self._arrays[number]
        return np.fromfile(Path(self._files.name, f"arg{number}.bin"), dtype).reshape(shape)

    def close(self) -> None:
        super().close()
        self._files.cleanup()

    def _argument(self, number: int, value: object) -> str:
        import numpy as np

        if isinstance(value, str):
            return value
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject or not value.dtype.isnative:
            raise TypeError(f"Argument {number} needs a size and a type: write np.int32(5), an array or 'f32=0.5'.")
        if isinstance(value, np.ndarray):
            self._arrays[number] = value.dtype, value.shape
            file = Path(self._files.name, f"argument{number}")
            # Numbers say their type, so that NumPy's default of 64 bits is not taken for the kernel's 32.
            if value.dtype.kind in "fi":
                np.save(file, np.atleast_1d(np.asarray(value)))
                return f"{file}.npy"
            np.asarray(value).tofile(file)
            return f"u8[{value.nbytes}]=@{file}"
        # A number says its kind, so that a wrong one is refused. Its shortest digits give the same bits back.
        if isinstance(value, np.integer | np.floating) and np.isfinite(value):
            return f"{value.dtype.kind}{8 * value.itemsize}={value.item()!r}"
        return "u8=" + ",".join(map(hex, value.tobytes()))


def device_words(device: Device, seed: int) -> list[str]:
    return [f"--device={device}", f"--seed={seed}"]
