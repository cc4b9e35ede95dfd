"""Persona B, the slider and persona A."""

from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr

from crossfade.chat.orders import Voice, crossfade
from crossfade.chat.personas import Persona, Personas
from crossfade.sdk import _checks as check

from .widgets import Updates, scripted

NOBODY = "No persona"
_LOWEST, _HIGHEST = -1, 4


class Side:
    def __init__(self, letter: str) -> None:
        with gr.Column(elem_id=f"side-{letter.lower()}", elem_classes="side", min_width=0):
            self.name = gr.Dropdown([], label=f"Persona {letter}", interactive=True, allow_custom_value=False)
            self.prompt = gr.Textbox(
                label=f"Prompt {letter}",
                show_label=False,
                placeholder="An empty system prompt",
                lines=2,
                max_lines=6,
                interactive=True,
                autoscroll=False,
                elem_classes="prompt",
            )

    def show(self, personas: Personas, name: str, system: str) -> Updates:
        choices = [*(persona.name for persona in personas.all), NOBODY]
        persona = personas.find(name) or personas.find(name.removesuffix(" (edited)"))
        chosen = persona.name if persona else NOBODY
        return {self.name: gr.update(choices=choices, value=chosen), self.prompt: system}

    def read(self, personas: Personas, values: Mapping[Any, Any]) -> Persona:
        """The prompt as it stands in the box, named so that a reply's label is true to it."""
        system = check.text("The prompt", values[self.prompt] or "")
        persona = personas.find(str(values[self.name]))
        if not system:
            name = NOBODY
        elif persona:
            name = persona.name if system == persona.system else f"{persona.name} (edited)"
        else:
            name = "Custom"
        return Persona.model_construct(name=name, system=system)


class Crossfader:
    def __init__(self) -> None:
        with gr.Row(elem_id="crossfader"):
            self.b = Side("B")
            with gr.Column(elem_id="fader", min_width=0):
                self.scale = gr.Slider(
                    _LOWEST, _HIGHEST, 1, step=0.05, label="Guidance", interactive=True, buttons=[]
                )
                self.readout = scripted("readout")
            self.a = Side("A")
        self.controls: list[Any] = [self.a.name, self.a.prompt, self.b.name, self.b.prompt, self.scale]
        gr.on(
            [control.change for control in self.controls],
            None,
            self.controls,
            self.readout,
            js="(a, promptA, b, promptB, scale) => ({a, promptA, b, promptB, scale})",
            show_progress="hidden",
        )

    def voices(self, personas: Personas, values: Mapping[Any, Any]) -> list[Voice]:
        scale = check.number("Guidance", values[self.scale], _LOWEST, _HIGHEST)
        return crossfade(self.a.read(personas, values), self.b.read(personas, values), scale)

    def show(self, personas: Personas, voices: Sequence[Voice]) -> Updates:
        a, b = voices
        sides = self.a.show(personas, a.name, a.system or "") | self.b.show(personas, b.name, b.system or "")
        return sides | {self.scale: a.weight}

    def pick(self, personas: Personas, side: Side, name: str) -> Updates:
        """Persona A brings along its opposite and its scale, where it has them."""
        persona = personas.find(name) or Persona.unnamed("")
        updates = side.show(personas, persona.name, persona.system)
        if side is self.a and persona.against is not None:
            against = personas.named_or_text(persona.against)
            updates |= self.b.show(personas, against.name, against.system)
        if side is self.a and persona.scale is not None:
            updates[self.scale] = min(max(persona.scale, _LOWEST), _HIGHEST)
        return updates
