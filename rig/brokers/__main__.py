"""`python -m rig.brokers install` gets RabbitMQ, without root."""

import argparse
import sys

from rig.brokers import BrokerMissingError, install_rabbitmq

parser = argparse.ArgumentParser(prog="python -m rig.brokers", description=__doc__)
parser.add_argument("command", choices=["install"])
parser.parse_args()
try:
    print(f"RabbitMQ is in {install_rabbitmq()}")
except BrokerMissingError as error:
    sys.exit(str(error))
