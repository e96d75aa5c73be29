"""What users of the frameworks expect of the debugger, on a GPU or, as far as they run there, on the simulated CUDA."""

import importlib.util
import sys
from pathlib import Path

import pytest

from tests import harness
from tests.frameworks.running import needs, run_python
from tests.harness.sandbox import Sandbox, commands, in_order

SOURCE = Path(__file__).with_name("realistic.py")
TRAINING = [Path(__file__).with_name("tensors.py"), "training"]

pytestmark = needs("torch")
has_products = pytest.mark.gpu("the simulated CUDA runs neither cuBLAS nor wgmma")


def at(marker: str) -> str:
    return harness.marked_line(marker, SOURCE)


def batch(box: Sandbox, case: str, *lines: str, status: int) -> str:
    return run_python(box, ["--batch", *commands(*lines)], SOURCE, *case.split(), status=status)


def results(text: str, word: str) -> list[str]:
    found = [line for line in text.splitlines() if line.startswith(f"{word} ")]
    assert found, text
    return found


def test_a_nan_of_torch_compile_is_shown_in_its_generated_source(box):
    text = batch(box, "compiled", "catch nan stored", "run", status=1)
    in_order(text, "step 2 False", "takes the float nan", "1 / 0", "normalized at realistic.py:", "tl.store(")


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_data_loaders_workers_outlast_stops(box, context):
    text = batch(box, f"loader {context}", "break *sigmoid* if threadIdx.x == 0", "run", "c", "c", status=0)
    assert text.count(f"at {at('batch')}") == 2
    assert results(text, "batch") == results(batch(box, f"loader {context}", "run", status=0), "batch")


def test_a_hang_is_shown_at_its_python_line(box):
    in_order(batch(box, "hang", "catch hang 1", "run", status=1), "without ending", at("waits"), at("chain"))


def test_values_of_masked_lanes_raise_no_alarm(box):
    checked = run_python(box, ["check"], SOURCE, "healthy", status=0)
    assert results(checked, "sum") == results(batch(box, "healthy", "run", status=0), "sum")


def test_a_snapshot_of_a_pytorch_kernel_opens_with_no_gpu(box):
    run_python(box, ["--batch", *commands("break *layer_norm*", "run", "snapshot s")], *TRAINING, status=0)
    lines = commands("backtrace host", "continue")
    opened = box.run(box.warpstop, "open", "s", "--batch", *lines, CUDA_VISIBLE_DEVICES="").stdout
    in_order(opened, "layer_norm", "training at tensors.py", "exited normally")


def test_race_and_compare_take_a_training_step(box):
    only = ["--kernels", "*layer_norm* *softmax*"]
    in_order(run_python(box, ["race", "--runs", 3, *only], *TRAINING, status=0), "layer_norm", "same")
    words = ["compare", "--json", "--device", box.options.device, *only, sys.executable, sys.executable, "--"]
    (summary,) = box.run(box.warpstop, *words, *TRAINING).events("summary")
    assert summary["pairs"] >= 4 and summary["different"] == 0


@pytest.mark.gpu("PyTorch's profiler uses NVIDIA's CUPTI, which needs the real driver")
def test_the_profiler_works_or_is_explained_and_the_checks_go_on(box):
    text = batch(box, "profiled", "catch nan", "run", status=1)
    assert "kernels in the profile: True" in text or "profile may show no GPU work" in text, text
    in_order(text, "0 / 0", at("after_profile"))


@has_products
def test_an_overflow_before_a_tensor_copy(box):
    text = batch(box, "tensor_copies", "catch nan", "catch nan stored", "run", "continue", status=1)
    in_order(text, "gives inf", at("product"), at("narrowed"), "takes the half inf to shared memory")


@has_products
@needs("transformers")
class TestGpt:
    def test_an_overflow_is_traced_to_its_product(self, box):
        text = batch(box, "gpt overflow", "catch nan stored", "run", "backtrace host", status=1)
        in_order(text, "takes the half", "inf", at("forward"), "addmm", "GPT2MLP.forward")

    def test_a_bad_token_is_traced_to_its_line(self, box):
        in_order(batch(box, "gpt token", "catch assert", "run", status=1), "Assertion", at("forward"))

    def test_a_healthy_step_raises_no_alarm(self, box):
        checked = run_python(box, ["check"], SOURCE, "gpt", "none", status=0)
        in_order(checked, "No findings")
        assert results(checked, "loss") == results(batch(box, "gpt none", "run", status=0), "loss")


@pytest.mark.gpu("JAX holds a copy of the CUDA runtime")
@needs("jax")
def test_a_nan_of_jax_is_traced_to_its_step(box, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async")
    source = SOURCE.with_name("jax_step.py")
    text = run_python(box, ["--batch", *commands("catch nan stored", "run")], source, status=1)
    in_order(text, "takes the float nan", harness.marked_line("step", source))


@pytest.mark.gpu("Numba asks the driver for its linker")
@needs("numba_cuda")
def test_a_numba_kernel_has_its_names_and_arrays(box):
    source = SOURCE.with_name("numba_kernel.py")
    plain = box.run(sys.executable, source, status=None)
    if "module 'numpy' has no attribute" in plain.stderr:
        pytest.skip("this Numba needs an older NumPy")
    lines = [f"tbreak {harness.marked_line('summed', source)} if i == 2", "run", "p a[i, 1]", "step", "bt", "continue"]
    text = run_python(box, ["--batch", *commands(*lines)], source, status=0)
    in_order(text, f"Launched from <module> at {harness.marked_line('launch', source)}", "$1 = 7", "#0  weight (d=6)")
    in_order(text, "#1  smooth<<<", *results(plain.stdout, "sums"))


@pytest.mark.gpu("it is compiled for the GPU that there is")
def test_an_extension_shows_pytorchs_types(box):
    source = SOURCE.with_name("extension.cu")
    headers = Path(importlib.util.find_spec("torch").origin).with_name("include")
    flags = ["-G", "-arch=native", "-std=c++20", "--expt-relaxed-constexpr", "-shared", "-Xcompiler=-fPIC"]
    box.run(box.options.nvcc, *flags, f"-I{headers}", source, "-o", "extension.so")
    stop = f"tbreak {harness.marked_line('scaled', source)} if blockIdx.x == 1 && threadIdx.x == 2"
    text = batch(box, "extension", stop, "run", "p value", "p x[1][4]", "p gain", "continue", status=0)
    in_order(text, at("extension"), "$1 = 8.5", "$2 = 9", "<0 bytes into the 64-byte tensor>", "scaled 12.75")


def test_history_and_a_snapshot_work_beside_large_weights(box):
    start = ["tbreak *sigmoid*", "run", "stepi", "snapshot before"]
    there = ["tbreak *sigmoid* if blockIdx.x == 8000", "continue", "snapshot later"]
    text = batch(box, "beside_weights", *start, *there, "reverse-stepi", "snapshot after", "continue", status=0)
    before, later, after = ((box.folder / name).read_bytes() for name in ("before", "later", "after"))
    assert before == after != later and len(before) < 64 << 20
    assert results(text, "sum") == [f"sum {2.0**22}"]
