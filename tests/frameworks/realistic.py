"""Usage: realistic.py CASE. Programs as people write them. Those with matrix products need a GPU."""

import ctypes
import sys

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


def compiled():
    @torch.compile(mode="reduce-overhead")
    def normalized(x):
        return x / x.pow(2).sum(-1, keepdim=True).sqrt()

    for step in range(4):
        x = torch.ones(8, 64)
        if step == 3:
            x[5] = 0
        print("step", step, normalized(x.cuda()).cpu().isnan().any().item(), flush=True)


def loader(context):
    rows = torch.utils.data.TensorDataset(torch.arange(1024.0).view(16, 64) / 1024)
    gain = torch.ones(64).cuda()
    batches = torch.utils.data.DataLoader(rows, 8, num_workers=2, pin_memory=True, multiprocessing_context=context)
    for (x,) in batches:
        print("batch", torch.sigmoid(x.cuda(non_blocking=True) * gain).cpu().sum().item(), flush=True)  # @batch


@triton.jit
def chain(flags):
    """Block 1 forgets its flag. The others give up after 20 s, so that a failed test leaves the GPU free."""
    block = tl.program_id(0)
    start = globaltimer()
    if block > 0:
        while (tl.atomic_add(flags + block - 1, 0) == 0) & (globaltimer() - start < 20_000_000_000):  # @waits
            pass
    if block != 1:
        tl.atomic_xchg(flags + block, 1)


def hang():
    chain[(3,)](torch.zeros(3, dtype=torch.int32).cuda())  # @chain
    torch.cuda.synchronize()


@triton.jit
def masked(x, y, n, BLOCK: tl.constexpr):
    """The lanes beyond n make infinities and NaNs, and store none."""
    at = tl.arange(0, BLOCK)
    low, zero = tl.load(x + at, mask=at < n, other=-float("inf")), tl.load(x + at, mask=at < n, other=0.0)
    weights = tl.exp(low - tl.max(low, 0))
    entropy = tl.sum(tl.where(zero > 0, -zero * tl.log(zero), 0.0), 0)
    tl.store(y + at, weights / tl.sum(weights, 0) + zero * tl.sigmoid(zero) + zero / tl.abs(zero) + entropy, at < n)


def healthy():
    x, y = torch.linspace(0.1, 1, 100).cuda(), torch.empty(100, device="cuda")
    masked[(1,)](x, y, 100, BLOCK=128)
    print("sum", y.cpu().sum().item())


def beside_weights():
    weights = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
    print("sum", torch.zeros(1 << 23).cuda().sigmoid_().cpu().sum().item())
    return weights


def extension():
    x, gain = (torch.arange(128.0).view(4, 32) / 4).bfloat16().cuda(), torch.full((32,), 1.5).bfloat16().cuda()
    ctypes.CDLL("./extension.so").run(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(gain.data_ptr()))  # @extension
    print("scaled", x[1, 2].item())


def profiled():
    x = torch.ones(1024).cuda()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.sigmoid(x).cpu()
    print("kernels in the profile:", any(event.device_type.name == "CUDA" for event in profile.key_averages()))
    zeros = torch.zeros(32).cuda()
    print((zeros / zeros).cpu())  # @after_profile


@triton.jit
def product(a, b, c, depth, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    sums = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, depth, 64):
        sums = tl.dot(a.load([row, k]), b.load([column, k]).T, sums)
    c.store([row, column], sums.to(tl.float16))  # @narrowed


def tensor_copies():
    from triton.tools.tensor_descriptor import TensorDescriptor

    a, b, c = torch.ones(3, 256, 256).half().cuda()
    a[130] = b[7] = 100
    maps = map(TensorDescriptor.from_tensor, (a, b, c), ([128, 64], [128, 64], [128, 128]))
    product[(2, 2)](*maps, 256, 128, num_warps=8)  # @product
    print(c.isinf().sum().item())


def gpt(bug):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=8192, n_positions=256, n_embd=256, n_layer=4, n_head=4)).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    tokens = torch.randint(0, 8192, (8, 256))
    if bug == "overflow":
        for layer in (model.transformer.h[2].mlp.c_fc, model.transformer.h[2].mlp.c_proj):
            layer.weight.data.mul_(1000)
    if bug == "token":
        tokens[5, 77] = 8200
    with torch.autocast("cuda", dtype=torch.float16 if bug == "overflow" else torch.bfloat16):
        loss = model(tokens.cuda(), labels=tokens.cuda()).loss  # @forward
    loss.backward()
    optimizer.step()
    print("loss", loss.item())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
