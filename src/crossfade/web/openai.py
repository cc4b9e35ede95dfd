"""The OpenAI-compatible routes."""

import asyncio
import json
import secrets
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from crossfade.backends.catalog import Model
from crossfade.backends.worker import WorkerError
from crossfade.chat.generation import Generation
from crossfade.chat.service import Service
from crossfade.sdk import UserError
from crossfade.web.chat_request import ChatRequest, parse_chat_request
from crossfade.web.errors import describe, error_response


def openai_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/models")
    async def models(request: Request) -> dict[str, Any]:
        request.state.visitor.require_owner("use the API")
        data = [
            {"id": id, "object": "model", "created": 0, "owned_by": id.partition(":")[0]}
            for id in service.models.listed(request.state.visitor)
        ]
        return {"object": "list", "data": data}

    @router.post("/chat/completions")
    async def chat_completions(request: Request) -> Response:
        visitor = request.state.visitor
        visitor.require_owner("use the API")
        chat = parse_chat_request(await request.body(), lambda: service.personas(visitor))
        return _Completion(service, service.models.choose(visitor, chat.model), chat)

    return router


class _Completion(Response):
    """Generates while it is being sent, so that a client that leaves cancels its reply at any stage."""

    def __init__(self, service: Service, model: Model, chat: ChatRequest) -> None:
        super().__init__()
        self._service, self._model, self._chat = service, model, chat
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model.id,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work = asyncio.create_task(self._respond(scope, receive, send))
        leaving = asyncio.create_task(_disconnect(receive))
        leaving.add_done_callback(lambda _: work.cancel())
        try:
            await asyncio.wait([work])
        finally:
            leaving.cancel()
        if not work.cancelled():
            work.result()

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        chat, generate = self._chat, self._service.models.generate
        try:
            async with AsyncExitStack() as stack:
                choices = [
                    await stack.enter_async_context(generate(self._model, chat.history, chat.order, index))
                    for index in range(chat.choices)
                ]
                if chat.stream:
                    await self._stream(choices, send)
                    return
                response = await self._whole(choices)
        except (UserError, WorkerError) as error:
            response = error_response(error)
        await response(scope, receive, send)

    async def _whole(self, choices: Sequence[Generation]) -> JSONResponse:
        texts = ["".join([piece async for piece in choice]) for choice in choices]
        results = [
            {
                "index": index,
                "message": {"role": "assistant", "content": text, "refusal": None},
                "logprobs": None,
                "finish_reason": choice.stats.finish_reason,
            }
            for index, (choice, text) in enumerate(zip(choices, texts, strict=True))
        ]
        body = {**self._head, "object": "chat.completion", "choices": results, "usage": _usage(choices)}
        return JSONResponse(body | _remarks(choices[0]))

    async def _stream(self, choices: Sequence[Generation], send: Send) -> None:
        head = {**self._head, "object": "chat.completion.chunk"}

        async def event(data: object) -> None:
            body = f"data: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}\n\n"
            await send({"type": "http.response.body", "body": body.encode(), "more_body": True})

        async def chunk(index: int, delta: object, finish: str | None = None, **extras: object) -> None:
            choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": finish}
            await event({**head, "choices": [choice], **extras})

        async def relay(index: int, choice: Generation) -> None:
            await chunk(index, {"role": "assistant", "content": ""}, **_remarks(choice))
            async for piece in choice:
                if piece:
                    await chunk(index, {"content": piece})
            await chunk(index, {}, choice.stats.finish_reason)

        headers = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-store")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        try:
            async with asyncio.TaskGroup() as group:
                for index, choice in enumerate(choices):
                    group.create_task(relay(index, choice))
        except* (UserError, WorkerError) as failures:
            await event(describe(failures.exceptions[0])[1])
        else:
            if self._chat.stream_usage:
                await event({**head, "choices": [], "usage": _usage(choices)})
            await event("[DONE]")
        await send({"type": "http.response.body"})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _usage(choices: Sequence[Generation]) -> dict[str, int]:
    """The prompt counts once, as the first branch that has any weight."""
    prompt = next(iter(choices[0].stats.prompt_tokens), 0)
    completion = sum(choice.stats.tokens for choice in choices)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _remarks(choice: Generation) -> dict[str, Any]:
    remarks = {"dropped_messages": choice.stats.dropped, "notices": choice.stats.notices}
    return {name: value for name, value in remarks.items() if value}
