"""Markdown to HTML that is safe to show, whatever a model wrote: no raw HTML, and nothing is fetched."""

import html
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_MOST_CHARACTERS, _MOST_HIGHLIGHTED = 300_000, 30_000
_MATH_ATTRIBUTES = frozenset(
    ("accent", "columnalign", "display", "displaystyle", "fence", "form", "linethickness", "mathvariant")
) | {"movablelimits", "notation", "stretchy"}
_MATH = re.compile(
    r"""
      \$\$ (?P<block>[^`]{1,2000}?) \$\$  |  \\\[ (?P<bracketed>[^`]{1,2000}?) \\\]
    | \\\( (?P<inline>[^`]{1,500}?) \\\)
    # Single dollars hug their formula and stand clear of words, unlike prices, $HOME/$USER and ${this}.
    | (?<![A-Za-z0-9]) \$ (?![\s{]) (?!\d[^$\\^_=+<>]*\s[a-z]{2}) (?P<dollars>[^$`\n]{1,500}) (?<!\s) \$
      (?![A-Za-z0-9{])
    """,
    re.VERBOSE,
)
_TIMES = re.compile(r"(?<=[A-Za-z0-9])\*(?=[A-Za-z0-9(])|(?<=\d)\*\*(?=\d)")


class _TooSlow(Exception):
    pass


class _Budget:
    """In this thread's own processor time, so a busy machine changes nothing. Prose needs a tenth of it."""

    def __init__(self, characters: int) -> None:
        if characters > _MOST_CHARACTERS:
            raise _TooSlow
        self._deadline = time.thread_time() + min(0.25 + characters / 50_000, 1)

    def check(self) -> bool:
        if time.thread_time() > self._deadline:
            raise _TooSlow
        return False


class Renderer:
    """Renders one reply as it grows. Blocks that later text can't change are rendered once."""

    def __init__(self) -> None:
        self._settled: list[str] = []
        self._settled_lines = 0

    def blocks(self, text: str) -> list[str]:
        """What would take too long is shown as plain text, since anybody can write a message."""
        lines = re.split(r"\r\n?|\n", text)[self._settled_lines :]
        source = "\n".join(lines)
        try:
            return self._render(source, _Budget(len(source)))
        except _TooSlow:
            return [*self._settled, f"<p>{'<br>'.join(map(html.escape, lines))}</p>"]

    def _render(self, source: str, budget: "_Budget") -> list[str]:
        parser = _parser()
        groups: list[list[Token]] = []
        for token in parser.parse(source, {"budget": budget}):
            if token.level == 0 and token.nesting >= 0:
                groups.append([])
            groups[-1].append(token)
        rendered = [parser.renderer.render(group, parser.options, {}) for group in groups]
        blocks = self._settled + rendered
        # The last block may yet turn out to continue the one before it, as a list item does.
        if len(groups) > 2 and groups[-2][0].map:
            self._settled = blocks[:-2]
            self._settled_lines += groups[-2][0].map[0]
        return blocks


@lru_cache(maxsize=1)
def _parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"breaks": True, "highlight": _highlight})
    # Both would make characters vanish: `&lt;`, and a line such as `[1]: source`.
    parser.disable(["entity", "reference"])
    parser.block.ruler.before("table", "budget", lambda state, *_: state.env["budget"].check())
    parser.inline.ruler.before("escape", "budget", lambda state, _: state.env["budget"].check())
    parser.inline.ruler.before("escape", "math", _math)
    parser.inline.ruler.before("emphasis", "times", _times)
    parser.add_render_rule("image", _render_image)
    parser.add_render_rule("link_open", _render_link)
    return parser


def _highlight(code: str, language: str, _: str) -> str:
    if len(code) > _MOST_HIGHLIGHTED:
        return ""
    try:
        lexer = get_lexer_by_name(language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        return ""
    return highlight(code, lexer, HtmlFormatter(nowrap=True))


def _math(state: StateInline, silent: bool) -> bool:
    if not (match := _MATH.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        display = "block" if match.lastgroup in ("block", "bracketed") else "inline"
        try:
            markup = _mathml(convert_to_element(match[match.lastindex or 0], display=display))
        except Exception:  # The converter has a dozen unrelated errors for bad LaTeX.
            markup = html.escape(match[0])
        state.push("html_inline", "", 0).content = markup
    state.pos = match.end()
    return True


def _times(state: StateInline, silent: bool) -> bool:
    """`2*3*4` is arithmetic, not emphasis."""
    if not (match := _TIMES.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _mathml(element: Element) -> str:
    """The converter escapes nothing, and passes on links and styles, so its tree is written out here."""
    tag = element.tag if re.fullmatch("m[a-z]+", element.tag) else "mrow"
    kept = (f' {k}="{html.escape(v)}"' for k, v in element.attrib.items() if k in _MATH_ATTRIBUTES)
    text = html.escape(html.unescape(element.text or ""))
    return f"<{tag}{''.join(kept)}>{text}{''.join(map(_mathml, element))}</{tag}>"


def _render_link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return _anchor(tokens[index].attrs["href"])


def _render_image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    image = tokens[index]
    return f"{_anchor(image.attrs['src'])}{html.escape(image.content or str(image.attrs['src']))}</a>"


def _anchor(url: object) -> str:
    return f'<a href="{html.escape(str(url))}" target="_blank" rel="noopener noreferrer">'
