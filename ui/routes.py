"""What the page's scripts fetch. These routes are the page's own, and no part of the public API."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import StreamingResponse

from crossfade.chat.chats import LiveReply
from crossfade.chat.orders import Order, Voice
from crossfade.chat.service import Service
from crossfade.chat.store import StoredMessage
from crossfade.sdk import Message

from .markdown import Renderer
from .views import reply_details

_FRAME_SECONDS = 1 / 30


def page_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/ui")

    @router.get("/chats")
    async def chats(request: Request) -> list[dict[str, Any]]:
        return [asdict(chat) for chat in service.chats.recent(request.state.visitor)]

    @router.get("/chats/{chat}")
    async def follow(request: Request, chat: str) -> StreamingResponse:
        visitor = request.state.visitor
        lines = _transcript(service.chats.thread(visitor, chat), service.chats.live(visitor, chat))
        return StreamingResponse(lines, media_type="application/x-ndjson")

    @router.post("/chats/{chat}/stop", status_code=204)
    async def stop(request: Request, chat: str) -> None:
        await service.chats.stop(request.state.visitor, chat)

    @router.get("/empty-prompt")
    async def empty_prompt() -> list[str]:
        return await service.models.preview([Message("user", "…")], Order([Voice("", "", 1)]))

    return router


async def _transcript(thread: list[StoredMessage], live: LiveReply | None) -> AsyncIterator[str]:
    """The whole chat, then the changes to its reply. It ends with the reply, so an idle tab holds nothing."""
    yield json.dumps({"messages": [_view(message) for message in thread]}) + "\n"
    if live is None:
        return
    renderer = Renderer()
    sent: list[str] = []
    async for reply in live.follow():
        began = time.monotonic()
        blocks = renderer.blocks(reply.content)
        same = next((i for i, (a, b) in enumerate(zip(sent, blocks, strict=False)) if a != b), None)
        keep = min(len(sent), len(blocks)) if same is None else same
        sent = blocks
        change = {"id": reply.id, "keep": keep, "blocks": blocks[keep:], **reply_details(reply)}
        # A long block is slow to render, and must not take the server's time from other visitors.
        pause = max(_FRAME_SECONDS, 10 * (time.monotonic() - began))
        yield json.dumps(change if reply.status == "open" else {**change, "text": reply.content}) + "\n"
        await asyncio.sleep(pause)


def _view(message: StoredMessage) -> dict[str, Any]:
    view = {"id": message.id, "role": message.role, "text": message.content}
    if message.role == "user":
        return view
    return {**view, "keep": 0, "blocks": Renderer().blocks(message.content), **reply_details(message)}
