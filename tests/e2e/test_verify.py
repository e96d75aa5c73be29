"""Runs `warpstop verify` on each distinct launch of the scripts."""

import pytest

from tests.e2e.variant import all_variants
from tests.harness import options_of
from tests.harness.sandbox import verify

FEWEST_SITES = 5  # even the shortest kernel runs more instructions than this


def pytest_generate_tests(metafunc):
    launches = {}
    for variant in all_variants(options_of(metafunc.config)):
        if variant.launch not in launches or variant.settings("verify"):  # one script's `verify: no` holds for all
            launches[variant.launch] = variant
    metafunc.parametrize("variant", list(launches.values()), ids=lambda variant: variant.name)


def test_verify(box, variant, seed):
    for setting in variant.settings("verify"):
        pytest.skip(setting.removeprefix("no").strip())
    if variant.skip_reason:
        pytest.skip(variant.skip_reason)
    verify(box, variant.launch, seed, FEWEST_SITES, cwd=variant.folder)
