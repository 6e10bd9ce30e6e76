"""Throw-away RabbitMQ and ActiveMQ brokers behind one interface."""

from rig.brokers._activemq import ActiveMQ
from rig.brokers._broker import Broker, BrokerMissingError, Message, Queue
from rig.brokers._install import install_rabbitmq
from rig.brokers._rabbitmq import RabbitMQ
from rig.brokers._stomp import Frame, StompClient

__all__ = [
    "ActiveMQ",
    "Broker",
    "BrokerMissingError",
    "Frame",
    "Message",
    "Queue",
    "RabbitMQ",
    "StompClient",
    "install_rabbitmq",
]
