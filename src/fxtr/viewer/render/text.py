"""Text as HTML: plain, as Markdown, and as highlighted code."""

import html
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from fxtr.core.wording import printable

# Longer text is shown plain: both parsers are slow on some inputs.
MAX_MARKDOWN = 100_000
MAX_HIGHLIGHTED = 20_000

_FORMATTER = HtmlFormatter(nowrap=True)


def visible(text: str) -> str:
    """With control characters and direction overrides spelt out."""
    return printable(text.replace("\r\n", "\n"))


def plain(text: str) -> Markup:
    return Markup('<div class="text">{}</div>').format(visible(text))


def code(source: str, language: str = "python") -> Markup:
    return Markup('<pre class="code">{}</pre>').format(
        Markup(_highlighted(visible(source), language))
    )


def markdown(text: str, *, keep_lines: bool = False) -> Markup:
    """HTML in the text stays text, images become links, and links lead only to web pages."""
    if len(text) > MAX_MARKDOWN:
        return plain(text)
    rendered = _PARSERS[keep_lines].render(visible(text))
    return Markup('<div class="prose">{}</div>').format(Markup(rendered))


def _highlighted(source: str, language: str, _: str = "") -> str:
    try:
        lexer = get_lexer_by_name(language if len(source) <= MAX_HIGHLIGHTED else "text")
    except ClassNotFound:
        return html.escape(source)
    return str(highlight(source, lexer, _FORMATTER))


class _Parser(MarkdownIt):
    def __init__(self, *, keep_lines: bool) -> None:
        super().__init__("js-default", {"breaks": keep_lines, "highlight": _highlighted})
        self.disable("image")
        self.add_render_rule("link_open", _outward_link)
        self.add_render_rule("th_open", _table_cell)
        self.add_render_rule("td_open", _table_cell)

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://"))


def _outward_link(renderer: Any, tokens: Sequence[Token], at: int, *rest: Any) -> Any:
    token = tokens[at]
    token.attrs |= {"rel": "noreferrer noopener nofollow", "title": token.attrs["href"]}
    return renderer.renderToken(tokens, at, *rest)


def _table_cell(renderer: Any, tokens: Sequence[Token], at: int, *rest: Any) -> Any:
    # The content security policy forbids the inline style that would align the cell.
    if tokens[at].attrs.pop("style", None) == "text-align:right":
        tokens[at].attrs["class"] = "number"
    return renderer.renderToken(tokens, at, *rest)


_PARSERS = {keep_lines: _Parser(keep_lines=keep_lines) for keep_lines in (False, True)}
