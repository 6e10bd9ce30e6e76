"""The evidence as text, to read beside the daemon's log when a rule was broken."""

import time
from datetime import UTC, datetime
from pathlib import Path

from rig.chaos.evidence import Evidence


def write_timeline(evidence: Evidence, file: Path) -> None:
    entries: list[tuple[float | None, str]] = [(at, f"exit {code}") for at, code in evidence.exits]
    entries += [(at, f"settled {_label(body)}") for body, at in evidence.settled.items()]
    entries += [(at, f"removed {_label(body)}") for body, at in evidence.removed.items()]
    for began, ended in evidence.disk_shortages:
        entries += [(began, "disk filled"), (ended, "disk freed")]
    for post in evidence.posts:
        what = f"{_label(post.body)} at {post.sink}" if post.sink else _label(post.body)
        entries.append((post.began, f"posted {what} as {post.identity}, {post.correlation}: {post.status}"))
        entries.append((post.accepted, f"accepted {what}"))
    for number, fault in enumerate(evidence.faults, 1):
        entries += [(fault.began, f"FAULT {number}: {fault.name}"), (fault.recovered, f"RECOVERED {number}")]
    offset = time.time() - time.monotonic()
    happened = sorted((at + offset, text) for at, text in entries if at is not None)
    file.write_text("".join(f"{datetime.fromtimestamp(at, UTC):%T.%f} {text}\n" for at, text in happened))


def _label(body: bytes) -> str:
    return repr(body.partition(b"\n")[0][:40])[2:-1]
