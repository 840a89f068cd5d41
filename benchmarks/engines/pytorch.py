"""The workloads in PyTorch, with its fused optimizers and its own layouts."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from benchmarks.workloads import Workload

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


def lstm(w: list[Any], x: Any, y: Any) -> Any:
    h = c = x.new_zeros(x.shape[0], w[2].shape[1])
    for row in x.unbind(1):
        i, f, g, o = F.linear(torch.cat([row, h], 1), w[0], w[1]).chunk(4, 1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        h = torch.sigmoid(o) * torch.tanh(c)
    return dense(w[2:], h, y)


def transformer(w: list[Any], x: Any, y: Any, heads: int) -> Any:
    batch, tokens, width = x.shape
    for p in (w[:12], w[12:24]):
        qkv = F.linear(F.layer_norm(x, [width], p[0], p[1]), p[2], p[3])
        q, k, v = qkv.view(batch, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
        mixed = torch.softmax(q @ k.mT * (width // heads) ** -0.5, -1) @ v
        x = x + F.linear(mixed.transpose(1, 2).flatten(2), p[4], p[5])
        hidden = F.gelu(F.linear(F.layer_norm(x, [width], p[6], p[7]), p[8], p[9]))
        x = x + F.linear(hidden, p[10], p[11])
    return dense(w[24:], x.mean(1), y)


def _parameter(array: Any) -> Any:
    weight = torch.tensor(array, device=DEVICE)
    if weight.ndim == 4:
        weight = weight.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    return (weight.T.contiguous() if weight.ndim == 2 else weight).requires_grad_()


def build(workload: Workload, mode: str) -> Callable[..., float]:
    weights = [_parameter(w) for w in workload.weights]
    optimizer = {
        "sgd": lambda: torch.optim.SGD(weights, workload.rate, fused=True),
        "adam": lambda: torch.optim.Adam(weights, workload.rate, eps=1e-7, fused=True),
        "rmsprop": lambda: torch.optim.RMSprop(weights, workload.rate, 0.9, foreach=True),
    }[workload.optimizer]()

    def loss_of(x: Any, y: Any) -> Any:
        return globals()[workload.model](weights, x, y, **workload.options)

    forward, update = loss_of, optimizer.step
    if mode == "compile":
        forward = torch.compile(loss_of, mode="reduce-overhead" if DEVICE == "cuda" else None)
        update = torch.compile(update) if workload.optimizer == "rmsprop" else update

    def step(x: Any, y: Any) -> float:
        optimizer.zero_grad()
        loss = forward(torch.as_tensor(x, device=DEVICE), torch.as_tensor(y, device=DEVICE))
        loss.backward()
        update()
        return float(loss.item())

    return step
