"""Mounts the Gradio page on the app."""

import mimetypes
import re

import gradio as gr
from fastapi import FastAPI
from starlette.datastructures import MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crossfade.chat.service import Service

from .api_events import ApiEvents
from .archive_routes import archive_routes
from .chat_events import ChatEvents
from .layout import Layout
from .model_events import ModelEvents
from .model_routes import model_routes
from .persona_events import PersonaEvents
from .persona_routes import persona_routes
from .routes import page_routes
from .sharing_routes import sharing_routes
from .theme import head, theme
from .widgets import STATIC

# gr.HTML needs eval, and Gradio's page inline scripts. Nothing may come from another host.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
# All that the page needs of Gradio. The rest serves files to anyone, relays remote URLs, and more.
_GRADIO_ROUTES = re.compile(
    r"/|/(config|theme\.css|favicon\.ico|manifest\.json|robots\.txt)|/(assets|static|svelte)/.*"
    r"|/gradio_api/(run/predict|app_id|startup-events)"
)


def mount_page(app: FastAPI, service: Service) -> None:
    with gr.Blocks(title="Crossfade", analytics_enabled=False, fill_width=True) as blocks:
        page = Layout(service)
        for events in (ChatEvents, PersonaEvents, ModelEvents, ApiEvents):
            events(service, page).connect()
    for routes in (page_routes, persona_routes, model_routes, archive_routes, sharing_routes):
        app.include_router(routes(service))
    app.state.service = service
    # Windows' registry may call scripts text/plain, which browsers refuse as modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/ui/static", StaticFiles(directory=STATIC))
    gr.mount_gradio_app(
        app,
        blocks,
        "/",
        theme=theme(),
        head=head(),
        favicon_path=str(STATIC / "logo.svg"),
        ssr_mode=False,
        run_history=False,
        enable_monitoring=False,
        show_error=False,
        mcp_server=False,
        footer_links=[],
    )
    gradio = next(route for route in reversed(app.routes) if isinstance(route, Mount))
    assert isinstance(gradio.app, FastAPI)
    gradio.app.add_middleware(_OnlyWhatIsNeeded)
    app.add_middleware(_Policy)


class _OnlyWhatIsNeeded:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_needed = scope["type"] == "lifespan" or _GRADIO_ROUTES.fullmatch(_route(scope))
        await (self._app if is_needed else PlainTextResponse("Not found", 404))(scope, receive, send)


class _Policy:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["content-security-policy"] = _POLICY
                if _route(scope).startswith("/ui/"):
                    # Or an upgrade would run with old scripts, and a proxy might show one guest another's.
                    headers["cache-control"] = "private, no-cache"
            await send(message)

        await self._app(scope, receive, send_with_policy)


def _route(scope: Scope) -> str:
    return str(scope["path"].removeprefix(scope.get("app_root_path", scope.get("root_path", ""))))
