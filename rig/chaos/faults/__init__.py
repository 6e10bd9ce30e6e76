"""Each fault strikes while the proxy's trap holds work in flight, and returns once it has been lifted."""

from collections.abc import Callable

from rig.chaos.faults import general
from rig.chaos.plan import Step
from rig.chaos.stage import Stage

FAULTS: dict[str, Callable[[Stage, Step], None]] = {
    "daemon killed": general.kill_daemon,
    "daemon terminated": general.terminate_daemon,
    "daemon frozen": general.freeze_daemon,
    "door killed": general.kill_door,
    "door frozen": general.freeze_door,
    "door connections cut": general.cut_door_connections,
    "door connections stalled": general.stall_door_connections,
    "door connections half-open": general.half_open_door_connections,
    "reply lost": general.lose_replies,
    "journal down until exit": general.journal_outage,
    "token rotated": general.rotate_token,
    "disk full": general.fill_disk,
    "long outage": general.long_outage,
    "long refusal": general.long_refusal,
    "refused until parked": general.refuse_until_parked,
    "status": general.answer_status,
    "file replaced": general.replace_file,
    "file grown": general.grow_file,
    "file removed": general.remove_file,
    "broker killed": general.kill_broker,
    "broker frozen": general.freeze_broker,
    "broker connection cut": general.cut_broker_connection,
    "broker connection stalled": general.stall_broker_connection,
    "broker connection half-open": general.half_open_broker_connection,
}
