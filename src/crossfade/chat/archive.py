"""Moves whole chats into and out of the database."""

from pathlib import Path


class Archive:
    def __init__(self, database: Path) -> None:
        self._database = database
