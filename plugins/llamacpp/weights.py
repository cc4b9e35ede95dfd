"""Loads a GGUF file's weights."""

import ctypes
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_cpp

from crossfade.sdk import UserError

from .log import Log

_CUT_SHORT = re.compile("not within the file bounds|failed to read|exceeds remaining|unexpectedly reached")


def read_weights(
    path: Path, gpu_layers: int | None, log: Log, progress: Callable[[str, float | None], None]
) -> Any:
    llama_cpp.llama_backend_init()
    if gpu_layers and not llama_cpp.llama_supports_gpu_offload():
        raise UserError(
            "gpu_layers is set, but llama.cpp finds no GPU, or was built without support for it. "
            "Leave it empty, or see docs/backends/llamacpp.md."
        )
    shown = -1

    def report(fraction: float, _: object) -> bool:
        nonlocal shown
        if (percent := int(100 * fraction)) > shown:
            shown = percent
            progress("Reading the weights", fraction)
        return True

    settings = llama_cpp.llama_model_default_params()
    settings.progress_callback = llama_cpp.llama_progress_callback(report)
    if gpu_layers is not None:
        settings.n_gpu_layers = min(gpu_layers, 2**31 - 1)
    weights = llama_cpp.llama_model_load_from_file(os.fsencode(path), settings)
    if not weights:
        raise UserError(_refusal(path, log.take_error()))
    if (
        llama_cpp.llama_model_has_encoder(weights)
        or llama_cpp.llama_model_is_diffusion(weights)
        or metadata(weights, "attention.causal") == "false"
    ):
        raise UserError(f"{path.name} is not a model that writes text one token after another.")
    return weights


def has_state(weights: Any) -> bool:
    """Whether some layers are recurrent: they keep one state for a whole sequence, not a cache."""
    return bool(llama_cpp.llama_model_is_recurrent(weights) or llama_cpp.llama_model_is_hybrid(weights))


def metadata(weights: Any, key: str) -> str:
    """A value under the model's architecture, or "" where the file has none."""

    def read(name: str) -> str:
        buffer = ctypes.create_string_buffer(256)
        llama_cpp.llama_model_meta_val_str(weights, name.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    return read(f"{read('general.architecture')}.{key}")


def _refusal(path: Path, cause: str) -> str:
    if _CUT_SHORT.search(cause):
        return f"{path.name} is cut short or damaged. Download or copy it again."
    if "alloc" in cause:
        return f"{path.name} does not fit in memory ({cause}). Lower gpu_layers, or choose a smaller file."
    if path.name.startswith("sha256-"):
        return (
            f"llama.cpp can't read this model ({cause}). Ollama keeps some in a form that only it reads. "
            "Download a GGUF file of the model, or use Ollama's server through the remote backend."
        )
    return f"llama.cpp can't read {path.name}: {cause}."
