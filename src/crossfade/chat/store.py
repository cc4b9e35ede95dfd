"""Chats in SQLite. Messages form a tree, and every query is scoped by a visitor."""

import json
import secrets
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from crossfade.chat.database import connect
from crossfade.chat.generation import Stats
from crossfade.chat.orders import Recipe
from crossfade.chat.visitors import Visitor
from crossfade.sdk import UserError

_TITLE_LENGTH = 60


@dataclass(frozen=True)
class Chat:
    id: str
    title: str


@dataclass
class StoredMessage:
    role: Literal["user", "assistant"]
    content: str = ""
    status: Literal["complete", "stopped", "failed", "open"] = "complete"
    error: str | None = None
    recipe: Recipe | None = None
    stats: Stats | None = None
    token_ids: list[int] = field(default_factory=list)
    id: int = 0


class Store:
    def __init__(self, path: Path) -> None:
        self._db = connect(path)

    def close(self) -> None:
        self._db.close()

    def chats(self, visitor: Visitor, limit: int) -> list[Chat]:
        """The most recently used first."""
        query = "SELECT id, title FROM chats WHERE visitor = ? ORDER BY updated_at DESC LIMIT ?"
        return [Chat(*row) for row in self._db.execute(query, (visitor.id, limit))]

    def thread(self, visitor: Visitor, chat: str) -> list[StoredMessage]:
        """The selected branch, from the first message to the last."""
        rows = self._db.execute(
            """WITH RECURSIVE path AS (
                SELECT *, 0 AS height FROM messages WHERE id = ?
                UNION ALL SELECT messages.*, height + 1 FROM messages JOIN path ON messages.id = path.parent
            ) SELECT * FROM path ORDER BY height DESC""",
            (self._leaf(visitor, chat),),
        )
        return [_message(row) for row in rows]

    def append(
        self, visitor: Visitor, chat: str | None, messages: Sequence[StoredMessage], after: int | None = None
    ) -> str:
        """Adds the messages at the chat's end, or as a new branch `after` one of its messages.

        Sets their IDs and gives the chat's, which is new if `chat` is None.
        """
        now = time.time()
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if chat is None:
                chat = secrets.token_hex(8)
                row = (chat, visitor.id, _title(messages[0].content), now, now)
                self._db.execute(
                    "INSERT INTO chats (id, visitor, title, created_at, updated_at) VALUES (?, ?, ?, ?, ?)",
                    row,
                )
            leaf = self._leaf(visitor, chat)
            for message in messages:
                cursor = self._db.execute(
                    """INSERT INTO messages
                    (content, status, error, recipe, stats, token_ids, chat, parent, role, created_at)
                    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                    (*_columns(message), chat, after or leaf, message.role, now),
                )
                after = message.id = cursor.lastrowid or 0
            self._db.execute("UPDATE chats SET leaf = ?, updated_at = ? WHERE id = ?", (after, now, chat))
        return chat

    def save_reply(self, visitor: Visitor, reply: StoredMessage) -> None:
        """Only an open reply can be written to."""
        with self._db:
            self._db.execute(
                """UPDATE messages
                SET content = ?, status = ?, error = ?, recipe = ?, stats = ?, token_ids = ?
                WHERE id = ? AND status = 'open' AND (SELECT visitor FROM chats WHERE id = chat) = ?""",
                (*_columns(reply), reply.id, visitor.id),
            )

    def _leaf(self, visitor: Visitor, chat: str) -> int | None:
        query = "SELECT leaf FROM chats WHERE id = ? AND visitor = ?"
        if (row := self._db.execute(query, (chat, visitor.id)).fetchone()) is None:
            raise UserError("There is no such chat.", code="not_found")
        leaf: int | None = row["leaf"]
        return leaf


def _title(text: str) -> str:
    line = " ".join(text[: 10 * _TITLE_LENGTH].split())
    return line if len(line) <= _TITLE_LENGTH else line[: _TITLE_LENGTH - 1].rstrip() + "…"


def _columns(message: StoredMessage) -> tuple[str | None, ...]:
    recipe, stats = (json.dumps(asdict(p)) if p else None for p in (message.recipe, message.stats))
    token_ids = json.dumps(message.token_ids) if message.token_ids else None
    return message.content, message.status, message.error, recipe, stats, token_ids


def _message(row: sqlite3.Row) -> StoredMessage:
    return StoredMessage(
        id=row["id"],
        role=row["role"],
        content=row["content"],
        status=row["status"],
        error=row["error"],
        recipe=row["recipe"] and Recipe.from_json(json.loads(row["recipe"])),
        stats=row["stats"] and Stats(**json.loads(row["stats"])),
        token_ids=json.loads(row["token_ids"] or "[]"),
    )
