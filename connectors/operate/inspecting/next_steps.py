"""What an operator should do about a connector's state."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from connectors.contract import printable
from connectors.runtime.snapshot import Snapshot, State

_BY_STATE = {
    State.OVERDUE: "Ask the sender. `doorstep trace {config} NAME` says whether a file has come.",
    State.PAUSED: "Run `doorstep resume {config}`.",
    State.HELD: "Mend the cause and run `doorstep retry {config}`, or run "
    "`doorstep park {config}{sink}` to let the queue move.",
    State.DOOR_UNAVAILABLE: "It goes on by itself when the door is back; `doorstep retry {config}` tries "
    "now. If only this message gets that answer, run `doorstep park {config}{sink}`.",
    State.EXTRACT_UNWRITABLE: "It goes on once that is mended; `doorstep retry {config}` tries now.",
    State.SINK_UNAVAILABLE: "It goes on by itself when the sink is back; `doorstep retry {config}` tries "
    "now. If only this message gets that answer, run `doorstep park {config}{sink}`.",
    State.SOURCE_UNAVAILABLE: "It goes on when the source is back. `doorstep check {config}` probes it.",
    State.STATE_UNWRITABLE: "Free some space, or make the state directory writable. It then goes on.",
    State.DATABASE_UNAVAILABLE: "It goes on when the database is back. `doorstep check {config}` probes it.",
    State.NOT_RESPONDING: "Look for a hung mount or a frozen process. A restart loses nothing.",
    State.STOPPED: "Run `doorstep check {config}`, then start the daemon.",
}
_URL_UNAVAILABLE = (
    "It goes on by itself when its URL is back; `doorstep retry {config}` tries now. If only this message "
    "gets that answer, run `doorstep park {config}{sink}`."
)
_MALFORMED = (
    "It cannot be taken apart, and a retry does not change that. Replace it at its source, or correct "
    "[parts] and run `doorstep reload {config}`, or run `doorstep park {config}`. The parts "
    "before the fault stay delivered: `doorstep trace {config} {correlation}` counts them."
)


def next_step(snapshot: Snapshot, config: Path | None, paused_sinks: Sequence[str]) -> str:
    """The advice, or "" if nothing needs doing. `paused_sinks` are those that were paused individually."""
    steps = [
        f"{name} gets nothing until `doorstep resume {{config}} --sink {name}`." for name in paused_sinks
    ]
    if not (steps and snapshot.state is State.PAUSED):
        steps.insert(0, _for_state(snapshot))
    if snapshot.paused:
        steps.append("It is paused too, so it sends nothing until you run `doorstep resume {config}`.")
    step = " ".join(filter(None, steps))
    if not step and snapshot.parked:
        step = "See what is parked with `doorstep parked list {config}`."
    if not step and snapshot.passed_over.count:
        step = "Deal with what is passed over; each has its reason."
    return step.replace(" {config}", f" {printable(shlex.quote(str(config)))}" if config else "")


def _for_state(snapshot: Snapshot) -> str:
    state, held = snapshot.state, snapshot.held
    if state is State.SOURCE_UNAVAILABLE and "doorstep retry" in snapshot.detail:
        return "It waits for you: mend the cause, then run `doorstep retry {config}`."
    if state is State.HELD and held and held.malformed:
        return _MALFORMED.replace("{correlation}", held.correlation)
    sinks = [sink.name for sink in snapshot.sinks if sink.state is state]
    if held and (held.sink in sinks or (state is State.HELD and not held.sink)):
        sinks = [held.sink] if held.sink else []
    is_url_down = state is State.HELD and held and held.status in (502, 503, 504)
    step = _URL_UNAVAILABLE if is_url_down else _BY_STATE.get(state, "")
    return step.replace("{sink}", f" --sink {sinks[0]}" if sinks else "")
