"""The operations of ExLlamaV2's native extension that a Llama needs, in torch."""

from .cache import *  # noqa: F403
from .floats import *  # noqa: F403
from .quantized import *  # noqa: F403
