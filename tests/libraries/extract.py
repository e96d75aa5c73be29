#!/usr/bin/env python3
"""Extracts an even spread of each architecture's cubins from NVIDIA's libraries.

Usage: extract.py FOLDER TOOLKIT...

cuBLAS and cuRAND must be there. Each of the other libraries gets a folder of its own inside FOLDER, if it is installed.
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LIBRARIES = ("libcublas.so.13", "libcurand.so.10")
OPTIONAL_LIBRARIES = {"cuSOLVER": "libcusolver.so.12", "cuSPARSE": "libcusparse.so.12", "cuDNN": "libcudnn_ops.so.9"}
CUBINS_PER_ARCHITECTURE = 12
CUBINS_OF_OPTIONAL_LIBRARY = 3


def find(toolkits, name):
    for place in (Path(toolkit, folder, name) for toolkit in toolkits for folder in ("bin", "lib64", "lib")):
        if place.exists():
            return place
    return shutil.which(name)


def require(toolkits, name):
    return find(toolkits, name) or sys.exit(f"{name} is missing: run tools/setup.sh --test")


def spread(names, count):
    """The last is always among them: that is where cuBLAS keeps its cubins of the older ELF ABI."""
    step = max(1, len(names) // count)
    return names[::-step][:count]


def extract(cuobjdump, library, folder, count):
    listing = subprocess.run([cuobjdump, "--list-elf", library], check=True, capture_output=True, text=True).stdout
    by_architecture = defaultdict(list)
    for name, architecture in re.findall(r"(\S+\.(sm_\w+)\.cubin)", listing):
        by_architecture[architecture].append(name)
    chosen = [name for names in by_architecture.values() for name in spread(names, count)]
    command = [cuobjdump, "--extract-elf", ",".join(chosen), library]
    subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL)


def main(folder, *toolkits):
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir(parents=True)
    cuobjdump = require(toolkits, "cuobjdump")
    for library in LIBRARIES:
        extract(cuobjdump, require(toolkits, library), folder, CUBINS_PER_ARCHITECTURE)
    for name, file in OPTIONAL_LIBRARIES.items():
        if library := find(toolkits, file):
            Path(folder, name).mkdir()
            extract(cuobjdump, library, Path(folder, name), CUBINS_OF_OPTIONAL_LIBRARY)


if __name__ == "__main__":
    main(*sys.argv[1:])
