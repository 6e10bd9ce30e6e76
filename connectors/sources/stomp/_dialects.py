"""Where the brokers differ, and how to tell them apart."""

import re
from collections.abc import Mapping

_SEVERAL_QUEUES = re.compile(r"[*>,]")
_PUBLISHED_OVER_STOMP = re.compile(r"ID:.+:-1:\d+:\d+")
"""An ActiveMQ message id ends in session, producer and sequence number. Only STOMP's session is -1."""


def queue_name(destination: str) -> str:
    return re.sub(r"^/(amq/queue|queue|topic|exchange)/", "", destination)


def is_artemis(server: str) -> bool:
    return "Artemis" in server


def may_count_deliveries(server: str) -> bool:
    """Whether some of this broker's queues drop a message that comes back too often."""
    return server.startswith("RabbitMQ/") or is_artemis(server)


def is_rabbitmq_id(identifier: str) -> bool:
    """This works also where RabbitMQ is set to hide its name."""
    return "@@session-" in identifier


def spans_activemq_queues(server: str, destination: str) -> bool:
    """A wildcard or a composite destination. To RabbitMQ the same characters are part of a name."""
    return server.startswith("ActiveMQ/") and _SEVERAL_QUEUES.search(destination) is not None


def can_browse(server: str, destination: str) -> bool:
    """True only for ActiveMQ Classic. RabbitMQ ignores `browser:true`, and would count a real delivery."""
    is_one_queue = destination.startswith("/queue/") and not _SEVERAL_QUEUES.search(destination)
    return server.startswith("ActiveMQ/") and is_one_queue


def may_lack_content(headers: Mapping[str, str]) -> bool:
    """Whether an empty body may stand for content that STOMP cannot carry, such as a JMS map."""
    if is_rabbitmq_id(headers.get("ack", "")) or headers.get("content-length", "").strip() == "0":
        return False
    # A STOMP publisher can make nothing but text and bytes, unless it asks for a transformation.
    return "transformation" in headers or not _PUBLISHED_OVER_STOMP.fullmatch(headers.get("message-id", ""))


def prefix_warning(server: str, destination: str) -> tuple[str, str] | None:
    """The cause and the remedy, if the broker may take the destination's prefix for part of its name."""
    prefix = re.match(r"/(queue|topic)/", destination)
    if not (prefix and is_artemis(server)):
        return None
    option = "anycastPrefix" if prefix[1] == "queue" else "multicastPrefix"
    return (
        f"Artemis reads {destination} as a literal name, unless its acceptor sets {option}={prefix[0]}",
        f'If it does not, write source.queue as "{destination[prefix.end() :]}".',
    )
