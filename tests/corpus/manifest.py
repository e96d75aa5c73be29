"""The launches of manifest.txt, which several suites use."""

from dataclasses import dataclass
from pathlib import Path

from tests.harness import Options

BUILDS = ["O3", "G", "rdc", "G-rdc"]
REQUIRED_BUILDS = ["O3", "G"]
SHARED_KIB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99, 121: 99}


@dataclass(frozen=True)
class Launch:
    name: str
    cubin: Path
    kernel: str
    mark: str
    arguments: list[str]


def rows(shared: int) -> list[list[str]]:
    """The words of each launch, for blocks that have so many bytes of shared memory."""
    lines = Path(__file__).with_name("manifest.txt").read_text().splitlines()
    return [line.format(shared=shared, shared_words=shared // 4).split() for line in lines if line and line[0] != "#"]


def read_manifest(options: Options) -> list[Launch]:
    """Each launch that the device can run, in each of its builds."""
    launches = []
    for file, kernel, mark, *arguments in rows(SHARED_KIB[options.arch] * 1024):
        for build in BUILDS if mark != "gpu" or not options.simulated else ():
            cubin = options.data_folder() / f"corpus/{file}.{build}.cubin"
            if build in REQUIRED_BUILDS or cubin.exists():
                name = f"{file}/{kernel}{'-large' if mark == 'gpu' else ''}[{build}]"
                launches.append(Launch(name, cubin, kernel, mark, arguments))
    return launches
