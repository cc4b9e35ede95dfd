"""Opens the port before anything slow is imported, so that a busy one is reported at once."""

import errno
import ipaddress
import socket

from crossfade.sdk import UserError

DEFAULT_PORT = 7860
_PORTS_TO_TRY = 20


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int | None) -> socket.socket:
    if not is_loopback(host):
        raise UserError(
            f"--host {host}: Crossfade serves this machine only. Use 127.0.0.1, ::1 or localhost."
        )
    if port is not None and not 0 <= port <= 65535:
        raise UserError(f"--port must be from 0 to 65535, not {port}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in range(DEFAULT_PORT, DEFAULT_PORT + _PORTS_TO_TRY) if port is None else [port]:
        try:
            listener = socket.create_server((host, candidate), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise UserError(f"Can't listen on {host}: {error.strerror}. Try another --port.") from None
        else:
            # Connections inherit it. Without it a token can wait 40 ms for the one before to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise UserError(f"Port {port or DEFAULT_PORT} is already in use. Choose another with --port.")


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
