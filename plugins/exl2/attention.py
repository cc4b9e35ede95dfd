"""Paged attention, which a job with several prompts needs: flash-attn's where it works, else one in torch."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from crossfade.sdk import UserError

Attention = Callable[..., Tensor]

# The most elements in a temporary tensor, unless one sequence's keys are more. The GPU is nearly full.
_MOST_ELEMENTS = 2**24


def choose_attention(wanted: str, config: Any, devices: Iterable[torch.device]) -> Attention:
    if wanted == "torch":
        return paged_attention
    try:
        flash: Attention = importlib.import_module("flash_attn").flash_attn_with_kvcache
        for device in devices:
            _compare(flash, config, device)
    except Exception as error:  # Missing, too old, built for another torch, or on a GPU before Ampere.
        cause = str(error).strip().partition("\n")[0]
        if wanted == "flash":
            raise UserError(f"flash-attn does not work here: {cause}. Set attention to auto.") from None
        print(f"Attention runs in torch, since flash-attn does not work here: {cause}")
        return paged_attention
    return flash


def _compare(flash: Attention, config: Any, device: torch.device) -> None:
    def noise(*shape: int) -> Tensor:
        return torch.randn(*shape, config.head_dim, dtype=torch.half, device=device)

    heads = config.num_key_value_heads
    arguments: dict[str, Any] = {
        "q": noise(2, 1, config.num_attention_heads),
        "k": noise(2, 1, heads),
        "v": noise(2, 1, heads),
        "k_cache": noise(2, 256, heads),
        "v_cache": noise(2, 256, heads),
        "cache_seqlens": torch.tensor([3, 9], dtype=torch.int32, device=device),
        "block_table": torch.tensor([[1], [0]], dtype=torch.int32, device=device),
        "causal": True,
        "softmax_scale": config.head_dim**-0.5,
        "window_size": (5, 5),
    }
    if config.attn_logit_softcapping:
        arguments["softcap"] = config.attn_logit_softcapping
    if not torch.allclose(flash(**arguments), paged_attention(**arguments), atol=0.02):
        raise ValueError("its results are wrong")


def paged_attention(
    *,
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    k_cache: Tensor,
    v_cache: Tensor,
    cache_seqlens: Tensor,
    block_table: Tensor,
    causal: bool,
    softmax_scale: float,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0,
) -> Tensor:
    """`flash_attn_with_kvcache`, as far as ExLlamaV2 uses it. It never waits for the GPU.

    `q`, `k` and `v` are (rows, tokens, heads, size), and the caches (pages, page size, heads, size).
    Without `k` and `v`, the new tokens are in the cache already and `cache_seqlens` counts them.
    """
    assert causal
    rows, count, heads, _ = q.shape
    page_size, table = k_cache.shape[1], block_table.long()
    positions = cache_seqlens.long()[:, None] + torch.arange(count, device=q.device)
    if k is None or v is None:
        positions -= count
    else:
        places = table.gather(1, positions // page_size), positions % page_size
        k_cache[places], v_cache[places] = k, v

    cached = torch.arange(table.shape[1] * page_size, device=q.device)
    row_step = max(1, _MOST_ELEMENTS // (table.shape[1] * k_cache[0].numel()))
    # A soft cap needs every head's scores at once. Otherwise the mask is the largest.
    planes = heads if softcap else heads // k_cache.shape[2]
    token_step = max(1, _MOST_ELEMENTS // (min(rows, row_step) * planes * len(cached)))
    output = q.new_empty(q.shape)
    for batch in _slices(rows, row_step):
        # Past a sequence's end lie leftovers. A mask would not keep a NaN among them out.
        unused = (cached > positions[batch, -1:])[:, :, None, None]
        keys, values = (
            cache[table[batch]].flatten(1, 2).masked_fill_(unused, 0).transpose(1, 2)
            for cache in (k_cache, v_cache)
        )
        for tokens in _slices(count, token_step):
            own = positions[batch, tokens, None]
            visible = cached <= own
            if window_size[0] >= 0:
                visible &= cached >= own - window_size[0]
            output[batch, tokens] = _attend(q[batch, tokens], keys, values, visible, softmax_scale, softcap)
    return output


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _attend(q: Tensor, keys: Tensor, values: Tensor, visible: Tensor, scale: float, softcap: float) -> Tensor:
    rows, count, heads, size = q.shape
    # Heads that share their keys are laid out as more queries, which saves a copy of the keys for each.
    queries = q.transpose(1, 2).reshape(rows, keys.shape[1], -1, size).contiguous()
    mask = visible.repeat(1, heads // keys.shape[1], 1)[:, None]
    if softcap:
        scores = (queries.float() @ keys.float().mT).mul_(scale / softcap).tanh_().mul_(softcap)
        mixed = scores.masked_fill_(~mask, -torch.inf).softmax(-1).to(values.dtype) @ values
    else:
        mixed = scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
    return mixed.reshape(rows, heads, count, size).transpose(1, 2)
