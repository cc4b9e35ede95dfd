import signal


def ending_signals() -> list[signal.Signals]:
    """Those that ask the app to end. Under nohup, a closed terminal does not."""
    hang_up = getattr(signal, "SIGHUP", None)
    heeded = hang_up and signal.getsignal(hang_up) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([hang_up] if hang_up and heeded else [])]
