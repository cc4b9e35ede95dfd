"""Takes a file that a script sends as a request's whole body. Gradio's own uploads are open to anyone."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import Request
from starlette.requests import ClientDisconnect

from crossfade.sdk import UserError


@asynccontextmanager
async def uploaded(request: Request, limit: int, *, kept: bool = False) -> AsyncIterator[tuple[Path, str]]:
    """A temporary file, and the name that it came with, which is only for showing.

    One that is `kept` must fit into a guest's storage.
    """
    request.state.body_limit = limit + 2**20  # In place of the app's own, so that ours speaks first.
    name = request.query_params.get("name", "")[:200] or "The file"
    too_large = UserError(f"{name} is larger than {limit / 2**20:,.0f} MiB.", code="too_large")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    guests, visitor = request.app.state.service.sharing.guests, request.state.visitor
    guests.spend_request(visitor)
    with tempfile.TemporaryDirectory(prefix="crossfade-") as folder:
        path = Path(folder) / "upload"
        try:
            with path.open("wb") as file:
                async for chunk in request.stream():
                    if file.tell() + len(chunk) > limit:
                        raise too_large
                    file.write(chunk)
        except ClientDisconnect:
            raise UserError(f"The upload of {name} was cut off.") from None
        except OSError as error:
            raise UserError(f"{name} could not be stored: {error.strerror}.") from None
        guests.make_room(visitor, path.stat().st_size if kept else 0)
        yield path, name
