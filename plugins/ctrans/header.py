"""What a model file says about itself, and the means to read that without trusting it."""

import math
import mmap
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

#: The tensor types that ctransformers computes with: weights in a block, and its bytes.
BLOCKS = MappingProxyType(
    {
        0: (1, 4),  # F32
        1: (1, 2),  # F16
        2: (32, 18),  # Q4_0
        3: (32, 20),  # Q4_1
        6: (32, 22),  # Q5_0
        7: (32, 24),  # Q5_1
        8: (32, 34),  # Q8_0
        10: (256, 84),  # Q2_K
        11: (256, 110),  # Q3_K
        12: (256, 144),  # Q4_K
        13: (256, 176),  # Q5_K
        14: (256, 210),  # Q6_K
    }
)


class Unreadable(Exception):
    """Its message finishes a sentence that starts with the file's name."""


class CutShort(Unreadable):
    def __init__(self) -> None:
        super().__init__("is cut short. Download or copy it again.")


class Damaged(Unreadable):
    def __init__(self) -> None:
        super().__init__("is damaged. Download or copy it again.")


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    #: What each token stands for, as UTF-8.
    pieces: Sequence[bytes]
    #: SentencePiece's scores, or None for byte-level BPE.
    scores: Sequence[float] | None
    #: Control tokens by their text, as far as the file marks them.
    controls: Mapping[str, int] = field(default_factory=dict)
    bos: int | None = None
    eos: int | None = None
    chat_template: str | None = None


@dataclass(frozen=True, kw_only=True)
class Header:
    #: The model types whose files look like this one.
    types: tuple[str, ...]
    vocabulary: Vocabulary
    #: None where the format has no place for it.
    context_length: int | None
    #: What one token takes in an instance's cache.
    token_bytes: int
    #: Whether instances share the file's pages, or each reads a copy of the weights.
    mapped: bool
    #: Whether an instance can go back to an earlier position.
    rewinds: bool = True


class Cursor:
    """Reads little-endian values, and never past the end."""

    def __init__(self, data: mmap.mmap | bytes, position: int = 0) -> None:
        self._data = data
        self.position = position

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def skip(self, size: int) -> None:
        if size > self.remaining:
            raise CutShort
        self.position += size

    def align(self, multiple: int) -> None:
        self.skip(-self.position % multiple)

    def take(self, size: int) -> bytes:
        self.skip(size)
        return self._data[self.position - size : self.position]

    def many(self, code: str, count: int) -> tuple[Any, ...]:
        data = self.take(count * struct.calcsize(f"<{code}"))
        return struct.unpack(f"<{count}{code}", data)

    def integer(self, size: int = 4) -> int:
        return int.from_bytes(self.take(size), "little")


def tensor_bytes(type: int, shape: Sequence[int]) -> int:
    if type not in BLOCKS or not 1 <= len(shape) <= 2 or not all(shape) or shape[0] % BLOCKS[type][0]:
        raise Damaged
    weights, size = BLOCKS[type]
    return math.prod(shape) // weights * size
