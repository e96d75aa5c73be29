"""Scripts in gdb's command language, which both debuggers run unchanged. Each is named after its kernel.

The values in language/*.expected were worked out from kernels.cu. cuda-gdb's own belong in recorded/.
"""

import re
import shutil

import pytest

from tests.differential.scripts import SOURCE
from tests.harness.sandbox import Sandbox, commands

SCRIPTS = sorted(SOURCE.with_name("language").glob("*.gdb"))
# What a script marks with `@`, returned values, and a struct that is printed over several lines.
COMPARED = re.compile(r"^@ .*\n|^Value returned is .*\n|^\$\d+ = \{\n(?: .*\n)*\}\n", re.MULTILINE)
each_script = pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)


def values(transcript: str) -> str:
    return "".join(COMPARED.findall(transcript))


def program(box: Sandbox, script) -> list:
    return ["--args", box.build / "test-data/differential/program", script.stem, 32]


def under_warpstop(box: Sandbox, script) -> str:
    target = program(box, script)
    if box.options.simulated:
        cubin = box.build / "test-data/differential/kernels.cubin"
        target = ["kernel", cubin, script.stem, "--grid", 1, "--block", 32, "--arg", "i32[256]=iota", "--device", "sim"]
    return box.run(box.warpstop, "-nx", "--batch", "-x", script, *target).stdout


def under_cuda_gdb(box: Sandbox, script, kept) -> str:
    name = f"language-{script.stem}.cuda-gdb.txt"
    if box.options.simulated or box.options.recorded:
        recording = SOURCE.with_name("recorded") / name
        return recording.read_text()
    if not shutil.which(box.options.cuda_gdb):
        pytest.skip(f"{box.options.cuda_gdb} is not installed")
    settings = commands("set breakpoint pending on", "set width 0", "set cuda single_stepping_optimizations off")
    words = ["-nx", "-q", "-batch", *settings, "-x", script, *program(box, script)]
    transcript = box.run(box.options.cuda_gdb, *words, TMPDIR=box.folder).stdout
    (kept / name).write_text(re.sub(rf"\S*/{SOURCE.name}", SOURCE.name, transcript))
    return transcript


@each_script
def test_a_script_gives_the_expected_values(box, script):
    assert values(under_warpstop(box, script)) == script.with_suffix(".expected").read_text()


@pytest.mark.alone  # cuda-gdb loses its kernel, or hangs, while another process uses the GPU
@each_script
def test_cuda_gdb_gives_them_too(box, kept, script):
    assert values(under_cuda_gdb(box, script, kept)) == script.with_suffix(".expected").read_text()
