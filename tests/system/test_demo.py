import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rig import demo as tour
from rig.brokers import BrokerMissingError
from rig.brokers._install import find_rabbitmq
from rig.folders import OpenSSH, SeaweedFS
from rig.waiting import wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


class Demo:
    """The demo in a process group of its own, as under a terminal, with a private temporary folder."""

    def __init__(self, cleanup, rabbitmq_sbin):
        SeaweedFS.is_installed()  # A first download would leave its cache in the private HOME.
        self.tmp = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        env = {
            **os.environ,
            "RABBITMQ_SBIN": str(rabbitmq_sbin),
            **dict.fromkeys(("TMPDIR", "HOME", "XDG_STATE_HOME"), str(self.tmp)),
            "DOORSTEP_DOOR__FLOW": "a-flow-of-the-user's-own",
        }
        self.process = cleanup.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "rig.demo"],
                cwd=ROOT,
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                process_group=0,
            )
        )
        cleanup.callback(self.process.kill)

    def read_until(self, text):
        assert any(text in line for line in self.process.stdout), f"the demo never said {text!r}"

    def finish(self, exit_code=0):
        output = self.process.communicate(timeout=170)[0]
        assert self.process.returncode == exit_code, output
        assert "Traceback" not in output
        wait_until(lambda: not self.processes(), "all that the demo started to be gone")
        assert os.listdir(self.tmp) == []
        return output

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd().startswith(str(self.tmp)):
                    found.append(process)
        return found


@pytest.fixture
def real_sbin():
    try:
        return find_rabbitmq()
    except BrokerMissingError as missing:
        pytest.skip(str(missing))


def section(output, heading):
    return next(part for part in output.split("\n\n") if part.startswith(heading))


def assert_shows_the_files(output):
    for name in ("invoice-17.xml", "stock.csv"):
        assert name in section(output, "See what the door has accepted")
    steps = [line.split()[1:3] for line in section(output, "Follow one").splitlines()[3:]]
    assert steps == [["connector", "picked_up"], ["door", "accepted"], ["connector", "delivered"]]
    assert '"exit_code":77' in section(output, "A wrong token")
    assert "late.txt" in section(output, "Nothing was lost")
    assert re.findall(r"([AB]-\d)\W+(\d+)", section(output, "The other sink")) == [("A-1", "8"), ("B-2", "1")]


def assert_shows_the_servers(output):
    for kind, name in ((OpenSSH, "sftp"), (SeaweedFS, "s3")):
        stop = section(output, f"A folder on {name.upper()}")
        if kind.is_installed():
            assert re.search(rf"documents .* from-{name}\.csv", stop)
            assert f"Left in the folder: 0. In the archive: from-{name}.csv." in stop
        else:
            assert f"Skipped: {kind.__name__} is not installed." in stop


@pytest.mark.broker
def test_the_demo_shows_files_and_messages_arriving_and_leaves_nothing_behind(cleanup, real_sbin):
    output = Demo(cleanup, real_sbin).finish()

    assert_shows_the_files(output)
    assert_shows_the_servers(output)
    for order in ("order-1001", "order-1002", "order-1003"):
        assert order in section(output, "See what the door has accepted")
    assert "No broker" not in output


def test_without_a_broker_the_demo_says_so_and_shows_the_files(cleanup, tmp_path):
    output = Demo(cleanup, tmp_path).finish()

    assert "holds no rabbitmq-server" in section(output, "Start RabbitMQ")
    assert "No broker could be had" in output
    assert_shows_the_files(output)
    assert "doorstep-stomp" not in output


def test_a_broker_that_cannot_start_does_not_end_the_demo(cleanup, tmp_path):
    (tmp_path / "rabbitmq-server").touch()

    output = Demo(cleanup, tmp_path).finish()

    assert "No broker could be had" in output
    assert_shows_the_files(output)


def test_a_server_that_is_not_installed_is_skipped_in_one_line(cleanup, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(OpenSSH, "is_installed", lambda: False)

    tour.show_server(tour.Terminal(tmp_path, cleanup), OpenSSH, "SFTP", "http://127.0.0.1:1")

    assert capsys.readouterr().out.splitlines()[2:] == ["  Skipped: OpenSSH is not installed."]


@pytest.mark.broker
def test_ctrl_c_stops_the_broker_the_door_and_the_daemons(cleanup, real_sbin):
    demo = Demo(cleanup, real_sbin)
    demo.read_until("Published")
    assert {"beam.smp", "doorstep", "doorstep-file", "doorstep-stomp"} <= {p.name() for p in demo.processes()}

    os.killpg(demo.process.pid, signal.SIGINT)

    assert "Interrupted" in demo.finish(exit_code=130)
