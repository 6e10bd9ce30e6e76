"""A step's settings as the controls of a form. Each control is derived from the setting's schema."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from connectors.contract import connector_class
from connectors.operate.configuring.proposal import Proposal
from connectors.operate.describing.form import Setting
from connectors.operate.describing.secrecy import takes_templates
from connectors.operate.describing.steps import Step

_SPELLINGS = {
    "ca": "CA",
    "http": "HTTP",
    "oauth2": "OAuth2",
    "sql": "SQL",
    "tls": "TLS",
    "url": "URL",
    "urls": "URLs",
}
_TITLES = {"cluster": "Replicas", "expect": "Expected arrivals", "notify": "Notices"}


@dataclass
class Control:
    setting: Setting
    label: str
    widget: str
    text: str
    default: str
    is_hidden: bool
    """The setting has a value, which is secret and not shown."""
    mistake: str
    rows: list[list["Control"]] = field(default_factory=list)
    """For a list of tables, the controls of each. The last row is empty, for adding a table."""


@dataclass
class Group:
    """A collapsible group for the rarely used settings of one table."""

    title: str
    controls: list[Control] = field(default_factory=list)
    is_open: bool = False
    count_set: int = 0


@dataclass
class Section:
    usual: list[Control] = field(default_factory=list)
    groups: dict[str, Group] = field(default_factory=dict)


def sections(proposal: Proposal, step: Step, findings: Mapping[str, str]) -> dict[str, Section]:
    """A step's controls, by the top-level table that they belong to."""
    found: dict[str, Section] = {}
    for setting in proposal.questions.of(step):
        control = _control(proposal, setting, findings.get(setting.key, ""))
        for number, row in enumerate([*proposal.rows(setting), {}] if setting.has_rows else ()):
            control.rows.append([_in_row(each, row, findings) for each in setting.row(number)])
        section = found.setdefault(setting.part, Section())
        if proposal.questions.is_usual(setting) or step not in (Step.CONNECTION, Step.SINK):
            section.usual.append(control)
            continue
        table = setting.key if setting.is_table or setting.has_rows else setting.table
        is_more = table in ("source", *proposal.sinks)
        title = (
            "More settings" if is_more else label(table.removeprefix(f"{setting.part}.").replace(".", " "))
        )
        group = section.groups.setdefault(table, Group(_TITLES.get(table, title)))
        group.controls.append(control)
        group.is_open |= any(each.mistake for each in chain([control], *control.rows))
        group.count_set += proposal.is_set(setting)
    for part, section in found.items():
        for group in section.groups.values():
            group.is_open |= part == "source" and not section.usual  # Or the step would look empty.
        section.groups = dict(sorted(section.groups.items(), key=lambda item: item[0].count(".")))
    return found


def label(name: str) -> str:
    words = " ".join(_SPELLINGS.get(word, word) for word in name.replace("_", " ").split())
    return words[:1].upper() + words[1:]


def _control(proposal: Proposal, setting: Setting, mistake: str) -> Control:
    default = setting.default
    if default is None:
        default = getattr(connector_class(proposal.source_type).manifest, f"default_{setting.name}", None)
    is_shown = not proposal.questions.conceals(setting, default) and default != ""
    control = Control(
        setting,
        label(setting.name),
        _widget(proposal, setting),
        proposal.text(setting),
        setting.lines(default) if is_shown else "",
        proposal.is_hidden(setting),
        mistake,
    )
    if setting.is_table:
        control.label, control.text = f"Use {label(setting.name)}", setting.lines(proposal.is_set(setting))
    elif setting.key == "cluster.url_file":
        control.label = "Database URL"
    elif control.widget == "checkbox":
        control.text = control.text or control.default
    return control


def _in_row(setting: Setting, row: Mapping[str, Any], findings: Mapping[str, str]) -> Control:
    widget, mistake = "list" if "array" in setting.types else "line", findings.get(setting.key, "")
    text, default = setting.lines(row.get(setting.name)), setting.lines(setting.default)
    return Control(setting, label(setting.name), widget, text, default, False, mistake)


def _widget(proposal: Proposal, setting: Setting) -> str:
    if setting.has_rows:
        return "rows"
    if setting.is_table or (setting.types == {"boolean"} and setting.default is not None):
        return "checkbox"
    if takes_templates(setting):
        return "templates"
    if proposal.questions.is_sealed(setting):
        return "sealed"
    if setting.is_secret:
        return "password"
    if proposal.questions.takes_content(setting):
        return "content"
    if "enum" in setting.schema:
        return "select"
    if setting.types == {"object"}:
        return "entries"
    if "array" in setting.types:
        return "list"
    return "box" if "\n" in proposal.text(setting) else "line"
