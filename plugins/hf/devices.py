"""Which device and dtype to use, and how much cache fits there."""

from typing import Any

import torch

from crossfade.sdk import UserError, free_memory

from .cache import CacheSize, cache_size
from .rope import longest_context

# Of free memory, what the recurrent states of all slots may take, and the fewest slots that this leaves.
_STATES_SHARE = 1 / 8
_LEAST_SLOTS = 4


def choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = ["cuda", *(f"cuda:{index}" for index in range(gpus))] if gpus else []
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name.lower() not in ("auto", *present):
        raise UserError(f"There is no device {name!r} here. Choose from: auto, {', '.join(present)}.")
    return torch.device(present[0] if name.lower() == "auto" else name.lower())


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        dtype: torch.dtype = getattr(torch, name)
        return dtype
    if device.type == "cuda":
        gpus = range(torch.cuda.device_count()) if device.index is None else [device.index]
        oldest = min(torch.cuda.get_device_capability(gpu)[0] for gpu in gpus)
        return torch.bfloat16 if oldest >= 8 else torch.float16
    if device.type == "mps":
        return torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float16
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if native else torch.float32


def fit_cache(
    network: Any, token_bytes: int, slot_bytes: int, context_length: int | None, slots: int | None
) -> CacheSize:
    free = _free_bytes(network)
    size = cache_size(longest_context(network.config), token_bytes, free, context_length, slots)
    if slot_bytes and not slots:
        affordable = max(int(free * _STATES_SHARE) // slot_bytes, _LEAST_SLOTS)
        return size._replace(slots=min(size.slots, affordable))
    return size


def _free_bytes(network: Any) -> int:
    gpus = {weight.device for weight in network.parameters() if weight.device.type == "cuda"}
    if gpus:
        return len(gpus) * min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    return free_memory()
