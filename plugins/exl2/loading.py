"""From a checked folder to a generator, with the model and its cache spread over the GPUs."""

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import exllamav2
import torch
from exllamav2.generator import ExLlamaV2DynamicGenerator

from crossfade.sdk import ModelSpec, UserError

from .attention import choose_attention
from .folder import read_json, weight_files, with_legacy_rope
from .job import PAGE, Wordless, pages

_CACHES = {
    "fp16": exllamav2.ExLlamaV2Cache,
    "q8": exllamav2.ExLlamaV2Cache_Q8,
    "q6": exllamav2.ExLlamaV2Cache_Q6,
    "q4": exllamav2.ExLlamaV2Cache_Q4,
}
_USUAL_CONTEXT = 8192
_MOST_BRANCHES = 64


def load_generator(model: ModelSpec, folder: Path) -> tuple[ExLlamaV2DynamicGenerator, int]:
    """Also gives the context length, which the library is told in whole pages and does not enforce."""
    options = model.options
    config = _read_config(model.id, folder)
    context_length, cache_tokens = _sizes(config.max_seq_len, options)
    config.max_seq_len = pages(context_length) * PAGE
    config.max_input_len = pages(options["prefill_tokens"]) * PAGE
    # For the unpaged pass that measures each layer's memory. Its default attention applies no causal mask.
    config.no_sdpa = True

    network = exllamav2.ExLlamaV2(config)
    cache = _CACHES[options["cache_type"]](network, max_seq_len=cache_tokens, lazy=True)
    try:
        network.load_autosplit(
            cache,
            reserve_vram=options["reserve_mb"] * 2**20,
            last_id_only=True,
            callback=lambda done, total: model.progress("Loading the layers onto the GPUs", done / total),
        )
        _use_attention(options["attention"], config, cache)
        generator = ExLlamaV2DynamicGenerator(
            network,
            cache,
            Wordless(config.vocab_size),
            max_batch_size=_MOST_BRANCHES,
            max_q_size=1,
            max_sampling_threads=1,
            filter_background_eval=False,
        )
    except RuntimeError as error:
        if not isinstance(error, torch.cuda.OutOfMemoryError) and "Insufficient VRAM" not in str(error):
            raise
        raise UserError(
            f"{model.id} and a cache of {cache_tokens:,} tokens do not fit in the GPUs' free memory. "
            "Set cache_type to q4, shorten context_length, or choose a lower bit rate."
        ) from None
    except (AssertionError, ValueError) as error:
        raise _unreadable(model.id, error) from None
    gpus = sorted({module.device_idx for module in network.modules if module.device_idx >= 0})
    print(f"{config.architecture} on GPUs {gpus}, {options['cache_type']} cache of {cache_tokens} tokens")
    return generator, context_length


def _read_config(name: str, folder: Path) -> exllamav2.ExLlamaV2Config:
    # It takes a folder only, so its two ways of reading one are replaced. Its glob also trips on brackets.
    exllamav2.config.json = SimpleNamespace(load=lambda file: with_legacy_rope(read_json(Path(file.name))))
    exllamav2.config.glob = SimpleNamespace(glob=lambda _: [str(path) for path in weight_files(folder)])
    try:
        config = exllamav2.ExLlamaV2Config(str(folder))
    except (AssertionError, LookupError, TypeError, ValueError) as error:
        raise _unreadable(name, error) from None
    # It runs whatever it does not know as a Llama.
    if config.arch.arch_string.lower() != config.architecture.lower():
        raise UserError(f"ExLlamaV2 does not know {config.architecture} models. Choose another backend.")
    return config


def _unreadable(name: str, error: Exception) -> UserError:
    cause = f"a config file lacks {error}" if isinstance(error, KeyError) else str(error).strip(" #")
    return UserError(f"ExLlamaV2 can't read {name}: {cause or 'its weights are not as config.json says'}.")


def _sizes(own_context: int, options: Mapping[str, Any]) -> tuple[int, int]:
    context = options["context_length"] or min(own_context, _USUAL_CONTEXT)
    if context > own_context:
        raise UserError(
            f"context_length is {context:,}, but this model reads at most {own_context:,} tokens."
        )
    cache = pages(options["cache_tokens"]) if options["cache_tokens"] else 2 * pages(context)
    if cache < pages(context):
        raise UserError(f"cache_tokens must be at least the context length, which is {context:,}.")
    return context, cache * PAGE


def _use_attention(wanted: str, config: Any, cache: Any) -> None:
    devices = {tensor.device for tensor in cache.all_tensors()}
    library = exllamav2.attn
    library.flash_attn_with_kvcache = choose_attention(wanted, config, devices)
    library.has_flash_attn_with_paged = True
    library.has_flash_attn_with_window = True
    library.has_flash_attn_with_softcap = True
    config.no_flash_attn = False
