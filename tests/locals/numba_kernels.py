"""Writes random Numba kernels. As a program, run by a Python that has Numba, it compiles those of a file to PTX."""

import random
import runpy
import sys
from pathlib import Path

ARRAYS = ("a", "b", "row")
INTEGERS = ("n", "x", "y", "z", "i1", "i2")


class Writer:
    """Each statement is on a line of its own. A variable is used only where every path has assigned it."""

    def __init__(self, seed: int):
        self.random = random.Random(seed)
        self.lines = [f"def kernel{seed}(a, b, out, n):"]
        known = self.block(["a", "b", "n"], 1, self.random.randint(7, 12))
        self.add(1, "out[0] += " + " + ".join(element(name) for name in known))

    def add(self, depth: int, text: str) -> None:
        self.lines.append("    " * depth + text)

    def pick(self, known: list[str], wanted: tuple[str, ...]) -> str:
        return self.random.choice([name for name in known if name in wanted])

    def value(self, known: list[str]) -> str:
        p, q, number = self.pick(known, INTEGERS), self.pick(known, INTEGERS), self.random.randint(1, 9)
        loaded = f"int({self.pick(known, ARRAYS)}[{number % 3}])"
        computed = [f"{p} + {number}", f"({p} * 3 + {q}) % 97", f"{p} // 2", f"min({p}, {q} + 2)"]
        chosen = f"({p} if {q} % 3 == 1 else {q})"
        return self.random.choice([str(number), p, q, loaded, chosen, *computed, *["pair[0]"] * ("pair" in known)])

    def assignment(self, known: list[str]) -> tuple[str, str]:
        """Gives the name, and the statement."""
        name = self.random.choice("xyz")
        choices = [(name, f"{name} = {self.value(known)}")] * 8
        choices += [("n", "n += 1"), ("f", "f = 2.5"), ("f", "f = b[2] * 0.5")]
        choices += [(array, f"{array} = {self.pick(known, ARRAYS)}") for array in ("a", "row")]
        choices += [("pair", f"pair = ({self.value(known)}, {self.value(known)})"), ("a", "a, b = b, a")]
        return self.random.choice(choices + [("x", "x, y = y, x")] * ("x" in known and "y" in known))

    def branch_or_loop(self, known: list[str], depth: int, in_loop: bool) -> None:
        kind, count = self.random.choice(["if", "if", "else", "for", "while", "leave"]), self.random.randint(1, 3)
        tested = self.pick(known, INTEGERS)
        if kind == "for":
            self.add(depth, f"for i{depth} in range({self.random.randint(2, 3)}):")
            self.block([*known, f"i{depth}"], depth + 1, count, in_loop=True)
        elif kind == "while":
            self.add(depth, f"w{depth} = 0")
            self.add(depth, f"while w{depth} < 2:")
            self.add(depth + 1, f"w{depth} += 1")
            self.block(known, depth + 1, count, in_loop=True)
        elif kind == "leave" and in_loop:
            self.add(depth, f"if {tested} > {self.random.randint(0, 12)} and n > 1:")
            self.add(depth + 1, self.random.choice(["break", "continue", "return"]))
        else:
            self.add(depth, f"if {tested} % 2 == {self.random.randint(0, 1)}:")
            self.block(known, depth + 1, count, in_loop)
            if kind == "else":
                self.add(depth, "else:")
                self.block(known, depth + 1, count, in_loop)

    def block(self, known: list[str], depth: int, count: int, in_loop: bool = False) -> list[str]:
        for _ in range(count):
            chance = self.random.random()
            if chance < 0.62:
                name, statement = self.assignment(known)
                self.add(depth, statement)
                known = known if name in known else [*known, name]
            elif chance < 0.78 or depth > 2:
                self.add(depth, f"out[{self.pick(known, INTEGERS)} % 8] += {self.value(known)}")
            else:
                self.branch_or_loop(known, depth, in_loop)
        return known


def element(name: str) -> str:
    """An expression for a number that tells a variable's values apart."""
    return f"{name}[0]" if name in (*ARRAYS, "pair", "out") else name


def source(seeds: range) -> str:
    return "\n\n".join("\n".join(Writer(seed).lines) + "\n" for seed in seeds)


def compile_all(path: str) -> None:
    from numba import cuda
    from numba.cuda import types

    signature = types.void(*[types.float64[::1]] * 3, types.int64)
    for name, kernel in runpy.run_path(path).items():
        if name.startswith("kernel"):
            ptx, _ = cuda.compile(kernel, signature, debug=True, opt=False, cc=(9, 0), device=False, abi="numba")
            Path(f"{name}.ptx").write_text(ptx)


if __name__ == "__main__":
    compile_all(sys.argv[1])
