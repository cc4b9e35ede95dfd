"""Persona B, the slider and persona A."""

from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr

from crossfade.chat.macros import expand
from crossfade.chat.orders import Voice, crossfade
from crossfade.chat.personas import NOBODY, Persona, Personas
from crossfade.sdk import _checks as check

from .widgets import Updates, scripted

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

    def offer(self, personas: Personas) -> Updates:
        return {self.name: gr.update(choices=[*personas.names, NOBODY])}

    def show(self, personas: Personas, name: str, system: str) -> Updates:
        persona = personas.find(name) or personas.find(name.removesuffix(" (edited)"))
        chosen = persona.name if persona else NOBODY
        return {self.name: self.offer(personas)[self.name] | {"value": chosen}, self.prompt: system}

    def read(self, personas: Personas, values: Mapping[Any, Any]) -> Persona:
        """The prompt as it stands in the box, named so that a reply's label is true to it."""
        typed = check.text("The prompt", values[self.prompt] or "")
        persona = personas.find(str(values[self.name]))
        if persona and personas.is_prompt_of(persona.name, typed):
            return persona
        if persona and typed:
            system = expand(typed, persona.char, personas.user)
            return persona.but(name=f"{persona.name} (edited)", system=system)
        system = expand(typed, "{{char}}", personas.user)
        return Persona.unnamed(system).but(name="Custom" if system else NOBODY)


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
        return sides | self.show_scale(a.weight)

    def show_scale(self, scale: float) -> Updates:
        return {self.scale: min(max(scale, _LOWEST), _HIGHEST)}
