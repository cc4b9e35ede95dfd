"""Makes a network compute in float32 while its large weights stay as its files have them.

transformers maps the files when it is asked for the dtype that they hold, so the model is never in memory
whole. It is slow that way, which is enough for converting it and checking it.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# In float32, a block of so many weights stays in the processor's cache.
_BLOCK = 2**20


class StandIn(nn.Module):
    """Takes a layer's place. A model that asks for the layer's `weight` gets the real layer back."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.__dict__["layer"] = layer  # Not as a child, whose dtype would pass for the model's.
        self.is_needed = False

    def __getattr__(self, name: str) -> Any:
        if name in self._parameters:
            return self._parameters[name]
        if name == "weight":
            self.is_needed = True
            self.layer.float()
        return getattr(self.layer, name)


class StoredLinear(StandIn):
    @property
    def matrix(self) -> Tensor:
        """Shaped (outputs, inputs)."""
        weight: Tensor = self.layer.weight.data
        return weight.T if isinstance(self.layer, Conv1D) else weight

    def forward(self, x: Tensor) -> Tensor:
        blocks = self.matrix.split(max(1, _BLOCK // self.matrix.shape[1]))
        y = torch.cat([nn.functional.linear(x, block.float()) for block in blocks], dim=-1)
        return y if self.layer.bias is None else y.add_(self.layer.bias)


class StoredEmbedding(StandIn):
    def __init__(self, layer: nn.Embedding) -> None:
        super().__init__(layer)
        # transformers reads a model's dtype and device off its first parameter.
        self.marker = nn.Parameter(torch.empty(0))

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        rows: Tensor = self.layer(*args, **kwargs)
        return rows.float()


def is_convertible(config: Any) -> bool:
    """A mixture of experts, or a model that is quantized already, keeps its weights outside plain layers."""
    return not re.search(
        r'"quantization_config": \{|"\w*experts": ([2-9]|\d\d)', config.to_json_string(False)
    )


def stored_dtype(folder: Path) -> torch.dtype | None:
    """The 16-bit dtype of a model's files, if every tensor has the same one."""
    kinds = set()
    try:
        for path in folder.glob("*.safetensors"):
            with safe_open(path, "pt") as file:
                kinds |= {tensor.get_dtype() for tensor in map(file.get_slice, file.keys())}
    except (OSError, SafetensorError):
        return None  # transformers will say what is wrong.
    return {("BF16",): torch.bfloat16, ("F16",): torch.float16}.get(tuple(kinds))


def read_widened(read: Callable[[torch.dtype], Any], stored: torch.dtype, *, exact: bool) -> Any:
    """Unless it has to be `exact`, a few constants and embeddings are worked out in the stored dtype."""
    network = read(stored)
    if exact and stored != torch.float32 and any(buffer.dtype == stored for buffer in network.buffers()):
        # It has worked out some constants in 16 bits, as Gemma does, and float32 would have others.
        del network
        network = read(torch.float32)
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Embedding or (isinstance(layer, nn.Embedding) and not exact):
            network.set_submodule(name, StoredEmbedding(layer))
        elif _is_linear(layer):
            network.set_submodule(name, StoredLinear(layer))
    nn.Module.to(network, torch.float32)
    network.config.dtype = torch.float32
    return network


@torch.no_grad()
def _is_linear(layer: nn.Module) -> bool:
    if type(layer) in (nn.Linear, Conv1D):
        return True
    if not isinstance(layer, nn.Linear):
        return False
    # A subclass, as Falcon has, is plain if it computes the same.
    x = torch.linspace(-1, 1, layer.in_features, dtype=layer.weight.dtype)[None]
    try:
        return torch.allclose(layer(x), nn.Linear.forward(layer, x), rtol=0.02, atol=0.02)
    except (TypeError, RuntimeError):
        return False
