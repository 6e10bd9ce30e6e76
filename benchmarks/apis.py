"""Measures an API source against a fake: a large sync's memory, and the limiter under a hidden limit."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.usage import run_to_end
from rig.apis import JiraCloud, Site
from rig.daemon import Daemon
from rig.redis import Redis
from rig.scripted_door import ScriptedDoor

LIMIT = 50
_WARM_UP = 15
"""Seconds to climb from the starting rate of 5."""


@contextmanager
def _stage() -> Iterator[tuple[ExitStack, Path, Site, ScriptedDoor]]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="doorstep-benchmark-")))
        site = cleanup.enter_context(JiraCloud())
        site.budget_dir, site.keeps_bodies = folder, False
        yield cleanup, folder, site, cleanup.enter_context(ScriptedDoor())


def sync(count: int) -> None:
    with _stage() as (cleanup, folder, site, door):
        site.page_size = 100
        for number in range(count):
            site.add(f"{number:08} " + "lorem ipsum " * 85)
        config: dict[str, Any] = {
            "source": site.settings(),
            "door": door.settings(),
            "delivery": {"in_flight": 8},
        }
        daemon = cleanup.enter_context(closing(Daemon(folder, arguments=["--once"], **config)))
        for name in ("first run", "second run", "sweep"):
            site.advance(2 * 86400 if name == "sweep" else 0)
            before = len(door.posts)
            seconds, peak = run_to_end(lambda: daemon.start().process)
            print(
                f"{name}: sent {len(door.posts) - before:,} in {seconds:.0f} s, peak {peak:.0f} MB",
                flush=True,
            )
        if len({post.identity for post in door.posts}) != count:
            raise SystemExit("Not every issue arrived.")


def limit(name: str, processes: int, seconds: float, *, through_redis: bool = False) -> None:
    """Each daemon runs without a rest over an empty project, so that only the limiter holds it back."""
    with _stage() as (cleanup, folder, site, door):
        site.limit = LIMIT
        redis = cleanup.enter_context(Redis(folder / "redis")).url if through_redis else None
        for number in range(processes):
            # With Redis they stand for separate hosts, and share no folder.
            (own := folder / str(number)).mkdir()
            source = site.settings(interval="1ms", limiter={"dir": own if redis else folder, "redis": redis})
            cleanup.enter_context(Daemon(own, source=source, door=door.settings()))
        time.sleep(_WARM_UP + seconds)
        with site.lock:
            end, requests = time.monotonic(), list(site.requests)
    passed = sum(request.response.status != 429 and request.time > end - seconds for request in requests)
    throttled = sum(request.response.status == 429 for request in requests) / len(requests)
    print(f"{name}: {passed / seconds / LIMIT:.0%} of the limit, {throttled:.2%} throttled", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.apis", description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="issues in the sync (%(default)s)")
    parser.add_argument("--seconds", type=float, default=60, help="measured in each case (%(default)s)")
    options = parser.parse_args()
    limit("one daemon", 1, options.seconds)
    limit("two on one host", 2, options.seconds)
    limit("two through Redis", 2, options.seconds, through_redis=True)
    sync(options.count)


if __name__ == "__main__":
    main()
