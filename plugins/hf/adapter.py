"""Merges an adapter, such as a LoRA, into its base model, so that the network has plain layers."""

from pathlib import Path
from typing import Any

import torch
from peft import PeftModel


def merge(network: Any, folder: Path) -> Any:
    ends = network.get_input_embeddings(), network.get_output_embeddings()
    adapted: Any = PeftModel.from_pretrained(
        network, folder, torch_device=str(network.device), strict_adapter_check="error"
    )
    if adapted.active_peft_config.is_prompt_learning:
        raise ValueError("it is a learned prompt, which can't be merged into the weights.")
    if ends != (network.get_input_embeddings(), network.get_output_embeddings()):
        # The two may be tied, and what is added to one must not reach the other.
        ends[1].weight = torch.nn.Parameter(ends[1].weight.detach().clone())
    return adapted.merge_and_unload()
