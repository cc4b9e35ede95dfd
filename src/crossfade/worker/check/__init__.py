"""The worker of `crossfade plugin check`. It loads a plugin as any worker does, then runs checks by name.

A check returns what it saw, or raises one of these.
"""


class Fault(Exception):
    """The plugin breaks its contract. The message says how."""


class NotApplicable(Exception):
    """There is nothing to check in such a plugin, or no way to tell. The message says why."""
