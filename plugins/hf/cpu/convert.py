"""Turns a network with stand-ins into graphs: whole if it is Llama-style, and else layer by layer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from crossfade.sdk import Tokenizer

from .graph import Graph
from .linear import multiply
from .session import open_session
from .stand_ins import StoredLinear

#: Prose, code, sums and several languages, so that the usual size of each layer's inputs can be seen.
CALIBRATION = Path(__file__).with_name("calibration.txt").read_text(encoding="utf-8")
# An input that is so many times the usual size matters too much for 4 bits.
_MASSIVE = 8


class Converter:
    @torch.inference_mode()
    def __init__(self, network: Any, tokenizer: Tokenizer, context: int | None, bits: int) -> None:
        self._bits, self._head = bits, network.get_output_embeddings()
        #: What each layer was given. One that text never reaches, as in a vision tower, has none.
        self._samples: dict[nn.Module, Tensor] = {}

        def keep(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            self._samples[layer] = inputs[0].reshape(-1, inputs[0].shape[-1])

        hooks = [x.register_forward_pre_hook(keep) for x in network.modules() if isinstance(x, StoredLinear)]
        tokens = [*tokenizer.start_token_ids, *tokenizer.encode(CALIBRATION)][: min(context or 512, 512)]
        network(input_ids=torch.tensor([tokens[:2] if bits == 32 else tokens]), use_cache=False)
        for hook in hooks:
            hook.remove()

    @torch.inference_mode()
    def multiply(self, graph: Graph, x: str, *layers: StoredLinear) -> str:
        """By some layers that take the same input, as one."""
        sample = self._samples[layers[0]]
        sizes = sample.norm(dim=1)
        is_sensitive = layers[0] is self._head or sizes.max() > _MASSIVE * sizes.median()
        bits = max(self._bits, 8) if is_sensitive else self._bits
        # The first token's inputs are like no other's.
        y = multiply(graph, x, torch.cat([layer.matrix for layer in layers]), sample[len(sample) > 1 :], bits)
        if layers[0].bias is None:
            return y
        return graph.node("Add", y, torch.cat([layer.bias for layer in layers]).float())

    def write_layers(self, network: Any, folder: Path, progress: Callable[[float], None]) -> None:
        layers = [(name, layer) for name, layer in network.named_modules() if layer in self._samples]
        for done, (name, layer) in enumerate(layers, 1):
            graph = Graph(folder / name)
            graph.save(y=self.multiply(graph, graph.input("x"), layer))
            progress(done / len(layers))


class ConvertedLinear(nn.Module):
    def __init__(self, folder: Path, name: str) -> None:
        super().__init__()
        self._session = open_session(folder, name)

    def forward(self, x: Tensor) -> Tensor:
        [y] = self._session.run(None, {"x": x.reshape(-1, x.shape[-1]).detach().numpy()})
        return torch.from_numpy(y).view(*x.shape[:-1], y.shape[1])


def use_layers(network: Any, folder: Path) -> None:
    """Puts the converted layers in the places of their stand-ins."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, StoredLinear) and not layer.is_needed and (folder / f"{name}.onnx").exists():
            network.set_submodule(name, ConvertedLinear(folder, name))
    # ONNX Runtime's threads spin between layers, so more of torch's would only wait for a core.
    torch.set_num_threads(1)
