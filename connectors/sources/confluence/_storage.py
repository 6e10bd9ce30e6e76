"""Markdown from Confluence's storage format, which is XHTML with elements of its own."""

import html
import re
from typing import Any

from connectors.pull.markdown import from_html, parse_html

_CDATA = re.compile(r"<!\[CDATA\[(.*?)\]\]>", re.DOTALL)
_PANELS = {"info", "note", "tip", "warning", "panel"}
_TARGETS = ("ri:content-title", "ri:filename", "ri:value", "ri:space-key")
_PEOPLE = ("ri:account-id", "ri:userkey", "ri:username")
_AS_HTML = {
    "ac:task-list": "ul",
    "ac:task": "li",
    "ac:rich-text-body": "div",
    "ac:layout-cell": "div",
    "ac:adf-content": "div",
}
_NO_PROSE = [
    "ac:parameter",
    "ac:task-id",
    "ac:task-uuid",
    "ac:placeholder",
    "ac:adf-attribute",
    "ac:adf-fallback",
]


def markdown(storage: str) -> str:
    # HTML parsers lose CDATA, each version in its own way.
    soup = parse_html(_CDATA.sub(lambda match: html.escape(match[1]), storage))
    for macro in soup.find_all("ac:structured-macro"):
        _rewrite_macro(macro)
    for reference in soup.find_all(["ac:link", "ac:image"]):
        reference.string = reference.get_text() or reference.get("ac:alt") or _target(reference)
    for status in soup.find_all("ac:task-status"):
        status.string = "☑ " if status.get_text() == "complete" else "☐ "
    for name, attribute in (("time", "datetime"), ("ac:emoticon", "ac:emoji-fallback")):
        for element in soup.find_all(name):
            element.string = element.get(attribute, "")
    for element in soup.find_all(_NO_PROSE):
        element.extract()
    for element in soup.find_all(list(_AS_HTML)):
        element.name = _AS_HTML[element.name]
    return from_html(soup)


def _rewrite_macro(macro: Any) -> None:
    parameters = {each.get("ac:name"): each for each in macro.find_all("ac:parameter", recursive=False)}
    for shown in parameters.keys() & {"title", "key"}:
        parameters[shown].name = "strong"
    if code := macro.find("ac:plain-text-body", recursive=False):
        code.name, code["language"] = (
            "pre",
            parameters["language"].get_text() if "language" in parameters else "",
        )
    if macro.get("ac:name") in _PANELS:
        macro.name = "blockquote"


def _target(reference: Any) -> str:
    attributes = {name: value for child in reference.find_all() for name, value in child.attrs.items()}
    names = [attributes[name] for name in _TARGETS if name in attributes]
    return str(next(iter(names + [f"@{attributes[name]}" for name in _PEOPLE if name in attributes]), ""))
