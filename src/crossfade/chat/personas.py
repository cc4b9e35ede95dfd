"""Personas: one YAML file each."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, TypeAdapter, field_validator

from crossfade.backends.catalog import did_you_mean
from crossfade.backends.yaml_file import Record, read_yaml, validate
from crossfade.sdk import Sampling, UserError
from crossfade.sdk._wire import SAMPLING_SETTINGS

#: Far past any useful scale, and small enough that float32 scores stay finite.
MAX_SCALE = 100


class Persona(Record):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(min_length=1)
    system: str
    description: str = ""
    greeting: str | None = None
    reminder: str = ""
    avatar: str | None = None
    against: str | None = None
    scale: float | None = Field(None, ge=-MAX_SCALE, le=MAX_SCALE)
    sampling: dict[str, Any] = Field(default_factory=dict)

    @field_validator("sampling")
    @classmethod
    def _typed_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = {name.lower(): value for name, value in given.items() if value is not None}
        if unknown := sorted(given.keys() - set(SAMPLING_SETTINGS)):
            raise ValueError(f"has no setting {unknown[0]!r}. {did_you_mean(unknown[0], SAMPLING_SETTINGS)}")
        if isinstance(given.get("stop"), str):
            given["stop"] = [given["stop"]]
        typed = TypeAdapter(Sampling).validate_python(given)
        return {name: getattr(typed, name) for name in given}

    @classmethod
    def unnamed(cls, system: str) -> "Persona":
        return cls.model_construct(name="", system=system)


@dataclass(frozen=True)
class Personas:
    """The usable personas, and a line about each file that could not be used."""

    all: Sequence[Persona]
    problems: Sequence[str] = ()

    def find(self, name: str) -> Persona | None:
        return next((p for p in self.all if _key(p.name) == _key(name)), None)

    def named(self, name: str, param: str = "persona") -> Persona:
        if persona := self.find(name):
            return persona
        # Its file may be the one that could not be read.
        broken = next((p for p in self.problems if re.search(rf"[/\\]{re.escape(name)}\.y", p, re.I)), "")
        hint = broken or did_you_mean(name, (persona.name for persona in self.all), cutoff=0)
        raise UserError(f"There is no persona {name!r}. {hint}".strip(), param=param)

    def named_or_text(self, text: str) -> Persona:
        """A lone word is taken for a name, so that a typo does not become a system prompt."""
        unspaced_script = any(unicodedata.east_asian_width(letter) == "W" for letter in text)
        if re.fullmatch(r"[\w'-]+", text.strip()) and not unspaced_script:
            return self.named(text)
        return self.find(text) or Persona.unnamed(text)


def _key(name: str) -> str:
    """Names that look alike are one name, whatever their case, spaces or Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def read_personas(folders: Sequence[Path]) -> Personas:
    """A persona in a later folder replaces one of the same name in an earlier folder."""
    found: dict[str, tuple[Persona, Path]] = {}
    problems = []
    for path in (path for folder in folders for path in sorted(folder.glob("[!.]*"))):
        if path.suffix.lower() not in (".yaml", ".yml"):
            continue
        try:
            persona = validate(Persona, read_yaml(path), path)
            key = _key(persona.name)
            if key in found and found[key][1].parent == path.parent:
                raise UserError(f"{path}: {found[key][1].name} already has the name {persona.name!r}.")
            found[key] = persona, path
        except UserError as error:
            problems.append(str(error))

    personas = Personas([found[key][0] for key in sorted(found)])
    for key, (persona, path) in list(found.items()):
        try:
            personas.named_or_text(persona.against or "")
        except UserError as error:
            problems.append(f"{path}: `against`: {error}")
            del found[key]
    return Personas([found[key][0] for key in sorted(found)], problems)
