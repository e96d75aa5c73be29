"""Debugs what needs a build of its own: other compilers' output, and sources at awkward paths."""

import re
import shutil
from pathlib import Path

import pytest

from tests import harness
from tests.harness.sandbox import Sandbox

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


def compile_cubin(box: Sandbox, source: Path, flag: str) -> None:
    box.run(box.options.nvcc, flag, "-arch=sm_90", "-cubin", source, "-o", "k.cubin")


def debug(box: Sandbox, launch: str, script: Script) -> None:
    """The commands come on standard input, where an error does not end the session."""
    command = [box.warpstop, "kernel", "k.cubin", *launch.split(), "--device", "sim"]
    text = "".join(f"{typed}\noutput {SEPARATOR}\n" for typed, _ in script) + "kill\n"
    finished = box.run("sh", "-c", '"$@" 2>&1', "sh", *command, status=None, stdin=text)
    outputs = finished.stdout.split(f"{SEPARATOR}\n")
    assert len(outputs) > len(script), str(finished)
    for (typed, pattern), output in zip(script, outputs, strict=False):
        assert re.search(pattern, output), f"`{typed}` printed nothing like {pattern}:\n{output}"


def test_classes_by_nvcc(box):
    compile_cubin(box, CLASSES, "-G")
    debug(box, "classes --grid 1 --block 1 --arg i32[2]", CLASSES_SCRIPT)


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_classes_by_clang(box):
    for_device = ["-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_80", "-nocudainc", "-nocudalib"]
    box.run("clang++", *for_device, "-g", "-O0", "-S", "-w", CLASSES, "-o", box.folder / "k.ptx")
    compile_cubin(box, box.folder / "k.ptx", "-G")
    debug(box, "classes --grid 1 --block 1 --arg i32[2]", CLASSES_SCRIPT)


def test_masked_load(box):
    compile_cubin(box, HERE / "masked_load.ptx", "-lineinfo")
    script = [("catch memory", ""), ("run", "global load"), ("frame", r"copy\.py:3\b")]
    debug(box, "copy --grid 1 --block 1 --arg i32[2] --arg i32=1", script)


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("// moved\n")], ids=["missing", "edited"])
def test_variables_without_their_source(box, change):
    """The source shows the assignments that nvcc does not record, so the user is told when it cannot be read."""
    source = box.folder / "twice.cu"
    body = ["int v = p + 1;", "out[0] = v;", "v *= q;", "out[0] += v;"]
    source.write_text("\n".join(['extern "C" __global__ void k(int* out, int p, int q) {', *body, "}\n"]))
    compile_cubin(box, source, "-G")
    launch, said = "k --grid 1 --block 1 --arg i32[1] --arg i32=7 --arg i32=3", "twice.cu is missing or has been edited"
    not_said = rf"(?s)\A(?!.*{said})"
    debug(box, launch, [("break twice.cu:5", ""), ("run", not_said), ("print v", not_said + ".*= 24")])
    change(source)
    debug(box, launch, [("break twice.cu:5", ""), ("run", said), ("info locals", not_said)])


def test_awkward_paths(box):
    """The build and the user reach the tree by different links, and the build leaves one by `..`."""
    tree = box.folder / "données/计算"
    (tree / "build").mkdir(parents=True)
    (tree / "café.cu").write_text('extern "C" __global__ void k(int* out) {\n  out[0] = 41;\n}\n')
    (box.folder / "built").symlink_to(tree / "build")
    (box.folder / "edited").symlink_to(tree)
    compile_cubin(box, box.folder / "built/../café.cu", "-lineinfo")
    spellings = ["café.cu", "计算/café.cu", tree / "café.cu", box.folder / "edited/café.cu"]
    script = [(f"break {path}:2", r"^Breakpoint \d at ") for path in spellings]
    debug(box, "k --grid 1 --block 1 --arg i32[1]", [*script, ("run", r"café\.cu:2\n2\s+out\[0\] = 41;")])
