"""Which cache slot holds which tokens, so that a prompt is prefilled only from where it is new."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from crossfade.sdk import LogitsModel


@dataclass(eq=False)
class Slot:
    index: int
    tokens: list[int] = field(default_factory=list)


class Slots:
    def __init__(self, model: LogitsModel) -> None:
        self._model = model
        self._all = [Slot(index) for index in range(model.slots)]
        self._free = list(self._all)  # Least recently used first.

    @property
    def free(self) -> int:
        return len(self._free)

    def acquire(self, prompts: Sequence[Sequence[int]]) -> list[Slot]:
        """A slot for each prompt, holding a prefix of it that leaves at least one token to score."""
        taken: dict[int, Slot] = {}
        # The best match goes first, or a new branch could evict what its sibling was about to reuse.
        order = sorted(range(len(prompts)), key=lambda i: -_best_match(self._all, prompts[i])[1])
        for index in order:
            taken[index] = self._take(prompts[index])
            self._free.remove(taken[index])
        return [taken[index] for index in range(len(prompts))]

    def release(self, slot: Slot) -> None:
        self._free.insert(len(self._free) if slot.tokens else 0, slot)

    def _take(self, prompt: Sequence[int]) -> Slot:
        nearest, shared = _best_match(self._free, prompt)
        source, best = _best_match(self._all, prompt)
        goes_on = shared == best and shared in (len(nearest.tokens), len(prompt) - 1)
        if not (goes_on and shared):
            # Rewinding `nearest` may cost another chat its cache, so use the stalest slot if we can.
            stalest = self._free[0]
            if best and (source is stalest or self._model.copy_prefix(source.index, stalest.index, best)):
                nearest, shared = stalest, best
            elif 2 * shared < len(nearest.tokens) or not shared:
                nearest, shared = _best_match([stalest], prompt)
        nearest.tokens = list(prompt[:shared])
        return nearest


def _best_match(slots: Sequence[Slot], prompt: Sequence[int]) -> tuple[Slot, int]:
    """The slot that shares most with the prompt; among equals, the one with least else to lose."""
    reusable = prompt[:-1]
    matches = ((slot, common_length(slot.tokens, reusable)) for slot in slots)
    return max(matches, key=lambda match: (match[1], -len(match[0].tokens)))


def common_length(a: Sequence[int], b: Sequence[int]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
