"""Reads back what the manual shows, so that a case without a saved result keeps its rows."""

import re

from benchmarks.cases import CASES
from benchmarks.results import Result, Results, Verdict
from benchmarks.tables import OUTCOMES

_MET = {text: met for met, text in OUTCOMES.items()}
_SETTING = re.compile(r"^- (?:(.+): )?(\d+ cores .*)$", re.MULTILINE)


def results_in(text: str) -> Results:
    """Without their series, of which the page has only the medians."""
    verdicts: dict[str, list[Verdict]] = {}
    title = ""
    for work, measure, figure, target, outcome in rows_under("Targets", text):
        title = work or title
        verdicts.setdefault(title, []).append(Verdict(measure, figure, target, _MET.get(outcome)))
    settings = {
        name: setting
        for names, setting in _SETTING.findall(text)
        for name in re.findall("`(.+?)`", names) or [""]
    }
    line = re.search(r"^- (Doorstep .*)$", text, re.MULTILINE)
    versions = dict(re.findall(r"(\S+) ([^,]+),? ?", line[1])) if line else {}
    results = {}
    for name, case in CASES.items():
        if (title := case.work.title) in verdicts:
            notes = re.findall(rf"^- {re.escape(title)}: (.*)$", text, re.MULTILINE)
            setting = settings.get(name) or settings.get("", "not stated")
            results[name] = Result(title, setting, versions, [], verdicts[title], notes)
    return results


def rows_under(heading: str, text: str) -> list[tuple[str, ...]]:
    section = text.partition(f"### {heading}\n")[2].partition("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")]
    return [tuple(cell.strip() for cell in line.split("|")[1:-1]) for line in lines[2:]]
