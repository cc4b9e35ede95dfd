"""Merges an adapter that transformers has loaded, so that the network has plain layers again."""

from typing import Any

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper

_WRAPPERS = (BaseTunerLayer, AuxiliaryTrainingWrapper)


@torch.no_grad()
def merge(network: Any) -> None:
    ends = network.get_input_embeddings(), network.get_output_embeddings()
    if any(isinstance(layer, _WRAPPERS) for layer in ends):
        # What is added to one of two tied layers must not reach the other.
        for layer in ends[1].modules():
            if "weight" in layer._parameters:
                layer.weight = torch.nn.Parameter(layer.weight.clone())
        network.config.tie_word_embeddings = False
    _unwrap(network)
    del network.peft_config
    network._hf_peft_config_loaded = False


def _unwrap(parent: Any) -> None:
    for name, layer in list(parent.named_children()):
        if hasattr(layer, "unload_and_optionally_merge_module"):
            layer = layer.unload_and_optionally_merge_module(merge=True, safe_merge=False, adapter_names=None)
        elif isinstance(layer, BaseTunerLayer):
            # The matrices of a mixture of experts have a wrapper each, one inside the other.
            while isinstance(layer, BaseTunerLayer):
                layer.merge()
                layer = layer.base_layer
        setattr(parent, name, layer)
        _unwrap(layer)
