"""Takes requests through an engine, and decides when each reply ends."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace

from crossfade.sdk import Engine, Job, Request, Sampler, Token, UserError
from crossfade.sdk._wire import Line
from crossfade.worker.batching import BatchEngine
from crossfade.worker.prompts import Prompter, Prompts, most_characters
from crossfade.worker.raw import check_known, fit_raw
from crossfade.worker.scoring import ScoredPrompt, Spelling
from crossfade.worker.text import Detokenizer, StopStrings
from crossfade.worker.threads import Ended, ThreadEngine


@dataclass
class _Reply:
    job: Job
    stop_ids: frozenset[int]
    stop_strings: StopStrings
    detokenizer: Detokenizer | None
    tokens: int = 0

    def remainder(self) -> str:
        undecoded = self.detokenizer.flush() if self.detokenizer else ""
        return self.stop_strings.push(undecoded) + self.stop_strings.flush()


class Runner:
    def __init__(
        self, engine: Engine | ThreadEngine, prompter: Prompter | None, send: Callable[..., None]
    ) -> None:
        self._engine = engine
        self._prompter = prompter
        self._send = send
        self._replies: dict[int, _Reply] = {}
        self._spelling = prompter and Spelling(prompter.tokenizer)

    @property
    def features(self) -> list[str]:
        """What a request may ask for, beyond guidance and the sampling settings."""
        if not self._prompter:
            return []
        optional = {
            "prompt_logprobs": isinstance(self._engine, BatchEngine) and self._engine.scores_prompts,
            "token_prompts": self._prompter.tokenizer.vocabulary_size,
        }
        return ["raw", "max_length", "logprobs", *(name for name, present in optional.items() if present)]

    @property
    def idle(self) -> bool:
        return not self._replies

    def start(self, id: int, request: Request) -> None:
        # A branch with no weight costs nothing: scales 0 and 1 are plain chat.
        scored = None if request.prompt_logprobs is None else request.branches[0]
        request = replace(request, branches=tuple(b for b in request.branches if b.weight or b is scored))
        sampling, prompter, weights = request.sampling, self._prompter, [b.weight for b in request.branches]
        try:
            if prompter:
                tokenizer = prompter.tokenizer
                check_known(tokenizer, "logit_bias", [token for token, _ in sampling.logit_bias])
                raw = request.raw and fit_raw(request, tokenizer, prompter.context_length)
                prompts = raw or prompter.fit(request)
                detokenizer = Detokenizer(
                    tokenizer, after=prompts.continued, strip_space=prompts.ends_in_word
                )
            else:
                prompts, detokenizer = Prompts(max_tokens=sampling.max_tokens or sys.maxsize), None
            repeated = prompts.tokens[weights.index(max(weights))] if request.raw and prompter else ()
            sampler = Sampler(
                weights, sampling, choice=request.choice, logprobs=request.logprobs, repeated=repeated
            )
            job = Job(
                id=id, request=request, prompts=prompts.tokens, sampler=sampler, max_tokens=prompts.max_tokens
            )
            self._engine.submit(job)
        except Exception as error:
            self._send("error", id=id, text="", **describe_error(error))
            return

        stop_ids, stop_strings = frozenset(sampling.stop_token_ids), sampling.stop
        if prompter:
            # A special token has no text, so a stop string that spells one stands for the token.
            specials = prompter.tokenizer.special_tokens
            stop_ids |= {specials[text.strip()] for text in stop_strings if text.strip() in specials}
            if not sampling.ignore_eos:
                stop_ids |= prompter.stop_ids
                stop_strings += () if request.raw else prompter.stop_strings
        self._replies[id] = _Reply(job, stop_ids, StopStrings(stop_strings, prompts.opening), detokenizer)
        lengths = [len(prompt) for prompt in prompts.tokens]
        self._send("started", id=id, prompt_tokens=lengths, dropped=prompts.dropped, cut=prompts.cut)

    def preview(self, id: int, request: Request) -> None:
        try:
            prompts = self._prompter.preview(request) if self._prompter else []
        except Exception as error:
            self._send("error", id=id, text="", **describe_error(error))
        else:
            self._send("done", id=id, reason="stop", text="", prompts=prompts)

    def count(self, id: int, request: Request) -> None:
        text, tokens = request.history[-1].content, None
        if self._prompter:
            # Of what can't fit anyway, a part is counted for the whole.
            part = text[: most_characters(self._prompter.context_length)]
            tokens = len(self._prompter.tokenizer.encode(part)) * len(text) // max(1, len(part))
        self._send("done", id=id, reason="stop", text="", tokens=tokens)

    def cancel(self, id: int) -> None:
        if reply := self._replies.get(id):
            self._end(reply, "done", reason="cancelled")

    def step(self) -> None:
        if self.idle:
            return
        try:
            for job, output in list(self._engine.step()):
                if reply := self._replies.get(job.id):
                    self._advance(reply, output)
        except Exception as error:
            details = describe_error(error)
            for reply in list(self._replies.values()):
                self._end(reply, "error", **details)

    def _advance(self, reply: _Reply, output: Token | ScoredPrompt | str | Ended | Exception) -> None:
        if isinstance(output, Exception):
            self._end(reply, "error", **describe_error(output))
        elif isinstance(output, Ended):
            self._end(reply, "done", reason=output.reason)
        elif isinstance(output, Token) and output.id in reply.stop_ids:
            self._end(reply, "done", reason="stop")
        elif isinstance(output, Token):
            assert reply.detokenizer and self._spelling
            text = reply.detokenizer.push(output.id)
            details = {} if output.logprob is None else {"scored": self._spelling.token(output, text)}
            self._emit(reply, text, token=int(output.id), **details)
        elif isinstance(output, ScoredPrompt):
            assert self._spelling
            self._send("scored", id=reply.job.id, prompt=self._spelling.prompt(output))
        else:
            self._emit(reply, output, token=None)

    def _emit(self, reply: _Reply, text: str, **details: object) -> None:
        reply.tokens += 1
        self._send("delta", id=reply.job.id, text=reply.stop_strings.push(text), **details)
        if reply.stop_strings.found:
            self._end(reply, "done", reason="stop")
        elif reply.tokens >= reply.job.max_tokens:
            self._end(reply, "done", reason="length")

    def _end(self, reply: _Reply, event: str, **details: object) -> None:
        del self._replies[reply.job.id]
        self._engine.cancel(reply.job)
        self._send(event, id=reply.job.id, text=reply.remainder(), **details)


def describe_error(error: Exception) -> Line:
    if isinstance(error, UserError):
        return {"message": str(error), "code": error.code, "param": error.param}
    traceback.print_exception(error)
    return {"message": f"{type(error).__name__}: {error}", "code": None, "param": None}
