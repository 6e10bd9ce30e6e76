"""The README's few words on speed, from the saved results."""

import textwrap

from benchmarks.peers import NODE_RED, PROBE, RCLONE
from benchmarks.results import Results
from benchmarks.senders import DOORSTEP
from benchmarks.usage import MB

_FILE_CASES = ["files-32", "files-1", "tmpfs-32", "tmpfs-1", "tls-32"]
CASES = [*_FILE_CASES, "stomp-32"]


def headline(results: Results) -> str | None:
    """None unless all of `CASES` have run, with their peers."""
    series = {(name, each.contender): each for name, result in results.items() for each in result.series}

    def rate(case: str, sender: str = DOORSTEP) -> float:
        return series[case, sender].median("rate")

    try:
        against_rclone = [rate(case) / rate(case, RCLONE) for case in _FILE_CASES]
        against_node_red = rate("stomp-32") / rate("stomp-32", NODE_RED)
        against_probe = rate("tmpfs-32") / rate("tmpfs-32", PROBE)
    except KeyError:
        return None
    disk, tmpfs, queue = (f"{round(rate(case), -2):,.0f}" for case in ("files-32", "tmpfs-32", "stomp-32"))
    memory = series["files-32", DOORSTEP].median("peak_memory") / MB
    text = (
        f"On two cores, with 32 in flight, Doorstep moves {disk} files a second from disk in {memory:.0f} "
        f"MB, {tmpfs} from tmpfs, or {queue} queue messages. With local files it has "
        f"{min(against_rclone):.1f} to {max(against_rclone):.1f} times rclone's rate, and with a queue "
        f"{against_node_red:.1f} times Node-RED's. On tmpfs it reaches {against_probe:.0%} of a bare Python "
        "loop that has no retry, state or journal. [Performance](docs/performance.md) has each target, met "
        "or missed."
    )
    return textwrap.fill(text, 120, break_on_hyphens=False)
