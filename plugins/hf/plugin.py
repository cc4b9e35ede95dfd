"""The transformers backend."""

import os
from functools import partial
from pathlib import Path
from typing import Any

# Huge pages for the weights, which speed up reading them on Linux. torch looks at this once.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from crossfade.sdk import LogitsModel, ModelSpec, UserError

from .devices import cache_size, choose_device
from .kernels import fastest_first, pack
from .packed import PackedModel
from .serial import SerialModel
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

    folder = model.folder(revision=options["revision"])
    tokenizer_folder = folder
    if options["tokenizer"]:
        tokenizer_folder = model.folder(options["tokenizer"], weights=False)

    model.progress("Reading the weights")
    where = "auto" if device == torch.device("cuda") else device
    read = partial(_read, AutoModelForCausalLM, model.id, folder, trust_remote_code=trusted, device_map=where)
    network, eight_bit = read_weights(
        lambda dtype: read(dtype=dtype), Checkpoint.read(folder), options["dtype"], device
    )
    inner = _read(
        AutoTokenizer, options["tokenizer"] or model.id, tokenizer_folder, trust_remote_code=trusted
    )
    ends = network.generation_config.eos_token_id
    ends = [ends] if isinstance(ends, int) else ends or []
    tokenizer = HfTokenizer(inner, network.get_input_embeddings().num_embeddings, ends)

    model.progress("Tuning for this machine")
    backend = PackedModel.if_exact(network) or SerialModel(network)
    if device.type == "cpu":
        model.progress("Rounding the weights to 8 bits" if eight_bit else "Packing the weights")
        pack(network, [eight_bit] if eight_bit else fastest_first(network))
    backend.tokenizer = tokenizer
    backend.context_length, backend.slots = cache_size(network, options["context_length"], options["slots"])
    precision = "8-bit weights" if eight_bit else network.dtype
    print(f"{type(backend).__name__} on {device}, {precision}, {backend.slots} slots")
    return backend


def _read(auto_class: Any, name: str, folder: Path, **options: Any) -> Any:
    try:
        if auto_class is AutoTokenizer:
            return auto_class.from_pretrained(folder, **options)
        network, report = auto_class.from_pretrained(folder, output_loading_info=True, **options)
    except torch.OutOfMemoryError:
        raise UserError(f"{name} does not fit in the GPU's memory. Choose a smaller model.") from None
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise UserError(
                f"{name} comes with code of its own, which has not been run. "
                "If you trust its publisher, turn on the load option trust_remote_code."
            ) from None
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"transformers can't read {name} as a causal language model: {cause}") from None
    # transformers would fill these with random numbers, and only warn.
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"The files of {name} lack {len(missing)} of its weights, such as {missing[0]}.")
    return network
