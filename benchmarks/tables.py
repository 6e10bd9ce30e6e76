"""Results as Markdown tables, which are aligned so that they also read well in a terminal."""

from collections.abc import Sequence

from benchmarks.results import Results, Series, Verdict
from benchmarks.usage import MB

_MEASURES = [
    "Work",
    "Messages",
    "Sender",
    "Runs",
    "A second",
    "Range",
    "CPU µs each",
    "Peak MB",
    "First at, s",
]
OUTCOMES = {True: "met", False: "**not met**", None: ""}


def measurements(results: Results, earlier: Sequence[tuple[str, ...]] = ()) -> str:
    """`earlier` rows keep their place, and give way to new ones for the same work."""
    new = [_row(series) for result in results.values() for series in result.series]
    rows = [row for old in earlier for row in [each for each in new if each[0] == old[0]] or [old]] + new
    return _table(_MEASURES, list(dict.fromkeys(rows))) if rows else ""  # Cases share runs.


def targets(results: Results) -> str:
    rows = [
        ("" if index else result.title, verdict.measure, verdict.figure, verdict.target, _outcome(verdict))
        for result in results.values()
        for index, verdict in enumerate(result.verdicts)
    ]
    notes = [f"- {result.title}: {note}" for result in results.values() for note in result.notes]
    table = _table(["Work", "Measure", "Figure", "Target", "Result"], rows)
    return "\n".join([table, "", *notes]).strip()


def settings(results: Results) -> str:
    """Says which cases were run where, if they were not all run together."""
    cases: dict[str, list[str]] = {}
    for name, result in results.items():
        cases.setdefault(result.setting, []).append(f"`{name}`")
    lines = [
        f"{', '.join(names)}: {setting}" if len(cases) > 1 else setting for setting, names in cases.items()
    ]
    versions = dict.fromkeys(
        " ".join(pair) for result in results.values() for pair in result.versions.items()
    )
    return "\n".join(f"- {line}" for line in [*lines, ", ".join(versions)] if line)


def _outcome(verdict: Verdict) -> str:
    return "not judged" if verdict.target and verdict.met is None else OUTCOMES[verdict.met]


def _row(series: Series) -> tuple[str, ...]:
    return (
        series.work,
        f"{series.count:,}",
        series.contender,
        str(len(series.runs)),
        f"{series.median('rate'):,.0f}",
        "{:,.0f} to {:,.0f}".format(*series.rate_range) if len(series.runs) > 1 else "",
        f"{series.median('cpu_per_message') * 1e6:,.0f}",
        f"{series.median('peak_memory') / MB:.1f}",
        f"{series.median('seconds_to_first'):.2f}",
    )


def _table(head: list[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [head, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
