"""Writes seeded random kernels that both nvcc and the host's compiler take.

Every statement has a line of its own. For the host it begins with AT(...), which lists the variables that have a value
there; for_device() takes those marks out and leaves the lines where they are. No statement has undefined behaviour:
arithmetic is unsigned, and floats only ever hold small halves.
"""

import random
import re
from dataclasses import dataclass

INTEGERS = ["bool", "unsigned char", "signed char", "unsigned short", "short", "unsigned", "unsigned", "int"]
INTEGERS += ["long long", "unsigned long long"]
FLOATS = ["float", "double"]
STRUCTS = {"Mixed": ["a", "b", "c", "d"], "Aligned": ["x", "y", "z"]}  # of trace.h
DEEPEST = 3


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    places: tuple[str, ...]  # its scalars
    assignable: bool = True
    shown: str = ""  # what is compared, if not the variable itself

    @staticmethod
    def scalar(name: str, type_name: str, assignable: bool = True) -> "Variable":
        return Variable(name, type_name, (name,), assignable)


@dataclass(frozen=True)
class Function:
    name: str
    parameters: list[Variable]


class Body:
    """The statements of one function."""

    def __init__(self, rng: random.Random, parameters: list[Variable], callees: list[Function], is_kernel: bool):
        self.rng, self.callees, self.is_kernel = rng, callees, is_kernel
        self.visible = list(parameters)
        self.lines: list[str] = []
        self.count = self.depth = self.loops = 0

    def fresh(self, stem: str) -> str:
        self.count += 1
        return f"{stem}{self.count}"

    def watched(self) -> str:
        return ", ".join(f"V({variable.shown or variable.name})" for variable in self.visible)

    def plain(self, text: str) -> None:
        self.lines.append("  " * (self.depth + 1) + text)

    def statement(self, text: str) -> None:
        self.plain(f"AT({self.watched()}) {text}")

    def place(self, to_assign: bool = False) -> tuple[str, str]:
        variable = self.rng.choice([one for one in self.visible if one.assignable or not to_assign])
        return self.rng.choice(variable.places), variable.type

    def integer(self) -> str:
        place, type_name = self.place()
        return f"(unsigned){place}" if type_name in FLOATS else place

    def value(self, type_name: str = "unsigned") -> str:
        a, b, number = self.integer(), self.integer(), self.rng.randrange(100)
        if type_name in FLOATS:
            floats = [variable.name for variable in self.visible if variable.type in FLOATS]
            return self.rng.choice([f"{number}.5f", f"({a} & 127) * 0.5f", *floats[:2]])
        operator = self.rng.choice("+-*^|")
        arithmetic = f"1u * {a} {operator} {b}"
        copy = self.place()[0]
        return self.rng.choice([copy, copy, str(number), arithmetic, arithmetic, f"{a} > {b} ? {a} : {number}u"])

    def test(self) -> str:
        a, b = self.integer(), self.integer()
        return self.rng.choice(
            [f"{a} & 1", f"(1u * {a} + {b}) & 2", f"{a} > {b}", f"{a} & 1 && {b} > 9", f"{a} & 4 || !{b}"]
        )

    def declare(self) -> None:
        type_name, name = self.rng.choice(INTEGERS + FLOATS), self.fresh("v")
        self.statement(f"{type_name} {name} = {self.value(type_name)};")
        self.visible.append(Variable.scalar(name, type_name))

    def declare_aggregate(self) -> None:
        name, type_name = self.fresh("s"), self.rng.choice([*STRUCTS, "unsigned", "unsigned"])
        if type_name in STRUCTS:
            declaration, places = f"{type_name} {name}", [f"{name}.{member}" for member in STRUCTS[type_name]]
        else:
            size = self.rng.randint(1, 5)
            declaration = f"alignas({self.rng.choice([4, 8, 16, 32, 64])}) unsigned {name}[{size}]"
            places = [f"{name}[{i}]" for i in range(size)]
        twins = [variable.name for variable in self.visible if variable.type == type_name and type_name in STRUCTS]
        values = ", ".join(f"(unsigned char)({self.value()})" for _ in places)
        self.statement(f"{declaration} = {self.rng.choice([*twins[:1], '{' + values + '}'])};")
        self.visible.append(Variable(name, type_name if type_name in STRUCTS else "array", tuple(places)))

    def assign(self) -> None:
        place, type_name = self.place(to_assign=True)
        operator = "=" if type_name in FLOATS else self.rng.choice(["=", "=", "=", "^="])
        self.statement(f"{place} {operator} {self.value(type_name) if operator == '=' else self.integer()};")

    def store(self) -> None:
        self.statement(f"out[0] += 1u * {self.integer()} + {self.integer()};")

    def call(self) -> None:
        callee = self.rng.choice(self.callees)
        arguments = ["out"]
        for parameter in callee.parameters:
            words = [p for v in self.visible if v.assignable and v.type in ("unsigned", "array") for p in v.places]
            pointer = "&" + self.rng.choice(words or ["out[1]"])
            arguments.append(pointer if parameter.shown else self.value(parameter.type))
        text = f"{callee.name}({', '.join(arguments)})"
        place, type_name = self.place(to_assign=True)
        if type_name not in FLOATS and self.rng.random() < 0.5:
            self.statement(f"{place} = {text};")
            return
        type_name, name = self.rng.choice(INTEGERS), self.fresh("v")
        self.statement(f"{type_name} {name} = {text};")
        self.visible.append(Variable.scalar(name, type_name))

    def block(self, *declared: Variable, may_leave: bool = False) -> None:
        outside = list(self.visible)
        self.visible += declared
        self.depth += 1
        self.statements(self.rng.randint(1, 3))
        if may_leave and self.rng.random() < (0.4 if self.loops else 0.08):
            self.statement(self.rng.choice(["continue;", "continue;", "break;"]) if self.loops else self.leaving())
        self.depth -= 1
        self.visible = outside

    def leaving(self) -> str:
        return "return;" if self.is_kernel else f"return {self.value()};"

    def branch(self) -> None:
        self.statement(f"if ({self.test()}) {{")
        self.block(may_leave=True)
        if self.rng.random() < 0.5:
            self.plain("} else {")
            self.block(may_leave=True)
        self.plain("}")

    def choose(self) -> None:
        self.statement(f"switch ({self.integer()} & 3) {{")
        for label in ("case 0", "case 2", "default"):
            self.plain(f"{label}: {{")
            self.block()
            self.plain("}")
            if self.rng.random() < 0.7:
                self.statement("break;")
        self.plain("}")

    def loop(self) -> None:
        name, trips = self.fresh("i"), self.rng.randint(1, 3)
        counter = Variable.scalar(name, self.rng.choice(["int", "unsigned", "unsigned char"]), assignable=False)
        form = self.rng.choice(["for", "for", "for", "while", "do"])
        if form == "for":
            self.statement(f"for ({counter.type} {name} = 0; {name} < {trips}; {name}++) {{")
        else:
            self.statement(f"{counter.type} {name} = 0;")
            self.visible.append(counter)
            self.statement(f"while ({name}++ < {trips}) {{") if form == "while" else self.plain("do {")
        self.loops += 1
        self.block(*([counter] if form == "for" else []))
        self.loops -= 1
        self.plain(f"}} while (AT_TEST({self.watched()}) ++{name} < {trips});" if form == "do" else "}")

    def statements(self, count: int) -> None:
        for _ in range(count):
            weights = {self.declare: 5, self.assign: 7, self.store: 3, self.declare_aggregate: 1}
            if self.depth < DEEPEST:
                weights |= {self.branch: 3, self.choose: 0.3, self.loop: 2 if self.loops < 2 else 0}
            if self.callees and self.loops < 2:
                weights[self.call] = 1.5
            self.rng.choices(list(weights), list(weights.values()))[0]()


def device_function(rng: random.Random, name: str, callees: list[Function]) -> tuple[Function, list[str]]:
    parameters = [Variable.scalar(letter, rng.choice(INTEGERS + FLOATS)) for letter in "ab"]
    if rng.random() < 0.4:
        parameters.append(Variable("r", "pointer", ("r[0]",), shown="*r"))
    body = Body(rng, parameters, callees, is_kernel=False)
    body.statements(rng.randint(2, 4))
    body.statement(body.leaving())
    declared = ", ".join(f"{'unsigned*' if one.shown else one.type} {one.name}" for one in parameters)
    inlining = rng.choice(["CALLED", "CALLED", "INLINED"])
    return Function(name, parameters), [
        f"{inlining} unsigned {name}(unsigned* out, {declared}) {{ FRAME",
        *body.lines,
        "}",
    ]


def kernel(seed: int) -> list[str]:
    rng = random.Random(seed)
    lines: list[str] = []
    callees: list[Function] = []
    for index in range(rng.randint(0, 2)):
        function, text = device_function(rng, f"f{seed}_{index}", list(callees))
        callees.append(function)
        lines += text
    body = Body(rng, [Variable.scalar(name, "unsigned") for name in "pq"], callees, is_kernel=True)
    body.statements(rng.randint(8, 14))
    # Some variables stay in use to the end, and the others die early.
    used = [f"(unsigned){variable.places[0]}" for variable in body.visible if rng.random() < 0.6]
    body.statement(f"out[1] = {' + '.join(used) or '1'};")
    lines += [f"KERNEL k{seed}(unsigned* out, unsigned p, unsigned q) {{ FRAME", *body.lines, "}"]
    return [*lines, f"RUN(k{seed}, {rng.randrange(1000)}, {rng.randrange(1000)})", ""]


def source(seeds: list[int]) -> str:
    return "\n".join(['#include "trace.h"', "", *(line for seed in seeds for line in kernel(seed))])


def for_device(text: str) -> str:
    return re.sub(r"AT(_TEST)?\((V\([^)]*\)(, )?)*\) | FRAME|^RUN.*", "", text, flags=re.MULTILINE)
