"""All that a reader sees of a Slack message, as mrkdwn: its text or blocks, and its attachments."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from connectors.pull import Row

_LABELLED = re.compile(r"<([#!][^<>|]+)\|[^<>]+>")
_STYLES = {"code": "`", "strike": "~", "italic": "_", "bold": "*"}
_NO_WORDS = ("actions", "divider", "image", "file")
_WORDS = ("title", "text", "alt_text", "description")


def text_of(message: Row) -> str:
    cards = (_card(card) for card in message.get("attachments") or () if not _is_preview(card))
    return _paragraphs([_visible_text(message.get("blocks"), message.get("text")), *cards])


def files_of(message: Row) -> list[Row]:
    forwarded = (card for card in message.get("attachments") or () if card.get("is_share"))
    return [file for holder in (message, *forwarded) for file in holder.get("files") or ()]


def _is_preview(card: Row) -> bool:
    """A link's preview is not what anyone wrote. A forwarded message has a `from_url` too."""
    return bool(card.get("from_url")) and not card.get("is_share")


def _visible_text(blocks: Any, text: str | None) -> str:
    """Prefers the blocks: `text` is then only the notification, though it alone names channels and groups."""
    labelled = {match[1]: match[0] for match in _LABELLED.finditer(text or "")}
    shown = _paragraphs(_texts(blocks, labelled))
    has_words = shown and any(block.get("type") not in _NO_WORDS for block in blocks)
    return shown if has_words else _paragraphs([text, shown])


def _card(card: Row) -> str:
    title, url = card.get("title"), card.get("title_link")
    shared = [
        block for each in card.get("message_blocks") or () for block in each["message"].get("blocks") or ()
    ]
    pairs = ((field.get("title"), field.get("value")) for field in card.get("fields") or ())
    fields = (": ".join(str(part) for part in pair if part not in (None, "")) for pair in pairs)
    parts = [
        card.get("pretext"),
        card.get("author_name"),
        f"<{url}|{title}>" if title and url else title,
        _visible_text(shared, card.get("text")),
        *fields,
        _visible_text(card.get("blocks"), ""),
        card.get("footer"),
    ]
    text = _paragraphs(parts) or card.get("fallback") or ""
    return _quoted(text) if text and card.get("is_share") else text


def _texts(node: Any, labelled: Mapping[str, str]) -> Iterator[str]:
    """Slack keeps adding kinds of block, so this looks for words in any of them."""
    if isinstance(node, list):
        for inner in node:
            yield from _texts(inner, labelled)
    elif isinstance(node, dict):
        yield from _block(node, labelled)


def _block(node: Row, labelled: Mapping[str, str]) -> Iterator[str]:
    match node:
        case {"type": "rich_text", "elements": parts}:
            yield "\n".join(_rich(part, labelled).rstrip("\n") for part in parts)
        case {"type": "table", "rows": rows}:
            yield "\n".join(" | ".join(" ".join(_texts(cell, labelled)) for cell in row) for row in rows)
        case {"type": "markdown", "text": text}:
            yield _escaped(text).replace("**", "*")
        case {"type": "button", "url": url, "text": {"text": label}}:
            yield f"<{url}|{label}>"
        case _:
            for key, inner in node.items():
                if key in _WORDS and isinstance(inner, str):
                    yield inner
                elif key not in ("confirm", "options", "option_groups"):  # These show only after a click.
                    yield from _texts(inner, labelled)


def _rich(node: Row, labelled: Mapping[str, str]) -> str:
    inner = [_rich(element, labelled) for element in node.get("elements") or ()]
    match node.get("type"):
        case "rich_text_list":
            indent, first = "    " * node.get("indent", 0), node.get("offset", 0) + 1
            is_ordered = node.get("style") == "ordered"
            return "\n".join(
                f"{indent}{f'{number}.' if is_ordered else '•'} {item}"
                for number, item in enumerate(inner, first)
            )
        case "rich_text_quote":
            return _quoted("".join(inner))
        case "rich_text_preformatted":
            return f"```{''.join(_plain(element) for element in node.get('elements') or ())}```"
        case "link":
            return f"<{_escaped(node['url'])}|{_escaped(node.get('text') or '')}>"
        case "user":
            return f"<@{node['user_id']}>"
        case "channel" | "usergroup":
            target = f"#{node['channel_id']}" if "channel_id" in node else f"!subteam^{node['usergroup_id']}"
            return labelled.get(target, f"<{target}>")
        case "broadcast":
            return f"<!{node['range']}>"
        case "date" if not node.get("fallback"):
            return f"{datetime.fromtimestamp(node['timestamp'], UTC):%Y-%m-%d %H:%M} UTC"
        case "emoji":
            return f":{node['name']}:"
    return "".join(inner) or _styled(_plain(node), node.get("style") or {})


def _plain(element: Row) -> str:
    words = (element.get(key) for key in ("text", "fallback", "url", "value"))
    return _escaped(str(next(filter(None, words), "")))


def _styled(text: str, style: Row) -> str:
    """A style's mark must touch its words, so spaces stay outside it."""
    marked = words = text.strip()
    for name, mark in _STYLES.items():
        if style.get(name):
            marked = f"{mark}{marked}{mark}"
    return text.replace(words, marked, 1) if words and "\n" not in words else text


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _quoted(text: str) -> str:
    return "\n".join(f"&gt; {line}" for line in text.split("\n"))


def _paragraphs(parts: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, parts))
