"""Runs each case of test_waiting, and `verify` on each mode of launches.cu, on a GPU. A hang ends only its own case."""

import re

import pytest

from tests import harness

KERNELS_OF_MODE = {"tensor_map": 1, "dependent_launch": 2}
ON_GPU = {"TEST_DEVICE": "gpu"}

# A switch to another process empties the cache of mbarriers, which hides faults in restoring them.
pytestmark = [pytest.mark.alone, pytest.mark.gpu("the program test_waiting runs by itself on the simulator")]


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        options = harness.options_of(metafunc.config)
        listing = harness.run([options.build / "bin/test_waiting", "--list-test-cases"], env=ON_GPU)
        names = [line for line in listing.stdout.splitlines() if not line.startswith(("[doctest]", "="))]
        assert names, listing
        metafunc.parametrize("name", names)


def test_kernel(box, options, name):
    finished = box.run(box.build / "bin/test_waiting", f"--test-case={name}", **ON_GPU, **options.cuda_variables)
    assert "MESSAGE" in finished.stdout, str(finished)
    print("\n".join(re.findall(r"MESSAGE: (.*)", finished.stdout)))


@pytest.mark.parametrize("mode", KERNELS_OF_MODE)
def test_program(box, options, mode):
    program = [box.build / "test-data/waiting/launches", mode]
    plain = box.run(*program, **options.cuda_variables)
    verified = box.run(box.warpstop, "verify", "--json", "--args", *program, **options.cuda_variables)
    assert plain.stdout in verified.stdout, str(verified)
    assert [report["verdict"] for report in verified.events("verified")] == ["same"] * KERNELS_OF_MODE[mode], str(
        verified
    )
