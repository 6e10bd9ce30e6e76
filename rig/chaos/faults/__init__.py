"""Each fault strikes while the proxy's trap holds work in flight, and returns once it has been lifted."""

from collections.abc import Callable

from rig.chaos.faults import damage, delivery_limit, general, removal, server, sinks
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
    "server killed": server.kill,
    "server frozen": server.freeze,
    "server connections cut": server.cut_connections,
    "server connections stalled": server.stall_connections,
    "server connections half-open": server.half_open_connections,
    "server answers lost": server.lose_answers,
    "oversized header": delivery_limit.oversized_header,
    "terminated with a large prefetch": delivery_limit.terminate_with_large_prefetch,
    "killed with a large prefetch": delivery_limit.kill_with_large_prefetch,
    "restarted without room": delivery_limit.restart_without_room,
    "terminated on a slow link": delivery_limit.terminate_on_slow_link,
    "dropped while stopped": removal.drop_while_stopped,
    "dropped while paused": removal.drop_while_paused,
    "corrected while stopped": removal.correct_while_stopped,
    "removed at the broker": removal.remove_at_broker,
    "parked body altered": damage.alter_parked_body,
    "disk full of parked": damage.fill_disk_with_parked,
    "garbage in the state": damage.write_garbage,
    "killed behind a buffer": sinks.kill_behind_buffer,
}
