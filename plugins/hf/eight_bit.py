"""Linear layers for the CPU with 8-bit weights. All else, the cache too, stays in float32."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .kernels import MISSING, Kernel, Packer, UnsuitableError
from .stored import Matrix

# Without VNNI a processor adds pairs of products in 16 bits, so activations of over 7 bits would overflow.
_DIGIT = 63
_FEW_ROWS = 12
_TINY = 1e-30


def quantize(matrix: Matrix) -> tuple[Tensor, Tensor, Tensor]:
    """Whole numbers, and the scales of their rows and their columns.

    A column of small weights often meets large activations, which magnify its rounding. With a scale of its
    own it is rounded as finely as the others.
    """
    columns = torch.stack([block.abs().amax(0) for block in matrix.blocks()]).amax(0).clamp_min_(_TINY)
    numbers, rows = torch.empty(matrix.shape, dtype=torch.int8), torch.empty(matrix.shape[0])
    start = 0
    for block in matrix.blocks():
        even, end = block / columns, start + len(block)
        rows[start:end] = even.abs().amax(1).div_(127).clamp_min_(_TINY)
        numbers[start:end] = even.div_(rows[start:end, None]).round_()
        start = end
    return numbers, rows, columns


class Integer(Kernel):
    """FBGEMM's integer product, on x86.

    A few activations are hundreds of times the rest, which one byte each would round to nothing. So each
    goes in as two 7-bit digits, in two rows, and the weights are still read once.
    """

    def __init__(self, matrix: Matrix) -> None:
        super().__init__(matrix)
        numbers, rows, self._columns = quantize(matrix)
        zeros = torch.zeros(len(rows), dtype=torch.long)
        weight = torch._make_per_channel_quantized_tensor(numbers, rows.double(), zeros, 0)
        self._packed = torch.ops.quantized.linear_prepack(weight, None)
        self._multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
        self.itemsize = 1

    def forward(self, x: Tensor) -> Tensor:
        x = x * self._columns
        unit = x.abs().amax(-1, keepdim=True).div_(_DIGIT).clamp_min_(_TINY)
        high = x.div_(unit).round()
        digits = torch.stack([high, x.sub_(high).mul_(2 * _DIGIT)])
        coarse, fine = self._multiply(digits, 1.0, _DIGIT + 1, self._packed).unbind()
        y: Tensor = coarse.add(fine, alpha=1 / (2 * _DIGIT)).mul_(unit)
        return y if self.bias is None else y.add_(self.bias)


class Portable(Kernel):
    """torch's own kernel, on bfloat16 activations. It is slow for many rows, which widen the weights."""

    def __init__(self, matrix: Matrix) -> None:
        super().__init__(matrix)
        if self.in_features % 16:
            raise UnsuitableError("the kernel would read past the end of a row")
        self._numbers, self._rows, self._columns = quantize(matrix)
        self._ones = torch.ones(self.out_features, dtype=torch.bfloat16)
        self.itemsize = 1

    def forward(self, x: Tensor) -> Tensor:
        flat = (x * self._columns).reshape(-1, self.in_features)
        if len(flat) <= _FEW_ROWS:
            y = torch._weight_int8pack_mm(flat.bfloat16().contiguous(), self._numbers, self._ones)
        else:
            blocks = Matrix([self._numbers], None, self.dtype).blocks()
            y = torch.cat([nn.functional.linear(flat, block) for block in blocks], dim=1)
        y = (y * self._rows).view(*x.shape[:-1], -1)
        return y if self.bias is None else y.add_(self.bias)


def working_kernel(kernels: Sequence[Packer] = (Integer, Portable)) -> Packer | None:
    """The first that is right, also where every product is as large as it can be."""
    warnings.filterwarnings("ignore", ".*quantized tensor creation functions")
    weight = torch.randn(64, 256, generator=torch.Generator().manual_seed(0)).sign()
    x = weight[: _FEW_ROWS + 1] * torch.linspace(0.9, 1, 256)
    for kernel in kernels:
        try:
            layer = kernel(Matrix([weight], None, torch.float32))
            if all(torch.allclose(layer(rows), rows @ weight.T, rtol=0.01, atol=0.5) for rows in (x[:2], x)):
                return kernel
            print(f"{kernel.__name__} is passed over: its results are wrong")
        except MISSING as error:
            print(f"{kernel.__name__} is passed over: {error}")
    return None
