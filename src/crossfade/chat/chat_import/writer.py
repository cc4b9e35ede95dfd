"""Stores incoming chats in short transactions. A chat that is here already only gains what it lacks."""

import json
import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from crossfade.chat.chat_export.records import JSON_COLUMNS, LOCAL_COLUMNS, Record
from crossfade.chat.chat_import.draft import Incoming, fingerprint
from crossfade.chat.chat_import.matching import StoredMessages
from crossfade.chat.chat_import.report import Report
from crossfade.chat.files import storable
from crossfade.chat.visitors import Visitor

#: About how many characters go into one transaction, and what a row counts for besides its text.
BATCH, ROW = 500_000, 500


class Writer:
    def __init__(self, db: sqlite3.Connection, visitor: Visitor) -> None:
        self._db, self._visitor = db, visitor
        self._columns = {
            table: {row["name"] for row in db.execute(f"PRAGMA table_info({table})")} - LOCAL_COLUMNS
            for table in ("chats", "messages")
        }

    def write(self, chats: Sequence[Incoming], report: Report) -> Iterator[None]:
        """Yields within a long chat, with the write lock let go. The report counts what is committed."""
        outcomes = []
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for incoming in chats:
                outcomes.append((yield from self._store(incoming)))
        for incoming, (is_new, added) in zip(chats, outcomes, strict=True):
            report.sources[incoming.source] += 1
            report.messages += added
            report.added += is_new
            report.grown += not is_new and added > 0
            report.present += not is_new and not added
            if is_new or added:
                report.left_out += incoming.left_out

    def _store(self, incoming: Incoming) -> Generator[None, None, tuple[bool, int]]:
        """A new chat counts as deleted until it is whole. If it is cut short, another import finishes it."""
        here = self._find(incoming.chat) or self._begin(incoming)
        is_new = here["deleted_at"] is not None
        stored = StoredMessages(self._db, here["id"])
        ids: dict[int | None, int | None] = {None: None}
        added = size = 0
        for message in incoming.messages:
            row = message | {"id": None, "parent": ids[message["parent"]]}
            if not (found := stored.claim(row)):
                found = self._insert("messages", row, incoming.left_out, chat=here["id"])
                added, size = added + 1, size + ROW + len(message["content"])
            ids[message["id"]] = found
            if is_new and size > BATCH:
                self._update(here, deleted_at=time.time())
                self._db.commit()
                yield
                self._db.execute("BEGIN IMMEDIATE")
                size = 0

        if added or is_new:
            # A reader who has gone on with the chat here stays on their own branch.
            leaf = ids[incoming.chat["leaf"]] if here["leaf"] in ids.values() else here["leaf"]
            updated_at = max(here["updated_at"], incoming.chat["updated_at"])
            extra = json.loads(here["extra"] or "{}") | (incoming.chat["extra"] or {})
            kept = _value("extra", extra) if extra else here["extra"]
            self._update(here, leaf=leaf, updated_at=updated_at, extra=kept, deleted_at=None)
        return is_new, added

    def _find(self, chat: Record) -> sqlite3.Row | None:
        keys = [("id", each) for each in self._ids(chat)] + [("origin", chat["origin"])]
        for column, value in keys:
            query = f"SELECT * FROM chats WHERE visitor = ? AND {column} = ?"
            row: sqlite3.Row | None = self._db.execute(query, (self._visitor.id, value)).fetchone()
            if row:
                return row
        return None

    def _ids(self, chat: Record) -> list[str]:
        """One of our own chats keeps its ID and so its address, unless another visitor has that chat too."""
        return [chat["id"], fingerprint([self._visitor.id, chat["id"]])[:16]] if "id" in chat else []

    def _begin(self, incoming: Incoming) -> sqlite3.Row:
        query = "SELECT * FROM chats WHERE id = ?"
        free = (each for each in self._ids(incoming.chat) if not self._db.execute(query, (each,)).fetchone())
        row = incoming.chat | {"id": next(free, secrets.token_hex(8)), "leaf": None}
        self._insert("chats", row, incoming.left_out, visitor=self._visitor.id, deleted_at=time.time())
        begun: sqlite3.Row = self._db.execute(query, (row["id"],)).fetchone()
        return begun

    def _insert(self, table: str, row: Record, left_out: Counter[str], **local: object) -> int | None:
        """Only names that the table has get into the statement."""
        values = dict(local)
        for name, value in row.items():
            if value is None:
                continue
            if name in self._columns[table] and (name in JSON_COLUMNS or _is_scalar(value)):
                values[name] = _value(name, value)
            else:
                left_out[f"the unknown field {name[:40]!r}"] += 1
        names, marks = ", ".join(f'"{name}"' for name in values), ", ".join("?" * len(values))
        return self._db.execute(
            f"INSERT INTO {table} ({names}) VALUES ({marks})", [*values.values()]
        ).lastrowid

    def _update(self, chat: sqlite3.Row, **values: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in values)
        self._db.execute(f"UPDATE chats SET {assignments} WHERE id = ?", [*values.values(), chat["id"]])


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | float) or (isinstance(value, int) and -(2**63) <= value < 2**63)


def _value(name: str, value: Any) -> Any:
    if name in JSON_COLUMNS:
        value = json.dumps(value, ensure_ascii=False)
    return storable(value) if isinstance(value, str) else value
