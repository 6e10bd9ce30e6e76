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


# By the names that sources share. Whatever else a source declares is part of its connection.
_HOMES = {
    Step.SCOPE: ("scope", "include_restricted", "tables"),
    Step.COLLECT: ("collect", "since", "interval", "cron", "overlap", "sweep_interval", "max_loss"),
    Step.AUTHORITY: ("authority",),
}


def step_of(setting: Setting) -> Step:
    if setting.part != "source":
        return Step.SINK
    name = setting.key.partition(".")[2].partition(".")[0]
    return next((step for step, names in _HOMES.items() if name in names), Step.CONNECTION)
