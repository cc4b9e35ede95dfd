"""The replies that are being written. A reply belongs here, not to a tab."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress

from crossfade.backends.catalog import Model
from crossfade.backends.worker import WorkerError
from crossfade.chat.dispatch import explain
from crossfade.chat.messages import StoredMessage
from crossfade.chat.models import Models
from crossfade.chat.orders import Order
from crossfade.chat.store import Store
from crossfade.chat.visitors import Visitor
from crossfade.sdk import Message, UserError

CUT_OFF = "The app closed before this reply was finished."
_SAVE_SECONDS = 1.0

logger = logging.getLogger(__name__)


class LiveReply:
    def __init__(self, message: StoredMessage) -> None:
        self.message = message
        self.task: asyncio.Task[None]
        self._changed = asyncio.Event()

    def announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def moved(self, place: int) -> None:
        self.message.place = place
        self.announce()

    async def follow(self) -> AsyncIterator[StoredMessage]:
        """The reply now and after it changes, until it ends. A slow follower skips to the latest."""
        while True:
            changed, ended = self._changed, self.message.status != "open"
            yield self.message
            if ended:
                return
            await changed.wait()


class Replies:
    def __init__(self, store: Store, models: Models, saved: Callable[[Visitor], None]) -> None:
        """`saved` is told when a reply has ended."""
        self._saved = saved
        self._store = store
        self._models = models
        self._live: dict[tuple[Visitor, str], LiveReply] = {}

    def live(self, visitor: Visitor, chat: str) -> LiveReply | None:
        return self._live.get((visitor, chat))

    def start(
        self,
        visitor: Visitor,
        chat: str,
        reply: StoredMessage,
        model: Model,
        history: Sequence[Message],
        order: Order,
    ) -> None:
        """Writes on into a reply that is stored and open."""
        live = self._live[visitor, chat] = LiveReply(reply)
        live.task = asyncio.create_task(self._write(visitor, live, model, history, order))
        # A callback, since a task that is cancelled before its first step runs no `finally`.
        live.task.add_done_callback(lambda _: self._finish(visitor, chat, live))

    async def stop(self, visitor: Visitor, chat: str) -> None:
        while live := self.live(visitor, chat):
            live.task.cancel()
            await asyncio.wait([live.task])

    async def stop_all(self, visitor: Visitor) -> None:
        while chat := next((chat for owner, chat in self._live if owner == visitor), None):
            await self.stop(visitor, chat)

    async def cut_off_all(self) -> None:
        for (visitor, chat), live in list(self._live.items()):
            if live.message.status == "open":
                live.message.status, live.message.error = "failed", CUT_OFF
            await self.stop(visitor, chat)

    async def _write(
        self, visitor: Visitor, live: LiveReply, model: Model, history: Sequence[Message], order: Order
    ) -> None:
        reply, saved_at = live.message, 0.0
        try:
            async with self._models.generate(model, history, order, moved=live.moved) as generation:
                reply.recipe, reply.stats = generation.recipe, generation.stats
                reply.token_ids = generation.token_ids
                live.announce()
                async for piece in generation:
                    reply.content += piece
                    live.announce()
                    if time.monotonic() - saved_at > _SAVE_SECONDS:
                        # An import may hold the database for a while, and a later save makes up for it.
                        with suppress(UserError):
                            self._store.save_reply(visitor, reply)
                        saved_at = time.monotonic()
            reply.status = "complete"
        except Exception as error:
            if not isinstance(error, UserError | WorkerError):
                logger.exception("A reply failed")
            not_loaded = self._models.status(visitor, model.id).state == "failed"
            reply.status, reply.error = "failed", explain(error, visitor, loading=not_loaded)

    def _finish(self, visitor: Visitor, chat: str, live: LiveReply) -> None:
        del self._live[visitor, chat]
        reply = live.message
        if reply.status == "open":
            reply.status = "stopped"
        try:
            self._store.save_reply(visitor, reply)
        except UserError as error:
            reply.status, reply.error = "failed", str(error)
        live.announce()
        self._saved(visitor)
