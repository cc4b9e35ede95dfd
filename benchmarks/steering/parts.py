"""The cases that steady mode was tuned on, and those that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass

from steering import chats, rules, tasks, writing
from steering.rules import Question, Rule


@dataclass(frozen=True)
class Part:
    rules: Sequence[Rule]
    questions: Sequence[Question]
    scripts: Sequence[chats.Script]
    tasks: Sequence[tasks.Task]
    habits: Sequence[writing.Habit]
    cards: Sequence[writing.Card]
    essays: Sequence[str]
    #: How many of the questions each rule gets.
    each: int = 8

    def questions_for(self, place: int) -> list[Question]:
        """They go round, so that all are asked equally often."""
        count = len(self.questions)
        return [self.questions[(place + 3 * step) % count] for step in range(min(self.each, count))]


PARTS = {
    "held-out": Part(
        rules.HELD_OUT,
        rules.HELD_OUT_QUESTIONS,
        chats.HELD_OUT,
        tasks.HELD_OUT,
        writing.HELD_OUT_HABITS,
        writing.HELD_OUT_CARDS,
        ("Explain in detail how a book gets written and printed.", "Tell me at length about the seasons."),
    ),
    "tuning": Part(
        rules.TUNING,
        rules.TUNING_QUESTIONS,
        chats.TUNING,
        tasks.TUNING,
        writing.TUNING_HABITS,
        writing.TUNING_CARDS,
        ("Explain in detail how bread is made, from the field to the table.",),
    ),
}
