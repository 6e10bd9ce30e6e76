"""Markdown from a Slack message's text."""

import re
from collections.abc import Mapping

from connectors.pull.markdown import escaped, fenced, link

MENTION = re.compile(r"<@([UW][A-Z0-9]+)[|>]")

_PIECE = re.compile(
    r"```(?P<block>.+?)```|`(?P<code>[^`\n]+)`|<(?P<target>[^<>|]+)(?:\|(?P<label>[^<>]*))?>"
    r"|(?<!\w)(?P<mark>[*_~])(?P<inner>(?!\s)[^\n]{1,2000}?)(?<!\s)(?P=mark)(?!\w)|(?P<quote>(?<![^\n])&gt;)",
    re.DOTALL,
)
_MARKS = {"*": "**", "_": "*", "~": "~~"}


def markdown(text: str, names: Mapping[str, str | None]) -> str:
    parts, end = [], 0
    for match in _PIECE.finditer(text):
        parts += [escaped(_decoded(text[end : match.start()])), _piece(match, names)]
        end = match.end()
    return "".join([*parts, escaped(_decoded(text[end:]))])


def _piece(match: re.Match[str], names: Mapping[str, str | None]) -> str:
    if match["block"]:
        return f"\n{fenced(_decoded(match['block']))}\n"
    if match["code"]:
        return f"`{_decoded(match['code'])}`"
    if mark := _MARKS.get(match["mark"]):
        return f"{mark}{markdown(match['inner'], names)}{mark}"
    if match["quote"]:
        return ">"
    target, label = _decoded(match["target"]), _decoded(match["label"] or "")
    sign, name = target[0], target[1:]
    if sign == "#":
        return escaped(f"#{label or name}")
    if sign == "@":
        return escaped(f"@{names.get(name) or label or name}")
    return escaped(label or f"@{name}") if sign == "!" else link(escaped(label), target)


def _decoded(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
