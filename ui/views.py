"""Messages as the transcript shows them."""

from collections.abc import Sequence
from typing import Any

from crossfade.chat.orders import Voice
from crossfade.chat.store import StoredMessage


def short_name(model: str) -> str:
    return model.partition(":")[2].replace("\\", "/").rpartition("/")[2]


def mix_label(voices: Sequence[Voice]) -> str:
    heard = [voice for voice in voices if voice.weight]
    if len(heard) == 1:
        return heard[0].name
    if min(voice.weight for voice in heard) > 0:
        return " + ".join(f"{voice.name} {voice.weight:.0%}" for voice in heard)
    a, b = voices
    return f"{a.name} vs {b.name} at {a.weight:g}".replace(" at -", " at −")


def reply_details(reply: StoredMessage) -> dict[str, Any]:
    """Everything about a reply but its text."""
    assert reply.recipe
    stats, notes = reply.stats, []
    if stats:
        notes += stats.notices
        if stats.dropped:
            oldest = "oldest message was" if stats.dropped == 1 else f"{stats.dropped} oldest messages were"
            notes.append(f"The chat has outgrown the model's context, so the {oldest} left out.")
        if stats.finish_reason == "length":
            notes.append(f"Cut off at the limit of {stats.tokens:,} tokens.")
        if reply.status == "complete" and not reply.content.strip():
            notes.append("The model ended its reply without a word.")
    if reply.status == "stopped":
        notes.append("Stopped.")
    rate = stats and stats.tokens_per_second
    return {
        "status": reply.status,
        "waiting": "Reading the chat" if stats else "Waiting for the model",
        "mix": mix_label(reply.recipe.voices),
        "scale": reply.recipe.voices[0].weight,
        "model": short_name(reply.recipe.model),
        "speed": f"{rate:,.1f} tokens/s" if rate else "",
        "notes": notes,
        "error": reply.error
        and (f"This reply is incomplete. {reply.error}" if reply.content else reply.error),
    }
