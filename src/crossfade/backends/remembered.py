"""What is kept about models between runs, in the home folder's models.json."""

import json
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

logger = logging.getLogger(__name__)


class Remembered(BaseModel):
    version: Literal[1] = 1
    last: str | None = None
    #: The models that have been loaded, by ID, with the load options that the owner chose.
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    #: By plugin, the models that a load has found.
    offered: dict[str, list[str]] = Field(default_factory=dict)


class RememberedFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Remembered:
        try:
            return self._read()
        except (OSError, ValueError):
            return Remembered()

    def update(self, change: Callable[[Remembered], object]) -> None:
        """A file that can't be read, which may be a newer version's, is left as it is."""
        try:
            remembered = self._read()
            before = remembered.model_copy(deep=True)
            change(remembered)
            if remembered != before:
                self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                draft = self._path.with_suffix(f".{os.getpid()}.tmp")
                draft.write_text(json.dumps(remembered.model_dump(), indent=2), encoding="utf-8")
                draft.replace(self._path)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "it is damaged, or from a newer Crossfade")
            logger.warning("Model choices are not saved to %s: %s.", self._path, cause)

    def _read(self) -> Remembered:
        try:
            return Remembered.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return Remembered()
