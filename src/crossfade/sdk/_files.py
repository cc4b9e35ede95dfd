from pathlib import Path


def read_text(path: Path) -> str:
    """A text file as people's editors save it. Raises OSError or UnicodeError."""
    data = path.read_bytes()
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252")  # What Notepad calls ANSI.
