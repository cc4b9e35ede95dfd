"""Reads the body of POST /v1/chat/completions. Each field is honoured or refused, never ignored."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from crossfade.backends.catalog import did_you_mean
from crossfade.chat.orders import Order, blend_order, slider_order
from crossfade.chat.personas import Persona, Personas
from crossfade.sdk import Message, UserError
from crossfade.sdk import _checks as check
from crossfade.sdk._wire import SAMPLING_SETTINGS

MAX_CHOICES = 16

_SETTINGS = {name: name for name in SAMPLING_SETTINGS if name != "guard"} | {
    "guidance_guard": "guard",
    "max_completion_tokens": "max_tokens",
}
_SLIDER = ("guidance_scale", "negative_prompt", "persona", "negative_persona")
_KNOWN = {
    *_SETTINGS,
    *_SLIDER,
    "blend",
    "guidance_mode",
    "model",
    "messages",
    "n",
    "stream",
    "stream_options",
}
# Bookkeeping that clients send as a matter of course. None of it bears on a reply.
_HARMLESS = {"user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"}
# Features that are not here, with the values that ask for nothing.
_ABSENT: Mapping[str, tuple[object, ...]] = {
    "tools": ([],),
    "functions": ([],),
    "tool_choice": ("none", "auto"),
    "function_call": ("none", "auto"),
    "parallel_tool_calls": (True, False),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
}


@dataclass(frozen=True)
class ChatRequest:
    model: str | None
    history: list[Message]
    order: Order
    choices: int
    stream: bool
    stream_usage: bool


def parse_chat_request(raw: bytes, personas: Callable[[], Personas]) -> ChatRequest:
    body = _fields(raw)
    history = [_message(item) for item in check.items("messages", body.get("messages"))]
    if not history:
        raise UserError("messages must not be empty.", param="messages")
    leading = next((i for i, message in enumerate(history) if message.role != "system"), len(history))
    system = "\n\n".join(message.content for message in history[:leading]) if leading else None

    if body.get("guidance_mode", "exact") != "exact":
        raise UserError('guidance_mode must be "exact".', param="guidance_mode")
    stream_options = _object("stream_options", body.get("stream_options", {}))
    return ChatRequest(
        model=check.text("model", body.get("model", "")) or None,
        history=history[leading:],
        order=_order(body, system, personas),
        choices=check.integer("n", body.get("n", 1), 1, MAX_CHOICES),
        stream=check.flag("stream", body.get("stream", False)),
        stream_usage=check.flag("include_usage", stream_options.get("include_usage", False)),
    )


def _fields(raw: bytes) -> dict[str, Any]:
    try:
        body = _object("The request's body", json.loads(raw))
    except (ValueError, RecursionError) as error:
        raise UserError(f"The request's body is not valid JSON: {error}.") from None
    nested = _object("parameters", body.pop("parameters", {}))
    if both := sorted(body.keys() & nested.keys()):
        raise UserError(f"{both[0]} is given twice: at the top level and in parameters.", param=both[0])
    body |= nested
    for name, value in body.items():
        if name not in _KNOWN | _HARMLESS and value not in _ABSENT.get(name, ()):
            hint = "" if name in _ABSENT else did_you_mean(name, _KNOWN)
            message = f"The field {name[:100]} is not supported. {hint}".strip()
            raise UserError(message, code="unsupported_parameter", param=name[:100])
    return body


def _object(name: str, value: object) -> dict[str, Any]:
    """A null counts as absent."""
    if not isinstance(value, dict):
        raise UserError(f"{name} must be a JSON object.", param=name if name.islower() else None)
    return {key: item for key, item in value.items() if item is not None}


def _message(item: object) -> Message:
    message = _object("Each of messages", item)
    role: Any = "system" if message.get("role") == "developer" else message.get("role")
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise UserError("Tool calls are not supported.", code="unsupported_parameter", param="messages")
    if role not in ("system", "user", "assistant"):
        raise UserError("A message's role must be system, developer, user or assistant.", param="messages")
    content = message.get("content")
    if isinstance(content, list):
        parts = [_object("Each part of a message", part) for part in content]
        if other := [part.get("type") for part in parts if part.get("type") != "text"]:
            raise UserError(f"Only text parts are supported, not {other[0]!r}.", param="messages")
        content = "\n".join(check.text("text", part.get("text")) for part in parts)
    return Message(role, check.text("content", content))


def _order(body: Mapping[str, Any], system: str | None, personas: Callable[[], Personas]) -> Order:
    settings = {setting: body[field] for field, setting in _SETTINGS.items() if field in body}

    def voice(text: object, name: object, text_field: str, name_field: str) -> Persona | None:
        if name is None:
            return None if text is None else Persona.unnamed(check.text(text_field, text))
        if text is not None:
            raise UserError(f"Give {name_field} or {text_field}, not both.", param=name_field)
        return personas().named(check.text(name_field, name), name_field)

    if "blend" not in body:
        a = voice(system, body.get("persona"), "a system message", "persona")
        b = voice(
            body.get("negative_prompt"), body.get("negative_persona"), "negative_prompt", "negative_persona"
        )
        return slider_order(personas, a, b, body.get("guidance_scale"), settings)

    clash = next((name for name in _SLIDER if name in body), None if system is None else "a system message")
    if clash:
        raise UserError(f"blend sets every persona and weight, so it can't go with {clash}.", param="blend")
    parts = []
    for item in check.items("blend", body["blend"]):
        part = _object("Each part of blend", item)
        persona = voice(part.pop("system", None), part.pop("persona", None), "system", "persona")
        if persona is None or part.keys() != {"weight"}:
            raise UserError("Each part of blend has a weight, and a system or a persona.", param="blend")
        parts.append((persona, part["weight"]))
    return blend_order(parts, settings)
