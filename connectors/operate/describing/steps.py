"""The steps in which a connector is set up, and the settings that belong to each."""

from enum import StrEnum

from connectors.operate.describing.form import Setting

ALLOW_LIST = "source.scope.allow"


class Step(StrEnum):
    CONNECTION = "connection"
    PROBE = "probe"
    SCOPE = "scope"
    COLLECT = "collect"
    AUTHORITY = "authority"
    SINK = "sink"
    REVIEW = "review"


# The step of each `[source]` key that sources share. Any other key belongs to the connection.
_KEYS_BY_STEP = {
    Step.SCOPE: ("scope", "include_restricted", "tables"),
    Step.COLLECT: ("collect", "since", "interval", "cron", "overlap", "sweep_interval", "max_loss"),
    Step.AUTHORITY: ("authority",),
}


def step_of(setting: Setting) -> Step:
    if setting.part != "source":
        return Step.SINK
    name = setting.key.partition(".")[2].partition(".")[0]
    return next((step for step, names in _KEYS_BY_STEP.items() if name in names), Step.CONNECTION)
