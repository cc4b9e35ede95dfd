"""A linear layer as ONNX nodes, in float32, 8 bits or 4.

A few of a layer's inputs are far larger than the rest, which ruins plain rounding. So inputs and weights
are first changed in ways that cancel out: each input is centred and scaled (SmoothQuant, Xiao et al. 2022),
and then blocks of inputs are rotated, which spreads any outlier over its block (QuaRot, Ashkboos et al. 2024).
"""

import math
import os
from dataclasses import dataclass
from functools import cache, reduce

import torch
from torch import Tensor

from .graph import Graph

E = lambda k, d: type(d)(os.environ.get(k, d))
_ROTATED = E("ROT", 128)
_BLOCK = E("BLK", 64)


@dataclass(frozen=True)
class Linear:
    #: Shaped (outputs, inputs).
    weight: Tensor
    bias: Tensor | None
    #: Inputs that it was given on a sample text, shaped (tokens, inputs).
    sample: Tensor


def multiply(graph: Graph, x: str, layer: Linear, bits: int) -> str:
    """`x` is shaped (tokens, inputs)."""
    weight, bias = layer.weight.float(), layer.bias
    if bits == 32:
        y = graph.node("MatMul", x, weight.T)
        return y if bias is None else graph.node("Add", y, bias.float())

    mean, variance = layer.sample.mean(0) * E("MEAN", 1.0), layer.sample.var(0)
    if not E("MEAN", 1.0):
        variance = layer.sample.square().mean(0)
    columns = torch.linalg.vector_norm(weight, dim=0).square()
    # An input that was quiet in the sample may be loud in another text.
    scale = ((variance + E("SHR", 0.3) * variance.median() + 1e-12) / (columns + 0.01 * columns.mean())) ** E("POW", 0.25)
    rotation = _hadamard(math.gcd(len(scale), _ROTATED))
    x = graph.node("Div", graph.node("Sub", x, mean), scale)
    x = graph.node("MatMul", graph.node("Reshape", x, [-1, len(rotation)]), rotation)
    x = graph.node("Reshape", x, [-1, len(scale)])
    rotated = ((weight * scale).reshape(-1, len(rotation)) @ rotation).view(weight.shape)
    fits = bits == 4 and len(scale) % 16 == 0
    y = _four_bits(graph, x, rotated) if fits else _eight_bits(graph, x, rotated)
    return graph.node("Add", y, weight @ mean + (0 if bias is None else bias))


@cache
def _hadamard(size: int) -> Tensor:
    """With random signs, or inputs that move together would pile up in one output."""
    step = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
    signs = torch.randn(size, 1, generator=torch.Generator().manual_seed(0)).sign()
    return signs * reduce(torch.kron, [step] * (size.bit_length() - 1), torch.ones(1, 1))


def _eight_bits(graph: Graph, x: str, weight: Tensor) -> str:
    """One scale for each output and one for each token, so that a token's result does not depend on others."""
    largest = weight.abs().amax(1)
    if weight.shape[1] % 2 == 0 and E("PAIR", 1):
        # AVX2 adds neighbouring products in 16 bits, which would overflow if two weights came to over 128.
        largest = largest.maximum((weight[:, ::2] + weight[:, 1::2]).abs_().amax(1))
    steps = largest.clamp_min_(1e-30) / 127
    numbers = weight.div_(steps[:, None]).round_().to(torch.int8)
    peak = graph.node("ReduceMax", graph.node("Abs", x), [1])
    step, zero = 1 / 127, torch.tensor(128, dtype=torch.uint8)
    x = graph.node("QuantizeLinear", graph.node("Div", x, peak), step, zero)
    return graph.node("Mul", graph.node("com.microsoft.MatMulIntegerToFloat", x, numbers.T, step, steps, zero), peak)


def _four_bits(graph: Graph, x: str, weight: Tensor) -> str:
    outputs, inputs = weight.shape
    size = math.gcd(inputs, _BLOCK)
    blocks = weight.view(-1, size)
    numbers, steps = zip(*map(_round_blocks, blocks.split(2048)), strict=True)
    whole = torch.cat(numbers)
    packed = (whole[:, ::2] | whole[:, 1::2] << 4).view(outputs, -1, size // 2)
    settings = {"K": inputs, "N": outputs, "bits": 4, "block_size": size, "accuracy_level": 4}
    return graph.node("com.microsoft.MatMulNBits", x, packed, torch.cat(steps).view(outputs, -1), **settings)


def _round_blocks(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Numbers from 0 to 15, of which 8 stands for zero, and each block's step: the best of several."""
    extreme = blocks.gather(1, blocks.abs().argmax(1, keepdim=True))
    extreme = extreme.where(extreme != 0, 1e-30)
    best, steps = torch.zeros_like(extreme), extreme / -8
    for reach in torch.linspace(7.2, 9.6, E("TRY", 7)).tolist():
        numbers = (blocks * (-reach / extreme)).round_().clamp_(-8, 7)
        product = torch.linalg.vecdot(numbers, blocks)[:, None]
        fitted = product / torch.linalg.vecdot(numbers, numbers)[:, None]
        steps = fitted.where(product * fitted > best, steps)
        best = torch.fmax(best, product * fitted)
    return (blocks / steps).round_().clamp_(-8, 7).add_(8).to(torch.uint8), steps
