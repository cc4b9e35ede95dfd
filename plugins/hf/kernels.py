"""Linear layers for the CPU on which two rows cost about what one does.

Decoding is bound by reading the weights, so a second branch should be nearly free. torch's default kernel
can take twice as long for it. The best kernel differs by processor, and oneDNN's is a private operation,
so the candidates are checked and timed at load.
"""

import itertools
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from .probe import agrees

# More than a processor's caches hold, as a whole model is.
_PROBE_BYTES = 128 * 2**20
# Timings are noisy, so a later candidate has to win clearly.
_CLEARLY_FASTER = 0.85


class Stock(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


class Transposed(Stock):
    def forward(self, x: Tensor) -> Tensor:
        y = (self.weight @ x.reshape(-1, x.shape[-1]).T).T.contiguous().view(*x.shape[:-1], -1)
        return y if self.bias is None else y + self.bias


class OneDnn(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), None)
        self._multiply = torch.ops.mkldnn._linear_pointwise.default
        self.bias = bias

    @property
    def weight(self) -> Tensor:
        """Slow, but right, for the few models that read a layer's weight themselves."""
        dense: Tensor = self._packed.to_dense()
        return dense

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self._multiply(x, self._packed, self.bias, "none", [], "")
        return y


Kernel = Callable[[Tensor, Tensor | None], nn.Module]


@torch.no_grad()
def tune_linear_layers(network: nn.Module, kernels: Sequence[Kernel] = (OneDnn, Stock, Transposed)) -> None:
    places = [
        (parent, name)
        for parent in network.modules()
        for name, child in parent.named_children()
        if type(child) in (nn.Linear, Conv1D) and type(child.weight) is nn.Parameter
    ]
    if not places:
        return
    sizes = itertools.accumulate(_weights(*place)[0].nbytes for place in places)
    count = 1 + sum(size < _PROBE_BYTES for size in sizes)
    kernel = _fastest(kernels, [_weights(*place) for place in places[:count]])
    # One at a time, so that the weights are never in memory twice.
    for parent, name in places:
        setattr(parent, name, kernel(*_weights(parent, name)))


def _weights(parent: nn.Module, name: str) -> tuple[Tensor, Tensor | None]:
    layer = getattr(parent, name)
    weight = layer.weight.data.T if isinstance(layer, Conv1D) else layer.weight.data
    return weight, None if layer.bias is None else layer.bias.data


def _fastest(kernels: Sequence[Kernel], sample: Sequence[tuple[Tensor, Tensor | None]]) -> Kernel:
    pairs = [torch.randn(1, 2, weight.shape[1], dtype=weight.dtype) for weight, _ in sample]
    expected = Stock(*sample[0])(pairs[0]).float()
    working: dict[Kernel, list[nn.Module]] = {}
    for kernel in kernels:
        try:
            layers = [kernel(*weights) for weights in sample]
            if agrees(layers[0](pairs[0]).float(), expected, pairs[0].dtype):
                working[kernel] = layers
        except (RuntimeError, AttributeError, TypeError) as error:
            print(f"{kernel} is not available: {error}")

    seconds = dict.fromkeys(working, float("inf"))
    for _, (kernel, layers) in itertools.product(range(5), working.items()):
        start = time.perf_counter()
        for layer, pair in zip(layers, pairs, strict=True):
            layer(pair)
        seconds[kernel] = min(seconds[kernel], time.perf_counter() - start)
    print("Seconds for a pair of rows:", seconds)
    best = min(seconds.values(), default=0)
    return next((kernel for kernel, taken in seconds.items() if taken * _CLEARLY_FASTER <= best), Stock)
