"""Reads a model's weights, in the precision that was asked for."""

from collections.abc import Callable
from typing import Any

import torch

from crossfade.sdk import UserError

from .devices import choose_dtype
from .eight_bit import Integer, working_kernel
from .kernels import Packer
from .stored import Checkpoint, defer, share_in_plain_layers

# A smaller model is fast enough as it is, and loses more by rounding.
_AUTO_EIGHT_BIT_WEIGHTS = 1.5e9
_MOST = 0.8

#: Loads the model in a dtype.
Reader = Callable[[torch.dtype], Any]


def read_weights(
    read: Reader, checkpoint: Checkpoint, precision: str, device: torch.device
) -> tuple[Any, Packer | None]:
    """The model, and the kernel for it if it is to have 8-bit weights. On a CPU it has yet to be packed."""
    if device.type != "cpu":
        return read(choose_dtype(precision, device)), None

    required = precision == "int8"
    if required or (
        precision == "auto" and checkpoint.narrow and checkpoint.weights >= _AUTO_EIGHT_BIT_WEIGHTS
    ):
        kernel = working_kernel()
        if required and not kernel:
            raise UserError("This build of torch can't run 8-bit weights on this CPU. Choose another dtype.")
        if required or kernel is Integer:
            network = read(checkpoint.narrow or torch.float32)
            if share_in_plain_layers(network) >= _MOST:
                defer(network, torch.float32)
                return network, kernel
            if required:
                raise UserError(
                    "int8 applies to plain linear layers, and this model has many of its weights elsewhere, "
                    "as a mixture of experts or a quantized model does. Choose another dtype."
                )
            del network

    dtype = choose_dtype(precision, device)
    narrow = checkpoint.narrow if dtype == torch.float32 else None
    network = read(narrow or dtype)
    if narrow and any(buffer.dtype == narrow for buffer in network.buffers()):
        # It has worked out some constants in 16 bits, as Gemma does, and float32 would have others.
        del network
        network = read(dtype)
    defer(network, dtype)
    return network, None
