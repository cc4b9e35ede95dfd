import torch


def stloader_read(filename, offset, size, target):
    with open(filename, "rb") as file:  # noqa: PTH123
        file.seek(offset)
        assert file.readinto(target.view(-1).view(torch.uint8).numpy()) == size


def rms_norm(x, weight, out, epsilon):
    x = x.float()
    out.copy_(x * torch.rsqrt(x.square().mean(-1, keepdim=True) + epsilon) * weight)


def rope_(x, sin, cos, past, heads, size, offsets, neox):
    assert neox
    x = x.view(len(x), -1, heads, size)
    positions = past + torch.arange(x.shape[1]) + (0 if offsets.is_meta else offsets[:, None])
    first, second = x.float().chunk(2, -1)
    turned = torch.cat((-second, first), -1)
    x.copy_(x.float() * cos[0, 0, positions, None] + turned * sin[0, 0, positions, None])


def sample_basic(logits, _temperature, top_k, _top_p, _top_a, _min_p, _tfs, _typical, _random, tokens, *_):
    """Only for the test that compares the plugin with the library's own CFG."""
    assert top_k == 1
    tokens.copy_(logits.argmax(-1).view(tokens.shape))
