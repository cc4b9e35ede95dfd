"""Log-probabilities: scoring a prompt's own tokens, and spelling out scored tokens for the server."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crossfade.sdk import Job, LogitsModel, Row, Token, Tokenizer
from crossfade.sdk._wire import Line
from crossfade.sdk.sampler import score
from crossfade.worker.slots import Slot, common_length
from crossfade.worker.text import Detokenizer

# Each takes a whole row of logits, which is 1 MB for the largest vocabularies.
_MOST_AT_ONCE = 128


@dataclass(frozen=True)
class ScoredPrompt:
    tokens: Sequence[Token]


def score_prompt(model: LogitsModel, job: Job, slots: Sequence[Slot]) -> Iterator[ScoredPrompt | None]:
    """Scores the first branch's prompt, pausing between pieces, and leaves each slot one token short.

    Where all the prompts end in the same tokens, the mix scores them. The first branch scores the rest alone.
    """
    prompts, top = job.prompts, job.request.prompt_logprobs or 0
    lead, size = prompts[0], min(model.prefill_tokens, _MOST_AT_ONCE)
    # Nothing predicts a prompt's first token, so that one is never shared.
    shared = min(common_length(lead[:0:-1], prompt[:0:-1]) for prompt in prompts)

    def read(branch: int, end: int, *, scored: bool = True) -> NDArray[np.float32]:
        slot = slots[branch]
        row = Row(slot.index, len(slot.tokens), prompts[branch][len(slot.tokens) : end][:size])
        logits = np.array(model.forward_all(row) if scored else model.forward([row]), dtype=np.float32)
        if scored and (logits.ndim != 2 or len(logits) != len(row.tokens)):
            raise ValueError(
                f"forward_all() must return {len(row.tokens)} rows of logits, not {logits.shape}"
            )
        slot.tokens += row.tokens
        return logits

    tokens = [Token(lead[0])]
    for branch, prompt in enumerate(prompts):
        while len(slots[branch].tokens) < (own := len(prompt) - 1 - shared):
            logits = read(branch, own, scored=branch == 0)
            for scores in logits if branch == 0 else ():
                tokens.append(score(lead[len(tokens)], [scores], [1], top))
            yield None
    while len(tokens) < len(lead):
        for scores in zip(*(read(i, len(prompt) - 1) for i, prompt in enumerate(prompts)), strict=True):
            tokens.append(score(lead[len(tokens)], scores, job.sampler.weights, top))
        yield None
    yield ScoredPrompt(tokens)


class Spelling:
    """Gives tokens in the shape of chat/generation.py's `Scored`."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def token(self, token: Token, text: str) -> Line:
        top = [
            {"id": id, "token": text if id == token.id else self._alone(id), "logprob": logprob}
            for id, logprob in token.top
        ]
        return {"id": int(token.id), "token": text, "logprob": token.logprob, "top_logprobs": top}

    def prompt(self, scored: ScoredPrompt) -> list[Line]:
        detokenizer = Detokenizer(self._tokenizer)
        return [self.token(t, detokenizer.push(t.id) or self._specials.get(t.id, "")) for t in scored.tokens]

    def _alone(self, id: int) -> str:
        # After a letter, since SentencePiece drops the space of a text's first token.
        detokenizer = Detokenizer(self._tokenizer, after=self._letter)
        return self._specials.get(id) or detokenizer.push(id) + detokenizer.flush()

    @cached_property
    def _letter(self) -> Sequence[int]:
        return self._tokenizer.encode("a")

    @cached_property
    def _specials(self) -> dict[int, str]:
        return {id: text for text, id in self._tokenizer.special_tokens.items()}
