"""The ASGI app: who is calling, and the HTTP API."""
