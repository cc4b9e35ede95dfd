"""Checks what the page's scripts send as a message."""

from collections.abc import Mapping
from typing import Any

from crossfade.chat.messages import Attachment, Draft, StoredMessage
from crossfade.sdk import UserError
from crossfade.sdk import _checks as check


def composed(text: object, files: object) -> Draft:
    """From the message box and static/attachments.js. The files' tokens are counted again."""
    attachments = []
    for file in check.items("files", files or []):
        if not isinstance(file, dict):
            raise UserError("An attachment must have a name and text.")
        name = check.text("A file's name", file.get("name"))[:200]
        attachments.append(Attachment(name, check.text("A file's text", file.get("text"))))
    return Draft(check.text("The message", text or ""), attachments)


def revised(old: StoredMessage, fields: Mapping[str, Any]) -> Draft:
    """From static/editor.js, whose `files` are the indexes of the attachments that stay."""
    kept = check.items("files", fields.get("files", []))
    files = [file for index, file in enumerate(old.attachments) if index in kept]
    return Draft(check.text("The message", fields.get("text")), files)
