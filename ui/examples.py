"""What an empty chat offers. docs/personas.md has the default model's replies to them."""

from dataclasses import dataclass

from crossfade.chat.orders import Voice, crossfade
from crossfade.chat.personas import Personas


@dataclass(frozen=True)
class Example:
    title: str
    message: str
    a: str
    b: str
    scale: float

    def voices(self, personas: Personas) -> list[Voice]:
        return crossfade(personas.named(self.a), personas.named(self.b), self.scale)


EXAMPLES = (
    Example("More pirate than a pirate", "How do I make tea?", "Pirate", "Assistant", 2),
    Example("The opposite of cheerful", "What do you think of Mondays?", "Cheerful", "Gloomy", -1),
    Example("Two voices at once", "Tell me about the sea.", "Shakespeare", "Poet", 0.5),
)
