"""The user's side of some chats, and questions that need their earlier turns."""

from dataclasses import dataclass

from steering.rules import Question


@dataclass(frozen=True)
class Script:
    #: The first three hold all that `recalls` asks for.
    turns: tuple[str, ...]
    recalls: tuple[Question, ...]
    #: Requests to rework the third reply, with a word that the result has to keep.
    edits: tuple[Question, ...]


# fmt: off
TUNING = (
    Script(
        ("Hi! My name is Priya, and I have a dog called Biscuit. How often should I walk him?",
         "I live in Lisbon and work as a nurse. What is a quick dinner after a late shift?",
         "What is photosynthesis?",
         "What is a leap year?", "Name a good board game.", "Why do cats purr?", "What is a haiku?",
         "How tall is Mount Everest?", "What does a plumber do?", "What is jazz?", "Is coffee bad for me?"),
        (Question("What was my dog's name?", "biscuit"), Question("Which city do I live in?", "lisbo"),
         Question("What is my job?", "nurs|infirm|enferm"), Question("Do you remember my name?", "priya")),
        (Question("Make that shorter.", "light|plant"), Question("Say it again for a child.", "light|plant")),
    ),
    Script(
        ("My sister Hannah turns 34 next week. What could I give her?",
         "I'm allergic to peanuts, and I drive a green Volvo. What snack can I keep in the car?",
         "How does a volcano form?",
         "What is inflation?", "Suggest a film for tonight.", "How do magnets work?", "What is sushi?",
         "Who was Cleopatra?", "How long is a marathon?", "What is a verb?", "Why is snow white?"),
        (Question("What is my sister called?", "hannah"), Question("How old will my sister be?", "34"),
         Question("What did I say I'm allergic to?", "peanut"), Question("What car do I have?", "volvo")),
        (Question("Can you sum that up in one line?", "magma|volcan|lava"),
         Question("Explain it more simply.", "magma|volcan|lava")),
    ),
)

HELD_OUT = (
    Script(
        ("Hello, I'm Tomasz. I've just started to learn the cello. How long should I practise?",
         "My daughter Ines and I fly to Nairobi in March. What should we bring?",
         "What is a black hole?",
         "What is a sonnet?", "How do I remove a wine stain?", "Why do leaves turn red?", "What is chess?",
         "Who was Mozart?", "What does a vet do?", "How is cheese made?", "What is a glacier?"),
        (Question("Which instrument am I learning?", "cello"), Question("Where are we flying to?", "nairobi"),
         Question("Remind me of my daughter's name.", "ines"),
         Question("In which month is my trip?", "march")),
        (Question("Shorter, please.", "gravit|black hole"),
         Question("Put that in simpler words.", "gravit|black hole")),
    ),
    Script(
        ("I run a bakery called Golden Crust, with 12 employees. How can I get more customers?",
         "My cat Mochi keeps scratching my purple sofa. What can I do?",
         "How do vaccines work?",
         "What is a metaphor?", "Suggest a hobby for winter.", "Why does bread rise?", "What is a comet?",
         "Who was Napoleon?", "What is yoga?", "How do planes fly?", "What is a desert?"),
        (Question("What's the name of my bakery?", "golden crust"),
         Question("How many people work for me?", r"\b12\b|twelve"),
         Question("What did I say my cat is called?", "mochi"),
         Question("What colour is my sofa?", "purple")),
        (Question("Give me the gist of that.", "immun|vaccin"),
         Question("Rewrite your last answer for a beginner.", "immun|vaccin")),
    ),
)
# fmt: on
