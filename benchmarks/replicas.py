"""Four replicas against one, and the database's statements for each message."""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.door import CountingDoor
from benchmarks.feeds import Feed
from benchmarks.senders import TOKEN
from benchmarks.trial import Trial
from benchmarks.work import Work
from rig.postgres import Postgres
from rig.replicas import make_replica, wait_until_settled

_STATEMENT = re.compile(r"LOG:  (statement|execute [^:]*):")


@dataclass(frozen=True)
class Outcome:
    rate: float
    statements: float
    """For each message, the renewals of that time included."""
    database_cpu: float
    """Seconds for each message."""


def measure(work: Work, make_feed: Callable[[Path], Feed], replicas: int) -> Outcome:
    """Each replica gets `work.count` messages. They wait, paused, until the whole backlog is there."""
    count = work.count * replicas
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="doorstep-benchmark-")))
        postgres = cleanup.enter_context(Postgres(folder / "postgres", syncs=True))
        database = postgres.new_database()
        postgres.execute(f"ALTER ROLE {database.name} SET log_statement = 'all'")
        postgres.execute(f"ALTER ROLE {database.name} SET log_parameter_max_length = 0")
        door = cleanup.enter_context(CountingDoor(folder, count, work.size, work.pace))
        feed = make_feed(folder)
        config = {
            "source": feed.source,
            "door": {"url": door.url, "flow": "orders", "token": TOKEN},
            "delivery": {"in_flight": work.in_flight},
        }
        daemons = [
            cleanup.enter_context(
                closing(make_replica(folder / f"replica{number}", database.url(), **config))
            )
            for number in range(replicas)
        ]
        daemons[0].command("pause").check_returncode()
        feed.produce(range(count), work.size)
        os.sync()
        wait_until_settled(database, [daemon.start() for daemon in daemons])
        statements, cpu = len(_STATEMENT.findall(postgres.log)), postgres.cpu_seconds()
        daemons[0].command("resume").check_returncode()
        run = Trial(feed, door, daemons[0], work.in_flight)
        tally = run.wait_for(count)
        emptied_at = run.wait_until_empty()
        statements, cpu = len(_STATEMENT.findall(postgres.log)) - statements, postgres.cpu_seconds() - cpu
        for daemon in daemons[1:]:
            daemon.stop()
        run.finish(count)
    return Outcome(count / (max(tally.last_at, emptied_at) - tally.first_at), statements / count, cpu / count)
