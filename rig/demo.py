"""`make demo`: the door, a real RabbitMQ, both daemons, folders on SFTP and S3, and an extract."""

import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack, closing
from pathlib import Path

import tomlkit
from rich.console import Console

from rig.brokers import BrokerMissingError, Queue, RabbitMQ, install_rabbitmq
from rig.commands import BIN_DIR, doorstep, environment
from rig.events import Event, EventLog, matching
from rig.folders import OpenSSH, SeaweedFS
from rig.ports import HOST, Ports
from rig.process import Process
from rig.waiting import wait_until

CONFIG = Path(__file__).parents[1] / "config"
QUEUE = Queue("orders", "/queue/orders")
ORDERS = {"order-1001": 49.9, "order-1002": 120, "order-1003": 7.5}

_console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


def heading(text: str) -> None:
    _console.print(f"\n{text}", style="bold")


def say(text: str, style: str | None = None) -> None:
    if text.strip():
        _console.print(textwrap.indent(text.rstrip(), "  "), style=style)


class Job:
    """A command in the background."""

    def __init__(self, command: str, log_file: Path, env: dict[str, str]) -> None:
        log_file.touch()
        self._events = EventLog(log_file)
        self.process = Process(shlex.split(command), log_file=log_file, env=env)

    def wait_for(self, event: str, times: int = 1) -> Event:
        return self.process.wait_until(
            lambda: matching(self._events.read(), event, {})[times - 1 :],
            f"{self.process.name} to log {event}",
        )[0]

    def stop(self) -> None:
        self.process.signal(signal.SIGTERM)
        say(f"SIGTERM: {self.process.name} exited with {self.process.wait()}.")


class Terminal:
    """Shows each command exactly as it is run, in `folder`. What it starts ends with `cleanup`."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder = folder
        self._cleanup = cleanup
        path = f"{BIN_DIR}{os.pathsep}{os.environ['PATH']}"
        self._env = environment({"PATH": path, "XDG_STATE_HOME": str(folder / "state")})

    def run(self, command: str, expect: int = 0) -> None:
        say(f"$ {command}", "cyan")
        log_file = self.folder / "terminal.log"
        log_file.write_bytes(b"")
        process = Process(["sh", "-c", command], log_file=log_file, env=self._env)
        self._cleanup.callback(process.kill)
        code = process.wait()
        say(log_file.read_text("utf-8"))
        if code:
            say(f"exit code {code}", "yellow")
        if code != expect:
            raise ChildProcessError(f"`{command}` should have exited with {expect}")

    def start(self, command: str, log: str) -> Job:
        say(f"$ {command} 2>{log} &", "cyan")
        job = Job(command, self.folder / log, self._env)
        self._cleanup.callback(job.process.kill)
        return job


def start_broker(folder: Path, cleanup: ExitStack) -> RabbitMQ | None:
    heading("Start RabbitMQ, as this user")
    try:
        install_rabbitmq()
        broker = cleanup.enter_context(closing(RabbitMQ(folder / "rabbitmq"))).start()
    except (BrokerMissingError, OSError) as error:
        say(str(error))
        say("No broker could be had, so this run shows the files alone.", "yellow")
        return None
    say(f"It speaks STOMP on {broker.address}.")
    return broker


def copy_configs(folder: Path, door_address: str, broker: RabbitMQ | None) -> None:
    shutil.copytree(CONFIG / "flows", folder / "flows")
    shutil.copytree(CONFIG / "sales", folder / "sales")
    (folder / "inbox").mkdir()
    for name in ("door.toml", "file.toml", "stomp.toml", "sales.toml"):
        text = (CONFIG / name).read_text("utf-8").replace("127.0.0.1:8080", door_address)
        (folder / name).write_text(text.replace("127.0.0.1:61613", broker.address) if broker else text)
    for flow in ("documents", "orders"):
        (folder / f"{flow}.token").write_text(secrets.token_hex(32))


def send_files(terminal: Terminal) -> Job:
    heading("Start the file daemon, and drop two files in its directory")
    daemon = terminal.start("doorstep-file file.toml", "file.log")
    terminal.run("""echo '<invoice number="17"/>' > inbox/invoice-17.xml""")
    terminal.run(r"printf 'sku,count\nA-1,40\n' > inbox/stock.csv")
    daemon.wait_for("delivered", times=2)
    return daemon


def send_orders(terminal: Terminal, broker: RabbitMQ) -> Job:
    heading("Start the STOMP daemon, and publish three orders to its queue")
    daemon = terminal.start("doorstep-stomp stomp.toml", "stomp.log")
    daemon.wait_for("subscribed")
    for identity, total in ORDERS.items():
        body = json.dumps({"order": {"id": identity, "total": total}})
        broker.publish(QUEUE, body.encode(), id=identity, content_type="application/json")
        say(f"Published over AMQP: {body}")
    daemon.wait_for("delivered", times=len(ORDERS))
    return daemon


def show_arrivals(terminal: Terminal, correlation: str) -> None:
    heading("See what the door has accepted")
    terminal.run("doorstep door messages door.toml")
    terminal.run("doorstep door messages door.toml --body 1")

    def is_journalled() -> bool:
        trace = doorstep("door", "trace", terminal.folder / "door.toml", correlation, "--json")
        return bool(matching(json.loads(trace.stdout or "[]"), "delivered", {}))

    heading("Follow one of them by its correlation, from the source to the door")
    wait_until(is_journalled, "the daemon's events to reach the journal")
    terminal.run(f"doorstep door trace door.toml {correlation}")


def show_wrong_token(terminal: Terminal, file_daemon: Job) -> None:
    heading("A wrong token stops its daemon, which says why")
    file_daemon.stop()
    terminal.run("echo 'Not lost.' > inbox/late.txt")
    terminal.run("DOORSTEP_DOOR__TOKEN=not-the-token doorstep-file file.toml", expect=77)

    heading("Nothing was lost: with the right token, the waiting file goes")
    terminal.run("doorstep-file file.toml --once 2>>file.log")
    terminal.run("doorstep door messages door.toml --flow documents")


def show_server(terminal: Terminal, kind: type[OpenSSH | SeaweedFS], protocol: str, door_url: str) -> None:
    heading(f"A folder on {protocol}: deliver a file from {kind.__name__}, and move it to an archive there")
    name = protocol.lower()
    with ExitStack() as cleanup:
        try:
            if not kind.is_installed():
                raise FileNotFoundError(f"{kind.__name__} is not installed")
            server = kind(terminal.folder / f"{name}-server")
            cleanup.enter_context(server)
        except OSError as error:
            say(f"Skipped: {str(error).splitlines()[0].rstrip(':.')}.", "yellow")
            return
        place = server.new_place()
        place.put(f"from-{name}.csv", b"sku,count\nB-2,5\n")
        config = {
            "name": name,
            "source": {**place.settings(), "after": "move", "move_to": place.archive},
            "door": {"url": door_url, "flow": "documents", "token_file": "documents.token"},
        }
        (terminal.folder / f"{name}.toml").write_text(tomlkit.dumps(config))
        terminal.run(f"grep . {name}.toml")
        try:
            terminal.run(f"doorstep-file {name}.toml --once 2>{name}.log")
        except ChildProcessError:
            if "account is locked" not in server.log:
                raise
            say("Skipped: sshd lets nobody log in to this user's account, which is locked.", "yellow")
            return
        terminal.run("doorstep door messages door.toml --flow documents")
        say(f"Left in the folder: {len(place.files())}. In the archive: {', '.join(place.archived())}.")


def show_extract(terminal: Terminal) -> None:
    heading("The other sink: publish a folder of CSV files as an extract, and query it")
    terminal.run("doorstep run sales.toml --once 2>sales.log")
    query = "SELECT sku, sum(count) AS sold FROM sales GROUP BY sku ORDER BY sku"
    terminal.run(f"doorstep extracts query extracts '{query}'")


def demo(cleanup: ExitStack) -> None:
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="doorstep-demo-")))
    _console.print(f"Doorstep's demo. It runs in {folder}, on a copy of config/ with free ports.")
    terminal = Terminal(folder, cleanup)
    broker = start_broker(folder, cleanup)
    copy_configs(folder, f"{HOST}:{cleanup.enter_context(closing(Ports())).reserve()}", broker)

    heading("Start the local door, which stands in for the platform")
    door = terminal.start("doorstep door serve door.toml", "door.log")
    door_url = door.wait_for("listening")["url"]
    say(f"It listens on {door_url}.")
    file_daemon = send_files(terminal)
    stomp_daemon = send_orders(terminal, broker) if broker else None
    show_arrivals(terminal, (stomp_daemon or file_daemon).wait_for("delivered")["correlation"])
    show_wrong_token(terminal, file_daemon)
    show_server(terminal, OpenSSH, "SFTP", door_url)
    show_server(terminal, SeaweedFS, "S3", door_url)

    heading("Stop the daemons and the door")
    for job in filter(None, (stomp_daemon, door)):
        job.stop()
    show_extract(terminal)


def main() -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    code = 0
    try:
        with ExitStack() as cleanup:
            demo(cleanup)
    except KeyboardInterrupt:
        heading("Interrupted")
        code = 130
    except (OSError, subprocess.TimeoutExpired) as error:
        heading("The demo failed")
        say(str(error))
        code = 1
    say("Nothing is left running, and the folder is removed. To run your own, start from config/.")
    return code


if __name__ == "__main__":
    sys.exit(main())
