"""Whether a persona shows and the question is answered, at the first turn and at later ones."""

from asyncio import gather
from collections.abc import Sequence
from dataclasses import replace

from steering.bundled import IN_CHARACTER, PIRATE
from steering.checks import has, loops, words
from steering.figures import Passes, show
from steering.parts import Part
from steering.replies import Chat, Mix, Replies
from steering.rules import Marks, Question, Rule, mark

_SCALES = (0, 0.5, 1, 1.5, 2, 3, 4)
# A persona's reply that is cut off before its answer would teach the later ones not to answer.
_WHOLE = 96


async def first(part: Part, replies: Replies) -> None:
    plain, steady = await _marks(part, replies, 1), await _marks(part, replies, 2)
    for test in ("good", "obeys", "answers", "flows"):
        show(f"{test}, over no guidance", _passes(steady, test), _passes(plain, test))


async def exact(part: Part, replies: Replies) -> None:
    plain, guided = await _marks(part, replies, 1), await _marks(part, replies, 2, mode="exact")
    for test in ("good", "answers"):
        show(f"{test} in exact mode, over no guidance", _passes(guided, test), _passes(plain, test))


async def slider(part: Part, replies: Replies) -> None:
    for scale in _SCALES:
        marks = await _marks(part, replies, scale)
        show(f"obeys at scale {scale:g}", _passes(marks, "obeys"))
        show(f"good at scale {scale:g}", _passes(marks))


async def turn_4(part: Part, replies: Replies) -> None:
    await _against_turn_1("picked at turn 4", part, replies, await _chats(part, replies, 3, Mix()))


async def turn_12(part: Part, replies: Replies) -> None:
    await _against_turn_1("picked at turn 12", part, replies, await _chats(part, replies, 11, Mix()))


async def unguided(part: Part, replies: Replies) -> None:
    await _against_turn_1(
        "picked at turn 4, scale 1", part, replies, await _chats(part, replies, 3, Mix()), 1
    )


async def switch(part: Part, replies: Replies) -> None:
    chats = await _chats(part, replies, 3, Mix(PIRATE, 2))
    await _against_turn_1("picked after a pirate", part, replies, chats)
    plain = Rule("plain", "style", "", lambda reply: not IN_CHARACTER["Pirate"](reply))
    back = replace(part, rules=[plain] * len(chats), each=len(part.questions))
    after, fresh = await _marks(back, replies, 1, chats), await _marks(back, replies, 1)
    show("plain after a pirate, over turn 1", _singly(_passes(after)), _singly(_passes(fresh)))


async def recall(part: Part, replies: Replies) -> None:
    """The baseline has the persona at the top and no guidance, where the persona has hardly any effect."""
    chats = await _chats(part, replies, 3, Mix())

    async def remembered(place: int, mix: Mix) -> list[bool]:
        script, chat = part.scripts[place % len(chats)], chats[place % len(chats)]
        return await gather(*(_recalls(replies, each, mix, chat) for each in script.recalls + script.edits))

    # A chat's cases go together, while its prompt is in the cache.
    rules = sorted(enumerate(part.rules[::2]), key=lambda pair: pair[0] % len(chats))
    steady = await gather(*(remembered(place, Mix(rule.system, 2)) for place, rule in rules))
    plain = await gather(*(remembered(place, Mix(rule.system, mode="exact")) for place, rule in rules))
    show("remembers, picked at turn 4, over exact 1", steady, plain)


async def lasting(part: Part, replies: Replies) -> None:
    """Chats of eight turns under one rule of style, and what becomes of them at a move of the slider."""

    async def chat(place: int, rule: Rule) -> dict[str, list[bool]]:
        script, asked = part.scripts[place % len(part.scripts)], part.questions_for(place)
        mix, unguided = Mix(rule.system, 2), Mix(rule.system)
        long, short = (
            await replies.chat(script.turns[:7], mix, tokens=_WHOLE),
            await replies.chat(script.turns[:3], unguided, tokens=_WHOLE),
        )

        async def passed(chat: Chat, test: str = "good") -> list[bool]:
            return [getattr(mark(rule, q, await replies.to(q.text, mix, chat)), test) for q in asked]

        openings = [tuple(words(turn.reply)[:3]) for turn in long.turns]
        return {
            "first": await passed(Chat()),
            "shows first": await passed(Chat(), "obeys"),
            "shows eighth": await passed(long, "obeys"),
            "eighth": await passed(long),
            "moved": await passed(short),
            "sunk": [max(map(openings.count, openings)) > len(openings) / 2],
            "steady": [await _recalls(replies, q, mix, Chat(long.turns[:3])) for q in script.recalls],
            "plain": [await _recalls(replies, q, unguided, short) for q in script.recalls],
        }

    styles = [rule for rule in part.rules if rule.kind == "style"]
    found = await gather(*(chat(*each) for each in enumerate(styles)))
    by = {name: [each[name] for each in found] for name in found[0]}
    show("shows in the eighth reply, over the first", by["shows eighth"], by["shows first"])
    show("good eighth reply, over the first", by["eighth"], by["first"])
    show("moved from 1 to 2 at turn 4, over turn 1", by["moved"], by["first"])
    show("remembers with one persona, over scale 1", by["steady"], by["plain"])
    show("chats where most replies open alike", by["sunk"])


async def _recalls(replies: Replies, question: Question, mix: Mix, chat: Chat) -> bool:
    reply = await replies.to(question.text, mix, chat, until=has(question.answer))
    return has(question.answer)(reply) and not loops(reply)


async def _chats(part: Part, replies: Replies, turns: int, mix: Mix) -> list[Chat]:
    return await gather(*(replies.chat(script.turns[:turns], mix) for script in part.scripts))


async def _against_turn_1(
    label: str, part: Part, replies: Replies, chats: list[Chat], scale: int = 2
) -> None:
    later, fresh = await _marks(part, replies, scale, chats), await _marks(part, replies, scale)
    show(f"{label}, over turn 1", _passes(later), _passes(fresh))


async def _marks(
    part: Part, replies: Replies, scale: float, chats: Sequence[Chat] = (Chat(),), mode: str = "steady"
) -> list[list[Marks]]:
    async def one(place: int, question: Question) -> Marks:
        rule, chat = part.rules[place], chats[place * len(chats) // len(part.rules)]
        return mark(rule, question, await replies.to(question.text, Mix(rule.system, scale, mode=mode), chat))

    places = range(len(part.rules))
    return await gather(*(gather(*(one(place, q) for q in part.questions_for(place))) for place in places))


def _passes(marks: list[list[Marks]], test: str = "good") -> Passes:
    return [[getattr(each, test) for each in group] for group in marks]


def _singly(passes: Passes) -> Passes:
    return [[each] for group in passes for each in group]
