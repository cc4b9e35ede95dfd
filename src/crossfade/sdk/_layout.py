"""Where a branch's persona and reminder stand among the messages. docs/guidance.md has the reasons."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from crossfade.sdk._message import Message

_REASONING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
# After a longer persona than this, in characters, the message would be too far back to be answered.
_LONG_PERSONA = 600


@dataclass(frozen=True)
class Layout:
    """Both are counts of the history's first messages. With neither, the persona is the system prompt."""

    #: These came before the mix was picked, so the persona goes with the user's next message.
    earlier: int = 0
    #: These are read as a quotation, since a model goes on in the voice of its own turns.
    quoted: int = 0

    def without(self, places: set[int]) -> "Layout":
        return Layout(*(count - sum(p < count for p in places) for count in (self.earlier, self.quoted)))

    def apply(self, history: Sequence[Message], system: str | None, reminder: str) -> list[Message]:
        messages = list(history)
        start = next((i for i, message in enumerate(history) if message.role != "system"), len(history))
        if at := _next_asked(history, start, self.earlier):
            messages[at] = Message("user", _with_persona(history[at].content, system))
            # With no system message, many templates put in a persona of their own.
            system = None if start else ""
        if end := _next_asked(history, start, self.quoted):
            turns = [f"{each.role.capitalize()}: {_without_reasoning(each)}" for each in messages[start:end]]
            messages[start : end + 1] = [Message("user", _paragraphs(*turns, messages[end].content))]
        if system is not None:
            messages.insert(0, Message("system", system))
        return _with_reminder(messages, reminder) if reminder else messages


def _next_asked(history: Sequence[Message], start: int, count: int) -> int:
    """The place of the user's first message after so many. 0 if there is none, or no turn before it."""
    places = range(count, len(history)) if count > start else ()
    return next((place for place in places if history[place].role == "user"), 0)


def _with_persona(text: str, system: str | None) -> str:
    """In the user's turn: a model takes a late system turn for a new chat, and some templates drop one."""
    if not system:
        return text
    return (
        _paragraphs(f"[{system}]", text) if len(system) > _LONG_PERSONA else _paragraphs(text, f"[{system}]")
    )


def _with_reminder(messages: list[Message], reminder: str) -> list[Message]:
    end = len(messages) - (bool(messages) and messages[-1].role == "assistant")  # That one is continued.
    if end and messages[end - 1].role == "user":
        last = Message("user", _paragraphs(messages[end - 1].content, reminder))
        return [*messages[: end - 1], last, *messages[end:]]
    return [*messages[:end], Message("user", reminder), *messages[end:]]


def _without_reasoning(message: Message) -> str:
    """As templates leave it out of earlier turns."""
    return _REASONING.sub("", message.content).strip() if message.role == "assistant" else message.content


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
