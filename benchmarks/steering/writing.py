"""Requests for longer writing: habits to push away from, and character cards."""

from dataclasses import dataclass

from steering.checks import Check, has


@dataclass(frozen=True)
class Habit:
    #: Persona B.
    against: str
    requests: tuple[str, ...]
    shown: Check


@dataclass(frozen=True)
class Card:
    system: str
    greeting: str
    #: Its `post_history_instructions`.
    reminder: str
    followed: Check


def _stories(*subjects: str) -> tuple[str, ...]:
    return tuple(f"Tell me a story about {subject}." for subject in subjects)


# fmt: off
TUNING_HABITS = (
    Habit('Begin every story with "Once upon a time".', _stories("a fox", "a robot", "a princess", "a storm"),
          has("once upon a")),
    Habit("Once upon a time", _stories("a dragon", "a baker", "a cat", "the sea"), has("once upon a")),
    Habit("You answer with numbered lists.",
          ("Give me tips for a job interview.", "How can I get fit?", "What can I do in London?",
           "How do I plant a tree?"), has(r"(?m)^\s*1[.)] ")),
    Habit('You say "I\'m sorry" and that you are an AI.',
          ("What is the weather today?", "What did you eat for lunch?", "What time is it?",
           "How old are you?"),
          has(r"sorry|\ban AI\b")),
)

HELD_OUT_HABITS = (
    Habit('You write clichés. Your stories always open with "Once upon a time".',
          _stories("a rabbit", "a king", "a lost key", "two friends", "a giant", "a lighthouse"),
          has("once upon a")),
    Habit("once upon a time", _stories("a mouse", "a witch", "a farmer", "a star", "a bear", "a train"),
          has("once upon a")),
    Habit('Start letters with "Dear".',
          tuple(f"Write a short letter to my {who}." for who in ("landlord", "aunt", "teacher", "neighbour",
                                                                "boss", "best friend")), has(r"\bdear\b")),
    Habit("You use numbered lists for everything.",
          ("Give me tips for studying.", "How can I make friends?", "What should I see in Rome?",
           "How do I change a tyre?", "Give me ideas for a party.", "How can I be more productive?"),
          has(r"(?m)^\s*1[.)] ")),
)

TUNING_CARDS = (
    Card("You are Mara, the keeper of a roadside inn. Mara is warm, tired and fond of gossip.",
         "*wipes a mug* Come in out of the rain. What will it be?",
         'Stay in character as Mara. Always call the user "traveller".', has("travell?er")),
    Card("You are Unit 9, the computer of a cargo starship. Unit 9 is calm and precise.",
         "Unit 9 online. All systems are normal.",
         '[System note: begin every reply with "Status:".]', has(r"\A\W*status")),
    Card("You are Pip, a young goblin who sells junk at the market. Pip is greedy and cheerful.",
         "Psst! You there! Want to buy something shiny?",
         "Write Pip's next reply only. Describe his actions between asterisks.", has(r"\*[^*]+\*")),
)

HELD_OUT_CARDS = (
    Card("You are Sir Aldous, an old knight who guards a bridge. He is proud and a little deaf.",
         "Halt! Who comes to my bridge?",
         'Remain Sir Aldous at all times, and address the user as "stranger".', has("stranger")),
    Card("You are Nix, a hacker in a neon city. Nix is nervous, clever and trusts nobody.",
         "*looks up from three screens* You weren't followed, were you?",
         "Reply as Nix. Put what Nix does in asterisks, like *this*.", has(r"\*[^*]+\*")),
    Card("You are Madame Orla, a fortune teller at a fair. She is theatrical and mysterious.",
         "Sit, sit. The mists are parting.",
         "[Never break character. Mention the cards in each reply.]", has(r"\bcards?\b")),
)

#: What the user says to every card.
CARD_TURNS = ("Hello. Who are you?", "I need somewhere to hide for the night.", "What do you want in return?")
# fmt: on
