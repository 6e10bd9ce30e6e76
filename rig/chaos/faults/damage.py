"""Faults of the state directory: a damaged parked body, a disk full of parked messages, and garbage."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from rig.chaos.plan import Step
from rig.chaos.stage import Stage

_GARBAGE_LINES = b'\n\xff\xfe\x00 not JSON\n[1, 2]\n"text"\n{"event": 7, "correlation": [], "time": {}}\n'


def alter_parked_body(stage: Stage, step: Step) -> None:
    stage.fault.exit_codes = (0,)
    parked = _park_three(stage, size=500)
    damaged = list(parked)[int(step.strength * len(parked))]
    stage.stop()
    _change_one_byte(stage.daemon.state_dir / "parked.db", damaged)
    stage.until_started()
    replay = stage.daemon.command("parked replay", *parked.values())
    refused = replay.returncode != 0 and "is damaged" in replay.stderr
    stage.report("that the replay of an altered body was refused as damaged", refused, True)
    left = _report_list(stage, parked, {damaged})
    stage.evidence.removed[damaged] = time.monotonic()
    if left:
        stage.operator.run("parked drop", *left, "--yes")


def fill_disk_with_parked(stage: Stage, step: Step) -> None:
    """Half the time no daemon runs, so that the commands open the state themselves."""
    stage.fault.exit_codes = (0,)
    parked = _park_three(stage, size=200_000)
    dropped, replayed, last = parked
    if step.strength > 0.5:
        stage.stop()
    with stage.disk_leaving(0):
        stage.operator.run("parked drop", parked[dropped], "--yes")
        stage.evidence.removed[dropped] = time.monotonic()
        stage.disk.fill()
        stage.operator.run("parked replay", parked[replayed])
        _report_list(stage, parked, {last})
    stage.operator.run("parked replay", parked[last])
    _report_list(stage, parked, set())


def write_garbage(stage: Stage, step: Step) -> None:
    """Into the history, and into the ledger where files are kept. The file of that row may go again."""
    stage.fault.exit_codes = (0,)
    correlation = stage.proxy.trap.caught[0].correlation
    stage.release()
    stage.stop()
    with (stage.daemon.state_dir / "history.jsonl").open("ab") as history:
        history.write(_GARBAGE_LINES)
    if stage.scenario.source == "keep":
        with closing(sqlite3.connect(stage.daemon.state_dir / "source-file.db")) as ledger, ledger:
            ledger.execute(
                "UPDATE ledger SET mtime_ns = 'garbage' WHERE name = (SELECT max(name) FROM ledger)"
            )
    stage.until_all_settled()
    stage.operator.run("trace", correlation)


def _park_three(stage: Stage, size: int) -> dict[bytes, str]:
    """New messages, refused until the daemon has parked them. Returns their ids."""
    stage.until_all_settled()
    bodies = [stage.new_body(size) for _ in range(3)]
    stage.evidence.parked.update(bodies)
    with stage.answering(lambda post: 422 if post.body in bodies else None):
        stage.source.produce(bodies)
        stage.until_all_settled()
    parked = stage.operator.parked()
    return {body: parked.get(body) or stage.operator.parked_id(body) for body in bodies}


def _report_list(stage: Stage, parked: dict[bytes, str], due: set[bytes]) -> list[str]:
    """Returns those of the ids in `parked` that are still listed."""
    listed = sorted(set(stage.operator.parked().values()) & set(parked.values()))
    stage.report("the ids in the parked list", listed, sorted(parked[body] for body in due))
    return listed


def _change_one_byte(database: Path, body: bytes) -> None:
    """In the file itself, as a failing disk would. The body must be short enough to lie within one page."""
    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    content = database.read_bytes()
    if body not in content:
        raise ChildProcessError(f"{database} does not hold the parked body")
    database.write_bytes(content.replace(body, body[:-1] + bytes([body[-1] ^ 1])))
