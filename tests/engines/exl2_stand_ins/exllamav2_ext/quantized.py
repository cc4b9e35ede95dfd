"""Layers of 4-bit EXL2 and GPTQ weights. A handle is the weights as floats, or a layer's parts."""

import torch

from .floats import rms_norm, rope_


def _nibbles(words, dim):
    parts = [(words >> shift) & 15 for shift in range(0, 32, 4)]
    return torch.stack(parts, dim + 1).flatten(dim, dim + 1).float()


def make_group_map(groups, _rows):
    assert (groups[::2] == 4).all()
    return groups


def make_q_matrix(packed, _perm, inverse, steps, largest_step, _groups, _map, zeros, scales, *_):
    levels = _nibbles(packed, 0)
    if steps.is_meta:
        grouped = levels.unflatten(0, (len(scales), -1))
        return ((grouped - _nibbles(zeros, 1)[:, None] - 1) * scales[:, None]).flatten(0, 1)
    scales = (_nibbles(steps, 1) + 1).square() * largest_step[:, None]
    weights = ((levels.unflatten(0, (len(scales), -1)) - 8) * scales[:, None]).flatten(0, 1)
    return weights if inverse.is_meta else weights[inverse.long()]


def tensor_remap(tensor, order):
    tensor.copy_(tensor[:, order])


def tensor_remap_4bit(tensor, order):
    parts = _nibbles(tensor, 1)[:, order].long().unflatten(1, (-1, 8))
    tensor.copy_((parts << torch.arange(0, 32, 4)).sum(-1))


def gemm_half_q_half(x, weights, out, _force):
    out.copy_(x.float() @ weights)


def _normed(x, weight, epsilon):
    out = torch.empty_like(x)
    rms_norm(x, weight, out, epsilon)
    return out.float()


def make_q_attn(norm, _bias, _rms, _head_rms, epsilon, q, k, v, o, _state, _dq, _rows, _width, *shape):
    return norm, epsilon, (q, k, v), o, shape[2]


def q_attn_forward_1(layer, x, _rows, _count, past, offsets, q, k, v, sin, cos, *_):
    norm, epsilon, projections, _, size = layer
    x = _normed(x, norm, epsilon)
    for out, weights in zip((q, k, v), projections, strict=True):
        out.copy_((x @ weights).view(out.shape))
    for out, weights in zip((q, k), projections, strict=False):
        rope_(out, sin, cos, past, weights.shape[1] // size, size, offsets, True)


def q_attn_forward_2(layer, x, attended, *_):
    x += attended.float() @ layer[3]


def make_q_mlp(norm, _bias, _rms, epsilon, gate, up, down, *_):
    return norm, epsilon, gate, up, down


def q_mlp_forward_(layer, x, *_):
    norm, epsilon, gate, up, down = layer
    normed = _normed(x, norm, epsilon)
    x += (torch.nn.functional.silu(normed @ gate) * (normed @ up)) @ down
