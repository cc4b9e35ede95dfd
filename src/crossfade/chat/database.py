"""Opens the one SQLite file. A connection is for the thread that opened it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crossfade.chat.folding import fold
from crossfade.chat.migrations import migrate
from crossfade.sdk import UserError


def connect(path: Path) -> sqlite3.Connection:
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        db = sqlite3.connect(path)
        db.row_factory = sqlite3.Row
        db.create_function("fold", 1, fold, deterministic=True)
        migrate(db)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"Can't open {path}: {error}. Move it away, or pass another --home.") from None
    return db


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """One transaction. A full disk, or a lock that is held too long, becomes a UserError."""
    try:
        with db:
            db.execute("BEGIN IMMEDIATE")
            yield
    except sqlite3.OperationalError as error:
        raise UserError(f"It could not be saved: {error}.") from None
