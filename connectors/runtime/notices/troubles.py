"""What is wrong with a running connector, in words that are safe to send to other systems.

A sink's reply may quote a message's body, so a notice gives only the reply's status.
"""

import shlex
from pathlib import Path

from connectors.contract import Outcome, Table, printable
from connectors.runtime.assembly import Assembly
from connectors.runtime.notices.notice import PARKED, Trouble
from connectors.runtime.pump import Pump
from connectors.runtime.snapshot import Observer, State
from connectors.runtime.store import Record
from gateway_client import wire_identity


def command(verb: str, config: Path | None) -> str:
    return f"`doorstep {verb}{f' {printable(shlex.quote(str(config.absolute())))}' if config else ''}`"


def troubles_of(parts: Assembly, observer: Observer) -> dict[str, Trouble]:
    """The current troubles, each under a key that stays the same while the trouble lasts."""
    config, snapshot, found = parts.settings.config_file, observer.snapshot(), {}
    look = f"See {command('status', config)}."
    for branch in parts.branches:
        if observer.is_away(branch) and (answer := branch.pump.outage.answer):
            why = f"it answers {answer.status}" if answer.status else "{}"
            cause = f"The sink {branch.name} takes nothing: {why}"
            step = f"Nothing is lost, and delivery goes on when it is back. {look}"
            found[f"away {branch.name}"] = Trouble(
                branch.configured.manifest.outage, cause, step, answer.detail
            )
    for pump, record in parts.obstacles():
        name = own.name if (own := parts.branch_of(pump)) else ""
        if not any(map(observer.is_away, [own] if own else parts.branches)):
            step = f"{look} Mend the cause, or park the message with {command('park', config)}."
            if record.outcome == Outcome.UNAVAILABLE:
                step = f"Its URL is unavailable. Nothing is lost, and it goes when that is back. {look}"
            found[f"held {name}"] = _held(pump, record, name, step)
    if trouble := parts.context.status.trouble:
        step = f"It goes on when the source is back. Probe that with {command('check', config)}."
        found["source"] = Trouble(State.SOURCE_UNAVAILABLE, "The source cannot be read: {}", step, trouble)
    if snapshot.state is State.STATE_UNWRITABLE:
        found["state"] = Trouble(snapshot.state, "{}", "It goes on once that is mended.", snapshot.detail)
    for overdue in snapshot.overdue:
        cause = f"{{}} is overdue: {overdue.missing} expected message(s) did not arrive in time."
        step = f"Ask the sender, or look with {command('trace', config)} and a name."
        found[f"overdue {overdue.name}"] = Trouble(State.OVERDUE, cause, step, overdue.name)
    if (left := snapshot.passed_over).count:
        cause = f"{left.count} message(s) stay at the source and are not delivered, such as {{}}"
        found["passed over"] = Trouble(
            "passed over", cause, f"{look} It gives each one's reason.", min(left.examples)
        )
    if snapshot.parked:
        step = f"See {command('parked list', config)}, then replay or drop them."
        found[PARKED] = Trouble(PARKED, f"{snapshot.parked} message(s) are parked, and not delivered.", step)
    return found


def _held(pump: Pump, record: Record, sink: str, step: str) -> Trouble:
    identity = wire_identity(record.identity)
    if record.status:
        return Trouble(
            State.HELD, f"The sink {sink or 'of it'} answers {record.status} to {{}}", step, identity
        )
    # Leave out the reply of a sink that takes tables: DuckDB's errors may quote a row.
    why = "" if Table in pump.sink.accepts else record.reply
    return Trouble(
        State.HELD, "This message holds the queue: {}", step, ": ".join(filter(None, (identity, why)))
    )
