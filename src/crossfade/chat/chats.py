"""Saved chats and the replies being written into them. A reply belongs here, not to a tab."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence

from crossfade.backends.catalog import Model
from crossfade.backends.worker import WorkerError
from crossfade.chat.models import Models, explain
from crossfade.chat.orders import Order
from crossfade.chat.store import Chat, Store, StoredMessage
from crossfade.chat.visitors import Visitor
from crossfade.sdk import Message, UserError

_SAVE_SECONDS = 1.0
_CUT_OFF = "The app closed before this reply was finished."

logger = logging.getLogger(__name__)


class LiveReply:
    def __init__(self, message: StoredMessage) -> None:
        self.message = message
        self.task: asyncio.Task[None]
        self._changed = asyncio.Event()

    def announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def follow(self) -> AsyncIterator[StoredMessage]:
        """The reply now and after it changes, until it ends. A slow follower skips to the latest."""
        while True:
            changed, ended = self._changed, self.message.status != "open"
            yield self.message
            if ended:
                return
            await changed.wait()


class Chats:
    def __init__(self, store: Store, models: Models) -> None:
        self._store = store
        self._models = models
        self._live: dict[tuple[Visitor, str], LiveReply] = {}

    def recent(self, visitor: Visitor, limit: int = 100) -> list[Chat]:
        return self._store.chats(visitor, limit)

    def live(self, visitor: Visitor, chat: str) -> LiveReply | None:
        return self._live.get((visitor, chat))

    def thread(self, visitor: Visitor, chat: str) -> list[StoredMessage]:
        live = self.live(visitor, chat)
        thread = self._store.thread(visitor, chat)
        for index, message in enumerate(thread):
            if live and message.id == live.message.id:
                thread[index] = live.message
            elif message.status == "open":
                # Not written back, since another instance on this home folder may be at work on it.
                message.status, message.error = "failed", _CUT_OFF
        return thread

    async def send(self, visitor: Visitor, chat: str | None, text: str, order: Order) -> str:
        """Stores the message and starts its reply, stopping one that is under way. Gives the chat's ID."""
        if not Message("user", text).content.strip():
            raise UserError("Type a message first.")
        if chat:
            await self.stop(visitor, chat)
        earlier = self.thread(visitor, chat) if chat else []
        return self._start(visitor, chat, earlier, [StoredMessage("user", text)], order)

    async def retry(self, visitor: Visitor, chat: str, order: Order) -> None:
        """Answers the last message again. The earlier reply stays in the tree, as a sibling."""
        await self.stop(visitor, chat)
        self._start(visitor, chat, self.thread(visitor, chat)[:-1], [], order)

    async def stop(self, visitor: Visitor, chat: str) -> None:
        while live := self.live(visitor, chat):
            live.task.cancel()
            await asyncio.wait([live.task])

    async def cut_off_all(self) -> None:
        for (visitor, chat), live in list(self._live.items()):
            if live.message.status == "open":
                live.message.status, live.message.error = "failed", _CUT_OFF
            await self.stop(visitor, chat)

    def close(self) -> None:
        self._store.close()

    def _start(
        self,
        visitor: Visitor,
        chat: str | None,
        earlier: list[StoredMessage],
        new: list[StoredMessage],
        order: Order,
    ) -> str:
        model = self._models.choose(visitor, None)
        history = _history(earlier + new)
        live = LiveReply(StoredMessage("assistant", status="open", recipe=order.recipe(model.id)[0]))
        try:
            saved = self._store.append(
                visitor, chat, [*new, live.message], earlier[-1].id if earlier else None
            )
        except sqlite3.Error as error:
            raise UserError(f"The message could not be saved: {error}.") from None
        self._live[visitor, saved] = live
        live.task = asyncio.create_task(self._write(visitor, live, model, history, order))
        # A callback, since a task that is cancelled before its first step runs no `finally`.
        live.task.add_done_callback(lambda _: self._finish(visitor, saved, live))
        return saved

    async def _write(
        self, visitor: Visitor, live: LiveReply, model: Model, history: Sequence[Message], order: Order
    ) -> None:
        reply, saved_at = live.message, 0.0
        try:
            async with self._models.generate(model, history, order) as generation:
                reply.recipe, reply.stats = generation.recipe, generation.stats
                reply.token_ids = generation.token_ids
                live.announce()
                async for piece in generation:
                    reply.content += piece
                    live.announce()
                    if time.monotonic() - saved_at > _SAVE_SECONDS:
                        self._store.save_reply(visitor, reply)
                        saved_at = time.monotonic()
            reply.status = "complete"
        except Exception as error:
            if not isinstance(error, UserError | WorkerError):
                logger.exception("A reply failed")
            not_loaded = self._models.status(visitor).state == "failed"
            reply.status, reply.error = "failed", explain(error, visitor, loading=not_loaded)

    def _finish(self, visitor: Visitor, chat: str, live: LiveReply) -> None:
        del self._live[visitor, chat]
        if live.message.status == "open":
            live.message.status = "stopped"
        live.announce()
        self._store.save_reply(visitor, live.message)


def _history(thread: Sequence[StoredMessage]) -> list[Message]:
    """A turn that failed before its first word is left out: a message that was too long would block all."""
    history: list[Message] = []
    for message in thread:
        if message.content:
            history.append(Message(message.role, message.content))
        elif message.status == "failed":
            history.pop()
    return history
