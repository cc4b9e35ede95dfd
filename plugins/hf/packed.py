"""The fast path: every row's new tokens in one sequence, so that one pass over the weights serves them all.

Only attention mixes positions, so only attention is replaced. It takes the rows apart again and gives
each its own cache. There is no padding, and a prefill can share a pass with other replies' decoding.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, DynamicCache
from transformers.cache_utils import DynamicLayer

from crossfade.sdk import LogitsModel, Row

from .probe import TOKENS, agrees, plain_logits

_ATTENTION = "crossfade_packed"
_GROWTH_TOKENS = 256
# Arguments by which a model asks for more than plain causal attention.
_UNSUPPORTED = ("sliding_window", "softcap", "s_aux", "position_bias")


class _History:
    """One layer's keys or values for one slot, shaped (1, heads, tokens, width). It grows in blocks."""

    def __init__(self) -> None:
        self.stored = torch.empty(0, 0, 0, 0)

    def write(self, start: int, new: torch.Tensor) -> torch.Tensor:
        """Gives everything up to the end of `new`."""
        end = start + new.shape[2]
        if start == 0 or end > self.stored.shape[2]:
            larger = new.new_empty(1, new.shape[1], end + _GROWTH_TOKENS, new.shape[3])
            if start:
                larger[:, :, :start] = self.stored[:, :, :start]
            self.stored = larger
        self.stored[:, :, start:end] = new
        return self.stored[:, :, :end]


_Slot = defaultdict[int, tuple[_History, _History]]


def empty_slot() -> _Slot:
    return defaultdict(lambda: (_History(), _History()))


@dataclass
class Batch:
    rows: Sequence[Row]
    slots: Sequence[_Slot]
    #: Layers are told apart by the order of their calls, as not every module knows its index.
    layers: Iterator[int] = field(default_factory=itertools.count)


class PackedModel(LogitsModel):
    def __init__(self, network: Any) -> None:
        self._network = network
        self._device = network.device
        self._slots: defaultdict[int, _Slot] = defaultdict(empty_slot)
        # About a second of work either way, which bounds how long a prefill holds up the others.
        self.prefill_tokens = 96 if self._device.type == "cpu" else 2048

    @classmethod
    def if_exact(cls, network: Any) -> Self | None:
        """None for an architecture that this path would get wrong."""
        original = network.config._attn_implementation
        try:
            layers = DynamicCache(config=network.config).layers
            if not network.is_backend_compatible() or any(type(x) is not DynamicLayer for x in layers):
                return None
            a, b = TOKENS, TOKENS[::-1]
            expected = torch.stack([plain_logits(network, a)[-1], plain_logits(network, b)[-1]])
            AttentionInterface.register(_ATTENTION, attend)
            network.set_attn_implementation(_ATTENTION)
            model = cls(network)
            model.forward([Row(0, 0, a[:5]), Row(1, 0, b[:-1])])
            logits = model.forward([Row(0, 5, a[5:]), Row(1, len(b) - 1, b[-1:])])
            if agrees(logits, expected, network.dtype):
                return model
            print("The packed path disagrees with the model's own forward pass.")
        except Exception as error:
            print(f"The packed path can't run this model: {error!r}")
        network.set_attn_implementation(original)
        return None

    def forward(self, rows: Sequence[Row]) -> ArrayLike:
        return self._run(rows, [end - 1 for end in itertools.accumulate(len(row.tokens) for row in rows)])

    def forward_all(self, row: Row) -> ArrayLike:
        return self._run([row], range(len(row.tokens)))

    @torch.inference_mode()
    def _run(self, rows: Sequence[Row], scored: Sequence[int]) -> ArrayLike:
        tokens = [token for row in rows for token in row.tokens]
        positions = [row.start + offset for row in rows for offset in range(len(row.tokens))]
        output = self._network(
            input_ids=torch.tensor([tokens], device=self._device),
            position_ids=torch.tensor([positions], device=self._device),
            use_cache=False,
            # On the CPU, so that it can index a tensor on any device.
            logits_to_keep=torch.tensor(scored),
            packed_batch=Batch(rows, [self._slots[row.slot] for row in rows]),
        )
        logits: ArrayLike = output.logits[0].float().cpu().numpy()
        return logits

    @torch.inference_mode()
    def copy_prefix(self, source: int, target: int, length: int) -> bool:
        for layer, pair in self._slots[source].items():
            for original, copy in zip(pair, self._slots[target][layer], strict=True):
                copy.write(0, original.stored[:, :, :length])
        return True


def attend(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    packed_batch: Batch,
    scaling: float | None = None,
    **extras: Any,
) -> tuple[torch.Tensor, None]:
    if attention_mask is not None or any(extras.get(name) is not None for name in _UNSUPPORTED):
        raise NotImplementedError("its attention is not plainly causal")
    layer = next(packed_batch.layers)
    lengths = [len(row.tokens) for row in packed_batch.rows]
    parts = (tensor.split_with_sizes(lengths, dim=2) for tensor in (query, key, value))
    outputs = []
    for row, slot, q, k, v in zip(packed_batch.rows, packed_batch.slots, *parts, strict=True):
        keys, values = slot[layer]
        outputs.append(_causal(q, keys.write(row.start, k), values.write(row.start, v), scaling))
    return torch.cat(outputs, dim=1), None


def _causal(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float | None
) -> torch.Tensor:
    """Attention for the last tokens of a sequence, shaped (1, tokens, heads, width)."""
    _, heads, new, width = query.shape
    _, groups, total, _ = keys.shape
    if new == 1:
        # Heads that share keys pose as positions, so the cache is read once for each group.
        grouped = query.reshape(1, groups, heads // groups, width)
        return scaled_dot_product_attention(grouped, keys, values, scale=scale).reshape(1, 1, heads, -1)
    visible = torch.ones(new, total, dtype=torch.bool, device=query.device).tril(total - new)
    output = scaled_dot_product_attention(query, keys, values, visible, scale=scale, enable_gqa=True)
    return output.transpose(1, 2)
