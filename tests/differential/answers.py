"""Reads the answers of either debugger, and reduces them to what both must agree on."""

import re
import struct

from tests.differential.scripts import SOURCE_LINES

UNKNOWN = "<unknown>"
FRAME = re.compile(r"^#\d+\s+(?:0x[0-9a-f]+ in )?([^\s(]+).* at \S+:(\d+)\s*$", re.MULTILINE)
ASSIGNMENT = re.compile(r"^(\$?\w+) = (.*)$", re.MULTILINE)
FRACTION = re.compile(r"-?\d+\.\d+(?:e[-+]\d+)?")


def frames(backtrace: str) -> list[tuple[str, int]]:
    """Each frame's function, without template arguments or a launch's shape, and its line."""
    return [(name, int(line)) for name, line in FRAME.findall(re.sub(r"<<<.*?>>>|<[^<>]*>", "", backtrace))]


def values(answer: str) -> dict[str, str]:
    """The variables of `info locals` or `info args`, or as `$` the result of `print`."""
    return {"$" if name.startswith("$") else name: _plain(text) for name, text in ASSIGNMENT.findall(answer)}


def _plain(value: str) -> str:
    if re.match(r"<(optimized out|unavailable|not available)|\(possibly\)", value):
        return UNKNOWN
    value = re.sub(r"^\([^()]*[*&][^()]*\) ", "", value.strip())  # a pointer's type
    return re.sub(r"0x0*[1-9a-f][0-9a-f]*( <[^>]*>)?", "ADDRESS", value)  # no two runs have the same addresses


def same_value(one: str, other: str) -> bool:
    """Digits may differ where both spell one float or one double."""
    pairs = list(zip(FRACTION.findall(one), FRACTION.findall(other), strict=False))
    return FRACTION.sub("#", one) == FRACTION.sub("#", other) and all(_same_number(*pair) for pair in pairs)


def _same_number(one: str, other: str) -> bool:
    float_digits = max(len(re.sub(r"e.*|\D", "", text).lstrip("0")) for text in (one, other)) <= 9
    form = "f" if float_digits else "d"
    return struct.pack(form, float(one)) == struct.pack(form, float(other))


def assigned(name: str, line: int) -> bool:
    """Whether a local has been given a value by this line. Before that it holds whatever its place held."""
    for text in reversed(SOURCE_LINES[: line - 1]):
        if re.search(rf"\b{name}\b", text):
            return True
        if re.match(r"\s*(KERNEL|__device__)", text):
            break
    return False
