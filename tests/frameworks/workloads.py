#!/usr/bin/env python3
"""Small PyTorch workloads whose kernels come from PyTorch, cuBLAS and cuDNN. Usage: workloads.py NAME..."""

import sys

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape, dtype=dtype).cuda()


def train(model: nn.Module, inputs: torch.Tensor, labels: torch.Tensor, optimizer: torch.optim.Optimizer) -> None:
    loss = nn.functional.cross_entropy(model(inputs).flatten(0, -2).float(), labels.flatten())
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(f"loss {loss.item():.4f}")


def transformer() -> None:
    layer = nn.TransformerEncoderLayer(64, 2, 128, activation="gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(100, 64), layer, nn.Linear(64, 100)).cuda()
    tokens = torch.randint(100, (2, 2, 32)).cuda()
    train(model, tokens[0], tokens[1], torch.optim.AdamW(model.parameters()))


def convolution() -> None:
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)),
    ).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    train(model, random(4, 3, 16, 16), torch.randint(10, (4,)).cuda(), optimizer)


def cublas() -> None:
    """On Hopper the bf16 and tf32 products use TMA, wgmma and, at the larger sizes, clusters."""
    for dtype, tf32 in ((torch.float32, False), (torch.float32, True), (torch.bfloat16, False)):
        torch.backends.cuda.matmul.allow_tf32 = tf32
        for m, n, k in ((256, 256, 256), (1024, 512, 256), (1, 512, 256)):
            a, b = random(m, k, dtype=dtype), random(k, n, dtype=dtype)
            print(f"product {(a @ b).cpu().float().sum():.2f}")
        print(f"transposed {(random(256, 256, dtype=dtype) @ b.T[:256].T).cpu().float().sum():.2f}")
        print(f"batch {(random(4, 128, 64, dtype=dtype) @ random(4, 64, 128, dtype=dtype)).cpu().float().sum():.2f}")
    torch.backends.cuda.matmul.allow_tf32 = False


def attention() -> None:
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION):
        query, key, value = (random(1, 2, 256, 64, dtype=torch.bfloat16).requires_grad_() for _ in range(3))
        with sdpa_kernel(backend):
            output = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        output.backward(random(*output.shape, dtype=torch.bfloat16))
        print(f"{backend.name} {output.detach().cpu().float().sum():.2f}")


def graph() -> None:
    """A captured forward pass, replayed on new inputs."""
    model = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.LayerNorm(64)).cuda()
    inputs, captured, stream = random(1, 64), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.no_grad(), torch.cuda.stream(stream):
        model(inputs)
        with torch.cuda.graph(captured, stream=stream):
            output = model(inputs).sigmoid()
    for _ in range(2):
        inputs.copy_(torch.randn(1, 64))
        captured.replay()
        print("replayed", output.cpu()[0, :8].tolist())


if __name__ == "__main__":
    torch.manual_seed(1)
    for name in sys.argv[1:]:
        {each.__name__: each for each in (transformer, convolution, cublas, attention, graph)}[name]()
