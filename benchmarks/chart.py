"""One SVG: rate and peak memory, side by side, for the cases where peers ran."""

from collections.abc import Iterator
from html import escape

from benchmarks.results import Result, Results, Series
from benchmarks.senders import DOORSTEP
from benchmarks.usage import MB

CHARTED = ["files-32", "files-1", "tmpfs-32", "tmpfs-1", "stomp-32"]
_WIDTH, _MARGIN, _ROW, _BAR = 800, 24, 24, 16
_RATE_X, _RATE_WIDTH = 110, 345
_MEMORY_X, _MEMORY_WIDTH = 528, 205
# It brings its own background, so it stays readable where the page's theme is not the system's.
_STYLE = """
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d1d9e0 } .bold { font-weight: 600 } .quiet { fill: #59636e; font-size: 12px }
.ours { fill: #0969da } .peer { fill: #afb8c1 } .range { stroke: #1f2328; fill: none }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .card { fill: #0d1117; stroke: #3d444d } .quiet { fill: #9198a1 }
  .ours { fill: #4493f8 } .peer { fill: #59636e } .range { stroke: #f0f6fc }
}
"""


def chart(results: Results) -> str:
    shown = [results[name] for name in CHARTED if name in results]
    everyone = [series for result in shown for series in result.series]
    rate_scale = _RATE_WIDTH / max(series.rate_range[1] for series in everyone)
    memory_scale = _MEMORY_WIDTH / max(series.median("peak_memory") for series in everyone)
    y = 34
    parts = [
        _text(_RATE_X, y, "Messages a second (more is better)", "bold"),
        _text(_MEMORY_X, y, "Peak memory, MB (less is better)", "bold"),
    ]
    for result in shown:
        y += _ROW + 12
        parts.append(_text(_MARGIN, y, _heading(result), "bold"))
        for series in result.series:
            y += _ROW
            parts += _bars(series, y, rate_scale, memory_scale)
    y += _ROW + 10
    parts.append(_text(_MARGIN, y, "Bars are medians. Lines span the slowest and the fastest run.", "quiet"))
    for setting in dict.fromkeys(result.setting for result in shown):
        y += 17
        parts.append(_text(_MARGIN, y, setting, "quiet"))
    height = y + 20
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" viewBox="0 0 {_WIDTH} {height}">',
            "<title>Doorstep and its peers: messages a second, and peak memory</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="card" x="0.5" y="0.5" width="{_WIDTH - 1}" height="{height - 1}" rx="8"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _heading(result: Result) -> str:
    return f"{result.title}: {result.series[0].count:,} messages of 1 KiB"


def _bars(series: Series, y: int, rate_scale: float, memory_scale: float) -> Iterator[str]:
    kind, weight = ("ours", "bold") if series.contender == DOORSTEP else ("peer", "")
    rate, memory = series.median("rate"), series.median("peak_memory")
    low, high = (_RATE_X + each * rate_scale for each in series.rate_range)
    yield _text(_MARGIN, y, series.contender, weight)
    for x, width in ((_RATE_X, rate * rate_scale), (_MEMORY_X, memory * memory_scale)):
        yield f'<rect class="{kind}" x="{x}" y="{y - 13}" width="{width:.1f}" height="{_BAR}" rx="2"/>'
    yield f'<path class="range" d="M{low:.1f} {y - 8}v6m0 -3H{high:.1f}m0 -3v6"/>'
    yield _text(high + 7, y, f"{rate:,.0f}", weight)
    yield _text(_MEMORY_X + memory * memory_scale + 7, y, f"{memory / MB:.0f}", weight)


def _text(x: float, y: int, words: str, style: str) -> str:
    return f'<text class="{style}" x="{x:.0f}" y="{y}">{escape(words)}</text>'
