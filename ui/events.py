"""What the controls do."""

import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import gradio as gr

from crossfade.chat.orders import CHAT_DEFAULTS, Order, Voice, crossfade
from crossfade.chat.personas import Persona
from crossfade.chat.service import Service
from crossfade.chat.visitors import Visitor
from crossfade.sdk import UserError
from crossfade.sdk import _checks as check

from .crossfader import Side
from .examples import EXAMPLES
from .layout import Layout
from .model_picker import option_form
from .widgets import EVENT, Updates, visitor_of

Values = Mapping[Any, Any]
#: Gets the visitor, the inputs' values, and what a script passed to `trigger`.
Handler = Callable[[Visitor, Values, Any], Awaitable[Updates]]


class Events:
    def __init__(self, service: Service, page: Layout) -> None:
        self._service, self._page = service, page

    def connect(self) -> None:
        page, fader, picker = self._page, self._page.crossfader, self._page.picker
        mix = [*fader.controls, *page.sampling.controls]
        pickers = [picker.backend, picker.model]
        turn = [page.transcript, page.message, *pickers, *mix]

        self._on([page.message.submit, page.send.click], self._send, turn, [page.transcript, page.message])
        self._on([page.transcript.retry], self._retry, turn, [page.transcript])
        self._on([page.transcript.example_select], self._example, turn, [page.transcript, *mix])
        self._on([page.transcript.select], self._open_chat, [], mix)
        for side in (fader.a, fader.b):
            self._on([side.name.input], self._persona_picker(side), [side.name], mix)
        self._on([page.status.select], self._model_changed, [], [*pickers, page.options, *mix])
        loading = [*pickers, page.status]
        self._on([picker.backend.input], self._picking(picker.pick_backend), pickers, loading)
        self._on([picker.model.input, page.status.retry], self._picking(picker.pick_model), pickers, loading)
        self._on([page.options.apply], self._apply_options, [], [page.status])

    def _on(self, triggers: Sequence[Any], handler: Handler, inputs: list[Any], outputs: list[Any]) -> None:
        """A refusal goes to the notice and changes nothing else, so what was typed stays."""
        notice = self._page.notice

        async def run(request: gr.Request, event: gr.EventData, *values: Any) -> Updates:
            try:
                updates = await handler(
                    visitor_of(request), dict(zip(inputs, values, strict=True)), event._data
                )
            except UserError as error:
                return {notice: _fresh(text=str(error))}
            return updates or {notice: gr.skip()}

        # A second press must not start a second reply, but no other event may be dropped.
        mode: Any = "once" if self._page.transcript in outputs else "multiple"
        gr.on(triggers, run, inputs, [*outputs, notice], trigger_mode=mode, **EVENT)

    async def _send(self, visitor: Visitor, values: Values, _: Any) -> Updates:
        page = self._page
        if not str(values[page.message] or "").strip():
            return {}
        order = self._order(visitor, values)
        chat = await self._service.chats.send(visitor, self._chat(values), values[page.message], order)
        return self._follow(chat) | {page.message: ""}

    async def _retry(self, visitor: Visitor, values: Values, _: Any) -> Updates:
        chat = self._chat(values) or ""
        await self._service.chats.retry(visitor, chat, self._order(visitor, values))
        return self._follow(chat)

    async def _example(self, visitor: Visitor, values: Values, data: Any) -> Updates:
        example = EXAMPLES[check.integer("example", data["index"], 0, len(EXAMPLES) - 1)]
        personas = self._service.personas(visitor)
        voices = example.voices(personas)
        chat = await self._service.chats.send(
            visitor, None, example.message, self._order(visitor, values, voices)
        )
        return self._follow(chat) | self._page.crossfader.show(personas, voices)

    async def _open_chat(self, visitor: Visitor, _: Values, data: Any) -> Updates:
        """Sets the controls as they were for the chat's last reply. A new chat keeps them as they are."""
        page, personas = self._page, self._service.personas(visitor)
        updates: Updates = {}
        if data["chat"]:
            reply = self._service.chats.thread(visitor, str(data["chat"]))[-1]
            assert reply.recipe
            updates = page.crossfader.show(personas, reply.recipe.voices)
            # A text backend's recipe has neutral values in place of those that it lacks.
            if reply.stats is None or reply.stats.prompt_tokens:
                updates |= page.sampling.show(asdict(reply.recipe.sampling) | {"seed": None})
        elif data["first"]:
            a, b = (personas.find(name) for name in ("Cheerful", "Assistant"))
            updates = page.crossfader.show(personas, crossfade(a, b, 1))
        if data["first"] and personas.problems:
            updates[page.notice] = _fresh(text="\n".join(f"Skipped {line}" for line in personas.problems))
        return updates

    def _persona_picker(self, side: Side) -> Handler:
        async def pick(visitor: Visitor, values: Values, _: Any) -> Updates:
            page, personas, name = self._page, self._service.personas(visitor), str(values[side.name])
            persona = personas.find(name) or Persona.unnamed("")
            settings = persona.sampling if side is page.crossfader.a else {}
            return page.crossfader.pick(personas, side, name) | page.sampling.show(settings)

        return pick

    async def _model_changed(self, visitor: Visitor, _: Values, __: Any) -> Updates:
        page, models = self._page, self._service.models
        supports = models.status(visitor).supports
        guided = supports is None or "guidance" in supports
        return {
            **page.picker.show(visitor),
            **page.sampling.enable(supports),
            page.options: option_form(visitor, models.latest),
            page.crossfader.scale: gr.update(interactive=guided) | ({} if guided else {"value": 1}),
            page.crossfader.b.name: gr.update(interactive=guided),
            page.crossfader.b.prompt: gr.update(interactive=guided),
        }

    def _picking(self, pick: Callable[[Visitor, str, str], Updates]) -> Handler:
        async def handler(visitor: Visitor, values: Values, _: Any) -> Updates:
            picker = self._page.picker
            try:
                return (
                    pick(visitor, str(values[picker.backend]), str(values[picker.model] or "")) | self._poll()
                )
            except UserError as error:
                # Or the pickers would name a model that is not the one answering.
                return picker.show(visitor) | {self._page.notice: _fresh(text=str(error))}

        return handler

    async def _apply_options(self, visitor: Visitor, _: Values, data: Any) -> Updates:
        models = self._service.models
        models.load(visitor, models.resolve(visitor, str(data["model"]), dict(data["options"])))
        return self._poll()

    def _order(self, visitor: Visitor, values: Values, voices: Sequence[Voice] | None = None) -> Order:
        page = self._page
        if values[page.picker.backend] and not values[page.picker.model]:
            raise UserError("Choose a model first.")
        voices = voices or page.crossfader.voices(self._service.personas(visitor), values)
        return Order(voices, preferred=page.sampling.settings(values), defaults=CHAT_DEFAULTS)

    def _chat(self, values: Values) -> str | None:
        chat = (values[self._page.transcript] or {}).get("chat")
        return str(chat) if chat else None

    def _follow(self, chat: str) -> Updates:
        return {self._page.transcript: _fresh(chat=chat), self._page.notice: _fresh(text="")}

    def _poll(self) -> Updates:
        return {self._page.status: _fresh(), self._page.notice: _fresh(text="")}


def _fresh(**value: object) -> Any:
    """A value that a script's `watch` sees even when it repeats the last one."""
    return gr.update(value={**value, "nonce": secrets.token_hex(4)})
