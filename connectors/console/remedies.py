"""Rewords remedies for a page: where they name a command, it names the equivalent button or tab."""

import re

from markupsafe import Markup

from connectors.operate.configuring.form_words import with_fields

_BUTTONS = {
    "retry": "Retry now",
    "reload": "Reload the config",
    "pause": "Pause",
    "resume": "Resume",
    "park": "Park it",
}
_TABS = {
    "status": "Status",
    "parked list": "Parked",
    "parked show": "Parked",
    "parked export": "Download",
    "trace": "Search",
    "check": "Check",
    "notify": "Send a test notice",
    "catalog": "Catalog",
    "resend": "Resend",
}
_STEPS = _TABS | {"check": "Probe", "catalog": "Scope"}
_CODE = re.compile(r"(\b[Rr]un )?`([^`]+)`")
_COMMAND = re.compile(r"doorstep (parked \w+|\w+)(?: .*)?")
_FLAGS = {
    ", with or without --sink": "",
    " Quote the glob of a name.": "",
    ", with a longer --timeout": "",
    "replay it with --body": "replay it with `doorstep parked replay --body FILE`",
    "Give one with --body": "Give one with `doorstep parked replay --body FILE`",
    "with --to-sink": "with `doorstep parked replay --to-sink NAME`",
}


def prose(text: str, *, is_draft: bool = False) -> Markup:
    """Renders a message as HTML. A command in backticks becomes its button or tab, or else stays code."""
    for flag, words in _FLAGS.items():
        text = text.replace(flag, words)
    first, *rest = _CODE.split(with_fields(text))
    pieces = [first]
    for verb, code, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        pieces += [_named(verb or "", code, _STEPS if is_draft else _TABS), after]
    return Markup().join(pieces)


def _named(verb: str, code: str, places: dict[str, str]) -> Markup:
    command = found[1] if (found := _COMMAND.fullmatch(code)) else ""
    if not (label := _BUTTONS.get(command) or places.get(command)):
        return Markup("%s<code>%s</code>") % (verb, code)
    instead = ("press " if command in _BUTTONS else "open ") * bool(verb)
    return Markup("%s<b>%s</b>") % (instead.capitalize() if verb.istitle() else instead, label)
