"""The packed path's recurrent layers: Mamba, gated delta nets, short convolutions and the like.

Each runs transformers' own code. Their states have one size whatever the length, so the rows that are
decoding make an ordinary batch, and the layer's weights are read once for them all.
"""

import copy
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache

from .batch import Slot, current

_STATES = ("conv_states", "recurrent_states")


def by_row(network: Any) -> dict[Any, Callable[..., Any]]:
    """A `forward` for each such module. They all have a convolution over the last few tokens."""
    cache = DynamicCache(config=network.config)
    return {
        module: partial(_mix, module.forward, module.layer_idx, cache, cache.layers[module.layer_idx])
        for module in network.modules()
        if hasattr(module, "layer_idx")
        and any(isinstance(child, nn.Conv1d) for child in module.children())
        and "cache" in inspect.signature(module.forward).parameters
    }


def _mix(
    forward: Callable[..., Tensor],
    index: int,
    cache: Any,
    empty: Any,
    /,
    hidden_states: Tensor,
    *_: Any,
    **__: Any,
) -> Tensor:
    def run(slots: Sequence[Slot], inputs: Tensor) -> Tensor:
        held = [slot.states.get(index) or copy.deepcopy(empty) for slot in slots]
        cache.layers[index] = layer = held[0] if len(held) == 1 else _stacked(held)
        output = forward(inputs, cache=cache)
        cache.layers[index] = empty
        for row, (slot, own) in enumerate(zip(slots, held, strict=True)):
            slot.states[index] = own
            if own is not layer:
                for state, states in zip(tensors(own), tensors(layer), strict=True):
                    state.copy_(states[row : row + 1])
        return output

    batch = current.get()
    inputs = hidden_states.split_with_sizes(batch.counts, dim=1)
    outputs: dict[int, Tensor] = {}
    if steps := [i for i, row in enumerate(batch.rows) if row.start and len(row.tokens) == 1]:
        together = run([batch.slots[i] for i in steps], torch.cat([inputs[i] for i in steps]))
        outputs = dict(zip(steps, together.chunk(len(steps)), strict=True))
    rows = enumerate(zip(batch.slots, inputs, strict=True))
    return torch.cat([outputs[i] if i in outputs else run([slot], x) for i, (slot, x) in rows], dim=1)


def tensors(layer: Any) -> list[Tensor]:
    return [state for name in _STATES for state in getattr(layer, name).values() if state is not None]


def _stacked(layers: Sequence[Any]) -> Any:
    stacked = copy.copy(layers[0])
    for name in _STATES:
        each = [getattr(layer, name) for layer in layers]
        joined = {i: None if x is None else torch.cat([own[i] for own in each]) for i, x in each[0].items()}
        setattr(stacked, name, joined)
    return stacked
