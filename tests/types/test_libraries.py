"""The number types and containers of CUDA, PyTorch, CUTLASS and Numba."""

from pathlib import Path

import numpy as np

from tests.harness import marked_line
from tests.types.scripts import built, debug, values

SOURCE = Path(__file__).with_name("libraries.cu")
NUMBERS = "numbers --grid 1 --block 4 --arg bf16[5]=1.5 --arg u8[4]=1,200,3,0"


def line(word: str) -> int:
    return marked_line(word, SOURCE)


def test_narrow_floats_are_numbers(box):
    shown = {
        "n": "{h = 1.5, b = -2.5, ch = 3, cb = 0.5, four = {x = 1, y = -1, z = 448, w = nan}, two = {x = 1, y = -inf},"
        " z = 1, ce = 57344, other = {x = 7 '\\a'}}",
        "n.h * n.b + n.ch / n.cb - n.four.z + n.z": "-444.75",
        "float(v) * float(v)": "6.25",
        "isnan(n.four.w) && isinf(n.two.y)": "true",
        "n.h.x": "15872",
        "out[0]@2": "{1.5, 1.5}",
        "(at::Half)0.1": "0.099976",
        "n.b = 3.14159": "3.141",
        "(__nv_fp8_e5m2)n.four.x": "1",
        "n.z = 1000": "240",
        "n.z = -0.0001": "0",
        "n.four.y += 0.3": "-0.6875",
        "n.ce = n.h": "1.5",
    }
    script = [
        (f"break {line('numbers')} if v > 2.25 && n.z == 1 && n.ce > n.four.z", ""),
        ("run", r"(?s)\A(?!.*on the host).*thread \(1,0,0\)"),
        *values(shown),
        ("whatis out[0]", "c10::BFloat16"),
        ("x/4f &n.four.x", r"1\s+-0.6875\s+448\s+nan"),
        ("across v", r"(?s)\b2\.5\n.*\b3\n.*\b3\.5\n"),
        ("watch out[3]", ""),
        ("continue", r"Old value = 1.5\nNew value = 3.5"),
    ]
    debug(box, built(box, "libraries"), NUMBERS, script)


def test_bytes_are_not_shown_as_text(box):
    script = [
        (f"break {line('numbers')}", ""),
        ("run", r"bytes=0x[0-9a-f]+\)"),
        ("print bytes", r"= \(const char \*\) 0x[0-9a-f]+ <.*allocation>\n"),
        ("print bytes + 3", r"= \(const char \*\) 0x[0-9a-f]+ <.*allocation>\n"),
        ("print/s bytes", r'"\\001\\310\\003"'),
        ("print text", r'"d\\303\\251j\\303\\240 vu"'),
    ]
    debug(box, built(box, "libraries"), NUMBERS, script)


def test_8_bit_floats_agree_with_cudas_conversions(box):
    """In `across` the host computes, and in a condition the device. The inputs are the ties and their neighbours."""
    halves = (np.arange(0x7C00, dtype=np.uint16)[::64]).view(np.float16).astype(np.float32)
    near = np.concatenate([halves, -np.nextafter(halves, 0), np.nextafter(halves, 1e9), np.geomspace(1e-9, 1e9, 48)])
    np.save(box.folder / "near.npy", near.astype(np.float32))
    same = [f"({name} == f{name} || isnan({name}) && isnan(f{name}))" for name in "abc"]
    same += [
        f"(__nv_fp8_{form})x == reinterpret_cast<__nv_fp8_{form}&>(r{n})" for form, n in (("e4m3", "a"), ("e5m2", "b"))
    ]
    launch = f"each_byte --grid {len(near) // 256} --block 256 --arg f32[256] --arg near.npy"
    script = [
        *[(f"break {line('byte')} if !({each})", r"\ABreakpoint \d at [^\n]*\n\Z") for each in same],
        ("run", r"\A\[Program exited normally"),
        ("delete", ""),
        (f"break {line('byte')} if x == 448", ""),
        ("run", "Breakpoint 6, "),
        (f"across {' && '.join(same)}", r"(?s)\A(?!.*false).*true"),
    ]
    debug(box, built(box, "libraries"), launch, script)


def test_containers_are_indexed_as_their_libraries_do(box):
    ours = "right(i, j) + 32 * left[i, j + 2, 1] + 1024 * strided[i][j] + 32768 * constant(j, i)"
    shown = {
        "i * 10 + j": "21",
        "nested[1][0] + nested.size()": "5",
        "fragment[1] + sums[1]": "2.5",
        "some[1] + fixed[1]": "9",
        "*some": "{2, 3, 4}",
        "*fixed": "{5, 6}",
        "right[2]": "{8, 9, 10, 11}",
        "*strided": "{{0, 7}, {2, 9}, {4, 11}}",
        "left.extent(1) * 100 + left.size()": "424",
        "packed[i][j]": "6",
        "packed[1]": "{1, 5, 9}",
        "packed.size(1) * 10 + packed.stride(1)": "34",
        "row[2]": "9",
        "&packed[1][2] - p": "9",
    }
    script = [
        (f"break {line('containers')} if {ours} == by_library && packed[i][j] == 6", ""),
        ("run", r"(?s)\A(?!.*on the host).*thread \(5,0,0\)"),
        *values(shown),
        (f"across {ours} == by_library", r"(?s)\A(?!.*false).*true"),
        ("print right(0, 0, 0)", "has 2 dimensions, not 3"),
        ("print right[0.5][1]", "must be an integer"),
        ("print other[0]", "not a number or a pointer"),
        ("print some.data()", "cannot be called"),
        ("across right[1]", "an index for each"),
        ("set var packed[0][1] = 0.5", ""),
        *values({"p[4]": "0.5"}),
    ]
    debug(box, built(box, "libraries"), "containers --grid 1 --block 6 --arg f32[24]=iota --arg f32[7]", script)


def numba_entries() -> str:
    """A unit with one function, whose variable `a` is an array. The numbers are those of numba_ptx's abbreviations."""
    unit, start = bytearray(b"clang (Numba)\0smooth.py\0"), 16  # after the header, the unit's code and its lines

    def add(entry: bytes) -> bytes:
        unit.extend(entry)
        return (start + len(unit) - len(entry)).to_bytes(4, "little")

    integer, real = add(b"\4int64\0\5\x08"), add(b"\4float32\0\4\4")
    pointer, pair = add(b"\7" + real), add(b"\x08" + integer + b"\x09\2\0")
    array = add(b"\5array(float32, 2d, A) ({i8*, i8*, i64, i64, float*, [2 x i64], [2 x i64]})\0\x48")
    names = [b"meminfo", b"parent", b"nitems", b"itemsize", b"data", b"shape", b"strides"]
    kinds = [pointer, pointer, integer, integer, pointer, pair, pair]
    for name, kind, offset in zip(names, kinds, (0, 8, 16, 24, 32, 40, 56), strict=True):
        add(b"\6" + name + b"\0" + kind + bytes([2, 35, offset]))
    return f"""
        .b32 {start + len(unit) + 40}  .b8 2,0  .b32 .debug_abbrev  .b8 8,1  .b32 .debug_line
        .b8 {",".join(map(str, unit))},0
        .b8 2  .b64 $L__func_begin0  .b64 $L__func_end0  .b8 1,156,102,0
        .b8 3,6,11,3  .b64 __local_depot0  .b8 35,0,97,0,{",".join(map(str, array))},0,0"""


def numba_ptx() -> str:
    """A closure in the shape that numba-cuda 0.30 gives it, with a transposed array of 3 by 2."""
    symbol = "_ZN8__main__4make12_3clocals_3e6smoothB2v1B8cw51cXTLE5ArrayIfLi2E1A7mutable7alignedE"
    fields = ("0", "0", "6", "4", "%rd1", "3", "2", "4", "12")
    stores = "\n".join(f"st.u64 [%SP+{8 * index}], {value};" for index, value in enumerate(fields))
    return f"""
        .version 8.0
        .target sm_75, debug
        .address_size 64
        .visible .entry {symbol}(.param .u64 data) {{
          .local .align 8 .b8 __local_depot0[72];
          .reg .b64 %SP, %SPL, %rd<2>;
          .loc 1 1 0
        $L__func_begin0:
          mov.u64 %SPL, __local_depot0;
          cvta.local.u64 %SP, %SPL;
          ld.param.u64 %rd1, [data];
          .loc 1 2 1
          {stores}
          .loc 1 3 1
          st.u32 [%rd1], 0;
          ret;
        $L__func_end0:
        }}
        .file 1 "smooth.py"
        .section .debug_abbrev {{
          .b8 1,17,1,16,6,37,8,3,8,0,0  // the unit
          .b8 2,46,1,17,1,18,1,64,10,3,8,0,0  // a function
          .b8 3,52,0,51,11,2,10,3,8,73,19,0,0  // a variable
          .b8 4,36,0,3,8,62,11,11,11,0,0  // a base type
          .b8 5,19,1,3,8,11,11,0,0  // a struct
          .b8 6,13,0,3,8,73,19,56,10,0,0  // a member
          .b8 7,15,0,73,19,0,0  // a pointer
          .b8 8,1,1,73,19,0,0,9,33,0,55,11,0,0,0  // an array, and its length
        }}
        .section .debug_info {{ {numba_entries()}
        }}
    """


def test_numbas_arrays_and_names(box):
    (box.folder / "k.ptx").write_text(numba_ptx())
    shown = {"a[2, 1]": "5", "a[1][0]": "1", "a[-1, -2]": "2", "*a": "{{0, 3}, {1, 4}, {2, 5}}", "a.shape[0]": "3"}
    script = [
        ("break smooth.py:3 if a[-1, 1] == 5", ""),
        ("run", r"Breakpoint 1, make::smooth \(\) at smooth.py:3"),
        *values(shown),
        ("whatis a", r"= array\(float32, 2d, A\)\n"),
        ("print a", r"= \{nitems = 6, itemsize = 4, data = 0x\w+.*, shape = \{3, 2\}, strides = \{4, 12\}\}"),
        ("break __main__::make::smooth", "Breakpoint 2 at"),
    ]
    debug(box, box.folder / "k.ptx", "smooth --grid 1 --block 1 --arg f32[6]=iota", script)
