"""Whether B pushes a habit away, and whether a card's reminder is followed."""

from asyncio import gather

from steering.checks import loops
from steering.figures import show
from steering.parts import Part
from steering.replies import Mix, Replies
from steering.writing import CARD_TURNS, Card


async def avoiding(part: Part, replies: Replies) -> None:
    for habit in part.habits:
        mixes = Mix(scale=2, against=habit.against), Mix()
        texts = [await gather(*(replies.to(request, mix) for request in habit.requests)) for mix in mixes]
        show(
            f"still shown: {habit.against[:30]}", *([[habit.shown(text)] for text in some] for some in texts)
        )


async def cards(part: Part, replies: Replies) -> None:
    async def followed(card: Card, scale: float, reminder: str) -> list[list[bool]]:
        chat = await replies.chat(CARD_TURNS, Mix(card.system, scale, reminder=reminder), card.greeting)
        return [[card.followed(turn.reply) and not loops(turn.reply)] for turn in chat.turns]

    for scale in (1, 2):
        reminded = await gather(*(followed(card, scale, card.reminder) for card in part.cards))
        bare = await gather(*(followed(card, scale, "") for card in part.cards))
        passes = ([turn for chat in chats for turn in chat] for chats in (reminded, bare))
        show(f"followed at scale {scale}, over no reminder", *passes)
