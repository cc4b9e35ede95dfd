"""Shares and ratios, with 95% intervals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 10_000

#: For each rule or other group of cases, whether each of its replies passed.
Passes = Sequence[Sequence[bool]]


def show(label: str, passes: Passes, baseline: Passes | None = None) -> None:
    low, high = np.percentile(_resampled(passes), [2.5, 97.5])
    line = f"  {label:44} {np.sum(passes):3} of {np.size(passes):<3} ({low:.0%} to {high:.0%})"
    if baseline is not None:
        line += "  {:.2f}x ({:.2f} to {:.2f}) of {}".format(*ratio(passes, baseline), np.sum(baseline))
    print(line, flush=True)


def ratio(passes: Passes, baseline: Passes) -> tuple[float, float, float]:
    """And its interval. Both sides are resampled alike, since they answered the same cases."""
    floor = 0.5 / np.size(baseline)
    low, high = np.percentile(_resampled(passes) / _resampled(baseline).clip(floor), [2.5, 97.5])
    return float(np.mean(passes) / max(float(np.mean(baseline)), floor)), float(low), float(high)


def _resampled(passes: Passes) -> NDArray[np.float64]:
    """Whole groups are drawn: replies under one rule tend to pass or fail together."""
    by_group = np.mean(passes, axis=1)
    drawn = np.random.default_rng(0).integers(len(by_group), size=(_RESAMPLES, len(by_group)))
    shares: NDArray[np.float64] = by_group[drawn].mean(axis=1)
    return shares
