#!/usr/bin/env python3
"""Stops kernels that are reached from Python, on a GPU. The output must be that of a plain run."""

import importlib.util
import sys
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parent / "programs")]

import harness
from session import Bench, expect, line_of, on_bench, place_of


def python(package: str, script: str, *arguments: str) -> list:
    if importlib.util.find_spec(package) is None:
        raise harness.Skip(f"this Python has no {package}")
    return [sys.executable, HERE / script, *arguments]


def launches_that_stop(bench: Bench, program: list, *locations: str) -> list[str]:
    debugger = bench.warpstop("--args", *program)
    debugger.ask(*(f"break {location}" for location in locations), "run")
    debugger.continue_to_end()
    bench.expect_plain_output(debugger, program)
    kernels = {stop["data"]["kernel"]["number"]: stop["data"]["kernel"]["name"] for stop in debugger.events("stopped")}
    return list(kernels.values())


def triton_line(bench: Bench) -> None:
    program = python("triton", "triton_product.py")
    dot, result = line_of("dot", HERE), line_of("result", HERE)
    debugger = bench.warpstop("--args", *program)
    debugger.ask(f"tbreak {dot}", "run")
    debugger.ask(f"tbreak {result}", "continue")
    expect("the stops", [place_of(stop) for stop in debugger.events("stopped")], [dot, result])
    expect("whether the Python line is shown", "tl.store" in debugger.events("stopped")[-1]["text"], True)
    debugger.continue_to_end()
    expect("the product", debugger.output.split()[:2], ["right:", "True"])


def cupy_twins(bench: Bench) -> None:
    names = launches_that_stop(bench, python("cupy", "cupy_kernels.py"), "twin", "cupy_multiply*")
    expect("the kernels", [name.split("__")[0] for name in names], ["twin", "twin", "cupy_multiply"])


def pytorch_graph(bench: Bench) -> None:
    """The sigmoid runs only in the two replays, and the layer norm once before them too."""
    program = python("torch", "workloads.py", "graph")
    names = launches_that_stop(bench, program, "*sigmoid*", "vectorized_layer_norm_kernel")
    kinds = ["sigmoid" if "sigmoid" in name else "norm" for name in names]
    expect("the kernels", kinds, ["norm", "norm", "sigmoid", "norm", "sigmoid"])


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.set_defaults(device="0")
    options = parser.parse_args()
    cases = {"Triton line": triton_line, "CuPy twins": cupy_twins, "PyTorch graph": pytorch_graph}
    return harness.run_cases(
        [harness.Case(name, partial(on_bench, case, options)) for name, case in cases.items()], options
    )


if __name__ == "__main__":
    sys.exit(main())
