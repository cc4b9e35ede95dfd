import itertools
import sys
from types import SimpleNamespace
from unittest import mock

import torch

from . import tiny
from .support import check, job, load, refused, text


def one_query_at_a_time(*, q, k, v, k_cache, v_cache, cache_seqlens, block_table, softmax_scale, **extra):
    """flash_attn_with_kvcache, as its documentation describes it."""
    window, softcap = extra.get("window_size", (-1, -1))[0], extra.get("softcap")
    output, page, count = torch.empty_like(q), k_cache.shape[1], q.shape[1]
    for row, token in itertools.product(range(len(q)), range(count)):
        position = int(cache_seqlens[row]) + token - (count if k is None else 0)
        if k is not None:
            place = block_table[row, position // page], position % page
            k_cache[place], v_cache[place] = k[row, token], v[row, token]
        span = slice(max(0, position - window) if window >= 0 else 0, position + 1)
        keys, values = (
            cache[block_table[row]].flatten(0, 1)[span].repeat_interleave(q.shape[2] // cache.shape[2], 1)
            for cache in (k_cache, v_cache)
        )
        scores = torch.einsum("hd,thd->ht", q[row, token].float(), keys.float()) * softmax_scale
        scores = softcap * (scores / softcap).tanh() if softcap else scores
        output[row, token] = torch.einsum("ht,thd->hd", scores.softmax(-1), values.float())
    return output


def test_torch_attention_keeps_flash_attns_contract(folder):
    device = load(tiny.write(folder / "model")).generator.cache.key_states[0].device
    from crossfade_plugin import attention

    torch.manual_seed(0)
    table = torch.tensor([[4, 1, 0], [2, 5, 3]], dtype=torch.int32, device=device)
    lengths = torch.tensor([14, 40], dtype=torch.int32, device=device)
    extras = ({}, {"window_size": (6, 6)}, {"softcap": 1.5})
    for count, appended, extra, most in itertools.product((1, 5), (True, False), extras, (1, 2**24)):
        q, k, v = (torch.randn(2, count, heads, 32, device=device).half() for heads in (6, 2, 2))
        caches = torch.randn(2, 6, 16, 2, 32, device=device).half()
        caches[:, 0] = caches[:, 3, 13:] = torch.nan  # Beyond the ends of both rows.
        arguments = {"q": q, "k": k if appended else None, "v": v if appended else None, "causal": True}
        arguments |= {"cache_seqlens": lengths, "block_table": table, "softmax_scale": 0.3, **extra}
        ours = caches.clone()
        expected = one_query_at_a_time(k_cache=caches[0], v_cache=caches[1], **arguments)
        with mock.patch.object(attention, "_MOST_ELEMENTS", most):
            output = attention.paged_attention(k_cache=ours[0], v_cache=ours[1], **arguments)
        torch.testing.assert_close(output, expected, atol=0.005, rtol=0)
        torch.testing.assert_close(ours, caches, atol=0, rtol=0, equal_nan=True)


def installed(function):
    return mock.patch.dict(
        sys.modules, flash_attn=function and SimpleNamespace(flash_attn_with_kvcache=function)
    )


def test_flash_attn_is_used_where_it_works(folder):
    model = tiny.write(folder / "model")
    load(model)  # What is first imported under the patch would be forgotten after it.
    for wanted, used in (("auto", True), ("flash", True), ("torch", False)):
        flash = mock.Mock(side_effect=one_query_at_a_time)
        with installed(flash):
            engine = load(model, attention=wanted)
        flash.reset_mock()
        check(engine, job([text(9), text(12)]))
        assert flash.called == used


def test_torch_takes_over_where_flash_attn_is_missing_or_fails(folder):
    model = tiny.write(folder / "model")
    load(model)
    too_old = mock.Mock(side_effect=RuntimeError("FlashAttention only supports Ampere GPUs or newer."))
    for flash, cause in ((None, "flash_attn"), (too_old, "Ampere"), (lambda q, **_: q, "results are wrong")):
        with installed(flash):
            check(load(model), job([text(9), text(12)]))
            with refused(cause):
                load(model, attention="flash")
