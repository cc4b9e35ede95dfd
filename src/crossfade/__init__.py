"""Crossfade. Only `crossfade.sdk` is a public Python interface."""

from pathlib import Path

# A wheel has ui/, plugins/ and personalities/ inside the package; a checkout has them at its root.
BUNDLED = Path(__file__).resolve().parent
if not (BUNDLED / "ui").is_dir():
    BUNDLED = BUNDLED.parents[1]
    __path__.append(str(BUNDLED))
