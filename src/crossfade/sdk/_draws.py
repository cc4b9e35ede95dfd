"""Drawing a token from scores: which are candidates, and the noise that picks one."""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from crossfade.sdk.request import Sampling

Scores = NDArray[np.float32]
Indices = NDArray[np.intp]

# A nucleus is nearly always within this many tokens, which saves sorting the whole vocabulary.
_LIKELY_NUCLEUS = 512


def truncated(scores: Scores, settings: Sampling) -> Indices:
    """Where the scores that survive top-k, then top-p, then min-p stand. The best score is 0."""
    kept = largest(scores, settings.top_k or len(scores))
    if settings.top_p < 1:
        kept = kept[_nucleus(scores[kept], settings.top_p)]
    if settings.min_p > 0:
        kept = kept[scores[kept] >= math.log(settings.min_p)]
    return kept


def largest(values: Scores, count: int) -> Indices:
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(values, -count)[-count:]


def _nucleus(scores: Scores, top_p: float) -> Indices:
    mass = np.exp(scores)
    needed = top_p * mass.sum(dtype=np.float64)
    best = largest(mass, _LIKELY_NUCLEUS)
    if mass[best].sum(dtype=np.float64) < needed:
        best = np.arange(len(mass))
    best = best[np.argsort(-mass[best], kind="stable")]
    return best[: np.searchsorted(mass[best].cumsum(dtype=np.float64), needed) + 1]


def gumbel_noise(ids: Indices, key: tuple[int, ...]) -> Scores:
    """Noise whose sum with the scores has its maximum at a fair sample.

    Each token's noise is a hash (SplitMix64) of the key and its ID, whichever other tokens are candidates.
    So two scales with one seed agree for as long as their scores allow. Stored seeds rely on these bits.
    """
    digest = hashlib.blake2b(":".join(map(str, key)).encode(), digest_size=8).digest()
    bits = ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(int.from_bytes(digest))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    uniform = ((bits >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52
    noise: Scores = (-np.log(-np.log(uniform))).astype(np.float32)
    return noise
