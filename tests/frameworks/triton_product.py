#!/usr/bin/env python3
"""A matrix product in Triton."""

import hashlib

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, b, c, size: tl.constexpr, tile: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    inner = tl.arange(0, tile)
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, tile):
        left = tl.load(a + rows * size + start + inner[None, :])
        right = tl.load(b + (start + inner[:, None]) * size + columns)
        total = tl.dot(left, right, total)  # @dot
    tl.store(c + rows * size + columns, total)  # @result


if __name__ == "__main__":
    torch.manual_seed(1)
    a, b = torch.randint(-4, 5, (2, 256, 256)).float()
    c = torch.empty(256, 256, device="cuda")
    product[4, 4](a.half().cuda(), b.half().cuda(), c, 256, 64)
    print("right:", torch.equal(c.cpu(), a @ b), hashlib.sha256(c.cpu().numpy().tobytes()).hexdigest())
