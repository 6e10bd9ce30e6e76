"""Each example passes the suite that its kind's authors get, and works once it is installed."""

import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from connectors.testing import FolderConformance, SourceConformance
from rig.dovecot import PASSWORD
from tests.plugins.examples import imported

EXAMPLES = Path(__file__).parents[2] / "examples"


def mailbox(dovecot):
    settings = {"type": "imap", "encrypt": False, "poll_interval": "50ms", **dovecot.settings()}
    return SimpleNamespace(settings=settings.copy, add=dovecot.add, fail=dovecot.fail, mend=dovecot.mend)


class Archive:
    archive, page_size = "/done", 20

    def __init__(self, file):
        self.file = file
        self._execute("CREATE TABLE sqlar (name TEXT PRIMARY KEY, mode INT, mtime INT, sz INT, data BLOB)")

    def settings(self):
        return {"type": "sqlar", "file": str(self.file), "path": "/in"}

    def put(self, name, body, mtime=None):
        row = (
            f"in/{name}",
            0o100644,
            int(mtime or time.time()),
            len(body),
            min(body, zlib.compress(body), key=len),
        )
        self._execute("REPLACE INTO sqlar VALUES (?, ?, ?, ?, ?)", *row)

    def remove(self, name):
        self._execute("DELETE FROM sqlar WHERE name = ?", f"in/{name}")

    def files(self, folder="in/"):
        rows = self._execute("SELECT name, sz, data FROM sqlar WHERE instr(name, ?) = 1", folder)
        return {
            name.removeprefix(folder): data if len(data) == size else zlib.decompress(data)
            for name, size, data in rows
        }

    def archived(self):
        return self.files("done/")

    def _execute(self, sql, *values):
        with closing(sqlite3.connect(self.file)) as db, db:
            return db.execute(sql, values).fetchall()


class TestImap(SourceConformance):
    connector = imported("doorstep_imap").ImapConnector

    @pytest.fixture
    def upstream(self, dovecot):
        return mailbox(dovecot)


class TestSqlar(FolderConformance):
    connector = imported("doorstep_sqlar").SqlarConnector
    odd_names = tuple(name for name in FolderConformance.odd_names if "\udce9" not in name)

    @pytest.fixture
    def upstream(self, tmp_path):
        return Archive(tmp_path / "files.sqlar")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder, packages = (
        tmp_path_factory.mktemp("plugins"),
        [EXAMPLES / name for name in ("imap", "sqlar", "shelf")],
    )
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", folder, *packages]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, timeout=120)
    return {"PYTHONPATH": str(folder)}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["imap", "sqlar"])
def test_an_installed_source_delivers_to_the_installed_sink(request, installed, make_daemon, tmp_path, kind):
    if kind == "imap":
        (upstream := mailbox(request.getfixturevalue("dovecot"))).add("an order")
    else:
        (upstream := Archive(tmp_path / "files.sqlar")).put("a.txt", b"an order", mtime=1_700_000_000)
    sinks = {"copy": {"type": "shelf", "file": tmp_path / "shelf.db"}}
    daemon = make_daemon(source=upstream.settings(), door=None, sinks=sinks, env=installed)

    assert daemon.once() == 0, daemon.log

    with closing(sqlite3.connect(tmp_path / "shelf.db")) as db:
        assert [b"an order" in body for (body,) in db.execute("SELECT body FROM shelf")] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check", "run --once"])
def test_a_wrong_password_for_the_mailbox_exits_77(installed, make_daemon, dovecot, door, command):
    source = mailbox(dovecot).settings() | {"password": f"not-{PASSWORD}"}

    result = make_daemon(source=source, door=door.settings(), env=installed).command(command)

    output = result.stdout + result.stderr
    assert (result.returncode, "source.password" in output, PASSWORD in output) == (77, True, False), output


def test_a_mail_over_the_ceiling_stays_unread(installed, make_daemon, dovecot, door, tmp_path):
    dovecot.add("x" * 2000)
    (flow := tmp_path / "orders.md").write_text("---\nmax_body_size: 1000\n---\n")
    daemon = make_daemon(
        source=mailbox(dovecot).settings(), door=door.settings(flow_file=flow), env=installed
    )

    daemon.start().wait_for("too_large")

    assert (door.posts, dovecot.count_unread()) == ([], 1)
