"""Which of ctransformers' libraries to use, how many threads, and how much cache fits."""

import shutil
import sys
from pathlib import Path

from crossfade.sdk import UserError, free_memory

from .header import Header

_CPU_LIBRARIES = ("basic", "avx", "avx2")
_GPU_TYPES = ("llama", "falcon", "mpt", "starcoder")
_USUAL_CONTEXT, _LEAST_CONTEXT = 32_768, 2048
# MPT computes in scratch buffers of a fixed size, which a longer context overflows.
_LONGEST_MPT = 8192
# ggml has 64 contexts for a process, and a running instance takes three.
_MOST_SLOTS = 16


def choose_library(name: str, gpu_layers: int, type: str) -> str:
    """The path of the shared library."""
    from ctransformers.lib import find_library

    if gpu_layers:
        if type not in _GPU_TYPES:
            raise UserError(f"ctransformers runs {type} models on the CPU only. Set gpu_layers to 0.")
        if name != "auto":
            raise UserError(f"The {name} library is for the CPU. Set library to auto, or gpu_layers to 0.")
        if sys.platform != "darwin" and not shutil.which("nvidia-smi"):
            raise UserError("gpu_layers needs an NVIDIA GPU, and none was found. Set it to 0.")
    try:
        best = str(find_library("basic" if name == "basic" else None, gpu=bool(gpu_layers)))
    except OSError:
        raise UserError(
            f"ctransformers comes with no library for this {'GPU' if gpu_layers else 'processor'}. "
            "Use the llamacpp backend, or build ctransformers from source."
        ) from None
    if name == "auto":
        return best
    found = Path(best).parent.name
    if found not in _CPU_LIBRARIES[_CPU_LIBRARIES.index(name) :]:
        raise UserError(f"The {name} library can't run here. Set library to auto, which is {found}.")
    return str(find_library(name))


def cache_size(
    header: Header, weight_bytes: int, on_gpu: bool, context_length: int | None, slots: int | None
) -> tuple[int, int]:
    """The context length and the slots. Those not given are chosen to fill at most half of free memory."""
    longest = header.context_length
    if longest and header.types == ("mpt",):
        longest = min(longest, _LONGEST_MPT)
    if context_length and longest and context_length > longest:
        raise UserError(f"context_length is {context_length:,}, but this model takes at most {longest:,}.")
    if slots and slots > _MOST_SLOTS:
        raise UserError(f"The load option slots must be at most {_MOST_SLOTS}, not {slots}.")

    shared_bytes, copy_bytes = (weight_bytes, 0) if header.mapped else (0, weight_bytes)
    budget = (free_memory() - shared_bytes) // 2
    if not context_length:
        affordable = (budget // (slots or 2) - copy_bytes) // header.token_bytes // 256 * 256
        context_length = min(longest or _LEAST_CONTEXT, _USUAL_CONTEXT, max(_LEAST_CONTEXT, affordable))
    most = 2 if on_gpu else 8 if header.mapped else 4
    fitting = budget // (copy_bytes + context_length * header.token_bytes)
    return context_length, slots or min(max(fitting, 2), most)
