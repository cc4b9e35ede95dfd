"""The one sampler: the branches' logits in, a token out."""

import math
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from crossfade.sdk._draws import Indices, Scores, gumbel_noise, largest, truncated
from crossfade.sdk.errors import UserError
from crossfade.sdk.request import Sampling

# Stands for log 0, which a negative weight would turn into +inf or NaN.
_FLOOR = -1e4
# The log-probability that is reported for a token which the guard rules out. JSON has no infinity.
_RULED_OUT = -9999.0


@dataclass(frozen=True)
class Token:
    id: int
    branch_logprobs: tuple[float, ...] = ()
    #: Only if they were asked for: its log-probability, and the likeliest tokens with theirs, best first.
    #: They are those of the guarded mix, before penalties, bias and temperature.
    logprob: float | None = None
    top: tuple[tuple[int, float], ...] = ()


class Sampler:
    """Chooses the tokens of one reply. Call `sample` once for each position, in order."""

    def __init__(
        self,
        weights: Sequence[float],
        sampling: Sampling,
        *,
        choice: int = 0,
        logprobs: int | None = None,
        repeated: Iterable[int] = (),
    ) -> None:
        """The repetition penalty counts the tokens in `repeated` as well as the reply's."""
        self.weights = tuple(weights)
        self._sampling = sampling
        self._stream = (secrets.randbits(63) if sampling.seed is None else sampling.seed, choice)
        self._logprobs = logprobs
        self._counts = Counter(dict.fromkeys(repeated if sampling.repetition_penalty != 1 else (), 0))
        self._position = 0

    def sample(self, logits: ArrayLike) -> Token:
        """Takes the next-token logits, shaped (branches, vocabulary), and leaves them unchanged."""
        settings = self._sampling
        logprobs = _log_softmax(np.asarray(logits, dtype=np.float32))
        scores = _mix(logprobs, self.weights)
        ids = _guarded(logprobs, self.weights, settings.guard)
        reported = None if self._logprobs is None else _normalized(scores, ids)
        _penalize(scores, self._counts, settings)
        if settings.logit_bias:
            ids = _bias(scores, logprobs, self.weights, settings)

        if ids is not None:
            scores = scores[ids]
        if settings.temperature > 0:
            scores -= scores.max()
            scores /= np.float32(max(settings.temperature, 1e-6))
            kept = truncated(scores, settings)
            ids = kept if ids is None else ids[kept]
            scores = scores[kept] + gumbel_noise(ids, (*self._stream, self._position))
        token = int(scores.argmax() if ids is None else ids[scores.argmax()])

        self._counts[token] += 1
        self._position += 1
        return _described(token, logprobs, reported, self._logprobs or 0)


def score(token: int, logits: ArrayLike, weights: Sequence[float], top: int) -> Token:
    """How likely the mix finds a token that is given, not chosen, so that the guard has no say."""
    logprobs = _log_softmax(np.asarray(logits, dtype=np.float32))
    return _described(token, logprobs, _log_softmax(_mix(logprobs, weights)), top)


def _described(token: int, logprobs: Scores, mixed: Scores | None, top: int) -> Token:
    by_branch = tuple(logprobs[:, token].tolist())
    if mixed is None:
        return Token(token, by_branch)
    best = sorted(largest(mixed, top).tolist(), key=lambda id: (-mixed[id], id)) if top else []
    return Token(token, by_branch, float(mixed[token]), tuple((id, float(mixed[id])) for id in best))


def _normalized(scores: Scores, allowed: Indices | None) -> Scores:
    if allowed is None:
        return _log_softmax(scores)
    logprobs = np.full_like(scores, _RULED_OUT)
    logprobs[allowed] = _log_softmax(scores[allowed])
    return logprobs


def _log_softmax(logits: Scores) -> Scores:
    top = logits.max(axis=-1, keepdims=True)
    if not np.isfinite(top).all():
        raise UserError(
            "The model's scores are not numbers, as when float16 overflows. "
            "Load it with dtype bfloat16 or float32.",
            code="bad_scores",
        )
    shifted: Scores = logits - top
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return np.maximum(shifted, _FLOOR, out=shifted)


def _mix(logprobs: Scores, weights: Sequence[float]) -> Scores:
    # Not a matrix product: that would wake BLAS threads, which then compete with the model's.
    mixed: Scores = np.float32(weights[0]) * logprobs[0]
    for weight, branch in zip(weights[1:], logprobs[1:], strict=True):
        mixed += np.float32(weight) * branch
    return mixed


def _penalize(scores: Scores, counts: Counter[int], settings: Sampling) -> None:
    seen = np.fromiter(counts, dtype=np.intp)
    times = np.fromiter(counts.values(), dtype=np.float32)
    before = scores[seen]
    penalty = settings.repetition_penalty
    after = np.where(before < 0, before * penalty, before / penalty)
    scores[seen] = after - settings.presence_penalty * (times > 0) - settings.frequency_penalty * times


def _bias(scores: Scores, logprobs: Scores, weights: Sequence[float], settings: Sampling) -> Indices | None:
    """Adds the bias, and gives what the guard allows then. Or it would undo both a ban and a boost."""
    bias = np.zeros_like(scores)
    ids, amounts = zip(*settings.logit_bias, strict=True)
    if max(ids) >= len(bias):
        raise UserError(f"logit_bias names token {max(ids)}, which this model lacks.", param="logit_bias")
    bias[list(ids)] = amounts
    bias[bias == -100] = 100 * _FLOOR
    scores += bias
    return _guarded(logprobs + bias, weights, settings.guard)


def _guarded(logprobs: Scores, weights: Sequence[float], guard: float) -> Indices | None:
    """Under a negative weight, the tokens that the heaviest branch finds plausible. None stands for all."""
    if guard == 0 or min(weights) >= 0:
        return None
    lead = logprobs[np.argmax(weights)]
    return np.flatnonzero(lead >= lead.max() + math.log(guard))
