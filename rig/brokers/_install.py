"""Finding RabbitMQ, and installing it into the checkout without root."""

import asyncio
import fcntl
import os
import sys
from pathlib import Path

from rig.brokers._broker import BrokerMissingError

PREFIX = Path(__file__).parents[2] / ".cache" / "rabbitmq"
_COMPLETE = PREFIX / ".complete"  # an interrupted install leaves the scripts without their libraries
_SYSTEM_SBIN = Path("/usr/lib/rabbitmq/bin")  # not /usr/sbin, whose wrapper switches user


def find_rabbitmq() -> Path:
    """The folder of `rabbitmq-server`: RABBITMQ_SBIN, else our own installation, else the system's."""
    if chosen := os.environ.get("RABBITMQ_SBIN"):
        if not Path(chosen, "rabbitmq-server").exists():
            raise BrokerMissingError(f"RABBITMQ_SBIN is {chosen}, which holds no rabbitmq-server")
        return Path(chosen).absolute()
    if _COMPLETE.exists():
        return PREFIX / "lib" / "rabbitmq" / "sbin"
    if (_SYSTEM_SBIN / "rabbitmq-server").exists():
        return _SYSTEM_SBIN
    raise BrokerMissingError("RabbitMQ is missing: run `python -m rig.brokers install`, or set RABBITMQ_SBIN")


def install_rabbitmq() -> Path:
    """Get version 4.2 from conda-forge, unless it is here or RABBITMQ_SBIN is set. Then find it."""
    PREFIX.parent.mkdir(exist_ok=True)
    with PREFIX.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.environ.get("RABBITMQ_SBIN") and not _COMPLETE.exists():
            print(f"Installing RabbitMQ from conda-forge into {PREFIX}", file=sys.stderr)
            try:
                asyncio.run(asyncio.wait_for(_download(), timeout=600))
            except Exception as error:  # rattler's errors share no base class
                print(f"Could not install RabbitMQ: {error!r}", file=sys.stderr)
            else:
                _COMPLETE.touch()
    return find_rabbitmq()


async def _download() -> None:
    import rattler

    packages = await rattler.solve(
        ["conda-forge"], ["rabbitmq-server 4.2.*"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, PREFIX, show_progress=sys.stderr.isatty())
