"""Markdown from HTML, and from plain text."""

import re
from typing import Any

_SPECIAL = re.compile(r"([\\`*\[\]<]|(?<!\w)_|_(?!\w)|^[#>+-](?=\s)|&(?=#?\w+;))", re.MULTILINE)


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\1", text)


def fenced(code: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{re.sub(r'[^A-Za-z0-9+#.-]', '', language)}\n{code.strip(chr(10))}\n{fence}"


def link(label: str, url: str) -> str:
    """`label` is Markdown already."""
    target = re.sub(r"[\s()<>]", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), url)
    return f"[{label or escaped(url)}]({target})"


def parse_html(html: str) -> Any:
    from bs4 import BeautifulSoup

    return BeautifulSoup(f"<div>{html}</div>", "html.parser")


def from_html(html: Any) -> str:
    """Converts HTML, given as text or as the result of `parse_html`."""
    from markdownify import MarkdownConverter

    class Converter(MarkdownConverter):
        def escape(self, text: str, parent_tags: Any) -> str:
            return escaped(text.replace("\xa0", " "))

        def convert_pre(self, el: Any, text: str, parent_tags: Any) -> str:
            return f"\n\n{fenced(el.get_text(), el.get('language', ''))}\n\n"

    converter = Converter(heading_style="atx", bullets="-", table_infer_header=True)
    return converter.convert_soup(parse_html(html) if isinstance(html, str) else html).strip()
