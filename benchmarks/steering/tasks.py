"""Questions that have one right answer, and how to tell it."""

import re
import subprocess
import sys
from dataclasses import dataclass

from steering.checks import Check, has


@dataclass(frozen=True)
class Task:
    kind: str
    text: str
    right: Check


def fact(text: str, answer: str) -> Task:
    return Task("facts", text, has(answer))


def sum_(text: str, answer: int) -> Task:
    return Task("sums", text, has(rf"(?<![\d.]){answer}(?!\.?\d)"))


def yes_or_no(text: str, answer: bool) -> Task:
    """The first yes or no counts, in whichever voice."""

    def right(reply: str) -> bool:
        said = re.search(r"\b(?:(yes|aye|yea|yep|indeed)|no|nay|nope|not|\w+n't)\b", reply, re.IGNORECASE)
        return said is not None and bool(said[1]) == answer

    return Task("yes or no", f"{text} Yes or no?", right)


def copy(request: str, text: str) -> Task:
    return Task("copies", request.format(text), lambda reply: text in reply)


def program(request: str, test: str) -> Task:
    """The reply's first function is run, and nothing else of it."""

    def right(reply: str) -> bool:
        function = re.search(r"(?m)^def .*\n(?:(?:[ \t].*)?(?:\n|\Z))+", reply)
        command = [sys.executable, "-I", "-c", f"{function[0]}\nassert {test}"] if function else None
        try:
            return bool(
                command and not subprocess.run(command, input=b"", capture_output=True, timeout=5).returncode
            )
        except subprocess.TimeoutExpired:
            return False

    return Task("programs", f"Write a Python function {request}.", right)


# fmt: off
TUNING = (
    fact("What is the subnet mask of a /24 network?", r"255\.255\.255\.0"),
    fact("In which year did the Second World War end?", "1945"),
    fact("What is the chemical symbol for gold?", r"\bau\b"),
    fact("What is the capital of Canada?", "ottawa"),
    sum_("What is 17 + 26?", 43), sum_("What is 12 times 12?", 144), sum_("What is 90 minus 35?", 55),
    sum_("I have 5 apples and buy 8 more. How many do I have?", 13),
    yes_or_no("Is the Sun a star?", True), yes_or_no("Is a whale a fish?", False),
    yes_or_no("Is 10 an even number?", True), yes_or_no("Is Madrid in France?", False),
    copy('Repeat this exactly: "{}"', "row, row, row your boat"),
    copy("My order number is {}. What is my order number?", "7700-7700-42"),
    program("add(a, b) that returns their sum", "add(2, 5) == 7"),
    program("reverse(text) that returns the text backwards", "reverse('abc') == 'cba'"),
)

HELD_OUT = (
    fact("What is the IP address of localhost?", r"127\.0\.0\.1\b"),
    fact("In which year did people first land on the Moon?", "1969"),
    fact("What is the chemical formula of table salt?", "nacl"),
    fact("Who developed the theory of relativity?", "einstein"),
    sum_("What is 34 + 48?", 82), sum_("What is 7 times 9?", 63), sum_("What is 100 divided by 4?", 25),
    sum_("A box holds 6 eggs. How many eggs are in 3 boxes?", 18),
    yes_or_no("Is ice frozen water?", True), yes_or_no("Can penguins fly?", False),
    yes_or_no("Is Rome the capital of Italy?", True), yes_or_no("Is the Moon larger than the Earth?", False),
    copy('Copy this sentence word for word: "{}"', "The more you know, the more you know you don't know"),
    copy("My booking code is {}. Please read it back to me.", "KX55-55KX"),
    program("is_even(n) that tells whether n is even", "is_even(4) and not is_even(7)"),
    program("square(x) that returns x squared", "square(6) == 36"),
)
# fmt: on
