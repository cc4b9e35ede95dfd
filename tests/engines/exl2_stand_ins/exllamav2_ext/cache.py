"""The quantized cache has the real one's shapes, and rounds plainly where that one first rotates."""

import torch


def count_match(page, prompt, length):
    length = min(length, prompt.shape[1])
    return int((page[0, :length] == prompt[0, :length]).cumprod(0).sum())


def cache_rotate(cache, order, _buffer):
    cache[order.long()] = cache[order.long().roll(-1)]


def fp16_to_q_kv(
    k, k_bytes, k_scales, v, v_bytes, v_scales, _rows, start, count, page, lengths, table, _bits
):
    places = _places(page, table, lengths, lengths + count) if page else slice(start, start + count)
    for floats, packed, scales in ((k, k_bytes, k_scales), (v, v_bytes, v_scales)):
        narrow = packed.shape[-1] < floats.shape[-1]
        top = 7 if narrow else 127
        groups = floats[0, places].float().unflatten(-1, (-1, 32))
        step = (groups.abs().amax(-1, keepdim=True) / top).clamp(min=1e-6)
        levels = ((groups / step).round() + top).flatten(-2).to(torch.uint8)
        packed[0, places] = levels[..., ::2] | levels[..., 1::2] << 4 if narrow else levels
        scales[0, places] = step[..., 0].half()


def q_to_fp16_kv(
    k_bytes, k, k_scales, v_bytes, v, v_scales, _rows, start, count, page, lengths, table, _bits
):
    places = _places(page, table, 0 * lengths, lengths) if page else slice(start, start + count)
    for floats, packed, scales in ((k, k_bytes, k_scales), (v, v_bytes, v_scales)):
        levels, top = packed[0, places], 127
        if packed.shape[-1] < floats.shape[-1]:
            levels, top = torch.stack((levels & 15, levels >> 4), -1).flatten(-2), 7
        groups = (levels.half() - top).unflatten(-1, (-1, 32))
        floats[0, places] = (groups * scales[0, places, ..., None]).flatten(-2)


def _places(page, table, starts, ends):
    spans = map(torch.arange, starts.tolist(), ends.tolist())
    return torch.cat([row[span // page] * page + span % page for row, span in zip(table, spans, strict=True)])
