#!/usr/bin/env python3
"""Writes a file of random kernels, one for each seed, that compiles both for the GPU and for the host.

Every kernel is deterministic and free of races, because a statement may synchronize only with threads that are known
to reach it too. What is known at a place is its Scope. Threads that have left the kernel hold nobody up.
"""

import argparse
import random
from dataclasses import dataclass, replace
from pathlib import Path

MOST_NESTING = 4
KERNEL_STATEMENTS = 14
FUNCTION_STATEMENTS = 4
BLOCK_SIZES = [32, 40, 64, 64, 77, 96]


@dataclass(frozen=True)
class Scope:
    whole_block: bool = False  # every live thread of the block comes here
    mask: str | None = None  # a variable that holds the lanes that come here, if they are known
    in_free_loop: bool = False  # nothing in the innermost loop synchronizes, so a lane may leave it alone
    leave: str | None = None  # how one thread may leave the function
    may_call: bool = False
    depth: int = 0

    def inside(self, **changes) -> "Scope":
        return replace(self, depth=self.depth + 1, **changes)

    def diverged(self, **changes) -> "Scope":
        return self.inside(whole_block=False, mask=None, **changes)


def braces(head: str, body: list[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in body), "}"]


class Kernel:
    """One kernel and the functions that it calls. Statements stir the variables `a` and `b`, and return lines."""

    def __init__(self, seed: int):
        self.random = random.Random(seed)
        self.name = f"generated_{seed}"
        self.blocks = self.random.randint(1, 3)
        self.threads = self.random.choice(BLOCK_SIZES)
        self.functions: list[str] = []
        self.names = 0
        self.budget = KERNEL_STATEMENTS

    def source(self) -> list[str]:
        scope = Scope(whole_block=True, mask="lanes", leave="{ *mine += a ^ b; return; }", may_call=True)
        body = [
            "__shared__ unsigned words[kMostThreads];",
            "unsigned* const mine = out + blockIdx.x * blockDim.x + threadIdx.x;",
            "const unsigned lanes = LANES_OF_WARP;",
            "unsigned a = in[mine - out], b = in[mine - out + 512];",
            "words[threadIdx.x] = b;",
            "__syncthreads();",
        ]
        while self.budget > 0:
            body += self.statement(scope)
        body.append("*mine += a + b * 3;")
        head = f'extern "C" __global__ void {self.name}(const unsigned* in, unsigned* out)'
        return [*self.functions, *braces(head, body), ""]

    # Expressions.

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def bits(self, count: int) -> str:
        return f"({self.random.choice('ab')} >> {self.random.randrange(4, 28)} & {(1 << count) - 1})"

    def condition(self) -> str:
        if self.random.random() < 0.2:
            return self.random.choice([f"LANE < {self.random.randrange(1, 32)}", "LANE % 3 == 1", "threadIdx.x >= 32"])
        return self.random.choice([f"{self.bits(1)} != 0", f"{self.bits(2)} != 0", f"{self.bits(2)} == 0", "a < b"])

    def rare_condition(self) -> str:
        return f"{self.bits(self.random.randint(2, 3))} == 1"

    def block_word(self) -> str:
        return f"in[blockIdx.x + {self.random.randrange(1000)}]"

    # Choosing statements.

    def statement(self, scope: Scope) -> list[str]:
        self.budget -= 1
        choices = {self.assignment: 2}
        nests = scope.depth < MOST_NESTING and self.budget > 0
        if nests:
            choices |= {self.branch: 4, self.loop: 3, self.switch: 0.5}
        if scope.leave and scope.depth > 0:
            choices[self.early_return] = 1.5
        if scope.in_free_loop:
            choices[self.jump] = 5
        if scope.may_call:
            choices |= {self.call: 1, self.recursive_call: 0.5}
        if scope.mask:
            choices |= {self.shuffle: 2, self.warp_exchange: 1}
        if scope.mask and nests:
            choices |= {self.masked_branch: 2, self.masked_loop: 1.5}
        if scope.whole_block:
            choices |= {self.block_exchange: 2.5, self.counting_barrier: 0.7}
        if scope.whole_block and nests:
            choices[self.block_loop] = 1.5
        return self.random.choices(list(choices), list(choices.values()))[0](scope)

    def body(self, scope: Scope) -> list[str]:
        """It has a load, so that the compiler keeps a branch around it and does not predicate it all."""
        lines = self.assignment(scope)
        for _ in range(self.random.randint(1, 2)):
            if self.budget > 0:
                lines += self.statement(scope)
        return lines

    # Statements that any thread may run alone.

    def assignment(self, _: Scope) -> list[str]:
        target, other = self.random.sample("ab", 2)
        factor = self.random.randrange(3, 1 << 16, 2)
        return [f"{target} = {target} * {factor} {self.random.choice('+^-')} INPUT({other} >> 7);"]

    def branch(self, scope: Scope) -> list[str]:
        lines = braces(f"if ({self.condition()})", self.body(scope.diverged()))
        return lines + braces("else", self.body(scope.diverged())) if self.random.random() < 0.5 else lines

    def loop(self, scope: Scope) -> list[str]:
        k = self.fresh("k")
        head = f"for (unsigned {k} = {self.bits(2)}; {k} > 0; --{k})"
        return ["#pragma unroll 1", *braces(head, self.body(scope.diverged(in_free_loop=True)))]

    def switch(self, scope: Scope) -> list[str]:
        lines = []
        for label in self.random.sample(range(8), 5):
            fill = self.body if self.random.random() < 0.3 else self.assignment
            lines += braces(f"case {label}:", fill(scope.diverged()))
            lines.append("break;" if self.random.random() < 0.8 else "[[fallthrough]];")
        return braces(f"switch {self.bits(3)}", [*lines, "default: ++a;"])

    def jump(self, _: Scope) -> list[str]:
        return [f"if ({self.condition()}) {self.random.choice(['break', 'continue'])};", "b += INPUT(a);"]

    def early_return(self, scope: Scope) -> list[str]:
        return [f"if ({self.rare_condition()}) {scope.leave}"]

    # Calls.

    def function_body(self, scope: Scope) -> list[str]:
        outer, self.budget = self.budget, FUNCTION_STATEMENTS
        lines = self.body(scope)
        self.budget = outer - 1
        return lines

    def define(self, name: str, body: list[str]) -> None:
        parameters = "const unsigned* in, unsigned* words, unsigned lanes, unsigned a, unsigned b"
        self.functions += [*braces(f"__device__ __noinline__ unsigned {name}({parameters})", body), ""]

    def call(self, scope: Scope) -> list[str]:
        name = self.fresh(f"{self.name}_f")
        if scope.mask and self.random.random() < 0.6:
            inner = Scope(whole_block=scope.whole_block, mask="lanes", depth=2)
        else:
            inner = Scope(leave="return a - b;", may_call=self.random.random() < 0.3, depth=2)
        self.define(name, [*self.function_body(inner), "return a ^ b;"])
        return [f"b += {name}(in, words, {scope.mask or 0}, a, b);"]

    def recursive_call(self, _: Scope) -> list[str]:
        """The function synchronizes with nobody, so its `lanes` is free to count the depth that is left."""
        name = self.fresh(f"{self.name}_r")
        again = f"{name}(in, words, lanes - 1, b, a)"
        body = [
            "if (lanes == 0) return a + b;",
            *self.function_body(Scope(leave="return a;", depth=3)),
            f"a ^= {again};",
        ]
        if self.random.random() < 0.4:
            body.append(f"if ({self.rare_condition()}) b += {again};")
        self.define(name, [*body, "return a * 5 + b;"])
        return [f"a += {name}(in, words, {self.bits(2)}, a, b);"]

    # Statements for the lanes of a known mask.

    def masked_branch(self, scope: Scope) -> list[str]:
        taken, mask = self.fresh("taken"), self.fresh("lanes")
        inner = scope.inside(whole_block=False, mask=mask)
        return [
            f"const bool {taken} = {self.condition()};",
            f"const unsigned {mask} = (__ballot_sync({scope.mask}, {taken}) ^ ({taken} ? 0 : ~0U)) & {scope.mask};",
            *braces(f"if ({taken})", self.body(inner)),
            *braces("else", self.body(inner)),
        ]

    def masked_loop(self, scope: Scope) -> list[str]:
        k, mask = self.fresh("k"), self.fresh("lanes")
        body = [
            f"const bool stays = {k} > 0 && !({self.rare_condition()});",
            f"{mask} &= __ballot_sync({mask}, stays);",
            "if (!stays) break;",
            *self.body(scope.inside(whole_block=False, mask=mask)),
        ]
        return [
            "#pragma unroll 1",
            *braces(f"for (unsigned {k} = {self.bits(2)}, {mask} = {scope.mask};; --{k})", body),
        ]

    def peer(self, scope: Scope) -> list[str]:
        return [
            f"const unsigned peer = LANE ^ {self.random.randrange(1, 32)};",
            f"const bool present = (__ballot_sync({scope.mask}, true) & {scope.mask}) >> peer & 1;",
        ]

    def shuffle(self, scope: Scope) -> list[str]:
        return braces("", [*self.peer(scope), f"b += __shfl_sync({scope.mask}, a, present ? peer : LANE);"])

    def warp_exchange(self, scope: Scope) -> list[str]:
        sync = f"__syncwarp({scope.mask});"
        read = "if (present) a ^= words[threadIdx.x - LANE + peer];"
        return braces("", [*self.peer(scope), "words[threadIdx.x] = b;", sync, read, sync])

    # Statements for the whole block.

    def block_exchange(self, _: Scope) -> list[str]:
        read = f"b += words[(threadIdx.x + {self.random.randrange(1, 64)}) % {self.threads}];"
        return ["words[threadIdx.x] = a;", "__syncthreads();", read, "__syncthreads();"]

    def counting_barrier(self, _: Scope) -> list[str]:
        return [f"a += __syncthreads_count({self.condition()}) << 9;"]

    def block_loop(self, scope: Scope) -> list[str]:
        k = self.fresh("k")
        head = f"for (unsigned {k} = {self.block_word()} % 3; {k} > 0; --{k})"
        return ["#pragma unroll 1", *braces(head, self.body(scope.inside()))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()

    kernels = [Kernel(options.first_seed + index) for index in range(options.count)]
    lines = ['#include "tests/generator/kernel.h"', ""]
    for kernel in kernels:
        lines += kernel.source()
    lines += ["#ifndef __CUDACC__", "const std::vector<HostKernel> kHostKernels = {"]
    lines += [f'    {{"{each.name}", {each.name}, {each.blocks}, {each.threads}}},' for each in kernels]
    options.output.write_text("\n".join([*lines, "};", "#endif", ""]))


if __name__ == "__main__":
    main()
