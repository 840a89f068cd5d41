"""The workloads in PyTorch, with its fused optimizers and its own layouts."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from benchmarks.workloads import RMSPROP_EPSILON, Workload, resnet_blocks

DEVICE = "cuda" if os.environ.get("EAGERFLOW_DEVICE") == "gpu" else "cpu"


def linreg(w: list[Any], x: Any, y: Any) -> Any:
    return F.mse_loss(w[0] * x + w[1], y)


def dense(w: list[Any], x: Any, y: Any, activation: str = "", dropout: float = 0) -> Any:
    for kernel, bias in zip(w[:-2:2], w[1:-2:2], strict=True):
        x = getattr(torch, activation)(F.linear(x, kernel, bias))
        x = F.dropout(x, dropout) if dropout else x
    return F.cross_entropy(F.linear(x, w[-2], w[-1]), y)


def cnn(w: list[Any], x: Any, y: Any) -> Any:
    x = x.permute(0, 3, 1, 2)  # Channels stay last in memory, which is quickest on a CPU.
    for kernel, bias in (w[0:2], w[2:4]):
        x = F.max_pool2d(F.relu(F.conv2d(x, kernel, bias, padding=kernel.shape[-1] // 2)), 2)
    return dense(w[4:], x.permute(0, 2, 3, 1).flatten(1), y, "relu")


def lstm(w: list[Any], x: Any, y: Any, is_fused: bool = False) -> Any:
    h = c = x.new_zeros(x.shape[0], w[-2].shape[1])
    if is_fused:  # The call that `nn.LSTM` makes. Its second bias stays zero.
        weights = [*w[:3], torch.zeros_like(w[2])]
        h = torch.lstm(x, (h[None], c[None]), weights, True, 1, 0.0, True, False, True)[1]
        return dense(w[3:], h[0], y)
    for row in x.unbind(1):
        i, f, g, o = F.linear(torch.cat([row, h], 1), w[0], w[1]).chunk(4, 1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        h = torch.sigmoid(o) * torch.tanh(c)
    return dense(w[2:], h, y)


def transformer(w: list[Any], x: Any, y: Any, heads: int, is_fused: bool = False) -> Any:
    batch, tokens, width = x.shape
    for p in (w[:12], w[12:24]):
        qkv = F.linear(F.layer_norm(x, [width], p[0], p[1]), p[2], p[3])
        q, k, v = qkv.view(batch, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
        if is_fused:
            mixed = F.scaled_dot_product_attention(q, k, v)
        else:
            mixed = torch.softmax(q @ k.mT * (width // heads) ** -0.5, -1) @ v
        x = x + F.linear(mixed.transpose(1, 2).flatten(2), p[4], p[5])
        hidden = F.gelu(F.linear(F.layer_norm(x, [width], p[6], p[7]), p[8], p[9]))
        x = x + F.linear(hidden, p[10], p[11])
    return dense(w[24:], x.flatten(0, 1), y)


def _logits(
    w: list[Any], x: Any, heads: int, dtype: str, cache: Any = None, kept: Any = None
) -> Any:
    """Of GPT-2. Each block's keys and values in the list `cache` are replaced by longer ones."""
    (batch, tokens), width, narrow = x.shape, w[0].shape[1], getattr(torch, dtype)

    def norm(x: Any, *weights: Any) -> Any:
        return F.layer_norm(x.float(), [width], *weights).to(narrow)

    def linear(x: Any, kernel: Any, bias: Any) -> Any:
        return F.linear(x, kernel.to(narrow), bias.to(narrow))

    start = cache[0].shape[2] if cache else 0
    x = (F.embedding(x, w[0]) + w[1][start : start + tokens]).to(narrow)
    for block, p in enumerate(w[n : n + 12] for n in range(2, len(w) - 2, 12)):
        qkv = linear(norm(x, *p[:2]), *p[2:4]).view(batch, tokens, 3, heads, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        if cache:
            k = cache[2 * block] = torch.cat([cache[2 * block], k], 2)
            v = cache[2 * block + 1] = torch.cat([cache[2 * block + 1], v], 2)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=not cache)
        x = x + linear(mixed.transpose(1, 2).flatten(2), *p[4:6])
        x = x + linear(F.gelu(linear(norm(x, *p[6:8]), *p[8:10]), approximate="tanh"), *p[10:])
    x = x.flatten(0, 1) if kept is None else x.flatten(0, 1)[kept]
    return F.linear(norm(x, *w[-2:]), w[0].to(narrow)).float()


def gpt2(w: list[Any], x: Any, y: Any, heads: int, dtype: str) -> Any:
    return F.cross_entropy(_logits(w, x, heads, dtype), y)


any_length = gpt2


def masked(w: list[Any], x: Any, y: Any, heads: int, dtype: str) -> Any:
    kept = y >= 0
    return F.cross_entropy(_logits(w, x, heads, dtype, kept=kept), y[kept])


def resnet50(w: list[Any], x: Any, y: Any, depths: Any, dtype: str) -> Any:
    layers, narrow = [w[n : n + 3] for n in range(0, len(w), 3)], getattr(torch, dtype)

    def convolved(x: Any, stride: int = 1) -> Any:
        kernel, scale, offset = layers.pop(0)
        x = F.conv2d(x, kernel.to(narrow), None, stride, kernel.shape[-1] // 2)
        return F.batch_norm(x, None, None, scale, offset, training=True)  # In float32 inside.

    x = F.max_pool2d(F.relu(convolved(x.permute(0, 3, 1, 2).to(narrow), 2)), 3, 2, 1)
    for _, stride, projects in resnet_blocks(depths):
        shortcut = convolved(x, stride) if projects else x
        x = F.relu(convolved(F.relu(convolved(x)), stride))
        x = F.relu(convolved(x) + shortcut)
    return dense(w[-2:], x.float().mean((2, 3)), y)


def _parameter(array: Any, is_table: bool = False) -> Any:
    weight = torch.tensor(array, device=DEVICE)
    if weight.ndim == 4:
        weight = weight.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    return (weight.T.contiguous() if weight.ndim == 2 and not is_table else weight).requires_grad_()


def _captured(
    train: Callable[[Any, Any], Any], workload: Workload, state: Any
) -> Callable[..., float]:
    """The whole step as one CUDA graph. `state` lists the tensors that warming up changes."""
    fixed = [torch.as_tensor(array, device=DEVICE) for array in (workload.x, workload.y)]
    pinned = [torch.empty_like(tensor, device="cpu").pin_memory() for tensor in fixed]
    first = [tensor.detach().clone() for tensor in state()]
    (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            train(*fixed)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        loss = train(*fixed)
    for tensor, value in itertools.zip_longest(state(), first):
        tensor.detach().zero_() if value is None else tensor.detach().copy_(value)

    def step(*arrays: Any) -> float:
        for tensor, staged, array in zip(fixed, pinned, arrays, strict=True):
            tensor.copy_(staged.copy_(torch.from_numpy(array)), non_blocking=True)
        graph.replay()
        return float(loss.item())

    return step


def _parameters(workload: Workload) -> list[Any]:
    arrays = workload.weights
    if workload.model == "lstm" and "is_fused" in workload.options:
        inputs = workload.x.shape[2]
        arrays = [arrays[0][:inputs], arrays[0][inputs:], *arrays[1:]]
    tables = 2 if workload.x.dtype.kind == "i" else 0  # For words and for places.
    return [_parameter(w, n < tables) for n, w in enumerate(arrays)]


def build_decoder(workload: Workload, mode: str) -> Callable[[], float]:
    narrow = getattr(torch, str(workload.options["dtype"]))
    weights = [w.detach().to(narrow if w.ndim == 2 else None) for w in _parameters(workload)]
    state = [torch.tensor(workload.x), *torch.tensor(workload.y).to(narrow)]

    def decode(token: Any, *past: Any) -> Any:
        cache = list(past)
        best, token = _logits(weights, token, **workload.options, cache=cache).max(1, keepdim=True)
        return best.mean(), token, *cache

    run = torch.compile(decode) if mode == "compile" else decode

    @torch.inference_mode()
    def step() -> float:
        best, *state[:] = run(*state)
        return float(best)

    return step


def build(workload: Workload, mode: str, is_captured: bool = False) -> Callable[..., float]:
    weights = _parameters(workload)
    rate, more = workload.rate, {"capturable": is_captured}
    optimizer = {
        "sgd": lambda: torch.optim.SGD(weights, rate, fused=True),
        "adam": lambda: torch.optim.Adam(weights, rate, eps=1e-7, fused=True, **more),
        "rmsprop": lambda: torch.optim.RMSprop(
            weights, rate, 0.9, RMSPROP_EPSILON, foreach=True, **more
        ),
    }[workload.optimizer]()

    def loss_of(x: Any, y: Any) -> Any:
        return globals()[workload.model](weights, x, y, **workload.options)

    forward, update = loss_of, optimizer.step
    if mode == "compile":
        forward = torch.compile(
            loss_of, mode="reduce-overhead" if DEVICE == "cuda" and not is_captured else None
        )
        update = torch.compile(update) if workload.optimizer == "rmsprop" else update

    def train(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        (loss := forward(x, y)).backward()
        update()
        return loss

    def state() -> list[Any]:
        slots = [x for each in optimizer.state.values() for x in each.values()]
        return weights + [slot for slot in slots if torch.is_tensor(slot)]

    if is_captured:
        return _captured(train, workload, state)
    return lambda x, y: float(
        train(torch.as_tensor(x, device=DEVICE), torch.as_tensor(y, device=DEVICE)).item()
    )
