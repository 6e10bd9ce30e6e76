"""An event that is encoded once reads in the log as any other does."""

import json
from contextlib import closing

import pytest

from connectors.runtime.events import Events
from connectors.runtime.history import History
from connectors.runtime.logs import encoded_log, make_log
from connectors.runtime.store import Record
from gateway_client import systemd


@pytest.mark.parametrize("prefix", ["", "<6>"], ids=["plain", "journald"])
@pytest.mark.parametrize("label", ["plain", "Grüße", ',"time":', "\x1b[2J", "\x7f", "a\u2028b", "a\\b"])
def test_the_log_line_is_the_same_either_way(tmp_path, capsys, monkeypatch, label, prefix):
    monkeypatch.setattr(systemd, "logs_to_journald", lambda: bool(prefix))
    record = Record("a b", "0" * 32, 3, labels={"queue": label})
    with closing(History(tmp_path)) as history:
        for shortcut in (None, encoded_log()):
            events = Events(make_log("c"), None, "orders", history, "c", shortcut)
            events.about(record, "delivered", status=200, attempt=1)

    lines = capsys.readouterr().err.splitlines()

    assert all(line.startswith(prefix + "{") for line in lines)
    usual, quick = ([*(json.loads(line.removeprefix(prefix)) | {"time": ""}).items()] for line in lines)
    assert quick == usual
