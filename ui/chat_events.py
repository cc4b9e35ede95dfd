"""What the conversation's controls do."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from crossfade.chat.orders import CHAT_DEFAULTS, Order, Voice, crossfade
from crossfade.chat.visitors import Visitor
from crossfade.sdk import UserError
from crossfade.sdk import _checks as check

from .examples import EXAMPLES
from .widgets import Updates
from .wiring import Events, Values, fresh


class ChatEvents(Events):
    def connect(self) -> None:
        page, fader, picker = self._page, self._page.crossfader, self._page.picker
        mix = [*fader.controls, *page.sampling.controls]
        pickers = [picker.backend, picker.model]
        turn = [page.transcript, page.message, *pickers, *mix]

        self._on([page.message.submit, page.send.click], self._send, turn, [page.transcript, page.message])
        self._on([page.transcript.retry], self._retry, turn, [page.transcript])
        self._on([page.transcript.example_select], self._example, turn, [page.transcript, *mix])
        self._on([page.transcript.select], self._open_chat, [], mix)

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
            updates[page.notice] = fresh(text="\n".join(f"Skipped {line}" for line in personas.problems))
        return updates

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
        return {self._page.transcript: fresh(chat=chat), self._page.notice: fresh(text="")}
