"""The page: one file for each panel, with its script and styles in static/."""

from .page import mount_page

__all__ = ["mount_page"]
