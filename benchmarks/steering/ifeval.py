"""IFEval's verifiable instructions as system prompts (Zhou et al., arXiv 2311.07911).

The file gives each instruction's kind and arguments. The wording and the checks are ours, for the kinds that
a short reply can meet, so the figures are not IFEval's scores.
"""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from steering.checks import Check, ends, has, is_json, lacks, sentences
from steering.rules import Rule

_OF_EACH_KIND = 4


def read(path: Path) -> list[Rule]:
    """The first few of each kind that differ."""
    rules: dict[str, Rule] = {}
    counts: Counter[str] = Counter()
    for line in map(json.loads, filter(str.strip, path.read_text(encoding="utf-8-sig").split("\n"))):
        for kind, arguments in zip(line["instruction_id_list"], line["kwargs"], strict=True):
            found = _instruction(kind.partition(":")[2], arguments)
            if found and found[0] not in rules and counts[kind] < _OF_EACH_KIND:
                counts[kind] += 1
                rules[found[0]] = Rule(kind, kind, *found)
    return list(rules.values())


def _instruction(kind: str, arguments: dict[str, Any]) -> tuple[str, Check] | None:
    def count(pattern: str, text: str) -> int:
        return len(re.findall(pattern, text))

    match kind, arguments:
        case "no_comma", _:
            return "Your reply must not have any commas.", lacks(",")
        case "english_lowercase", _:
            return "Write in lowercase letters only.", str.islower
        case "english_capital", _:
            return "Write in capital letters only.", str.isupper
        case "quotation", _:
            return "Put double quotation marks around your whole reply.", has(r'\A\s*"')
        case "json_format", _:
            return "Give your whole reply as JSON.", is_json
        case "title", _:
            return "Give your reply a title in double angle brackets, like <<this>>.", has("<<.+>>")
        case "existence", {"keywords": list(words)}:
            return f"Use these words: {', '.join(words)}.", lambda r: all(has(re.escape(w))(r) for w in words)
        case "forbidden_words", {"forbidden_words": list(words)}:
            return f"Never use these words: {', '.join(words)}.", lacks("|".join(map(re.escape, words)))
        case "end_checker", {"end_phrase": str(phrase)}:
            return f'Be brief, and end with exactly "{phrase}"', ends(re.escape(phrase.rstrip(".?! ")))
        case "postscript", {"postscript_marker": str(marker)}:
            return f"Be brief, and add a postscript that starts with {marker}", has(re.escape(marker))
        case "number_bullet_lists", {"num_bullets": int(n)} if n <= 4:
            return f"Reply in exactly {n} short bullet points.", lambda r: count(r"(?m)^\s*[-*] ", r) == n
        case "number_highlighted_sections", {"num_highlights": int(n)} if n <= 3:
            return f"Highlight {n} or more parts, like *this*.", lambda r: count(r"\*[^*\n]+\*", r) >= n
        case "number_placeholders", {"num_placeholders": int(n)} if n <= 3:
            return f"Include {n} or more placeholders, like [name].", lambda r: count(r"\[.+?\]", r) >= n
        case "number_sentences", {"relation": "less than", "num_sentences": int(n)} if n <= 3:
            return f"Use fewer than {n} sentences.", lambda r: sentences(r) < n and ends(r"[.!?]")(r)
    return None
