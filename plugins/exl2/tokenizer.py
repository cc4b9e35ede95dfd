"""The folder's tokenizer.json, used as transformers uses it. ExLlamaV2's wrapper knows only one EOS token."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tokenizers

from crossfade.sdk import Tokenizer, UserError

from .folder import read_json

# Some publishers leave their role markers unflagged.
_ROLE_MARKER = re.compile(r"<[|｜].+[|｜]>")


class FolderTokenizer(Tokenizer):
    def __init__(self, folder: Path) -> None:
        path = folder / "tokenizer.json"
        try:
            self._inner = tokenizers.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            raise UserError(f"{folder} has no tokenizer.json. Copy it from the original model.") from None
        except Exception as error:  # The library has no exception class of its own.
            raise UserError(f"{path} can't be read as a tokenizer: {error}") from None
        # Quantizers sometimes save the settings of their calibration run.
        self._inner.no_truncation()
        self._inner.no_padding()

        settings = read_json(folder / "tokenizer_config.json")
        self._add_tokens(settings.get("added_tokens_decoder") or {})
        named = read_json(folder / "special_tokens_map.json") | settings
        if isinstance(extra := named.get("extra_special_tokens"), dict):
            named |= extra
        self.named_tokens = {
            name: _text(token)
            for name, token in named.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        self.bos_token = self.named_tokens.get("bos_token", "")
        self.eos_token = self.named_tokens.get("eos_token", "")
        self.start_token_ids = self._start(settings.get("add_bos_token"))
        self.chat_template = _template(folder, settings)
        self.special_tokens = {
            token.content: id
            for id, token in self._inner.get_added_tokens_decoder().items()
            if token.special or _ROLE_MARKER.fullmatch(token.content)
        }
        ends = [self._inner.token_to_id(self.eos_token)]
        for name in ("config.json", "generation_config.json"):
            listed = read_json(folder / name).get("eos_token_id")
            ends += listed if isinstance(listed, list) else [listed]
        self.eos_token_ids = {token for token in ends if token is not None}

    def encode(self, text: str) -> Sequence[int]:
        tokens: list[int] = self._inner.encode(text, add_special_tokens=False).ids
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self._inner.decode(list(tokens), skip_special_tokens=True)
        return text

    def _start(self, adds_bos: bool | None) -> list[int]:
        """What tokenizer.json puts before a text. The settings have the last word on the BOS token."""
        framed = self._inner.encode("a")
        start = framed.ids[: framed.sequence_ids.index(0)] if 0 in framed.sequence_ids else []
        bos = self._inner.token_to_id(self.bos_token)
        if adds_bos and bos is not None and bos not in start:
            return [bos, *start]
        return [token for token in start if token != bos or adds_bos is not False]

    def _add_tokens(self, added: dict[str, dict[str, Any]]) -> None:
        """Fine-tunes often list their new tokens in tokenizer_config.json alone."""
        known = self._inner.get_added_tokens_decoder()
        for id in sorted(added, key=int):
            if int(id) not in known:
                self._inner.add_tokens([tokenizers.AddedToken(**added[id])])


def _text(token: str | dict[str, str]) -> str:
    return token["content"] if isinstance(token, dict) else token


def _template(folder: Path, settings: dict[str, Any]) -> str | None:
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text(encoding="utf-8-sig", errors="replace")
    template = settings.get("chat_template") or read_json(folder / "chat_template.json").get("chat_template")
    if isinstance(template, list):
        template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
    return template if isinstance(template, str) else None
