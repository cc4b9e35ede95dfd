"""Text as the search index holds it. SQLite's own tokenizers split no Chinese and keep many accents."""

import re
import unicodedata

# Latin, Greek and Cyrillic accents, Hebrew and Arabic vowel points, and variation selectors.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0655\ufe00-\ufe0f]+")
# Letters that people type without their stroke, and that Unicode does not take apart.
_STROKED = (("ø", "o"), ("ł", "l"), ("đ", "d"), ("ı", "i"), ("æ", "ae"), ("œ", "oe"))
# Thai, Lao, Burmese, Khmer, kana, Han, Hangul and emoji, where a space does not end each word.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7a3\U0001f300-\U000323af]+"
)


def fold(text: str) -> str:
    """Without case or accents, and with each character of an unspaced script as a word of its own."""
    if text.isascii():
        return text.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _STROKED:
        text = text.replace(letter, plain)
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", unicodedata.normalize("NFC", text))
