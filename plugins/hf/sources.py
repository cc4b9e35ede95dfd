"""The folders that a model is read from. It needs no torch."""

import json
from pathlib import Path
from typing import NamedTuple

from crossfade.sdk import ModelSpec, UserError

_ADAPTER_CONFIG = "adapter_config.json"


class Sources(NamedTuple):
    base: Path
    #: The same folder as `base` for an adapter that lies beside its base weights.
    adapter: Path | None = None

    @property
    def tokenizer(self) -> Path:
        """An adapter may bring its own, with new tokens or another template."""
        return self.adapter if self.adapter and _has(self.adapter, "tokenizer*") else self.base


def find_sources(model: ModelSpec) -> Sources:
    """Downloads what is not here yet."""
    folder = model.folder(revision=model.options["revision"])
    if not _has(folder, _ADAPTER_CONFIG):
        return Sources(folder)
    if _has(folder, "config.json") and _has(folder, "model*.safetensors", "pytorch_model*.bin"):
        return Sources(folder, folder)

    try:
        config = json.loads((folder / _ADAPTER_CONFIG).read_bytes())
        name = config["base_model_name_or_path"].strip()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        name = ""
    if not name:
        raise UserError(f"{model.id} is an adapter, but its {_ADAPTER_CONFIG} names no base model.")
    try:
        if (folder / name).is_dir():
            name = str(folder / name)
        base = model.folder(name, revision=None if Path(name).is_dir() else config.get("revision"))
    except (UserError, OSError) as error:
        raise UserError(f"{model.id} is an adapter for {name}, which can't be had. {error}") from None
    if _has(base, _ADAPTER_CONFIG):
        raise UserError(f"{model.id} is an adapter for {name}, which has an adapter too. Merge that first.")
    return Sources(base, folder)


def _has(folder: Path, *patterns: str) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)
