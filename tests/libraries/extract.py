#!/usr/bin/env python3
"""Extracts an even spread of each architecture's cubins from cuBLAS and cuRAND.

Usage: extract.py FOLDER TOOLKIT...
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LIBRARIES = ("libcublas.so.13", "libcurand.so.10")
CUBINS_PER_ARCHITECTURE = 12


def find(toolkits, name):
    for place in (Path(toolkit, folder, name) for toolkit in toolkits for folder in ("bin", "lib64", "lib")):
        if place.exists():
            return place
    return shutil.which(name) or sys.exit(f"{name} is missing: run tools/setup.sh --test")


def spread(names):
    """The last is always among them: that is where cuBLAS keeps its cubins of the older ELF ABI."""
    step = max(1, len(names) // CUBINS_PER_ARCHITECTURE)
    return names[::-step][:CUBINS_PER_ARCHITECTURE]


def extract(cuobjdump, library, folder):
    listing = subprocess.run([cuobjdump, "--list-elf", library], check=True, capture_output=True, text=True).stdout
    by_architecture = defaultdict(list)
    for name, architecture in re.findall(r"(\S+\.(sm_\w+)\.cubin)", listing):
        by_architecture[architecture].append(name)
    chosen = [name for names in by_architecture.values() for name in spread(names)]
    command = [cuobjdump, "--extract-elf", ",".join(chosen), library]
    subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL)


def main(folder, *toolkits):
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir(parents=True)
    for library in LIBRARIES:
        extract(find(toolkits, "cuobjdump"), find(toolkits, library), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
