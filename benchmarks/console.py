"""Measures how soon the console's overview answers, with many connectors running."""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from rig.console import Console
from rig.daemon import Daemon
from rig.inbox import Inbox
from rig.scripted_door import Reply, ScriptedDoor
from rig.waiting import wait_until

TARGET = 1.0
_HELD_EVERY = 10
_PAUSE = 0.13
"""Between requests, so that they fall on every part of the console's round of readings."""


def start_fleet(stack: ExitStack, folder: Path, count: int) -> int:
    """Real daemons, each with an inbox. Returns how many of them are held."""
    door = stack.enter_context(ScriptedDoor())
    door.answer(lambda request: Reply(422, body=b"no total") if request.body == b"bad" else 202)
    for number in range(count):
        inbox = Inbox(folder / f"inbox-{number}")
        inbox.put("order.json", b"good" if number % _HELD_EVERY else b"bad")
        source = {"type": "file", "path": inbox.path, "after": "delete"}
        daemon = Daemon(folder, name=f"orders-{number}", source=source, door=door.settings())
        stack.enter_context(daemon).wait_for("started")
    return len(range(0, count, _HELD_EVERY))


def time_overview(client: httpx.Client, count: int, held: int) -> float:
    began = time.monotonic()
    page = client.get("/").raise_for_status().text
    seconds = time.monotonic() - began
    if (page.count('id="row/'), page.count("422 no total")) != (count, held):
        raise SystemExit(f"The overview does not show {count} connectors with {held} held.")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.console", description=__doc__)
    parser.add_argument("--connectors", type=int, default=200, help="each takes about 60 MB (%(default)s)")
    parser.add_argument("--requests", type=int, default=300, help="one after another (%(default)s)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="doorstep-benchmark-") as folder, ExitStack() as stack:
        held = start_fleet(stack, Path(folder), options.connectors)
        began = time.monotonic()
        console = stack.enter_context(closing(Console(Path(folder)))).start()
        start_up = time.monotonic() - began
        client = stack.enter_context(console.signed_in())
        wait_until(lambda: client.get("/").text.count("422 no total") == held, "the refusals to show")
        waits = []
        for _ in range(options.requests):
            waits.append(time_overview(client, options.connectors, held))
            time.sleep(_PAUSE)
    print(f"{options.connectors} running connectors, {held} held. The console started in {start_up:.1f} s.")
    print(
        f"The overview: median {statistics.median(waits):.3f} s, worst of {len(waits)} {max(waits):.3f} s. "
        f"The target of {TARGET:g} s is {'met' if max(waits) <= TARGET else 'not met'}."
    )


if __name__ == "__main__":
    main()
