"""Checks at load that a way of running a model agrees with its plain, uncached forward pass."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from numpy.typing import ArrayLike

from crossfade.sdk import LogitsModel, Row

#: Ordinary IDs in any vocabulary.
TOKENS = tuple(range(40, 52))


@torch.inference_mode()
def plain_logits(network: Any, *sequences: Sequence[int]) -> torch.Tensor:
    """The logits after each of some sequences of one length."""
    output = network(input_ids=torch.tensor(sequences, device=network.device), use_cache=False)
    logits: torch.Tensor = output.logits[:, -1].float().cpu()
    return logits


def agrees(actual: ArrayLike, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether they differ by no more than rounding does."""
    error = (torch.as_tensor(actual, device=expected.device) - expected).norm(dim=-1)
    spread = (expected - expected.mean(dim=-1, keepdim=True)).norm(dim=-1)
    return bool((error <= spread * (1e-3 if dtype == torch.float32 else 0.15)).all())


@torch.inference_mode()
def heeds_states(model: LogitsModel, layers: Callable[[], Iterable[Any]]) -> bool:
    """Whether several tokens go on from the recurrent states in slot 0's cache `layers`.

    Mamba's first version starts them afresh, which on a few tokens can look like rounding.
    """
    model.forward([Row(0, 0, TOKENS[:5])])
    held = (state for layer in layers() for state in getattr(layer, "recurrent_states", {}).values())
    spoiled = [state.fill_(torch.nan) for state in held if state is not None]
    return not spoiled or bool(torch.as_tensor(model.forward([Row(0, 5, TOKENS[5:])])).isnan().any())
