"""Linear layers for the CPU on which a few rows cost about what one does.

Decoding is bound by reading the weights, so more branches should be nearly free. torch's default kernel
can take twice as long for a second. The best kernel differs by processor, and most are private operations,
so the candidates are checked and timed at load.
"""

import ctypes
import itertools
import math
import platform
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

from .probe import agrees
from .stored import Matrix, StoredLinear, places

# More than a processor's caches hold, as a whole model is.
_PROBE_WEIGHTS = 2**25
# Timings are noisy, so a later candidate has to win clearly.
_CLEARLY_FASTER = 0.7
# Each holds a layer twice while it packs it.
_MOST_PACKERS = 4


class UnsuitableError(Exception):
    """The kernel can't hold these weights."""


class Kernel(nn.Module):
    #: The bytes that hold one weight.
    itemsize: int

    def __init__(self, matrix: Matrix) -> None:
        super().__init__()
        self.out_features, self.in_features = matrix.shape
        self.bias, self.dtype, self.itemsize = matrix.bias, matrix.dtype, matrix.dtype.itemsize


class Stock(Kernel):
    def __init__(self, matrix: Matrix) -> None:
        super().__init__(matrix)
        self.weight = matrix.whole()

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


class Transposed(Stock):
    def forward(self, x: Tensor) -> Tensor:
        y = (self.weight @ x.reshape(-1, x.shape[-1]).T).T.contiguous().view(*x.shape[:-1], -1)
        return y if self.bias is None else y + self.bias


class OneDnn(Kernel):
    def __init__(self, matrix: Matrix) -> None:
        super().__init__(matrix)
        self._packed = torch.ops.mkldnn._reorder_linear_weight(matrix.whole(), None)
        self._multiply = torch.ops.mkldnn._linear_pointwise.default

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self._multiply(x, self._packed, self.bias, "none", [], "")
        return y


class Halved(Kernel):
    """float32 arithmetic on weights that are held in 16 bits, with no need of a compiler.

    FBGEMM widens them from float16 in its registers. That has bfloat16's digits but not its range, so it
    is used only where it changes the weights by less than float32 would round them.
    """

    def __init__(self, matrix: Matrix) -> None:
        super().__init__(matrix)
        if matrix.dtype != torch.float32:
            raise UnsuitableError("it computes in float32 only")
        sizes = [(block.norm(), block.half().float().sub_(block).norm()) for block in matrix.blocks()]
        size, error = torch.tensor(sizes).norm(dim=0)
        if not error <= size * 2**-24:
            raise UnsuitableError("these weights need more than 16 bits")
        self._packed = torch.ops.quantized.linear_prepack_fp16(matrix.whole(), matrix.bias)
        self._multiply = torch.ops.quantized.linear_dynamic_fp16.default
        self.itemsize = 2

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self._multiply(x, self._packed)
        return y


Packer = Callable[[Matrix], Kernel]
#: What an operation raises where this build of torch, or this processor, lacks it.
MISSING = (RuntimeError, AttributeError, TypeError)


@torch.no_grad()
def fastest_first(
    network: nn.Module, kernels: Sequence[Packer] = (Halved, OneDnn, Stock, Transposed)
) -> list[Packer]:
    """Those that give the right result on the model's first layers."""
    layers = [getattr(*place) for place in places(network, StoredLinear)]
    sizes = itertools.accumulate(math.prod(layer.matrix.shape) for layer in layers)
    sample = layers[: 1 + sum(size < _PROBE_WEIGHTS for size in sizes)]
    pairs = [torch.randn(1, 2, layer.matrix.shape[1], dtype=layer.dtype) for layer in sample]
    working: dict[Packer, list[Kernel]] = {}
    for kernel in kernels if sample else ():
        try:
            packed = [kernel(layer.matrix) for layer in sample]
            if agrees(packed[0](pairs[0]).float(), Stock(sample[0].matrix)(pairs[0]).float(), pairs[0].dtype):
                working[kernel] = packed
        except (UnsuitableError, *MISSING) as error:
            print(f"{kernel.__name__} is passed over: {error}")

    seconds = dict.fromkeys(working, math.inf)
    for _, (kernel, packed) in itertools.product(range(5), working.items()):
        start = time.perf_counter()
        for one, pair in zip(packed, pairs, strict=True):
            one(pair)
        seconds[kernel] = min(seconds[kernel], time.perf_counter() - start)
    print("Seconds for a pair of rows:", {kernel.__name__: round(s, 4) for kernel, s in seconds.items()})
    good_enough = min(seconds.values(), default=0) / _CLEARLY_FASTER
    return sorted(working, key=lambda kernel: max(seconds[kernel], good_enough))


def pack(network: nn.Module, kernels: Sequence[Packer]) -> None:
    """Gives each linear layer the first kernel that suits it."""

    def replace(place: tuple[nn.Module, str]) -> None:
        stored = getattr(*place)
        setattr(*place, stored.layer if stored.is_needed else _first_to_suit(kernels, stored.matrix))

    # Most of the packing is done on one thread, so several layers go at once.
    with ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_PACKERS)) as threads:
        list(threads.map(replace, places(network, StoredLinear)))
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # It would keep what packing freed: half as much as the weights.
    held: Counter[str] = Counter()
    for layer in network.modules():
        if isinstance(layer, Kernel):
            held[type(layer).__name__] += layer.in_features * layer.out_features * layer.itemsize
    print(f"Linear layers hold {held.total():,} bytes:", dict(held))


def _first_to_suit(kernels: Sequence[Packer], matrix: Matrix) -> Kernel:
    for kernel in kernels:
        try:
            return kernel(matrix)
        except UnsuitableError:
            continue
    return Stock(matrix)
