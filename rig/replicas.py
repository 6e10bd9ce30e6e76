"""Replicas of one connector as real processes, each with a folder to itself, as on machines of their own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rig.daemon import Daemon
from rig.postgres import Database
from rig.waiting import TIMEOUT, wait_until

_CLAIMS = """
    SELECT label, count(slot) FROM replicas LEFT JOIN claims ON owner = id
    WHERE takes_requests OR snapshot LIKE '%"state":"standby"%' GROUP BY id
"""


def make_replica(
    folder: Path, url: str, cluster: Mapping[str, Any] | None = None, /, **config: Any
) -> Daemon:
    """It is called as its folder is."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "postgres.url").write_text(f"{url}\n")
    table = {"url_file": "postgres.url", "replica": folder.name, **(cluster or {})}
    return Daemon(folder, cluster=table, **config)


def slots_by_replica(database: Database) -> dict[str, int]:
    """Of those that work or stand by."""
    if not database.rows("SELECT to_regclass('claims')")[0][0]:
        return {}
    return dict(database.rows(_CLAIMS))


def wait_until_settled(database: Database, replicas: Sequence[Daemon], timeout: float = TIMEOUT) -> None:
    """Until these, and no others, have joined and shared out all claims."""

    def is_settled() -> bool:
        for replica in replicas:
            if not replica.running:
                raise ChildProcessError(f"{replica.folder.name} exited with {replica.wait()}")
        slots = slots_by_replica(database)
        if sorted(slots) != sorted(replica.folder.name for replica in replicas):
            return False
        return sum(slots.values()) in (1, 64) and max(slots.values()) - min(slots.values()) <= 1

    wait_until(is_settled, "the replicas to share out the claims", timeout)
