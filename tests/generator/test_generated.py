"""Checks batches of generated kernels, optimized and with -G: results against the host's, and a sampled `verify`.

On a GPU the simulator runs them too, so that all three are shown to agree. Batches after the first are built by the
target gpu_test_data.
"""

import pytest

from tests.harness.sandbox import Sandbox

EVERY_SITE = 1_000_000  # a sample of 0 would leave `verify` out


def pytest_generate_tests(metafunc):
    metafunc.parametrize("batch", range(metafunc.config.option.batches), ids="batch{}".format)
    metafunc.parametrize("build", ["O3", "G"])


def check(box: Sandbox, batch: int, build: str, device: str, seed: int, sample: int) -> None:
    expected = box.build / f"test-data/generated/batch{batch}.expected"
    cubin = box.options.data_folder() / f"generated/batch{batch}.{build}.cubin"
    finished = box.run(box.build / "bin/check_generated", expected, cubin, device, seed, sample, status=None)
    if finished.status != 0:
        pytest.fail("\n".join(line for line in str(finished).splitlines() if not line.endswith(": ok")))
    print(finished.stdout.splitlines()[-1])


def test_results_and_verify(box, options, batch, build, seed):
    check(box, batch, build, options.device, seed, options.sample or EVERY_SITE)


@pytest.mark.gpu("on the simulator, the case above has shown it")
def test_the_simulator_agrees(box, options, batch, build):
    check(box, batch, build, "sim", options.seeds[0], sample=0)
