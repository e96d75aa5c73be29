"""Runs `warpstop verify` on every launch of the manifest, in each of its builds.

On a GPU, and on other architectures, the launch must also leave the very bytes that it leaves on a simulated sm_90.
"""

from tests.corpus.manifest import read_manifest
from tests.harness import DEFAULT_ARCH, options_of
from tests.harness.sandbox import verify

FEWEST_SITES = 10  # even the shortest kernel runs more instructions than this


def pytest_generate_tests(metafunc):
    metafunc.parametrize("launch", read_manifest(options_of(metafunc.config)), ids=lambda launch: launch.name)


def test_verify(box, options, launch, seed, record_property):
    report = verify(box, [launch.cubin, launch.kernel, *launch.arguments, "--dump", "verified"], seed, FEWEST_SITES)
    for count in ("sites", "reached", "stops"):
        record_property(count, report[count])
    got = (box.folder / "verified/arg1.bin").read_bytes()
    assert any(got), "the kernel wrote nothing"

    if launch.mark == "-" and (options.device, options.arch) != ("sim", DEFAULT_ARCH):
        target = [options.data_folder(DEFAULT_ARCH) / "corpus" / launch.cubin.name, launch.kernel, *launch.arguments]
        box.run(box.warpstop, "kernel", *target, "--device", "sim", "--batch", "--dump", "reference")
        reference = (box.folder / "reference/arg1.bin").read_bytes()
        assert list(memoryview(got).cast("I")) == list(memoryview(reference).cast("I"))
