"""A linear layer as ONNX nodes, in float32, 8 bits or 4.

A few of a layer's inputs are far larger than the rest, which ruins plain rounding. So inputs and weights
are first changed in two ways that cancel out. Each input is scaled, as in SmoothQuant. Then blocks of inputs
are rotated, which spreads any outlier over its block, as in QuaRot.
"""

import math
from collections.abc import Iterable
from functools import cache, reduce

import torch
from torch import Tensor

from .graph import Graph

#: How many inputs are rotated together, and how many 4-bit weights share a step. Both trade speed for loss.
_ROTATED, _BLOCK = 32, 128
# So many weights stay in the processor's cache while they are worked on.
_PIECE = 2**18


def multiply(graph: Graph, x: str, weight: Tensor, sample: Tensor, bits: int) -> str:
    """`weight` is shaped (outputs, inputs). `x`, and the `sample` of what it holds, are (tokens, inputs)."""
    if bits == 32:
        return graph.node("MatMul", x, weight.T.contiguous().float())
    inputs = weight.shape[1]
    bits = 8 if inputs % 16 else bits  # 16 is the smallest block that 4 bits can have.
    pieces = weight.split(max(1, _PIECE // inputs))
    columns = torch.stack([piece.float().square().sum(0) for piece in pieces]).sum(0)
    # With 4 bits, what the inputs' mean adds to the error is taken off afterwards.
    loudness = sample.var(0, correction=0) if bits == 4 else sample.square().mean(0)
    scale = (_padded(loudness) / _padded(columns)) ** 0.3
    rotation = _hadamard(math.gcd(inputs, _ROTATED))

    def rotate(rows: Tensor) -> Tensor:
        return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)

    x = graph.node("Reshape", graph.node("Div", x, scale), [-1, len(rotation)])
    x = graph.node("Reshape", graph.node("MatMul", x, rotation), [-1, inputs])
    rotated = (rotate(piece * scale) for piece in pieces)
    if bits == 8:
        return _eight_bits(graph, x, rotated)
    return _four_bits(graph, x, rotated, rotate(sample.mean(0) / scale))


def _padded(energy: Tensor) -> Tensor:
    """An input that was quiet in the sample may be loud in another text."""
    return energy + 0.3 * energy.median() + 1e-6 * energy.mean() + 1e-20


@cache
def _hadamard(size: int) -> Tensor:
    """With random signs, or inputs that move together would pile up in one output."""
    step = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
    signs = torch.randn(size, 1, generator=torch.Generator().manual_seed(0)).sign()
    return signs * reduce(torch.kron, [step] * (size.bit_length() - 1), torch.ones(1, 1))


def _eight_bits(graph: Graph, x: str, pieces: Iterable[Tensor]) -> str:
    """One step for each output and one for each token, so that no token's result depends on the others."""
    numbers, steps = map(torch.cat, zip(*map(_round_rows, pieces), strict=True))
    peak = graph.node("ReduceMax", graph.node("Abs", x), [1])
    step, zero = 1 / 127, torch.tensor(128, dtype=torch.uint8)
    x = graph.node("QuantizeLinear", graph.node("Div", x, peak), step, zero)
    product = graph.node("com.microsoft.MatMulIntegerToFloat", x, numbers.T, step, steps, zero)
    return graph.node("Mul", product, peak)


def _round_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    # AVX2 adds neighbouring products in 16 bits, which can overflow if their two weights add up to over 128.
    pairs = rows[:, :-1:2] + rows[:, 1::2]
    steps = torch.cat([rows, pairs], dim=1).abs_().amax(1).clamp_min_(1e-30) / 127
    return rows.div_(steps[:, None]).round_().to(torch.int8), steps


def _four_bits(graph: Graph, x: str, pieces: Iterable[Tensor], mean: Tensor) -> str:
    size = math.gcd(len(mean), _BLOCK)

    def pack(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        numbers, steps = _round_blocks(rows.view(len(rows), -1, size))
        nibbles = (numbers + 8).to(torch.uint8)
        return (
            nibbles[..., ::2] | nibbles[..., 1::2] << 4,
            steps[..., 0],
            (rows - (numbers * steps).flatten(1)) @ mean,
        )

    packed, steps, bias = map(torch.cat, zip(*map(pack, pieces), strict=True))
    settings = {"K": len(mean), "N": len(bias), "bits": 4, "block_size": size, "accuracy_level": 4}
    return graph.node("com.microsoft.MatMulNBits", x, packed, steps, "", "", bias, **settings)


def _round_blocks(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Numbers from -8 to 7, and each block's step. Of several steps, the one that loses least is kept."""
    low, high = blocks.amin(-1, keepdim=True), blocks.amax(-1, keepdim=True)
    extreme = torch.where(-low > high, low, high.clamp_min(1e-30))
    best, steps = torch.zeros_like(extreme), extreme / -8
    for reach in (7.3, 7.8, 8.3, 8.8, 9.3):
        numbers = (blocks * (-reach / extreme)).round_().clamp_(-8, 7)
        product = (numbers * blocks).sum(-1, keepdim=True)
        fitted = product / numbers.square_().sum(-1, keepdim=True)
        steps = fitted.where(product * fitted > best, steps)
        best = torch.fmax(best, product * fitted)
    return (blocks / steps).round_().clamp_(-8, 7), steps
