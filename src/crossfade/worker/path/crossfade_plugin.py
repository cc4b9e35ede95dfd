"""The plugin's folder as a package. Under its own name, a folder would shadow the engine that it wraps."""

import os

__path__ = [os.environ["CROSSFADE_PLUGIN"]]
