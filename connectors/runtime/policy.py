"""What follows from a sink's answer. These functions are pure: the pump carries out what they decide."""

from dataclasses import replace
from enum import Enum, auto

from connectors.contract import Answer, Outcome, Oversize
from connectors.runtime.job import Origin


class Action(Enum):
    FINISH = auto()
    """The sink has accepted the message: settle it, unless its source has withdrawn it."""
    STOP = auto()
    """A credential was refused: stop the connector."""
    ABANDON = auto()
    """The source has withdrawn the message, so it is not tried again."""
    AWAIT_SINK = auto()
    """Try again when the outage allows."""
    AWAIT_URL = auto()
    """Try again when the backoff of the message's URL allows, and let messages for other URLs pass."""
    PUT_BACK = auto()
    """Return the safety copy or the parked message to the store."""
    GIVE_BACK = auto()
    """Leave the message with its source, undelivered."""
    PARK = auto()
    """Park the message, or hold it if that fails."""
    HOLD = auto()
    """Keep the message's place in the order, and try again later."""


def action_for(
    answer: Answer,
    origin: Origin,
    *,
    withdrawn: bool,
    source_wants: Oversize,
    refusals: int,
    park_after: int | None,
) -> Action:
    """`source_wants` is the source's rule for an item that the sink refuses. `refusals` includes this one."""
    if answer.outcome is Outcome.ACCEPTED:
        return Action.FINISH
    if answer.outcome is Outcome.STOP:
        return Action.STOP
    if withdrawn:
        return Action.ABANDON
    if answer.outcome is Outcome.UNAVAILABLE and answer.about_url:
        return Action.PUT_BACK if origin is Origin.REPLAY else Action.AWAIT_URL
    if answer.outcome is Outcome.UNAVAILABLE:
        # The scout's own message may be what the sink fails on, so try another copy next.
        return Action.PUT_BACK if origin is Origin.SCOUT and answer.ambiguous else Action.AWAIT_SINK
    if origin is not Origin.SOURCE:
        return Action.PUT_BACK
    if source_wants is Oversize.PASS_OVER:
        return Action.GIVE_BACK
    out_of_chances = park_after and (answer.outcome is Outcome.TOO_LARGE or refusals >= park_after)
    return Action.PARK if out_of_chances and source_wants is Oversize.HOLD_OR_PARK else Action.HOLD


def signals_overload(answer: Answer) -> bool:
    """Whether sending fewer requests at once might have avoided this answer."""
    may_be_load = answer.status in (None, 429, 502, 503, 504) and not answer.about_url
    return answer.outcome is Outcome.UNAVAILABLE and may_be_load


def blamed(answer: Answer, origin: Origin, *, others_pass: bool, refused_before: bool, scout: bool) -> Answer:
    """Decides whether an ambiguous answer, such as a 500, is the sink's fault or a refusal of the message.

    `others_pass`: the sink has accepted a message that was sent after this one last got such an answer.
    `refused_before`: the same answer already counts as this message's refusal.
    """
    if others_pass or (refused_before and not scout) or origin is Origin.REPLAY:
        return replace(answer, outcome=Outcome.REFUSED, about_url=False)
    return answer
