"""Mounts the Gradio page on the app."""

import mimetypes

import gradio as gr
from fastapi import FastAPI
from starlette.datastructures import MutableHeaders
from starlette.responses import PlainTextResponse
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
# The rest of Gradio's API serves files to anyone, and relays remote URLs.
_GRADIO_ROUTES = ("/gradio_api/run/", "/gradio_api/app_id", "/gradio_api/startup-events")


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
    app.add_middleware(_Confinement)


class _Confinement:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if path.startswith("/gradio_api/") and not path.startswith(_GRADIO_ROUTES):
            return await PlainTextResponse("Not found", 404)(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["content-security-policy"] = _POLICY
                if path.startswith("/ui/"):
                    headers["cache-control"] = "no-cache"  # Or an upgrade would run with old scripts.
            await send(message)

        return await self._app(scope, receive, send_with_policy)
