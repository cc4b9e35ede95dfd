"""What picking a persona does."""

from typing import Any

from crossfade.chat.personas import Persona
from crossfade.chat.visitors import Visitor

from .crossfader import Side
from .widgets import Updates
from .wiring import Events, Handler, Values


class PersonaEvents(Events):
    def connect(self) -> None:
        page, fader = self._page, self._page.crossfader
        mix = [*fader.controls, *page.sampling.controls]
        for side in (fader.a, fader.b):
            self._on([side.name.input], self._persona_picker(side), [side.name], mix)

    def _persona_picker(self, side: Side) -> Handler:
        async def pick(visitor: Visitor, values: Values, _: Any) -> Updates:
            page, personas, name = self._page, self._service.personas(visitor), str(values[side.name])
            persona = personas.find(name) or Persona.unnamed("")
            settings = persona.sampling if side is page.crossfader.a else {}
            return page.crossfader.pick(personas, side, name) | page.sampling.show(settings)

        return pick
