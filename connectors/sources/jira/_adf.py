"""Markdown from the Atlassian Document Format. A node of an unknown type gives the text inside it."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from connectors.pull.markdown import escaped, fenced, link

Node = dict[str, Any]

_DEEPEST = 60
_WRAPPERS = {"strong": "**", "em": "*", "strike": "~~"}
_INLINE = {
    "text",
    "hardBreak",
    "mention",
    "emoji",
    "status",
    "date",
    "inlineCard",
    "mediaInline",
    "placeholder",
}


def markdown(document: Node | None) -> str:
    return _render(document, 0).strip() if document else ""


def _render(node: Node, depth: int) -> str:
    attrs, children = node.get("attrs") or {}, node.get("content") or []
    if depth > _DEEPEST:
        return escaped(_plain(node))
    match node.get("type"):
        case "text":
            return _marked(node)
        case "hardBreak":
            return "  \n"
        case "rule":
            return "---"
        case "codeBlock":
            return fenced(_plain(node), attrs.get("language") or "")
        case "mention":
            return escaped(f"@{(attrs.get('text') or attrs['id']).removeprefix('@')}")
        case "date":
            return _date(attrs["timestamp"])
        case "inlineCard" | "blockCard" | "embedCard":
            url = attrs.get("url") or (attrs.get("data") or {}).get("url")
            return link("", url) if url else ""
        case "table":
            return _table(children, depth)
        case "bulletList" | "taskList" | "decisionList":
            return "\n".join(_item("- ", child, depth) for child in children)
        case "orderedList":
            numbered = enumerate(children, int(attrs.get("order", 1)))
            return "\n".join(_item(f"{number}. ", child, depth) for number, child in numbered)
    is_inline = any(child.get("type") in _INLINE for child in children)
    inner = ("" if is_inline else "\n\n").join(
        filter(None, (_render(child, depth + 1) for child in children))
    )
    match node.get("type"):
        case "heading":
            return f"{'#' * min(int(attrs.get('level', 1)), 6)} {inner}"
        case "blockquote" | "panel":
            return "\n".join(f"> {line}".rstrip() for line in inner.split("\n"))
        case "taskItem" | "blockTaskItem":
            return f"[{'x' if attrs.get('state') == 'DONE' else ' '}] {inner}"
        case "expand" | "nestedExpand" if attrs.get("title"):
            return f"**{escaped(attrs['title'])}**\n\n{inner}"
    return inner or escaped(str(attrs.get("text") or attrs.get("shortName") or attrs.get("alt") or ""))


def _marked(node: Node) -> str:
    marks = {mark["type"]: mark.get("attrs") or {} for mark in node.get("marks") or ()}
    raw: str = node.get("text", "")
    if not (marks and (core := raw.strip())):
        return escaped(raw)
    if "code" in marks:
        ticks = "`" * (1 + max(map(len, re.findall("`+", core)), default=0))
        text = f"{ticks} {core} {ticks}" if "`" in core else f"`{core}`"
    else:
        text = escaped(core)
    for mark in sorted(_WRAPPERS.keys() & marks.keys()):
        text = f"{_WRAPPERS[mark]}{text}{_WRAPPERS[mark]}"
    # The spaces stay outside, where they do not undo the emphasis.
    return raw.replace(core, link(text, marks["link"]["href"]) if "link" in marks else text, 1)


def _item(bullet: str, node: Node, depth: int) -> str:
    indent = " " * len(bullet)
    start = indent if node.get("type") == "taskList" else bullet
    return start + re.sub(r"\n(?=.)", f"\n{indent}", _render(node, depth + 1))


def _table(rows: list[Node], depth: int) -> str:
    cells = [
        [" ".join(_render(cell, depth + 2).split()).replace("|", "\\|") for cell in row.get("content") or ()]
        for row in rows
    ]
    width = max(map(len, cells), default=0)
    lines = [*cells[:1], ["---"] * width, *cells[1:]]
    return (
        "\n".join(f"| {' | '.join(line + [''] * (width - len(line)))} |" for line in lines) if width else ""
    )


def _date(milliseconds: str) -> str:
    with suppress(ValueError, OverflowError, OSError):
        return f"{datetime.fromtimestamp(int(milliseconds) / 1000, UTC):%Y-%m-%d}"
    return escaped(str(milliseconds))


def _plain(node: Node) -> str:
    texts, waiting = [], [node]
    while waiting:
        texts.append((current := waiting.pop()).get("text", ""))
        waiting += reversed(current.get("content") or [])
    return "".join(texts)
