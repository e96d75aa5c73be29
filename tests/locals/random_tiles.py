"""Writes random Triton kernels. As a program, run by a Python that has Triton, it compiles those of a file.

It then prints a line for each: its name, its cubin, the shared memory that it needs, and its number of warps.
"""

import random
import runpy
import sys

# A name's first letter gives its kind.
FLOATS, INTEGERS, ROWS, SCALARS = "f", "io", "u", "nmsk"


class Writer:
    def __init__(self, seed: int):
        self.random = random.Random(seed)
        rows, columns = self.random.choice([(16, 32), (32, 32), (8, 64), (4, 16), (32, 16)])
        self.lines = ["@triton.jit", f"def kernel{seed}(a_ptr, b_ptr, c_ptr, n, m):"]
        self.add(1, f"offs = tl.arange(0, {rows})[:, None] * {columns} + tl.arange(0, {columns})[None, :]")
        self.add(1, "p = a_ptr + offs")
        self.add(1, "f0 = tl.load(p)")
        known = self.block(["n", "m", "offs", "f0"], 1, self.random.randint(7, 12))
        tiles = [name + "[:, None]" * (name[0] in ROWS) for name in known if name[0] not in SCALARS]
        self.add(1, f"tl.store(c_ptr + offs + 1024, {' + '.join(tiles)})")

    def add(self, depth: int, text: str) -> None:
        self.lines.append("    " * depth + text)

    def pick(self, known: list[str], kind: str) -> str:
        return self.random.choice([name for name in known if name[0] in kind])

    def floats(self, known: list[str]) -> str:
        f, g, i, s = (self.pick(known, kind) for kind in (FLOATS, FLOATS, INTEGERS, SCALARS))
        loads = ["tl.load(p)", f"tl.load(b_ptr + offs + {s})", f"tl.load(a_ptr + offs, mask={i} < {s} * 40, other=2.0)"]
        sums = [f, f"-{f}", f"{f} + {g}", f"{f} - {g}", f"{f} * 2.0", f"{f} * {s} + {g}", f"{f} / 4.0"]
        choices = [f"tl.where({f} > {g}, {f}, 0.0)", f"tl.where({i} % 3 == 0, {f}, {g})", f"tl.maximum({f}, {g})"]
        others = [f"tl.abs({f})", f"{f}.to(tl.float16).to(tl.float32)", f"{i}.to(tl.float32)", f"tl.cumsum({f}, 1)"]
        return self.random.choice(loads + sums + choices + others + [f"{f} - u[:, None]"] * 3 * ("u" in known))

    def statement(self, known: list[str]) -> tuple[str | None, str]:
        """Gives the name that it assigns for the first time, if any, and its text."""
        f, i, s = (self.pick(known, kind) for kind in (FLOATS, INTEGERS, SCALARS))
        integers = self.random.choice([f"{i} + {s}", f"{i} % 7", f"{i} // 3", i, f"tl.minimum({i}, {s} * 9)"])
        new = [(f"f{self.random.randint(0, 2)}", self.floats(known))] * 9
        new += [("i", integers), ("s", f"n + {s} % 5"), ("u", f"tl.max({f}, axis=1)"), ("u", f"tl.sum({f}, axis=1)")]
        others = [f"{f} += {self.floats(known)}"] * 2 + ["p += 5", f"tl.store(c_ptr + offs, {f})"]
        others += ["f0, f1 = f1, f0"] * ("f1" in known)
        return self.random.choice([(name, f"{name} = {value}") for name, value in new] + [(None, t) for t in others])

    def block(self, known: list[str], depth: int, count: int) -> list[str]:
        for _ in range(count):
            chance = self.random.random()
            if chance < 0.85 or depth > 2:
                name, text = self.statement(known)
                self.add(depth, text)
                known = known if name is None or name in known else [*known, name]
            elif chance < 0.95:
                self.add(depth, f"for k{depth} in range({self.random.choice(['n', '2', '0, n * 2, 2'])}):")
                self.block([*known, f"k{depth}"], depth + 1, self.random.randint(2, 4))
            else:
                self.add(depth, f"if {self.random.choice('nm')} % 2 == 1:")
                self.block(known, depth + 1, self.random.randint(1, 3))
        return known


def source(seeds: list[int]) -> str:
    """It lacks the imports of `triton` and `tl`."""
    return "\n\n".join("\n".join(Writer(seed).lines) + "\n" for seed in seeds)


def compile_all(path: str) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    signature = dict.fromkeys(["a_ptr", "b_ptr", "c_ptr"], "*fp32") | {"n": "i32", "m": "i32"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(3)}
    for name, kernel in runpy.run_path(path, {"triton": triton, "tl": triton.language}).items():
        if name.startswith("kernel"):
            warps = 1 << int(name.removeprefix("kernel")) % 3
            program = triton.compiler.ASTSource(kernel, signature, {}, aligned)
            compiled = triton.compile(program, target=GPUTarget("cuda", 90, 32), options={"num_warps": warps})
            print(name, compiled.metadata_group[f"{name}.cubin"], compiled.metadata.shared, warps)


if __name__ == "__main__":
    compile_all(sys.argv[1])
