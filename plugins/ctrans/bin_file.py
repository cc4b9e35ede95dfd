"""GGML `.bin` files. They name no architecture, so each one's layout is tried until the whole file fits."""

from collections.abc import Mapping
from dataclasses import dataclass

from .header import Cursor, CutShort, Damaged, Header, Unreadable, Vocabulary, tensor_bytes

# The magic numbers, as they lie on disk.
GGML, GGMF, GGJT, GGCC = b"lmgg", b"fmgg", b"tjgg", b"ccgg"
_LONGEST_TEXT = 4096
# Q4_0, Q4_1 and Q8_0 changed in both revisions of May 2023, and the other quantized types in the first.
_CHANGED_TWICE = (2, 3, 8)


@dataclass(frozen=True)
class _Layout:
    types: tuple[str, ...]
    magics: tuple[bytes, ...]
    #: The 32-bit numbers at the start. `_` is one that does not matter here.
    numbers: str
    #: The name of the token embeddings.
    mark: str
    #: The fewest tensors outside the layers, and in each.
    tensors: tuple[int, int]
    #: Whether a score follows each token.
    scored: bool = False


_LAYOUTS = (
    _Layout(("llama",), (GGMF, GGJT), "vocab width _ heads layers _ ftype", "tok_embeddings", (3, 9), True),
    _Layout(("falcon",), (GGCC,), "vocab width heads kv layers _ ftype _", "word_embeddings", (4, 6), True),
    _Layout(("gpt2", "starcoder"), (GGML,), "vocab context width heads layers ftype again", "wte", (4, 12)),
    _Layout(("gptj",), (GGML,), "vocab context width heads layers _ ftype again", "wte", (5, 10)),
    _Layout(
        ("gpt_neox", "dolly-v2"), (GGML,), "vocab context width heads layers _ _ ftype", "embed_in", (4, 12)
    ),
    _Layout(("mpt",), (GGML,), "width context heads layers vocab _ _ ftype", "wte", (2, 6)),
    _Layout(("replit",), (GGML,), "width context heads layers vocab ftype", "wte", (2, 6), True),
)
TYPES = tuple(type for layout in _LAYOUTS for type in layout.types)


def read_bin(cursor: Cursor, magic: bytes) -> Header:
    """The cursor stands after the magic number."""
    start = cursor.position
    for layout in _LAYOUTS:
        if magic in layout.magics:
            cursor.position = start
            try:
                return _read(cursor, magic, layout)
            except Damaged:
                continue
    raise Unreadable(f"is damaged, or is a GGML file of none of the types {', '.join(TYPES)}.")


def _read(cursor: Cursor, magic: bytes, layout: _Layout) -> Header:
    version = 0 if magic == GGML else cursor.integer()
    numbers = {name: cursor.integer() for name in layout.numbers.split()}
    sizes = [value for name, value in numbers.items() if name not in ("_", "ftype")]
    if not all(0 < size < 2**21 for size in sizes) or numbers["width"] % numbers["heads"]:
        raise Damaged
    if numbers.get("again", numbers["vocab"]) != numbers["vocab"]:
        raise Damaged

    vocabulary = _vocabulary(cursor, layout, numbers["vocab"])
    if magic == GGCC:
        for _ in range(2 * cursor.integer()):  # Merges.
            _text(cursor, cursor.integer())
    mapped = magic in (GGJT, GGCC)
    revision = version - 1 if mapped else numbers["ftype"] // 1000
    names = _tensor_names(cursor, revision, aligned=mapped)

    if not any(layout.mark in name for name in names):
        raise Damaged
    # Cut between two tensors, a file would load, and run on whatever was in memory.
    outside, inside = layout.tensors
    if len(names - {"model/lm_head"}) < outside + inside * numbers["layers"]:
        raise CutShort
    return Header(
        types=layout.types,
        vocabulary=vocabulary,
        context_length=numbers.get("context"),
        token_bytes=_token_bytes(numbers, layout),
        mapped=mapped,
        rewinds=magic != GGCC,  # Its cached values are laid out by how many there are.
    )


def _text(cursor: Cursor, size: int) -> bytes:
    if size > _LONGEST_TEXT:
        raise Damaged
    return cursor.take(size)


def _vocabulary(cursor: Cursor, layout: _Layout, count: int) -> Vocabulary:
    pieces: list[bytes] = []
    scores: list[float] = []
    for _ in range(count):
        pieces.append(_text(cursor, cursor.integer()))
        if layout.scored:
            scores += cursor.many("f", 1)
    try:
        match layout.types[0]:
            case "llama":
                controls = {"<unk>": 0, "<s>": 1, "</s>": 2}
                return Vocabulary(pieces=pieces, scores=scores, controls=controls, bos=1, eos=2)
            case "replit":
                return Vocabulary(pieces=[p.replace("▁".encode(), b" ") for p in pieces], scores=scores)
            case "mpt":  # Each byte is stored as the character of that number.
                pieces = [bytes(ord(character) % 256 for character in piece.decode()) for piece in pieces]
    except UnicodeDecodeError:
        raise Damaged from None
    return Vocabulary(pieces=pieces, scores=None)


def _tensor_names(cursor: Cursor, revision: int, *, aligned: bool) -> set[str]:
    names = set()
    while cursor.remaining:
        dimensions, name_size, type = cursor.many("I", 3)
        if dimensions > 2:
            raise Damaged
        size = tensor_bytes(type, cursor.many("I", dimensions))
        names.add(_text(cursor, name_size).decode(errors="replace"))
        if type > 1 and revision < (2 if type in _CHANGED_TWICE else 1):
            raise Unreadable(
                "was quantized in a format from before 19 May 2023, which ctransformers can't read. "
                "Look for a file of the model with ggmlv3 in its name, or a GGUF."
            )
        if aligned:
            cursor.align(32)
        cursor.skip(size)
    return names


def _token_bytes(numbers: Mapping[str, int], layout: _Layout) -> int:
    cached_width = numbers["width"] // numbers["heads"] * numbers.get("kv", numbers["heads"])
    float_bytes = 4 if layout.types[0] in ("gpt2", "falcon") else 2
    return 2 * numbers["layers"] * cached_width * float_bytes
