#!/usr/bin/env python3
"""Debugs what needs a build of its own: other compilers' output, and sources at awkward paths."""

import argparse
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from harness import Case, Failure, Skip

HERE = Path(__file__).resolve().parent
CLASSES = HERE / "classes.cu"
SEPARATOR = 987654321  # is printed after each command

Script = list[tuple[str, str]]  # each command, and a regular expression for what it prints

CLASSES_SCRIPT: Script = [
    (f"break {harness.marked_line('ready', CLASSES)}", ""),
    (f"break {harness.marked_line('inside', CLASSES)}", ""),
    ("run", ""),
    ("print *(b::Config*)&cb", r"= \{y = 3.5, x = 4\}"),
    ("print *(a::Config*)&ca", r"= \{x = 1, y = 2.5\}"),
    ("print *(Config*)&ca", "ambiguous"),
    ("set var ca = cb", "Invalid cast"),
    ("print b::count", "= 4"),
    ("print derived", r"= \{<First> = \{p = 1\}, <Second> = \{q = 2\}\}"),
    ("print *right", r"<Extra> = \{w = 5\}, .*<Shared> = \{v = 4\}"),
    ("print right->v * 10 + right->w", "= 45"),
    ("print diamond.v * 10 + whole->w", "= 45"),
    ("print ((Shared*)right)->v", "= 4"),
    ("print diamond.both", "ambiguous"),
    ("print diamond.Right.both", "= 2"),
    ("print right == whole && ps == pd && (Derived*)ps == pd", "= true"),
    ("print (Second*)(Derived*)0", "0x0"),
    ("set var ps = &other", ""),
    ("print ps->q", "= 20"),
    ("continue", "b::twice"),
    ("print result", "= 8"),
    ("ptype Config", r"float y;\s+int x;\s+\}"),
    ("up", ""),
    ("print out[0]", "= 20"),
]


def build(*command: object, options: argparse.Namespace, cwd: Path | None = None) -> None:
    finished = harness.run(command, timeout=options.timeout, cwd=cwd)
    if finished.status != 0:
        raise Failure(str(finished))


def debug(cubin: Path, launch: str, script: Script, options: argparse.Namespace) -> None:
    """The commands come on standard input, where an error does not end the session."""
    command = [options.build / "bin/warpstop", "kernel", cubin, *launch.split(), "--device", "sim"]
    text = "".join(f"{typed}\noutput {SEPARATOR}\n" for typed, _ in script) + "kill\n"
    finished = harness.run(["sh", "-c", '"$@" 2>&1', "sh", *command], timeout=options.timeout, stdin=text)
    outputs = finished.stdout.split(f"{SEPARATOR}\n")
    if len(outputs) <= len(script):
        raise Failure(str(finished))
    for (typed, pattern), output in zip(script, outputs, strict=False):
        if not re.search(pattern, output):
            raise Failure(f"`{typed}` printed nothing like {pattern}:\n{output}")


def classes_by_nvcc(folder: Path, options: argparse.Namespace) -> None:
    build(options.nvcc, "-G", "-arch=sm_90", "-cubin", CLASSES, "-o", folder / "k.cubin", options=options)
    debug(folder / "k.cubin", "classes --grid 1 --block 1 --arg i32[2]", CLASSES_SCRIPT, options)


def classes_by_clang(folder: Path, options: argparse.Namespace) -> None:
    if not shutil.which("clang++"):
        raise Skip("clang++ is not installed")
    flags = [
        "-x",
        "cuda",
        "--cuda-device-only",
        "--cuda-gpu-arch=sm_80",
        "-nocudainc",
        "-nocudalib",
        "-g",
        "-O0",
        "-S",
        "-w",
    ]
    build("clang++", *flags, "-g", "-O0", "-S", "-w", CLASSES, "-o", folder / "k.ptx", options=options)
    build(options.nvcc, "-G", "-arch=sm_90", "-cubin", folder / "k.ptx", "-o", folder / "k.cubin", options=options)
    debug(folder / "k.cubin", "classes --grid 1 --block 1 --arg i32[2]", CLASSES_SCRIPT, options)


def masked_load(folder: Path, options: argparse.Namespace) -> None:
    cubin = folder / "k.cubin"
    build(options.nvcc, "-lineinfo", "-arch=sm_90", "-cubin", HERE / "masked_load.ptx", "-o", cubin, options=options)
    script = [("catch memory", ""), ("run", "global load"), ("frame", r"copy\.py:3\b")]
    debug(cubin, "copy --grid 1 --block 1 --arg i32[2] --arg i32=1", script, options)


def awkward_paths(folder: Path, options: argparse.Namespace) -> None:
    """The build and the user reach the tree by different links, and the build leaves one by `..`."""
    tree = folder / "données/计算"
    (tree / "build").mkdir(parents=True)
    (tree / "café.cu").write_text('extern "C" __global__ void k(int* out) {\n  out[0] = 41;\n}\n')
    (folder / "built").symlink_to(tree / "build")
    (folder / "edited").symlink_to(tree)
    cubin = folder / "k.cubin"
    build(options.nvcc, "-lineinfo", "-arch=sm_90", "-cubin", folder / "built/../café.cu", "-o", cubin, options=options)
    spellings = ["café.cu", "计算/café.cu", tree / "café.cu", folder / "edited/café.cu"]
    script = [(f"break {path}:2", r"^Breakpoint \d at ") for path in spellings]
    debug(cubin, "k --grid 1 --block 1 --arg i32[1]", [*script, ("run", r"café\.cu:2\n2\s+out\[0\] = 41;")], options)


def in_folder(case: Callable[[Path, argparse.Namespace], None], options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        case(Path(folder), options)


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--nvcc", default="nvcc")
    options = parser.parse_args()
    cases = [classes_by_nvcc, classes_by_clang, masked_load, awkward_paths]
    return harness.run_cases([Case(case.__name__, partial(in_folder, case, options)) for case in cases], options)


if __name__ == "__main__":
    sys.exit(main())
