"""A tokenizer and a model that need no download. Replace both with your own."""

from collections.abc import Sequence
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from crossfade.sdk import Tokenizer

END = 256
_LONGEST_MATCH = 6


class ByteTokenizer(Tokenizer):
    chat_template = "{% for message in messages %}{{ message.content }}<|end|>{% endfor %}"
    eos_token = "<|end|>"
    eos_token_ids = (END,)
    special_tokens = MappingProxyType({eos_token: END})

    def encode(self, text: str) -> list[int]:
        return [token for part in text.split(self.eos_token) for token in (*part.encode(), END)][:-1]

    def decode(self, tokens: Sequence[int]) -> str:
        return bytes(token for token in tokens if token != END).decode(errors="replace")


def next_logits(tokens: Sequence[int]) -> NDArray[np.float32]:
    """Favours whatever followed the last few tokens before, so it babbles in the words of its prompt."""
    seen = np.array([END, *tokens])
    logits = np.full(END + 1, -10, dtype=np.float32)
    places = np.arange(1, len(seen))
    for length in range(1, _LONGEST_MATCH + 1):
        if not len(places := places[places >= length]):
            break
        places = places[seen[places - length] == seen[-length]]
        logits[seen[places]] = 4 * length
    return logits
