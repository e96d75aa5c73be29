#!/usr/bin/env python3
"""Tests snapshots, reverse execution, `race` and `compare`, through the CLI."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import differences
import reversing
import saving
import whole_programs
from harness.sandbox import run_functions

if __name__ == "__main__":
    sys.exit(run_functions(__doc__, [saving, reversing, differences, whole_programs]))
