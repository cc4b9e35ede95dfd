"""A tokenizer that is kept with the converted weights, since importing transformers takes seconds."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import tokenizers

from crossfade.sdk import Tokenizer

_VOCABULARY, _ATTRIBUTES = "tokenizer.json", "tokenizer_attributes.json"


class SavedTokenizer(Tokenizer):
    def __init__(self, inner: tokenizers.Tokenizer, attributes: dict[str, Any]) -> None:
        self._inner = inner
        inner.no_padding()
        inner.no_truncation()
        vars(self).update(attributes)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (folder / _ATTRIBUTES).exists():
            return None
        inner = tokenizers.Tokenizer.from_file(str(folder / _VOCABULARY))
        return cls(inner, json.loads((folder / _ATTRIBUTES).read_bytes()))

    @classmethod
    def write(cls, folder: Path, tokenizer: Tokenizer, inner: Any, sample: str) -> None:
        """Writes nothing where transformers does more than call the tokenizers library."""
        if not isinstance(backend := getattr(inner, "backend_tokenizer", None), tokenizers.Tokenizer):
            return
        attributes = {name: value for name, value in vars(tokenizer).items() if not name.startswith("_")}
        saved, sample = cls(backend, attributes), " ".join([sample, *tokenizer.special_tokens])
        tokens = tokenizer.encode(sample)
        if saved.encode(sample) == tokens and saved.decode(tokens) == tokenizer.decode(tokens):
            backend.save(str(folder / _VOCABULARY))
            (folder / _ATTRIBUTES).write_text(json.dumps(attributes))

    def encode(self, text: str) -> Sequence[int]:
        tokens: list[int] = self._inner.encode(text, add_special_tokens=False).ids
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self._inner.decode(list(tokens), skip_special_tokens=True)
        return text
