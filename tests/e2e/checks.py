"""Compares what the debugger printed and dumped with what a script expects."""

import json
import math
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import pytest

from tests.e2e.script import Step

FORMATS = dict(i8="b", i16="h", i32="i", i64="q", u8="B", u16="H", u32="I", u64="Q", f16="e", f32="f", f64="d")


def _squeeze(text: str) -> str:
    return " ".join(text.split())


def _matches(expected: str, line: str) -> bool:
    if expected.startswith("~ "):
        return re.search(expected[2:], line) is not None
    pattern = ".*".join(re.escape(part) for part in _squeeze(expected).split("..."))
    return re.fullmatch(pattern, _squeeze(line)) is not None


def _holds(actual: object, expected: object) -> bool:
    if isinstance(expected, dict) and isinstance(actual, dict):
        return all(key in actual and _holds(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return len(actual) == len(expected) and all(map(_holds, actual, expected))
    return actual == expected


def check_step(step: Step, result: dict, output: str) -> None:
    """`result` is the command's line of --json output, and `output` all the text that it printed."""
    assert result["ok"] != step.fails, f"`{step.command}` {'should have failed' if step.fails else 'failed'}"
    lines = output.splitlines()
    unread = iter(lines)
    for expected in step.expected:
        if expected.startswith("json:"):
            assert _holds(result.get("data"), json.loads(expected[5:])), (
                f"`{step.command}` gave {json.dumps(result.get('data'))}, expected {expected}"
            )
        elif expected.startswith("! "):
            assert not any(_matches(expected[2:], line) for line in lines), (
                f"`{step.command}` printed a line like: {expected[2:]}"
            )
        elif not any(_matches(expected, line) for line in unread):
            pytest.fail(f"`{step.command}` printed no (further) line like: {expected}")


def read_buffers(folder: Path, arguments: Sequence[str]) -> dict[str, list]:
    """The dumped buffers as lists of numbers, by the names arg0, arg1 and so on."""
    specs = [arguments[at + 1] for at, word in enumerate(arguments) if word == "--arg"]
    buffers = {}
    for index, spec in enumerate(specs):
        if found := re.match(r"(\w+)\[", spec):
            data = (folder / f"arg{index}.bin").read_bytes()
            buffers[f"arg{index}"] = [value for (value,) in struct.iter_unpack("<" + FORMATS[found[1]], data)]
    return buffers


def check_values(statement: str, buffers: dict[str, list]) -> None:
    place, _, expression = statement.partition("=")
    actual, expected = (eval(text.strip(), {"math": math, **buffers}) for text in (place, expression))
    assert actual == (list(expected) if isinstance(actual, list) else expected), statement


def check_same_bytes(folder: Path, plain: Path) -> None:
    files = sorted(plain.iterdir())
    assert files, "the plain run dumped no buffer"
    for file in files:
        assert file.read_bytes() == (folder / file.name).read_bytes(), f"{file.name} differs from a plain run's"
