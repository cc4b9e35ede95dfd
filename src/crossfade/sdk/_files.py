"""Text files as people's editors save them."""

import codecs
from pathlib import Path

# UTF-32 comes first, since its mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def evident_encoding(head: bytes) -> str | None:
    """What a file's first bytes prove: by a byte order mark, or by the zeros that UTF-16 has in ASCII."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > max(1, 8 * min(even, odd), min(len(head), 4096) // 16):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def decode(data: bytes) -> str:
    """Raises UnicodeError."""
    if encoding := evident_encoding(data):
        return data.decode(encoding).lstrip("\ufeff")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252")  # What Notepad calls ANSI.


def read_text(path: Path) -> str:
    """Raises OSError or UnicodeError."""
    return decode(path.read_bytes())
