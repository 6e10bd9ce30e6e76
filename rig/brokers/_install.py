"""Finding RabbitMQ, and installing it into the checkout without root."""

import os
from functools import partial
from pathlib import Path

from rig.brokers._broker import BrokerMissingError
from rig.install import from_conda_forge, install_once, is_installed

PREFIX = Path(__file__).parents[2] / ".cache" / "rabbitmq"
_SYSTEM_SBIN = Path("/usr/lib/rabbitmq/bin")  # not /usr/sbin, whose wrapper switches user


def find_rabbitmq() -> Path:
    """The folder of `rabbitmq-server`: RABBITMQ_SBIN, else our own installation, else the system's."""
    if chosen := os.environ.get("RABBITMQ_SBIN"):
        if not Path(chosen, "rabbitmq-server").exists():
            raise BrokerMissingError(f"RABBITMQ_SBIN is {chosen}, which holds no rabbitmq-server")
        return Path(chosen).absolute()
    if is_installed(PREFIX):
        return PREFIX / "lib" / "rabbitmq" / "sbin"
    if (_SYSTEM_SBIN / "rabbitmq-server").exists():
        return _SYSTEM_SBIN
    raise BrokerMissingError("RabbitMQ is missing: run `python -m rig.brokers install`, or set RABBITMQ_SBIN")


def install_rabbitmq() -> Path:
    """Get version 4.2 from conda-forge, unless it is here or RABBITMQ_SBIN is set. Then find it."""
    if not os.environ.get("RABBITMQ_SBIN"):
        download = partial(from_conda_forge, "rabbitmq-server 4.2.*", PREFIX)
        install_once("RabbitMQ from conda-forge", PREFIX, download)
    return find_rabbitmq()
