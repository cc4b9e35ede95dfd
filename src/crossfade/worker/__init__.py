"""The child process that holds one model. It imports only the standard library, numpy and jinja2."""
