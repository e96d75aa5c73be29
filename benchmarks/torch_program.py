"""The benchmark's PyTorch program. It makes its first kernel, and then does what each line of a file says.

The file may be a named pipe, so that the benchmark can set breakpoints in between.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch  # type: ignore[import-not-found]


def report(name: str, value: float) -> None:
    print(json.dumps({"type": "finding", "name": name, "value": value}), flush=True)


def seconds_for(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def train() -> None:
    model = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True, device="cuda")
    model(torch.randn(8, 128, 256, device="cuda")).square().mean().backward()
    for parameter in model.parameters():  # importing torch.optim takes longer than all the rest
        parameter.data -= 0.01 * parameter.grad
    torch.cuda.synchronize()
    _, resident, of_files, *_ = map(int, Path("/proc/self/statm").read_text().split())
    report("private", (resident - of_files) * os.sysconf("SC_PAGE_SIZE"))
    report("resident", resident * os.sysconf("SC_PAGE_SIZE"))


def make_kernels() -> dict[str, Callable[[], object]]:
    """Each of these makes one launch."""
    matrix, vector = torch.rand(4096, 4096, device="cuda"), torch.rand(1 << 28, device="cuda")
    product, result = torch.empty_like(matrix), torch.empty_like(vector)
    torch.cuda.synchronize()
    return {
        "cublas_sgemm": lambda: torch.mm(matrix, matrix, out=product),
        "torch_sigmoid": lambda: torch.sigmoid(vector, out=result),
        "torch_square": lambda: torch.square(vector[:1024], out=result[:1024]),  # from the largest cubin
    }


def main() -> None:
    torch.ones(1, device="cuda")
    torch.cuda.synchronize()
    report("started", time.monotonic())
    kernels: dict[str, Callable[[], object]] = {}
    with open(sys.argv[1]) as orders:
        for order in orders:
            match order.split():
                case ["train"]:
                    train()
                case ["prepare"]:
                    kernels = make_kernels()
                    report("prepared", 1)
                case [kernel, runs]:
                    report(kernel, statistics.median(seconds_for(kernels[kernel]) for _ in range(int(runs))))
                case _:
                    sys.exit(f"unknown order: {order}")


if __name__ == "__main__":
    main()
