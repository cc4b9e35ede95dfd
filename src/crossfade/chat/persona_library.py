"""The personas that each visitor has."""

from pathlib import Path

from crossfade.chat.personas import Personas, read_personas
from crossfade.chat.visitors import Visitor


class PersonaLibrary:
    def __init__(self, bundled: Path, home: Path) -> None:
        self._bundled, self._home = bundled, home

    def personas(self, visitor: Visitor) -> Personas:
        personas = read_personas([self._bundled, self._home / "personalities"])
        return personas if visitor.is_owner else Personas(personas.all)
