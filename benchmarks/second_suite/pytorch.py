"""The models in PyTorch: channels last in memory, fused optimizers, sparse embedding gradients."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from benchmarks.engines.pytorch import _parameter, cnn, dense  # noqa: F401
from benchmarks.second_suite.simulation import gray_scott
from benchmarks.second_suite.workloads import phases
from benchmarks.workloads import Workload

_leaky_relu = partial(F.leaky_relu, negative_slope=0.2)


def resnet(w: list[Any], x: Any, y: Any) -> Any:
    def unit(x: Any, number: int, stride: int = 1) -> Any:
        kernel, scale, offset = w[3 * number : 3 * number + 3]
        x = F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return F.batch_norm(x, None, None, scale, offset, training=True)

    x = x.permute(0, 3, 1, 2)
    x = F.relu_(unit(F.relu_(unit(x, 0, 2)), 1) + unit(x, 2, 2))
    x = F.relu_(unit(F.relu_(unit(x, 3)), 4) + x)
    return dense(w[-2:], F.adaptive_avg_pool2d(x, 1).flatten(1), y)


def depthwise(w: list[Any], x: Any, y: Any, strides: tuple[int, ...]) -> Any:
    x = F.relu6(F.conv2d(x.permute(0, 3, 1, 2), w[0], w[1], padding=1))
    for block, stride in enumerate(strides):
        spatial, first, mixer, second = w[2 + 4 * block : 6 + 4 * block]
        x = F.relu6(F.conv2d(x, spatial, first, stride, 1, groups=len(spatial)))
        x = F.relu6(F.conv2d(x, mixer, second))
    return dense(w[-2:], F.adaptive_avg_pool2d(x, 1).flatten(1), y)


def embedding(w: list[Any], x: Any, y: Any) -> Any:
    return dense(w[1:], F.embedding_bag(x, w[0], mode="mean", sparse=True), y, "relu")


def _mlp(w: list[Any], x: Any, activation: Any) -> Any:
    for kernel, bias in (w[0:2], w[2:4]):
        x = activation(F.linear(x, kernel, bias))
    return F.linear(x, w[4], w[5])


def discriminator_loss(w: list[Any], x: Any, y: Any) -> Any:
    with torch.no_grad():
        fake = torch.sigmoid(_mlp(w[6:], y, F.relu))
    return (F.softplus(-_mlp(w, x, _leaky_relu)) + F.softplus(_mlp(w, fake, _leaky_relu))).mean()


def generator_loss(w: list[Any], x: Any, y: Any) -> Any:
    fake = torch.sigmoid(_mlp(w[6:], y, F.relu))
    return F.softplus(-_mlp([p.detach() for p in w[:6]], fake, _leaky_relu)).mean()


def penalty(w: list[Any], x: Any, y: Any) -> Any:
    between = (x + y) * 0.5
    if torch.compiler.is_compiling():  # The compiler cannot differentiate `autograd.grad`.
        slope = torch.func.grad(lambda z: _mlp(w, z, torch.tanh).sum())(between)
    else:
        score = _mlp(w, between.requires_grad_(), torch.tanh).sum()
        (slope,) = torch.autograd.grad(score, between, create_graph=True)
    distance = (_mlp(w, y, torch.tanh) - _mlp(w, x, torch.tanh)).mean()
    return distance + 10 * (slope.norm(dim=1) - 1).square().mean()


def simulation(w: list[Any], x: Any, y: Any) -> Any:
    return gray_scott(x, y, torch.roll).mean()


def build(workload: Workload, mode: str) -> Callable[..., float]:
    is_sparse = workload.model == "embedding"
    tables = [torch.from_numpy(w).requires_grad_() for w in workload.weights[:is_sparse]]
    weights = tables + [_parameter(w) for w in workload.weights[is_sparse:]]
    plan = []
    for model, part in phases(workload):
        forward = partial(globals()[model], weights, **workload.options)
        optimizer: Any = None
        if workload.optimizer == "adam":
            optimizer = torch.optim.Adam(weights[part], workload.rate, eps=1e-7, fused=True)
        elif workload.optimizer:
            optimizer = torch.optim.SGD(weights[part], workload.rate, fused=not is_sparse)
        plan.append(
            (torch.compile(forward, dynamic=False) if mode == "compile" else forward, optimizer)
        )

    def train(x: Any, y: Any) -> float:
        for forward, optimizer in plan:
            optimizer.zero_grad()
            loss = forward(torch.from_numpy(x), torch.from_numpy(y))
            loss.backward()
            optimizer.step()
        return float(loss.item())

    @torch.inference_mode()
    def run(x: Any, y: Any) -> float:
        return float(plan[0][0](torch.from_numpy(x), torch.from_numpy(y)).item())

    return train if workload.optimizer else run
