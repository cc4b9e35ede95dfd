"""A leaner decoder layer for the Llama family, on the packed CPU path.

Each pass over the weights empties the processor's caches, so every small operation between them is slow.
This layer computes the same with four matrix products in place of seven, and about half the operations.
"""

from typing import Any

import torch
from torch import Tensor, nn

from crossfade.sdk import Row

from .packed import Batch, attend, empty_slot
from .probe import TOKENS, agrees

_LAYERS = ("LlamaDecoderLayer", "MistralDecoderLayer", "Qwen2DecoderLayer")


class FusedLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention, mlp = layer.self_attn, layer.mlp
        self.qkv = _stacked(attention.q_proj, attention.k_proj, attention.v_proj)
        self.out = attention.o_proj
        self.gate_up = _stacked(mlp.gate_proj, mlp.up_proj)
        self.down = mlp.down_proj
        self._activation = mlp.act_fn.forward
        self._gains = (layer.input_layernorm.weight.data, layer.post_attention_layernorm.weight.data)
        self._epsilon = layer.input_layernorm.variance_epsilon
        self._width, self._scaling = attention.head_dim, attention.scaling
        self._heads = (
            attention.q_proj.out_features // self._width,
            attention.k_proj.out_features // self._width,
        )
        self._signs = torch.tensor([-1, 1], dtype=self._gains[0].dtype).repeat_interleave(self._width // 2)

    def forward(
        self, hidden: Tensor, *, position_embeddings: tuple[Tensor, Tensor], packed_batch: Batch, **_: object
    ) -> Tensor:
        count, width = hidden.shape[1], self._width
        heads = self.qkv(self._norm(hidden, 0)).view(1, count, -1, width).transpose(1, 2)
        turning, value = heads.split_with_sizes((sum(self._heads), self._heads[1]), dim=1)
        cos, sin = position_embeddings
        turned = torch.addcmul(turning * cos, turning.roll(width // 2, -1), sin * self._signs)
        query, key = turned.split_with_sizes(self._heads, dim=1)
        attended = attend(self, query, key, value, None, packed_batch=packed_batch, scaling=self._scaling)[0]
        hidden = self.out(attended.reshape(1, count, -1)).add_(hidden)

        gate, up = self.gate_up(self._norm(hidden, 1)).chunk(2, dim=-1)
        output: Tensor = self.down(self._activation(gate).mul_(up)).add_(hidden)
        return output

    def _norm(self, hidden: Tensor, which: int) -> Tensor:
        return torch.rms_norm(hidden, hidden.shape[-1:], self._gains[which], self._epsilon)


@torch.no_grad()
def fuse_layers(network: Any) -> None:
    """Leaves any other architecture as it is, and any model whose fused layer gives another result."""
    layers = getattr(network.base_model, "layers", ())
    plain = getattr(network, "hf_quantizer", None) is None
    if not plain or not layers or any(type(layer).__name__ not in _LAYERS for layer in layers):
        return
    hidden: Tensor = network.get_input_embeddings()(torch.tensor([TOKENS]))
    angles = network.base_model.rotary_emb(hidden, torch.arange(len(TOKENS))[None])

    def change(layer: nn.Module) -> Tensor:
        batch = Batch([Row(0, 0, TOKENS)], [empty_slot()])
        output: Tensor = layer(hidden, position_embeddings=angles, packed_batch=batch)
        return (output - hidden).float()

    if agrees(change(FusedLayer(layers[0])), change(layers[0]), network.dtype):
        for index in range(len(layers)):
            layers[index] = FusedLayer(layers[index])


def _stacked(*parts: nn.Linear) -> nn.Linear:
    whole = nn.Linear(parts[0].in_features, sum(part.out_features for part in parts), False, "meta")
    whole.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
    if parts[0].bias is not None:
        whole.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
    return whole
