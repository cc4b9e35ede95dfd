"""The transformers backend."""

import os
from dataclasses import replace
from functools import partial

# Huge pages for the weights, which speed up reading them on Linux. torch looks at this once.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import torch
import transformers

from crossfade.sdk import LogitsModel, ModelSpec, UserError

from .devices import choose_device, fit_cache
from .kernels import fastest_first, pack
from .network import read_network, read_tokenizer
from .packed import PackedModel
from .serial import SerialModel
from .sources import find_sources
from .stored import Checkpoint
from .tokenizer import HfTokenizer
from .weights import read_weights


def load(model: ModelSpec) -> LogitsModel:
    options = model.options
    transformers.logging.disable_progress_bar()
    device = choose_device(options["device"])
    if options["dtype"] == "int8" and device.type != "cpu":
        raise UserError(f"int8 is for the CPU, not {device}. Choose another dtype, or the device cpu.")
    trusted = options["trust_remote_code"]

    sources = find_sources(model)
    tokenizer_folder = sources.tokenizer
    if options["tokenizer"]:
        tokenizer_folder = model.folder(options["tokenizer"], weights=False)

    model.progress("Reading the weights")
    checkpoint = Checkpoint.read(sources.base)
    if sources.adapter:  # Merged in 16 bits, much of it would be rounded away.
        checkpoint = replace(checkpoint, narrow=None)
    read = partial(read_network, model.id, sources, trusted, device)
    network, eight_bit = read_weights(read, checkpoint, options["dtype"], device)
    inner = read_tokenizer(options["tokenizer"] or model.id, tokenizer_folder, trusted)
    ends = network.generation_config.eos_token_id
    ends = [ends] if isinstance(ends, int) else ends or []
    tokenizer = HfTokenizer(inner, network.get_input_embeddings().num_embeddings, ends)

    model.progress("Tuning for this machine")
    backend = PackedModel.if_exact(network) or SerialModel(network)
    if device.type == "cpu":
        model.progress("Rounding the weights to 8 bits" if eight_bit else "Packing the weights")
        pack(network, [eight_bit] if eight_bit else fastest_first(network))
    backend.tokenizer = tokenizer
    backend.context_length, backend.slots, backend.cache_tokens = fit_cache(
        network, *backend.cache_bytes(), options["context_length"], options["slots"]
    )
    precision = "8-bit weights" if eight_bit else network.dtype
    print(f"{type(backend).__name__} on {device}, {precision}, {backend.slots} slots")
    return backend
