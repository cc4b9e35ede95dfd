import argparse
import asyncio
import threading
import webbrowser

from crossfade.backends.worker import Worker, WorkerError
from crossfade.chat.models import explain
from crossfade.chat.service import Service
from crossfade.chat.visitors import OWNER
from crossfade.cli.arguments import Commands, add_model, chosen_model
from crossfade.cli.progress import note, show_load
from crossfade.sdk import UserError
from crossfade.web.sockets import DEFAULT_PORT, listen, url_of


def register(commands: Commands) -> None:
    parser = commands.add_parser("serve", help="open the page and the HTTP API (the default)")
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="a loopback address")
    parser.add_argument("--port", type=int, metavar="N", help=f"default: the first free from {DEFAULT_PORT}")
    parser.add_argument("--no-browser", action="store_true", help="don't open the page")
    add_model(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace, service: Service) -> None:
    model = chosen_model(args, service)
    with listen(args.host, args.port) as socket:
        service.chats.recent(OWNER, 1)  # A database that won't open stops the start, not the first message.
        problems = (plugin.problem for plugin, _ in service.models.backends(OWNER) if not plugin.manifest)
        for problem in filter(None, (*problems, *service.personas(OWNER).problems)):
            note(f"Skipped {problem}")
        worker = service.models.load(OWNER, model, remember=True)

        # In a thread, so that the worker starts meanwhile. Gradio takes seconds to import.
        await asyncio.to_thread(__import__, "crossfade.ui")
        from crossfade.ui import mount_page
        from crossfade.web.app import create_app, run_server

        app = create_app(service, mount_page)
        url = url_of(socket)
        note(f"Crossfade is at {url}  (Ctrl+C quits)")
        if not args.no_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        reporting = asyncio.create_task(_report_load(worker))
        try:
            await run_server(app, socket, service)
        finally:
            reporting.cancel()


async def _report_load(worker: Worker) -> None:
    try:
        await show_load(worker)
    except (UserError, WorkerError) as error:
        note(explain(error, OWNER))
    else:
        note(f"{worker.model.id} is ready.")
