"""Takes the scores after a sequence's first token from weights that are not rounded.

Models hold values there that are hundreds of times the usual, and cancel them in their last layers. Any
rounding leaves a remainder that drowns the result. Later positions are not affected, so no chat needs this.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from crossfade.sdk import LogitsModel, Row


class ExactFirstToken(LogitsModel):
    def __init__(self, rounded: LogitsModel, exact: Callable[[int], ArrayLike]) -> None:
        self._rounded, self._exact = rounded, lru_cache(64)(exact)
        self.tokenizer, self.context_length = rounded.tokenizer, rounded.context_length
        self.slots, self.cache_tokens = rounded.slots, rounded.cache_tokens
        self.prefill_tokens = rounded.prefill_tokens

    def forward(self, rows: Sequence[Row]) -> ArrayLike:
        logits = np.asarray(self._rounded.forward(rows))
        for index, row in enumerate(rows):
            if row.start == 0 and len(row.tokens) == 1:
                logits[index] = self._exact(row.tokens[0])
        return logits

    def forward_all(self, row: Row) -> ArrayLike:
        logits = np.asarray(self._rounded.forward_all(row))
        if row.start == 0:
            logits[0] = self._exact(row.tokens[0])
        return logits

    def copy_prefix(self, source: int, target: int, length: int) -> bool:
        return self._rounded.copy_prefix(source, target, length)

    def clear(self, slot: int) -> None:
        self._rounded.clear(slot)
