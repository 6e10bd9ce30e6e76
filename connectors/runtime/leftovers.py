"""Finds what an ended run has left undelivered or without a safety copy, which decides its exit code."""

from connectors.runtime.assembly import Assembly
from connectors.runtime.endings import LeftOverError


def uncopied(parts: Assembly) -> LeftOverError | None:
    custody = parts.pump.custody
    if custody.safeguard() or custody.largest_uncopied() is None:
        return None
    return LeftOverError(
        "it could not write a safety copy",
        f"A message went back to its source without a safety copy. {custody.records.trouble}",
    )


def left_over(parts: Assembly, finished: bool, patience: float) -> LeftOverError | None:
    status = parts.context.status
    if not finished:
        pump, held = next(iter(parts.obstacles()), (parts.pump, None))
        is_paused = any(each.paused for each in parts.pumps)
        trouble = parts.storage.trouble or parts.storage.standby or status.trouble
        why = "it is paused" if is_paused else trouble or "the source has more to give"
        advice = "run `doorstep resume` first" if is_paused else "run it again"
        outage = pump.outage.answer
        if held:
            branch = parts.router and parts.branch_of(pump)
            why = f"{held.identity}{f' for {branch.name}' if branch else ''}: {held.last_words or outage}"
        if held and held.refusals:
            advice = "it will get the same answer until you mend the cause, or run `doorstep park`"
        elif outage.remedy if outage else status.trouble:
            advice = "another run will end the same way for as long as that lasts"
        return LeftOverError(
            "it gave up for lack of progress",
            f"Gave up after {patience:g} s without progress ({why}). Nothing was lost; {advice}.",
        )
    if status.passed_over:
        name, reason = next(iter(status.passed_over.items()))
        return LeftOverError(
            "it left messages undelivered at the source",
            f"Left {len(status.passed_over)} undelivered at the source, such as {name}: {reason}.",
        )
    if parked := parts.events.counts["parked"]:
        return LeftOverError(
            "it parked messages undelivered",
            f"Parked {parked} undelivered. See them with `doorstep parked list`.",
        )
    return None
