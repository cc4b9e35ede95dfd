"""The personas that each visitor has."""

from dataclasses import dataclass, field
from pathlib import Path

from crossfade.chat.personas import Personas, read_personas
from crossfade.chat.visitors import Visitor
from crossfade.sdk import UserError


@dataclass(frozen=True)
class PersonaImport:
    """The names that a file added, those that were there already, and what else its reader should know."""

    added: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class PersonaLibrary:
    def __init__(self, bundled: Path, home: Path) -> None:
        self._bundled, self._home = bundled, home

    def personas(self, visitor: Visitor) -> Personas:
        personas = read_personas([self._bundled, self._home / "personalities"])
        return personas if visitor.is_owner else Personas(personas.all)

    def import_file(self, visitor: Visitor, path: Path, name: str) -> PersonaImport:
        """Blocks, and is safe in a thread. `name` is the name that the user knows the file by."""
        raise UserError(f"{name} is not in a format that Crossfade reads.")
