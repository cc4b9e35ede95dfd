"""Reads the answer to a completion request."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing

import httpx

from .server import Server

# Not httpx's own lines, which also end at characters that JSON may hold raw, such as U+2028.
_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")


async def read_reply(server: Server, response: httpx.Response, give: Callable[[str], None]) -> str | None:
    """Gives the text as it comes, and returns "length" if the server cut it short."""
    thinking = False
    async with aclosing(_events(response)) as events:
        async for event in events:
            if event.strip() == b"[DONE]":
                return None
            reasoning, content, finish = _parse(server, event)
            # Servers send a model's reasoning apart. It goes back between the tags that the model wrote.
            if reasoning:
                give(reasoning if thinking else f"<think>{reasoning}")
                thinking = True
            if content:
                give(f"</think>{content}" if thinking else content)
                thinking = False
            if finish in ("content_filter", "error", "abort"):
                raise server.failure(f"ended the reply early, for the reason {finish!r}.")
            if finish:
                return "length" if finish == "length" else None
    raise server.failure("closed the connection before the reply was finished.")


def _parse(server: Server, event: bytes) -> tuple[str, str, object]:
    try:
        data = json.loads(event)
        if data.get("error") or data.get("object") == "error":
            raise server.failure(f"failed: {server.quote(data)}.")
        choice = (data.get("choices") or [{}])[0]
        message = choice.get("delta") or choice.get("message") or {}
        reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
        content = message.get("content") or choice.get("text") or message.get("refusal") or ""
        if isinstance(reasoning, str) and isinstance(content, str):
            return reasoning, content, choice.get("finish_reason")
    except (ValueError, AttributeError, LookupError, TypeError):
        pass
    raise server.failure(f"sent what is not a completion: {server.quote(event.decode(errors='replace'))}.")


async def _events(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    """The data of each server-sent event. A server that can't stream sends one whole answer instead."""
    if "json" in (kind := response.headers.get("content-type", "")) or "html" in kind:
        yield await response.aread()
        yield b"[DONE]"
        return
    data: list[bytes] = []
    async for line in _lines(response):
        if line.startswith(b"data:"):
            data.append(line.removeprefix(b"data:"))
        elif not line:
            if event := b"\n".join(data).strip():
                yield event
            data.clear()


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = _LINE_END.split(rest + chunk)
        for line in lines:
            yield line
    # The last event counts even without its blank line.
    yield rest
    yield b""
