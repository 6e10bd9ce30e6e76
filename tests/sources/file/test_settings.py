import os

import pytest

from connectors.contract import SettingError
from gateway_client.config import ConfigError


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"path": "missing"}, "path.*No such file.*Create or mount it"),
        ({"path": "."}, "path.*folder of this config"),
        ({"after": "move"}, "move_to.*is missing"),
        ({"move_to": "done"}, "move_to.*has no effect"),
        ({"after": "move", "move_to": "inbox"}, "move_to.*is the directory being polled"),
        ({"after": "move", "move_to": "no/parent"}, "move_to.*is not a directory"),
        ({"include": ["*.xml, *.csv"]}, "include.*would match no name"),
        ({"exclude": ["old/*"]}, "exclude.*would match no name"),
        ({"marker": ".done"}, "marker.*not a marker's pattern"),
        ({"marker": "{name}"}, "marker.*not a marker's pattern"),
        ({"content_type": {"*.csv": "csv"}}, "content_type.*not a content type"),
    ],
)
def test_a_wrong_setting_is_named_with_its_cause(read_settings, given, complaint):
    with pytest.raises(ConfigError, match=f"(?s){complaint}"):
        read_settings(**given)


def test_the_state_directory_cannot_be_polled(open_source, tmp_path):
    (tmp_path / "state").mkdir()
    with pytest.raises(SettingError, match="also the state directory"):
        open_source(path="state")


def test_only_keep_starts_on_a_read_only_directory(open_source, inbox, monkeypatch):
    monkeypatch.setattr(os, "access", lambda _, mode: not mode & os.W_OK)  # modes do not bind root
    with pytest.raises(SettingError, match="may not write"):
        open_source(after="delete")
    inbox.put("a", b"a")
    assert open_source().deliver() == ["a"]
