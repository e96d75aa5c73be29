"""The launches of kernels.cu that the cases share."""

import struct

from tests.harness.sandbox import Sandbox


def kernel(box: Sandbox, name: str, *arguments: str, grid: str = "1", block: str = "1") -> list:
    cubin = box.build / "test-data" / "cli" / "kernels.cubin"
    options = [word for argument in arguments for word in ("--arg", argument)]
    return [box.warpstop, "kernel", cubin, name, "--device", "sim", "--grid", grid, "--block", block, *options]


def counter(box: Sandbox) -> list:
    return kernel(box, "count_runs", "i32[1]=40")


def dumped(box: Sandbox, command: list, form: str, index: int = 0) -> list:
    box.run(*command, "--batch", "--dump", "out put/é")
    data = (box.folder / "out put" / "é" / f"arg{index}.bin").read_bytes()
    return [value for (value,) in struct.iter_unpack("<" + form, data)]
