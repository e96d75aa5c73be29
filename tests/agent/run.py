#!/usr/bin/env python3
"""Tests the library, its socket, `attach` and `--args` with no GPU, on a host program that uses the simulator."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import clients
import launches
import library
import programs
import ranks
import signals
from harness.sandbox import run_functions

if __name__ == "__main__":
    sys.exit(run_functions(__doc__, [library, clients, programs, signals, ranks, launches]))
