"""Putting saved results into the manual."""

import re
from pathlib import Path

from benchmarks import headline, published, tables
from benchmarks.cases import CASES
from benchmarks.chart import CHARTED, chart
from benchmarks.results import Results
from benchmarks.tally import BenchmarkError

_BEGIN, _END = "<!-- results -->", "<!-- /results -->"
_HEADLINE = re.compile(r"(?<=<!-- speed -->\n).*(?=\n<!-- /speed -->)", re.DOTALL)


def render(saved: Results, folder: Path) -> None:
    """Update the marked part of the folder's performance.md, its chart, and the README above it."""
    fresh = {name: saved[name] for name in CASES if name in saved}
    if not fresh:
        raise BenchmarkError("there are no saved results: first run a case")
    page = folder / "performance.md"
    before, _, rest = (page.read_text("utf-8") if page.is_file() else "").partition(_BEGIN)
    shown, marked, after = rest.partition(_END)
    if not marked:
        raise BenchmarkError(f"{page} must exist, and hold {_BEGIN} and then {_END}")
    known = published.results_in(shown) | fresh
    results = {name: known[name] for name in CASES if name in known}
    blocks = [
        "## Results",
        "![Messages a second and peak memory, as in the table of measurements](benchmark.svg)",
        tables.settings(results),
        "### Targets",
        tables.targets(results),
        "### Measurements",
        tables.measurements(results, published.rows_under("Measurements", shown)),
    ]
    page.write_text("\n\n".join([before + _BEGIN, *blocks, _END + after]), "utf-8")
    print(f"Wrote {page}")
    if fresh.keys() & CHARTED:
        (folder / "benchmark.svg").write_text(chart(fresh), "utf-8")
        print(f"Wrote {folder / 'benchmark.svg'}")
    _render_headline(fresh, folder.absolute().parent / "README.md")
    if missing := [name for name in CASES if name not in results]:
        print(f"No results yet for: {', '.join(missing)}")


def _render_headline(fresh: Results, readme: Path) -> None:
    if not (readme.is_file() and _HEADLINE.search(text := readme.read_text("utf-8"))):
        return
    if words := headline.headline(fresh):
        readme.write_text(_HEADLINE.sub(lambda _: words, text), "utf-8")
        print(f"Wrote {readme}")
    else:
        print(f"{readme} stays as it is. It needs {', '.join(headline.CASES)}, with their peers.")
