"""Attention for the packed path: it takes the rows apart again, and gives each its own cache."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from crossfade.sdk import Row

_GROWTH_TOKENS = 256
# From about here a CPU reads a float32 cache faster, in the end twice as fast, if it runs along the tokens.
_LONG_TOKENS = 512
# The most attention scores that are held at once for such a cache.
_MOST_SCORES = 2**21
# Arguments by which a model asks for more than plain causal attention.
_UNSUPPORTED = ("sliding_window", "softcap", "s_aux", "position_bias")


class History:
    """One layer's cache for one slot, shaped (1, groups of heads, tokens, a key then a value).

    It is written in place. It grows and shrinks in blocks, so it never holds much more than its tokens.
    """

    def __init__(self) -> None:
        self.stored = torch.empty(0, 0, 0, 0)

    def write(self, start: int, new: Tensor) -> Tensor:
        """Gives everything up to the end of `new`."""
        _, groups, count, width = new.shape
        self.make_room(start, start + count, groups, width, new).narrow(2, start, count).copy_(new)
        return self.stored.narrow(2, 0, start + count)

    def make_room(self, start: int, end: int, groups: int, width: int, like: Tensor) -> Tensor:
        """Keeps the first `start` tokens."""
        if not end <= self.stored.shape[2] <= end + 2 * _GROWTH_TOKENS:
            # An odd number of cache lines, or the rows would all compete for the same few.
            room = (end + _GROWTH_TOKENS) // 32 * 32 + 16
            if end >= _LONG_TOKENS and like.is_cpu and like.dtype == torch.float32:
                resized = like.new_empty(1, groups, width, room).mT
            else:
                resized = like.new_empty(1, groups, room, width)
            if start:
                resized[:, :, :start] = self.stored[:, :, :start]
            self.stored = resized
        return self.stored


#: By layer.
Slot = defaultdict[int, History]


def empty_slot() -> Slot:
    return defaultdict(History)


@dataclass
class Batch:
    rows: Sequence[Row]
    slots: Sequence[Slot]
    #: Layers are told apart by the order of their calls, as not every module knows its index.
    layers: Iterator[int] = field(default_factory=itertools.count)


def attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packed_batch: Batch,
    scaling: float | None = None,
    **extras: Any,
) -> tuple[Tensor, None]:
    """Takes tensors shaped (1, heads, tokens, width), and gives one shaped (1, tokens, heads, width)."""
    if attention_mask is not None or any(extras.get(name) is not None for name in _UNSUPPORTED):
        raise NotImplementedError("its attention is not plainly causal")
    layer = next(packed_batch.layers)
    _, heads, count, width = query.shape
    groups, widths = key.shape[1], (width, value.shape[3])
    sharing = heads // groups
    lengths = [len(row.tokens) for row in packed_batch.rows]
    # What is done row by row is all that a second branch costs, so as much as can be is done for all.
    # The heads of a group pose as positions, so the cache is read once for each group.
    grouped = query.reshape(groups, sharing, count, width).transpose(1, 2).reshape(1, groups, -1, width)
    queries = grouped.split_with_sizes([length * sharing for length in lengths], dim=2)
    entries = torch.cat([key, value], dim=3).split_with_sizes(lengths, dim=2)
    scale = width**-0.5 if scaling is None else scaling
    outputs = []
    for row, slot, q, new in zip(packed_batch.rows, packed_batch.slots, queries, entries, strict=True):
        keys, values = slot[layer].write(row.start, new).split_with_sizes(widths, dim=3)
        causal = _by_kernel if keys.stride(3) == 1 else _by_products
        outputs.append(causal(q, keys, values, sharing, scale))
    output = torch.cat(outputs, dim=2).reshape(groups, count, -1).transpose(0, 1)
    return output.contiguous().view(1, count, heads, -1), None


def _by_kernel(query: Tensor, keys: Tensor, values: Tensor, sharing: int, scale: float) -> Tensor:
    """Attention for the last tokens of a sequence, with `sharing` queries each."""
    new = query.shape[2] // sharing
    visible = None if new == 1 else _visible(new, keys.shape[2], sharing, query.device)
    return scaled_dot_product_attention(query, keys, values, visible, scale=scale)


def _by_products(query: Tensor, keys: Tensor, values: Tensor, sharing: int, scale: float) -> Tensor:
    """The same, for a cache that runs along the tokens."""
    _, groups, total, _ = keys.shape
    end = total - query.shape[2] // sharing
    at_once = max(1, _MOST_SCORES // (groups * sharing * total))
    outputs = []
    for some in (query[0] * scale).split(at_once * sharing, dim=1):
        new = some.shape[1] // sharing
        end += new
        scores = torch.bmm(some, keys[0, :, :end].mT)
        if new > 1:
            scores[:, :, -new:].masked_fill_(~_visible(new, new, sharing, query.device), -torch.inf)
        outputs.append(torch.bmm(scores.softmax(-1), values[0, :, :end]))
    return torch.cat(outputs, dim=1)[None]


def _visible(new: int, total: int, sharing: int, device: torch.device) -> Tensor:
    """Which of `total` tokens each query of the last `new` may see."""
    causal = torch.ones(new, total, dtype=torch.bool, device=device).tril(total - new)
    return causal.repeat_interleave(sharing, dim=0)
