"""Markdown to HTML that is safe to show, whatever a model wrote: no raw HTML, and nothing is fetched."""

import html
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_MATH_ATTRIBUTES = frozenset(
    ("accent", "columnalign", "display", "displaystyle", "fence", "form", "linethickness", "mathvariant")
) | {"movablelimits", "notation", "stretchy"}
_BRACKETED_MATH = re.compile(r"\\\((.{1,2000}?)\\\)|\\\[(.{1,2000}?)\\\]", re.DOTALL)
_TIMES = re.compile(r"(?<=[A-Za-z0-9])\*(?=[A-Za-z0-9(])|(?<=\d)\*\*(?=\d)")


class Renderer:
    """Renders one reply as it grows. Blocks that later text can't change are rendered once."""

    def __init__(self) -> None:
        self._settled: list[str] = []
        self._settled_lines = 0

    def blocks(self, text: str) -> list[str]:
        lines = re.split(r"\r\n?|\n", text)[self._settled_lines :]
        parser = _parser()
        groups: list[list[Token]] = []
        for token in parser.parse("\n".join(lines)):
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
    # With these, `$3 and $5` is two prices.
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_labels=False, double_inline=True)
    parser.block.ruler.disable("math_block")
    parser.inline.ruler.before("escape", "bracketed_math", _bracketed_math)
    parser.inline.ruler.before("emphasis", "times", _times)
    for name in ("math_inline", "math_inline_double"):
        parser.add_render_rule(name, _render_math)
    parser.add_render_rule("image", _render_image)
    parser.add_render_rule("link_open", _render_link)
    return parser


def _highlight(code: str, language: str, _: str) -> str:
    try:
        lexer = get_lexer_by_name(language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        return ""
    return highlight(code, lexer, HtmlFormatter(nowrap=True))


def _bracketed_math(state: StateInline, silent: bool) -> bool:
    if not (match := _BRACKETED_MATH.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("math_inline" if match[1] else "math_inline_double", "math", 0).content = match[1] or match[2]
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


def _render_math(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    inline = token.type == "math_inline"
    as_typed = html.escape(f"{token.markup}{token.content}{token.markup}")
    # `${a}${b}` is a template string.
    if token.markup == "$" and token.content.startswith("{"):
        return as_typed
    try:
        return _mathml(convert_to_element(token.content, display="inline" if inline else "block"))
    except Exception:  # The converter has a dozen unrelated errors for bad LaTeX.
        return as_typed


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
