"""Connects a handler to Gradio's events."""

import secrets
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import gradio as gr

from crossfade.chat.service import Service
from crossfade.chat.visitors import Visitor
from crossfade.sdk import UserError

from .layout import Layout
from .widgets import EVENT, Updates, visitor_of

Values = Mapping[Any, Any]
#: Gets the visitor, the inputs' values, and what a script passed to `trigger`.
Handler = Callable[[Visitor, Values, Any], Awaitable[Updates]]


class Events(ABC):
    def __init__(self, service: Service, page: Layout) -> None:
        self._service, self._page = service, page

    @abstractmethod
    def connect(self) -> None:
        """Call it inside the `gr.Blocks`."""

    def _on(self, triggers: Sequence[Any], handler: Handler, inputs: list[Any], outputs: list[Any]) -> None:
        """A refusal goes to the notice and changes nothing else, so what was typed stays."""
        notice = self._page.notice

        async def run(request: gr.Request, event: gr.EventData, *values: Any) -> Updates:
            # Anybody can call an event with anything, so a field that is missing reads as None.
            data = defaultdict(lambda: None, event._data if isinstance(event._data, dict) else {})
            try:
                updates = await handler(visitor_of(request), dict(zip(inputs, values, strict=True)), data)
            except UserError as error:
                return {notice: fresh(text=str(error))}
            return updates or {notice: gr.skip()}

        # A second press must not start a second reply, but no other event may be dropped.
        mode: Any = "once" if self._page.transcript in outputs else "multiple"
        gr.on(triggers, run, inputs, [*outputs, notice], trigger_mode=mode, **EVENT)


def fresh(**value: object) -> Any:
    """A value that a script's `watch` sees even when it repeats the last one."""
    return gr.update(value={**value, "nonce": secrets.token_hex(4)})
