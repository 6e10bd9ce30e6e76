"""A list of tables, such as `[[expect]]`, in a form: a row of fields for each, and an empty one to add."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from connectors.operate.describing.form import Setting

Row = dict[str, Any]

ROW_KEY = re.compile(r"(?P<list>\w+)\[\d+\](?:\.(?P<field>\w+))?")


def rows_in(value: Any) -> list[Row]:
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []


def answered(
    setting: Setting, before: list[Row], answers: Mapping[str, str], removals: Collection[str]
) -> list[Row]:
    """The rows after a form's answers. Empty rows are left out, and unchanged values keep their form."""
    rows = []
    for number, old in enumerate([*before, {}]):
        fields = {field.name: field for field in setting.row(number)}
        row = {name: value for name, value in old.items() if name in fields}
        for name, field in fields.items():
            shown = field.lines(old.get(name))
            if not (text := answers.get(field.key, shown)):
                row.pop(name, None)
            elif text != shown:
                row[name] = field.parse_lines(text)
        if row and f"{setting.key}[{number}]" not in removals:
            rows.append({name: row[name] for name in fields if name in row})
    return rows
